//! The tools themselves: one for each operation, or four that reach them all.

use crate::api::Mode;
use crate::call::wanted_fields;
use crate::description::Description;
use crate::naming::brief;
use crate::operation::Operation;
use crate::search::Index;
use http::Method;
use sluicegate::prelude::*;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

/// The bytes of one schema: in a list that every conversation pays for, and when it is asked for.
const LISTED_SCHEMA_BYTES: usize = 4_000;
const DESCRIBED_SCHEMA_BYTES: usize = 12_000;

pub(crate) struct Served {
    description: Description,
    operations: Vec<Operation>,
    positions: HashMap<String, usize>,
    /// The names of the operations that write, if the server is not writable.
    withheld: HashSet<String>,
    /// Built at the first search, to keep start-up quick.
    index: OnceLock<Index>,
    upstream: String,
    budget: usize,
}

impl Served {
    pub(crate) fn new(
        description: Description,
        operations: Vec<Operation>,
        withheld: HashSet<String>,
        upstream: &str,
        budget: usize,
    ) -> Arc<Self> {
        let positions = operations
            .iter()
            .enumerate()
            .map(|(at, operation)| (operation.name.clone(), at))
            .collect();
        Arc::new(Self {
            description,
            operations,
            positions,
            withheld,
            index: OnceLock::new(),
            upstream: upstream.to_owned(),
            budget,
        })
    }

    pub(crate) fn group(self: Arc<Self>, mode: Mode) -> Group {
        let tools = match mode {
            Mode::Each => (0..self.operations.len()).map(|position| self.tool(position)).collect(),
            Mode::Search => self.gateway(),
        };
        tools.into_iter().fold(Group::new(), Group::tool)
    }

    fn tool(self: &Arc<Self>, position: usize) -> Tool {
        let (served, operation) = (self.clone(), &self.operations[position]);
        let call = async move |Args(arguments): Args<Value>, context| {
            served.call(&served.operations[position], arguments, context).await
        };
        let tool = Tool::new(&operation.name, call)
            .description(&brief(
                &format!("{}. {}", operation.summary.trim_end_matches('.'), operation.details),
                300,
            ))
            .member("inputSchema", operation.shown_schema(&self.description, LISTED_SCHEMA_BYTES));
        match operation.method {
            Method::POST => tool.writes(),
            Method::PATCH => tool.destructive(),
            Method::PUT | Method::DELETE => tool.destructive().idempotent(),
            _ => tool.read_only(),
        }
    }

    fn gateway(self: &Arc<Self>) -> Vec<Tool> {
        let (finder, describer, title) =
            (self.clone(), self.clone(), brief(self.description.title(), 80));
        let find = Tool::new("find_operations", move |query: String, limit: usize| {
            finder.find(&query, limit)
        })
        .description(&format!(
            "Find which of the {} operations of {title} does something. Start here.{}",
            self.operations.len(),
            if self.withheld.is_empty() { "" } else { " This server only reads." }
        ))
        .args([
            Arg::new("query").description("What you want to do, in plain words").max_length(1_000),
            Arg::new("limit").min(1).max(50).default(10),
        ]);
        let describe =
            Tool::new("describe_operation", move |name: String| describer.describe(&name))
                .description("Get the arguments of an operation.")
                .args(["name"]);
        let runner = |tool: &str, writes: bool| {
            let served = self.clone();
            let run = async move |name: String,
                                  arguments: Option<serde_json::Map<String, Value>>,
                                  context| {
                let operation = served.named(&name)?;
                match (operation.writes(), writes) {
                    (true, false) => Err(Error::new(format!(
                        "{name} writes, so `read` will not run it. Use `write`."
                    ))),
                    (false, true) => Err(Error::new(format!("{name} only reads. Use `read`."))),
                    _ => {
                        served.call(operation, arguments.unwrap_or_default().into(), context).await
                    }
                }
            };
            Tool::new(tool, run).args([
                Arg::new("name"),
                Arg::new("arguments").description("As describe_operation gives them"),
            ])
        };
        let mut tools = vec![
            find.read_only().open_world(false).blocking(),
            describe.read_only().open_world(false),
            runner("read", false)
                .description("Run an operation that only reads (GET).")
                .read_only(),
        ];
        if self.operations.iter().any(Operation::writes) {
            tools.push(
                runner("write", true)
                    .description("Run an operation that creates, changes or deletes.")
                    .destructive(),
            );
        }
        tools
    }

    fn search(&self, query: &str) -> impl Iterator<Item = &Operation> {
        let index = self.index.get_or_init(|| Index::new(&self.operations));
        index.search(&self.operations, query).into_iter().map(|position| &self.operations[position])
    }

    fn find(&self, query: &str, limit: usize) -> Json<Value> {
        Json(json!({ "operations": Value::from_iter(self.search(query).take(limit).map(summary)) }))
    }

    fn describe(&self, name: &str) -> Result<Json<Value>> {
        let operation = self.named(name)?;
        let mut described = summary(operation);
        described["description"] = json!(operation.details);
        described["tool"] = json!(if operation.writes() { "write" } else { "read" });
        described["inputSchema"] =
            operation.shown_schema(&self.description, DESCRIBED_SCHEMA_BYTES.min(self.budget / 2));
        Ok(Json(described))
    }

    fn named(&self, name: &str) -> Result<&Operation> {
        if self.withheld.contains(name) {
            return Err(Error::new(format!(
                "{name} writes, and the operator has not made this server writable."
            )));
        }
        let found = self.positions.get(name).map(|&position| &self.operations[position]);
        found.ok_or_else(|| {
            Error::new(format!(
                "This server offers no operation named {name:.100}. Use find_operations."
            ))
        })
    }

    async fn call(
        &self,
        operation: &Operation,
        arguments: Value,
        context: Context,
    ) -> Result<ToolResult> {
        let arguments = operation.conform(&self.description, arguments)?;
        let reply = operation
            .request(&Upstream::named(&context, &self.upstream)?, &arguments)?
            .send()
            .await?;
        crate::reply::result(reply, &operation.name, &wanted_fields(&arguments), self.budget).await
    }
}

fn summary(operation: &Operation) -> Value {
    json!({ "name": operation.name, "method": operation.method.as_str(), "path": operation.path, "summary": operation.summary })
}
