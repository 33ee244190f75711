//! Everything about a server that can be replaced while it runs.

use super::items::Catalog;
use super::middleware::Middleware;
use super::provider::Provider;
use crate::auth::{Identity, ScopeHierarchy, ServerGates};
use crate::caller::ForwardedHeaders;
use crate::error::ErrorMapper;
use crate::handler::Entry;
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
    /// The protocol extensions that the author declared.
    pub(crate) extensions: Arc<Map<String, Value>>,
}

impl Snapshot {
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
    pub(crate) scopes: ScopeHierarchy,
    pub(crate) middleware: Arc<[Middleware]>,
    pub(crate) error_mappers: Vec<ErrorMapper>,
}

impl Policy {
    /// Whether the caller may use the item.
    pub(crate) fn admit(&self, entry: &Entry, caller: Option<&Identity>) -> Result<(), RpcError> {
        if entry.writes && !self.is_writable {
            return Err(RpcError::invalid_params(format!(
                "The tool {} writes, and the operator has not made this server writable",
                entry.key
            )));
        }
        entry.gate.admit(caller, &self.scopes)
    }

    /// Whether the item is in the caller's lists.
    pub(crate) fn shows(&self, entry: &Entry, caller: Option<&Identity>) -> bool {
        (self.is_writable || !entry.writes)
            && (!self.hides_gated || self.admit(entry, caller).is_ok())
    }
}
