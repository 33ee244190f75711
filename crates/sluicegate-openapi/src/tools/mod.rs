//! The tools themselves: one for each operation, or four that reach them all.

mod describe;
mod find;

pub(crate) use describe::{DESCRIBE, describe_arguments};

use crate::description::Description;
use crate::mode::Mode;
use crate::naming::brief;
use crate::operation::{FIELDS, Operation, Routes};
use crate::reply::{Position, READ_MORE, Replies};
use crate::request::{Checkers, memory_to_check};
use crate::rules::{self, ToolRules};
use crate::search::Search;
use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use sluicegate::prelude::*;
use sluicegate::rules::{ItemRules, Requester};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

/// The tools that may stand beside those of the operations.
pub(crate) const RESERVED_NAMES: [&str; 2] = [READ_MORE, DESCRIBE];
/// The bytes of one schema, in a list that every conversation pays for.
const LISTED_SCHEMA_BYTES: usize = 4_000;

/// An API as it is served: what all of its tools share.
pub(crate) struct Service {
    description: Description,
    title: String,
    operations: Vec<Operation>,
    positions: HashMap<String, usize>,
    /// The names of the operations that write, if the server is not writable.
    withheld: HashSet<String>,
    routes: Routes,
    /// Built at the first search, to keep start-up quick.
    search: OnceLock<Search>,
    checkers: Checkers,
    replies: Replies,
    upstream: String,
}

