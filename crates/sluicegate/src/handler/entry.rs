//! An item that has been checked and is ready to serve.

use super::erased::ErasedHandler;
use super::input_schema::check_portable;
use super::item::{ItemSpec, TaskSupport};
use super::rules::ItemRules;
use super::template::Template;
use crate::auth::{Gate, is_scope};
use crate::error::{Error, Result};
use crate::schema::{Checker, MAX_DEPTH};
use http::Extensions;
use serde_json::Value;
use sluicegate_wire::headers::MirroredArgument;
use sluicegate_wire::json::Tape;
use sluicegate_wire::{
    Cache, Definition, ListKind, Output, Payload, RawJson, ResourceResult, RpcError, ToolResult,
};
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct Entry {
    /// The name, or a resource's URI.
    pub(crate) key: String,
    pub(crate) definition: Definition,
    /// For another server's item: its list, and its definition as that server wrote it.
    pub(crate) relayed: Option<(ListKind, Box<str>)>,
    pub(crate) handler: ErasedHandler,
    /// Each with the argument that it completes.
    pub(crate) completers: Vec<(String, ErasedHandler)>,
    pub(crate) gate: Gate,
    pub(crate) rules: Option<Arc<dyn ItemRules>>,
    /// For the audit log.
    pub(crate) source: Option<Arc<str>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_blocking: bool,
    /// Whether it is declared as writing, and so exists only on a writable server.
    pub(crate) writes: bool,
    /// Whether it is a tool that is not declared read-only. Such a handler is never run again for
    /// the same call, and one that is stopped midway is reported as perhaps applied.
    pub(crate) may_write: bool,
    pub(crate) task: TaskSupport,
    pub(crate) mirrored: Vec<MirroredArgument>,
    pub(crate) template: Option<Template>,
    pub(super) output_checker: Option<Box<Checker>>,
    /// Whether its output schema allows more than objects.
    pub(super) wraps_output: bool,
    cache: Cache,
}

impl Entry {
    pub(crate) const APP_MIME_TYPE: &str = "text/html;profile=mcp-app";

    /// Checks what all kinds of item have in common.
    pub(crate) fn compile(
        mut spec: ItemSpec,
        shared: &Extensions,
        may_write: bool,
    ) -> Result<Self> {
        if let Some(scope) = spec.gate.scopes.iter().find(|scope| !is_scope(scope)) {
            return Err(Error::new(format!(
                "{scope:?} is not one OAuth scope; give each its own .scope()"
            )));
        }
        let rules = spec.rules.pop();
        if !spec.rules.is_empty() {
            return Err(Error::new(
                "it is under two sets of rules; give rules to its group or to the server, not both",
            ));
        }
        let mut handler = spec.function.compile(shared, may_write)?;
        if rules.as_ref().is_some_and(|rules| rules.needs_approval()) {
            handler.needs.context = true;
            handler.needs.questions = true;
        }
        let mut completers = Vec::new();
        for (argument, function) in spec.completers {
            let arguments = handler.schema().tree()["properties"].as_object();
            if arguments.is_some_and(|all| !all.is_empty() && !all.contains_key(&argument)) {
                return Err(Error::new(format!(
                    "it completes `{argument}`, which is not one of its arguments"
                )));
            }
            completers.push((argument, function.compile(shared, false)?));
        }
        Ok(Self {
            cache: spec.cache.private_if(!spec.gate.is_open() || rules.is_some()),
            rules,
            source: spec.source,
            key: spec.key,
            definition: spec.definition,
            relayed: spec.relayed,
            handler,
            completers,
            gate: spec.gate,
            timeout: spec.timeout,
            is_blocking: spec.is_blocking,
            writes: spec.writes,
            may_write,
            task: spec.task,
            mirrored: Vec::new(),
            template: spec.template.transpose()?,
            output_checker: None,
            wraps_output: false,
        })
    }

