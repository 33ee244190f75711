//! An item that has been checked and is ready to serve.

use super::endpoint::Endpoint;
use super::item::Draft;
use super::mirrored::Mirrored;
use super::template::Template;
use crate::auth::{Gate, is_scope};
use crate::error::{Error, Result};
use crate::schema::Checker;
use crate::wire::{Body, Cache, Definition, Output, ResourceResult, RpcError, Tape, ToolResult};
use http::Extensions;
use serde_json::Value;
use simd_json::DEFAULT_MAX_DEPTH;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TaskSupport {
    None,
    Optional,
    Required,
}

pub(crate) struct Entry {
    /// The name, or a resource's URI.
    pub(crate) key: String,
    pub(crate) definition: Definition,
    pub(crate) endpoint: Endpoint,
    pub(crate) completers: Vec<(String, Endpoint)>,
    pub(crate) gate: Gate,
    pub(crate) timeout: Option<Duration>,
    pub(crate) blocking: bool,
    pub(crate) writes: bool,
    pub(crate) task: TaskSupport,
    pub(crate) mirrored: Vec<Mirrored>,
    pub(crate) template: Option<Template>,
    pub(super) output: Option<Checker>,
    pub(super) has_open_shape: bool,
    pub(super) cache: Cache,
}

impl Draft {
    pub(crate) fn compile(self, shared: &Extensions) -> Result<Entry> {
        if let Some(scope) = self.gate.scopes.iter().find(|scope| !is_scope(scope)) {
            return Err(Error::new(format!(
                "{scope:?} is not one OAuth scope; give each its own .scope()"
            )));
        }
        let endpoint = self.function.compile(shared)?;
        let mut completers = Vec::new();
        for (argument, function) in self.completers {
            let properties = &endpoint.schema()["properties"];
            if properties.get(&argument).is_none()
                && properties.as_object().is_some_and(|all| !all.is_empty())
            {
                return Err(Error::new(format!(
                    "it completes `{argument}`, which is not one of its arguments"
                )));
            }
            completers.push((argument, function.compile(shared)?));
        }
        Ok(Entry {
            cache: self.cache.private_if(!self.gate.is_open()),
            key: self.key,
            definition: self.definition,
            endpoint,
            completers,
            gate: self.gate,
            timeout: self.timeout,
            blocking: self.blocking,
            writes: self.writes,
            task: self.task,
            mirrored: Vec::new(),
            template: None,
            output: None,
            has_open_shape: false,
        })
    }
}

impl Entry {
    pub(crate) const APP_MIME_TYPE: &str = "text/html;profile=mcp-app";

    pub(crate) fn is_app(&self) -> bool {
        self.definition.get("mimeType").is_some_and(|mime_type| mime_type == Self::APP_MIME_TYPE)
    }

    /// Holds a handler's output to what the item declared. `uri` is the resource that was read.
    pub(crate) fn finish(&self, output: Output, uri: &str, may_cache: bool) -> Result<Body> {
        match output {
            Output::Tool(result) => {
                self.finish_tool(result).map(|result| Body::Output(Output::Tool(result)))
            }
            Output::Resource(result) => Ok(Body::Resource(
                self.finish_resource(result, uri)?,
                if may_cache { self.cache } else { Cache::NONE },
            )),
            other => Ok(Body::Output(other)),
        }
    }

    fn finish_tool(&self, mut result: ToolResult) -> Result<ToolResult> {
        result.has_open_shape = self.has_open_shape;
        if let Some(checker) = self.output.as_ref().filter(|_| !result.is_error) {
            let json = result
                .structured_content
                .as_ref()
                .ok_or_else(|| "there is no structured content".to_owned());
            let checked = json.and_then(|json| {
                let mut tape = Tape::new();
                let node = tape.read(json.get().as_bytes(), DEFAULT_MAX_DEPTH);
                checker.check(node.map_err(|error| error.to_string())?)
            });
            checked.map_err(|why| {
                Error::new("The tool's result does not fit its own output schema.").because(why)
            })?;
        }
        Ok(result)
    }

    fn finish_resource(&self, mut result: ResourceResult, uri: &str) -> Result<ResourceResult> {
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
