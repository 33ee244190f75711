//! Decides which items a caller sees and may use.

use super::middleware::Middleware;
use crate::auth::{Identity, ScopeHierarchy};
use crate::error::ErrorMapper;
use crate::handler::rules::Requester;
use crate::handler::{CallRecord, Entry};
use sluicegate_wire::RpcError;
use std::sync::Arc;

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
