//! Tools: what a model calls.

use super::entry::{Entry, TaskSupport};
use super::function::Handler;
use super::item::{Draft, Item};
use super::mirrored::Mirrored;
use crate::error::{Error, Result};
use crate::schema::{Checker, give_types_to_wildcards};
use crate::wire::{ToolResult, is_object_schema};
use http::Extensions;
use serde_json::{Value, json};

/// A tool. Most are made with [`#[tool]`](crate::tool).
///
/// ```
/// # use sluicegate::prelude::*;
/// let add = Tool::new("add", |a: i64, b: i64| a + b).args(["a", "b"]).read_only();
///
/// let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
/// let weather = Tool::new("weather", |Args(args): Args<Value>| async move { format!("Rain in {}", args["city"]) })
///     .input_schema(schema);
/// ```
pub type Tool = Item<ToolResult>;

impl Tool {
    /// A tool served by a sync or async function.
    pub fn new<M, H: Handler<ToolResult, M>>(name: impl Into<String>, handler: H) -> Self {
        let mut tool = Self::named(name.into(), handler);
        tool.draft
            .definition
            .extend(H::output_schema().map(|schema| ("outputSchema".into(), schema)));
        tool
    }

    /// Declares that it changes nothing.
    pub fn read_only(self) -> Self {
        self.hint("readOnlyHint", true)
    }

    /// Declares that it adds or changes things. It is neither listed nor callable until the server
    /// is [`writable`](crate::Server::writable).
    pub fn writes(self) -> Self {
        self.writing(false)
    }

    /// Like [`writes`](Self::writes), for a tool that may delete or overwrite.
    pub fn destructive(self) -> Self {
        self.writing(true)
    }

    /// Declares that calling it twice does no more than calling it once.
    pub fn idempotent(self) -> Self {
        self.hint("idempotentHint", true)
    }

    /// Declares whether it reaches beyond a fixed set of things, as a web search does.
    pub fn open_world(self, is_open: bool) -> Self {
        self.hint("openWorldHint", is_open)
    }

    /// Lists this schema for the structured output, and checks each result against it.
    pub fn output_schema(mut self, mut schema: Value) -> Self {
        give_types_to_wildcards(&mut schema);
        self.draft.output_check = Some(Checker::new);
        self.member("outputSchema", schema)
    }

    /// Runs as a task for clients that support them, and as a plain call for others.
    pub fn task(mut self) -> Self {
        self.draft.task = TaskSupport::Optional;
        self
    }

    /// Runs as a task, and refuses clients that do not support them.
    pub fn task_required(mut self) -> Self {
        self.draft.task = TaskSupport::Required;
        self
    }

    /// Shows its results in the MCP App at this `ui://` URI. See [`Resource::app`](Item::app).
    pub fn ui(self, uri: &str) -> Self {
        self.ui_setting("resourceUri", uri.into())
    }

    /// Lets only its app call it, and asks the host to hide it from the model.
    pub fn app_only(self) -> Self {
        self.ui_setting("visibility", json!(["app"]))
    }

    fn ui_setting(mut self, key: &str, value: Value) -> Self {
        self.section("_meta")["ui"][key] = value;
        self
    }

    fn writing(mut self, is_destructive: bool) -> Self {
        self.draft.writes = true;
        self.hint("readOnlyHint", false).hint("destructiveHint", is_destructive)
    }

    fn hint(mut self, hint: &str, value: bool) -> Self {
        self.section("annotations")[hint] = value.into();
        self
    }
}

impl Draft {
    pub(crate) fn into_tool(self, shared: &Extensions) -> Result<Entry> {
        let output_check = self.output_check;
        let mut entry = self.compile_named(shared)?;
        let schema = entry.endpoint.schema();
        let mut keys =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        if let Some(key) = keys.find(|key| !is_portable(key)) {
            return Err(Error::new(format!("the argument {key:?} {NAME_RULE}")));
        }
        entry.mirrored = Mirrored::find_all(schema)?;

        if entry.writes
            && entry
                .definition
                .get("annotations")
                .is_some_and(|hints| hints["readOnlyHint"] == true)
        {
            return Err(Error::new("it is declared both read-only and writing"));
        }
        if let Some(output) = entry.definition.get("outputSchema") {
            entry.has_open_shape = !is_object_schema(output);
            entry.output = output_check.map(|compile| compile(output.clone())).transpose()?;
        }
        if entry.endpoint.needs.starts_task && entry.task == TaskSupport::None {
            entry.task = TaskSupport::Optional;
        }
        if entry.task != TaskSupport::None && entry.timeout.is_some() {
            return Err(Error::new(
                "a task runs for the server's task_time, so remove its timeout",
            ));
        }
        Ok(entry)
    }

    /// Compiles an item that is known by its name.
    pub(super) fn compile_named(mut self, shared: &Extensions) -> Result<Entry> {
        self.key = self.definition["name"].as_str().unwrap_or_default().to_owned();
        if !is_portable(&self.key) {
            return Err(Error::new(format!("the name {:?} {NAME_RULE}", self.key)));
        }
        self.compile(shared)
    }
}

const NAME_RULE: &str =
    "must be 1 to 64 ASCII letters, digits, `_`, `-` or `.`, or clients will refuse it";

fn is_portable(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}
