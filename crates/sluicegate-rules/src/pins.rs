//! What a source offers, in the form in which it is pinned and compared.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// All that a source tells a model before it is called.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Definitions {
    /// A server's instructions, or an API's title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// Each tool or operation by its own name, as the source wrote it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, Value>,
    /// Each prompt.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prompts: BTreeMap<String, Value>,
    /// What an API's operations refer to, by reference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub definitions: BTreeMap<String, Value>,
}

/// Whether a source's definitions are served freely, recorded for a lock file, or checked against one.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pinning {
    /// All of it is served.
    #[default]
    Off,
    /// All of it is served, and it is kept to be pinned.
    Recording,
    /// Whatever differs from this is withheld.
    To(Arc<Definitions>),
}