    /// Like [`compile`](Self::compile), for an item that is known by its name.
    pub(super) fn compile_named(
        mut spec: ItemSpec,
        shared: &Extensions,
        may_write: bool,
    ) -> Result<Self> {
        spec.key = spec.definition["name"].as_str().unwrap_or_default().to_owned();
        check_portable("name", &spec.key).map_err(Error::new)?;
        Self::compile(spec, shared, may_write)
    }

    /// Its definition, with a tool's input schema.
    pub(crate) fn whole_definition(&self, is_tool: bool) -> RawJson {
        if let Some((_, json)) = &self.relayed {
            return RawJson::new(json.to_string()).expect("it was given as JSON");
        }
        let mut definition = self.definition.clone();
        if is_tool {
            definition.entry("inputSchema").or_insert(self.handler.schema().tree().clone());
        }
        Value::from(definition).into()
    }

    /// Lists it as its rules have callers see it.
    pub(crate) fn list_under_rules(&mut self, is_tool: bool) -> Result {
        let Some(rules) = &self.rules else { return Ok(()) };
        let Some(listed) = rules.listed(&self.whole_definition(is_tool)) else { return Ok(()) };
        self.definition = listed.parse()?;
        if let Some((_, json)) = &mut self.relayed {
            *json = listed.to_string().into();
        }
        if let Some(schema) = self.definition.get("inputSchema") {
            self.mirrored = MirroredArgument::find_all(schema).map_err(Error::new)?;
        }
        Ok(())
    }

    /// Whether it exists only on a writable server.
    pub(crate) fn needs_writable(&self) -> bool {
        self.writes && !self.rules.as_ref().is_some_and(|rules| rules.allows_writing())
    }

    pub(crate) fn is_app(&self) -> bool {
        self.definition.get("mimeType").is_some_and(|mime_type| mime_type == Self::APP_MIME_TYPE)
    }

    /// The URI of the app that shows this tool's results.
    pub(crate) fn app_uri(&self) -> Option<&str> {
        self.definition.get("_meta")?["ui"]["resourceUri"].as_str()
    }

    /// Holds a handler's output to what the item declared. `uri` is the resource that was read.
    pub(crate) fn finish(&self, output: Output, uri: &str, may_cache: bool) -> Result<Payload> {
        if let Output::Tool(result) = &output {
            self.check_output(result)?;
        }
        let output = match &self.rules {
            Some(rules) => rules.conceal(output),
            None => output,
        };
        match output {
            Output::Resource(result) => {
                let cache = if may_cache { self.cache } else { Cache::NONE };
                Ok(Payload::Resource(self.complete_resource(result, uri)?, cache))
            }
            output => Ok(Payload::of_tool(output, self.wraps_output)),
        }
    }

    fn check_output(&self, result: &ToolResult) -> Result {
        let Some(checker) = self.output_checker.as_ref().filter(|_| !result.is_error) else {
            return Ok(());
        };
        let misfit = |why: String| {
            Error::new("The tool's result does not fit its own output schema.").because(why)
        };
        let Some(json) = &result.structured_content else {
            return Err(misfit("there is no structured content".into()));
        };
        let mut tape = Tape::new();
        let value = tape
            .read(json.get().as_bytes(), MAX_DEPTH)
            .map_err(|error| misfit(error.to_string()))?;
        checker.validate(value).map_err(misfit)
    }

    /// Fills in what a handler may leave out of a resource's contents.
    fn complete_resource(&self, mut result: ResourceResult, uri: &str) -> Result<ResourceResult> {
        if result.contents.is_empty() {
            return Err(RpcError::resource_not_found(uri).into());
        }
        for contents in result.contents.iter_mut().filter(|contents| contents.uri.is_empty()) {
            contents.uri = uri.to_owned();
            let declared = self.definition.get("mimeType").and_then(Value::as_str);
            contents.mime_type = declared.map(str::to_owned).or(contents.mime_type.take());
            // Hosts read an app's security policy from its contents.
            if let Some(ui) = self.definition.get("_meta").and_then(|meta| meta.get("ui")) {
                contents.meta.entry("ui").or_insert_with(|| ui.clone());
            }
        }
        Ok(result)
    }
}
