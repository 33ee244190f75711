//! Everything about a server that can be replaced while it runs.

use super::directory::ServedDirectory;
use super::items::Catalog;
use super::policy::Policy;
use super::provider::Provider;
use crate::auth::{Identity, ServerGates};
use crate::caller::ForwardedHeaders;
use crate::handler::rules::{ItemRules, Requester};
use http::Extensions;
use serde_json::{Map, Value};
use sluicegate_wire::RpcError;
use std::sync::Arc;

/// A request is served by the snapshot that it began with. Listeners, sessions and the store are
/// not part of it, so they outlive it.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// The server's own items.
    pub(crate) catalog: Catalog,
    pub(crate) providers: Vec<Arc<dyn Provider>>,
    pub(crate) directory: Option<ServedDirectory>,
    /// What extractors draw on, by type: state, upstreams and forwarded headers.
    pub(crate) shared: Arc<Extensions>,
    pub(crate) forwarded: ForwardedHeaders,
    pub(crate) policy: Arc<Policy>,
    pub(crate) instructions: Option<Arc<str>>,
    /// More instructions, each for the callers whom its rules admit.
    pub(crate) ruled_instructions: Vec<(Arc<dyn ItemRules>, String)>,
    /// The protocol extensions that the author declared.
    pub(crate) extensions: Arc<Map<String, Value>>,
}

impl Snapshot {
    pub(crate) fn is_the_same_for_all(&self) -> bool {
        self.providers.is_empty()
            && self.directory.is_none()
            && !self.policy.hides_gated
            && !self.catalog.has_rules
            && self.ruled_instructions.is_empty()
    }

    pub(crate) fn instructions_for(&self, caller: Option<&Identity>) -> Option<String> {
        let mut parts = Vec::from_iter(self.instructions.as_deref());
        for (rules, text) in &self.ruled_instructions {
            if rules.shows(Requester::new(caller, &self.policy.scopes, None)) {
                parts.push(text);
            }
        }
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    /// Whether the caller holds what the server requires for everything.
    pub(crate) fn admit(&self, caller: Option<&Identity>) -> Result<(), RpcError> {
        match self.shared.get::<ServerGates>() {
            Some(gates) => gates.all.admit(caller, &self.policy.scopes),
            None => Ok(()),
        }
    }
}
