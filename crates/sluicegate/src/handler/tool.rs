//! Tools: what a model calls.

use super::entry::Entry;
use super::function::Handler;
use super::item::{Item, ItemSpec, TaskSupport};
use crate::error::{Error, Result};
use crate::schema::{Checker, give_types_to_wildcards};
use http::Extensions;
use serde_json::{Value, json};
use sluicegate_wire::{ToolResult, is_object_schema};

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
        let tool = Self::named(name.into(), handler);
        match H::output_schema() {
            Some(schema) => tool.member("outputSchema", schema),
            None => tool,
        }
    }

    /// Declares that it changes nothing. Only such a tool is ever run again for the same call, and
    /// has a blank for an optional argument read as absent.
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
        self.spec.output_validator = Some(Checker::with_validator);
        self.member("outputSchema", schema)
    }

    /// Runs as a task for clients that support them, and as a plain call for others.
    pub fn task(mut self) -> Self {
        self.spec.task = TaskSupport::Optional;
        self
    }

    /// Runs as a task, and refuses clients that do not support them.
    pub fn task_required(mut self) -> Self {
        self.spec.task = TaskSupport::Required;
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
        self.spec.writes = true;
        self.hint("readOnlyHint", false).hint("destructiveHint", is_destructive)
    }

    fn hint(mut self, hint: &str, value: bool) -> Self {
        self.section("annotations")[hint] = value.into();
        self
    }
}

pub(crate) fn compile_tool(spec: ItemSpec, shared: &Extensions) -> Result<Entry> {
    let is_read_only =
        spec.definition.get("annotations").is_some_and(|hints| hints["readOnlyHint"] == true);
    if spec.writes && is_read_only {
        return Err(Error::new("it is declared both read-only and writing"));
    }
    let output_validator = spec.output_validator;
    let mut entry = Entry::compile_named(spec, shared, !is_read_only)?;
    entry.mirrored = entry.handler.input.mirrored.clone().map_err(Error::new)?;

    if let Some(output) = entry.definition.get("outputSchema") {
        entry.wraps_output = !is_object_schema(output);
        if let Some(add_validator) = output_validator {
            entry.output_checker =
                Some(add_validator(Checker::unvalidated(output.clone(), false))?.into());
        }
    }
    if entry.handler.needs.controls_task_start && entry.task == TaskSupport::Never {
        entry.task = TaskSupport::Optional;
    }
    if entry.task != TaskSupport::Never && entry.timeout.is_some() {
        return Err(Error::new("a task runs for the server's task_time, so remove its timeout"));
    }
    Ok(entry)
}
