//! Everything about a server that can be replaced while it runs.

use super::items::Catalog;
use super::middleware::Middleware;
use super::provider::Provider;
use crate::auth::{Identity, ScopeHierarchy, ServerGates};
use crate::caller::ForwardedHeaders;
use crate::error::ErrorMapper;
use crate::handler::rules::{ItemRules, Requester};
use crate::handler::{CallRecord, Entry};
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

/// The rules that hold for every item, whoever provides it.
#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) is_writable: bool,
    pub(crate) hides_gated: bool,
    /// Whether a caller can be asked to link an account, by any handler that reaches an upstream.
    pub(crate) links_accounts: bool,
    pub(crate) scopes: ScopeHierarchy,
    pub(crate) middleware: Arc<[Middleware]>,
    pub(crate) error_mappers: Vec<ErrorMapper>,
}

impl Policy {
    /// Whether the caller may use the item. Its rules give their reasons to `record`.
    pub(crate) fn admit(
        &self,
        entry: &Entry,
        caller: Option<&Identity>,
        record: Option<&CallRecord>,
    ) -> Result<(), RpcError> {
        if !self.is_writable && entry.needs_writable() {
            return Err(RpcError::invalid_params(format!(
                "The tool {} writes, and the operator has not made this server writable",
                entry.key
            )));
        }
        // Rules come first, since a gate may send the caller to sign in for more scopes in vain.
        if let Some(rules) = &entry.rules {
            rules.admit(Requester::new(caller, &self.scopes, record))?;
        }
        entry.gate.admit(caller, &self.scopes)
    }

    /// Whether the item is in the caller's lists.
    pub(crate) fn shows(&self, entry: &Entry, caller: Option<&Identity>) -> bool {
        let requester = Requester::new(caller, &self.scopes, None);
        (self.is_writable || !entry.needs_writable())
            && entry.rules.as_ref().is_none_or(|rules| rules.shows(requester))
            && (!self.hides_gated || entry.gate.admit(caller, &self.scopes).is_ok())
    }
}
