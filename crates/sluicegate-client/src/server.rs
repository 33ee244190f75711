//! What a server says about itself.

use serde_json::Value;
use sluicegate_wire::{RawJson, Revision};
use std::sync::Arc;

/// The result of `server/discover` or `initialize`, and the revision that was agreed.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    revision: Revision,
    json: RawJson,
    value: Arc<Value>,
}

impl ServerInfo {
    pub(crate) fn new(revision: Revision, json: RawJson) -> Self {
        Self { revision, value: Arc::new(json.parse().unwrap_or_default()), json }
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The server's `name`, `version` and the like. It is null if the server gave none.
    pub fn implementation(&self) -> &Value {
        let in_meta = &self.value["_meta"]["io.modelcontextprotocol/serverInfo"];
        self.value.get("serverInfo").unwrap_or(in_meta)
    }

    /// What the server offers.
    pub fn capabilities(&self) -> &Value {
        &self.value["capabilities"]
    }

    /// Whether it declares a capability, such as `tools`.
    pub fn offers(&self, capability: &str) -> bool {
        !self.capabilities()[capability].is_null()
    }

    /// Its advice to a model.
    pub fn instructions(&self) -> Option<&str> {
        self.value["instructions"].as_str()
    }

    /// The whole result, as the server wrote it.
    pub fn json(&self) -> &RawJson {
        &self.json
    }
}
