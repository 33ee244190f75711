//! An item as a server lists it, and what calls need to know of the tools among them.

use parking_lot::RwLock;
use serde_json::Value;
use sluicegate_wire::headers::MirroredArgument;
use sluicegate_wire::{Contents, Envelope, Pager, RawJson, RawObject};
use std::collections::HashMap;
use std::sync::Arc;

/// A tool, prompt, resource or template, as the server wrote it.
#[derive(Clone, Debug)]
pub struct Definition {
    json: RawJson,
    members: RawObject,
    name: String,
}

impl Definition {
    pub(crate) fn new(json: RawJson) -> Self {
        let members = json.object().unwrap_or_default();
        Self { name: members.parse("name").unwrap_or_default(), members, json }
    }

    /// Its name, which is empty if the server gave none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its description.
    pub fn description(&self) -> Option<String> {
        self.members.parse("description")
    }

    /// A resource's URI, or a template's pattern.
    pub fn uri(&self) -> Option<String> {
        self.members.parse("uri").or_else(|| self.members.parse("uriTemplate"))
    }

    /// Whether a tool says that it only reads.
    pub fn is_read_only(&self) -> bool {
        self.value("annotations")["readOnlyHint"] == true
    }

    /// One member, such as `inputSchema`.
    pub fn get(&self, member: &str) -> Option<&RawJson> {
        self.members.get(member)
    }

    /// The whole definition.
    pub fn json(&self) -> &RawJson {
        &self.json
    }

    fn value(&self, member: &str) -> Value {
        self.members.parse(member).unwrap_or_default()
    }

    pub(crate) fn mirrored_arguments(&self) -> Result<Vec<MirroredArgument>, String> {
        // Few schemas mark any, and parsing them all would be most of the cost of a list.
        if memchr::memmem::find(self.json.as_bytes(), b"x-mcp-header").is_none() {
            return Ok(Vec::new());
        }
        MirroredArgument::find_all(&self.value("inputSchema"))
    }
}

/// What a tool's definition means for calling it.
#[derive(Clone, Default)]
pub(crate) struct ToolHints {
    pub(crate) is_read_only: bool,
    pub(crate) needs_task: bool,
    pub(crate) mirrored: Option<Arc<[MirroredArgument]>>,
}

/// The hints of the tools that have been listed on one connection.
#[derive(Default)]
pub(crate) struct ToolCache(RwLock<HashMap<String, ToolHints>>);

impl ToolCache {
    pub(crate) fn get(&self, tool: &str) -> ToolHints {
        self.0.read().get(tool).cloned().unwrap_or_default()
    }

    pub(crate) fn remember(&self, tools: &[Definition]) {
        let hints = Vec::from_iter(tools.iter().map(|tool| {
            let hints = ToolHints {
                is_read_only: tool.is_read_only(),
                needs_task: tool.value("execution")["taskSupport"] == "required",
                mirrored: tool
                    .mirrored_arguments()
                    .ok()
                    .filter(|all| !all.is_empty())
                    .map(Arc::from),
            };
            (tool.name.clone(), hints)
        }));
        let mut known = self.0.write();
        if known.len() > Pager::MAX_ITEMS {
            known.clear();
        }
        known.extend(hints);
    }

    /// After a change, a tool that only read may write.
    pub(crate) fn observe(&self, message: &Envelope) {
        if matches!(&message.contents, Contents::Notification { method, .. } if method == "notifications/tools/list_changed")
        {
            for hints in self.0.write().values_mut() {
                hints.is_read_only = false;
            }
        }
    }
}