/// The arguments of `read` and `write`.
#[derive(Deserialize)]
struct Run {
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl Service {
    pub(crate) fn new(
        description: Description,
        title: String,
        operations: Vec<Operation>,
        withheld: HashSet<String>,
        replies: Replies,
        upstream: &str,
    ) -> Arc<Self> {
        let names = operations.iter().map(|operation| operation.name.clone());
        Arc::new(Self {
            positions: names.zip(0..).collect(),
            routes: Routes::new(&description, &operations),
            description,
            title,
            operations,
            withheld,
            search: OnceLock::new(),
            checkers: Checkers::new(),
            replies,
            upstream: upstream.to_owned(),
        })
    }

    pub(crate) fn group(self: Arc<Self>, mode: Mode) -> Group {
        let tools = match mode {
            Mode::Each => self.one_tool_each(),
            Mode::Search => self.search_tools(),
        };
        if self.operations.is_empty() {
            return tools;
        }
        tools.merge(self.helper(self.read_more_tool()))
    }

    /// A tool that is for whoever may run any operation.
    fn helper(&self, tool: Tool) -> Group {
        ToolRules::helping(&self.operations).onto(tool)
    }

    /// Says for each operation whether the caller is shown it.
    pub(crate) fn permitted(&self, context: &Context) -> Vec<bool> {
        let (caller, mut known) = (Requester::of(context), HashMap::new());
        let shows = |operation: &Operation| match &operation.rules {
            Some(rules) => *known.entry(Arc::as_ptr(rules)).or_insert_with(|| rules.shows(caller)),
            None => true,
        };
        self.operations.iter().map(shows).collect()
    }

    fn one_tool_each(self: &Arc<Self>) -> Group {
        let mut tools = Group::new();
        let mut are_whole = true;
        for (position, operation) in self.operations.iter().enumerate() {
            let service = self.clone();
            let call = async move |Args(arguments): Args<Box<RawValue>>, context| {
                service.call(&service.operations[position], &arguments, context).await
            };
            let shown = operation.shown_schema(
                &self.description,
                LISTED_SCHEMA_BYTES,
                &self.example_fields(operation),
            );
            let mut about = match operation.details.str().trim_start() {
                details
                    if brief(details, 200).starts_with(operation.summary.trim_end_matches('.')) =>
                {
                    brief(details, 400)
                }
                details => brief(
                    &format!("{}. {details:.2000}", operation.summary.trim_end_matches('.')),
                    400,
                ),
            };
            if !shown.is_whole {
                about += &format!(" {DESCRIBE} gives its deeper fields.");
                are_whole = false;
            }
            let tool = Tool::new(&operation.name, call)
                .description(&about)
                .member("inputSchema", shown.schema);
            let tool = match operation.method {
                _ if !operation.writes => tool.read_only(),
                Method::POST => tool.writes(),
                Method::PUT | Method::DELETE => tool.destructive().idempotent(),
                _ => tool.destructive(),
            };
            tools = tools.merge(ToolRules::running([operation]).onto(tool));
        }
        if !are_whole {
            tools = tools.merge(self.helper(self.describe_tool()));
        }
        tools
    }

    fn search_tools(self: &Arc<Self>) -> Group {
        let (writes, reads): (Vec<_>, Vec<_>) = self.operations.iter().partition(|it| it.writes);
        let read = self.run_tool(false);
        let tools = (self.helper(self.find_tool()))
            .merge(self.helper(self.describe_tool()))
            .merge(ToolRules::running(reads).onto(read.read_only()));
        if writes.is_empty() {
            return tools;
        }
        let write = self.run_tool(true).destructive();
        tools.merge(ToolRules::running(writes).onto(write))
    }

    fn run_tool(self: &Arc<Self>, writes: bool) -> Tool {
        let service = self.clone();
        let run = async move |Args(raw): Args<Box<RawValue>>, context| {
            let Run { name, arguments } =
                serde_json::from_str(raw.get()).map_err(Error::arguments)?;
            let operation = service.named(&name)?;
            if operation.writes != writes {
                return Err(wrong_runner(&name, operation.writes));
            }
            let arguments = arguments.map_or_else(|| RawValue::from_string("{}".into()), Ok)?;
            service.call(operation, &arguments, context).await
        };
        let about = format!("As {DESCRIBE} gives them. `{FIELDS}` goes in here too");
        Tool::new(runner(writes), run)
            .description(about_runner(writes))
            .input_schema(run_schema(&about))
    }

    fn read_more_tool(self: &Arc<Self>) -> Tool {
        let service = self.clone();
        let more = move |reply: String,
                         offset: Option<usize>,
                         from_end: Option<bool>,
                         fields: Option<Vec<String>>,
                         context: Context| {
            let position = if from_end == Some(true) {
                Position::End
            } else {
                Position::Offset(offset.unwrap_or(0))
            };
            let fields: Vec<_> = fields.iter().flatten().map(String::as_str).collect();
            service.replies.more(&reply, position, &fields, &context)
        };
        Tool::new(READ_MORE, more)
            .description("Read on in a reply that was cut, without calling the API again.")
            .args([
                Arg::new("reply").description("The id that came with the cut reply"),
                Arg::new("offset").description("Where to go on, as the last part said"),
                Arg::new("from_end").description("Get its last part instead"),
                Arg::new(FIELDS).description("Start again with only these fields").max_items(200),
            ])
            .read_only()
            .open_world(false)
            .blocking()
    }

    pub(crate) fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub(crate) fn named(&self, name: &str) -> Result<&Operation> {
        if self.withheld.contains(name) {
            return Err(Error::new(format!(
                "{name} writes, and the operator has not made this server writable."
            )));
        }
        let found = self.positions.get(name).map(|&position| &self.operations[position]);
        found.ok_or_else(|| no_operation(name))
    }

    async fn call(
        &self,
        operation: &Operation,
        arguments: &RawValue,
        context: Context,
    ) -> Result<ToolResult> {
        context.set_operation(&operation.name);
        context.reserve_memory(memory_to_check(arguments)).await?;
        let fixed = rules::admit(operation, arguments, &context)?;
        let arguments = fixed.as_deref().unwrap_or(arguments);
        let call = self.checkers.check(&self.description, operation, arguments)?;
        let upstream = Upstream::named(&context, &self.upstream)?;
        let request = call.request(&upstream, &self.routes, &self.operations)?;
        let Some(rules) = &operation.rules else {
            return self.replies.first(request.send().await?, &call, &context).await;
        };
        let request = rules::authorize(rules, &call, request, &self.upstream, &context).await?;
        let result = async { self.replies.first(request.send().await?, &call, &context).await };
        result.await.map_err(|error| error.rewrite_text(|text| rules.conceal_text(text)))
    }
}

/// What `find_operations` and `describe_operation` both say of an operation.
fn summary(operation: &Operation) -> Value {
    let mut summary = json!({
        "name": operation.name,
        "method": operation.method.as_str(),
        "path": operation.path,
        "summary": operation.summary,
    });
    if operation.writes == operation.method.is_safe() {
        summary["tool"] = runner(operation.writes).into();
    }
    summary
}

/// The tool that runs operations of this kind.
pub(crate) fn runner(writes: bool) -> &'static str {
    if writes { "write" } else { "read" }
}

/// The description of such a tool.
pub(crate) fn about_runner(writes: bool) -> &'static str {
    if writes {
        "Run an operation that creates, changes or deletes."
    } else {
        "Run an operation that only reads."
    }
}

pub(crate) fn wrong_runner(operation: &str, writes: bool) -> Error {
    let kind = if writes { "writes, so `read` will not run it" } else { "only reads" };
    Error::new(format!("{operation} {kind}. Use `{}`.", runner(writes)))
}

pub(crate) fn no_operation(name: &str) -> Error {
    Error::new(format!("This server offers no operation named {name:.100}. Use find_operations."))
}

/// The arguments of such a tool.
pub(crate) fn run_schema(about_arguments: &str) -> Value {
    let arguments = json!({ "type": "object", "description": about_arguments });
    json!({ "type": "object", "properties": { "name": { "type": "string" }, "arguments": arguments }, "required": ["name"] })
}
