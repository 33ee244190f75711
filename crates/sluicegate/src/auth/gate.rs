//! What a caller must hold to use a tool, prompt or resource.

use super::claims::Identity;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sluicegate_wire::{ErrorClass, RpcError, codes};

/// The requirements of one item. A caller must meet all of them. An empty gate admits anyone, even
/// with no identity.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) signed_in: bool,
    pub(crate) scopes: Vec<String>,
    pub(crate) roles: Vec<String>,
    pub(crate) permissions: Vec<String>,
    /// The caller must have at least one role from each of these lists.
    #[serde(default)]
    pub(crate) role_choices: Vec<Vec<String>>,
}

/// Server-wide requirements, which are added to each item's own gate.
#[derive(Clone, Default)]
pub(crate) struct ServerGates {
    /// For every item.
    pub(crate) all: Gate,
    /// For the tools that are declared as writing.
    pub(crate) writing: Gate,
}

/// Pairs of a scope and another that it includes.
#[derive(Clone, Default)]
pub(crate) struct ScopeHierarchy(pub(crate) Vec<(String, String)>);

impl ScopeHierarchy {
    /// Whether any scope in `held` is `needed` or includes it.
    pub(crate) fn grants(&self, held: &[String], needed: &str) -> bool {
        // Collect every scope that includes the needed one. Each is visited once, so a cycle ends.
        let (mut sufficient, mut next) = (vec![needed], 0);
        while let Some(&scope) = sufficient.get(next) {
            for (wider, included) in &self.0 {
                if included == scope && !sufficient.contains(&&**wider) {
                    sufficient.push(wider);
                }
            }
            next += 1;
        }
        held.iter().any(|scope| sufficient.contains(&&**scope))
    }
}

impl Gate {
    pub(crate) fn is_open(&self) -> bool {
        !self.signed_in
            && self.scopes.is_empty()
            && self.roles.is_empty()
            && self.permissions.is_empty()
            && self.role_choices.is_empty()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.signed_in |= other.signed_in;
        self.scopes.extend_from_slice(&other.scopes);
        self.roles.extend_from_slice(&other.roles);
        self.permissions.extend_from_slice(&other.permissions);
        self.role_choices.extend_from_slice(&other.role_choices);
    }

    pub(crate) fn require_any_role(&mut self, roles: impl IntoIterator<Item: Into<String>>) {
        self.role_choices.push(roles.into_iter().map(Into::into).collect());
    }

    /// Fails with a 401 if the caller has no identity, and with a 403 if they lack something.
    pub(crate) fn admit(
        &self,
        caller: Option<&Identity>,
        hierarchy: &ScopeHierarchy,
    ) -> Result<(), RpcError> {
        if self.is_open() {
            return Ok(());
        }
        let Some(caller) = caller else { return Err(unauthenticated(&self.scopes)) };
        // Signing in again grants no role or permission, so check these first, with no challenge.
        for (kind, needed, held) in [
            ("role", &self.roles, caller.roles()),
            ("permission", &self.permissions, caller.permissions()),
        ] {
            if let Some(missing) = needed.iter().find(|name| !held.contains(name)) {
                return Err(refusal(
                    403,
                    format!("This needs the {kind} {missing}, which you lack."),
                    ErrorClass::Forbidden,
                ));
            }
        }
        let is_unmet =
            |roles: &&Vec<String>| !roles.iter().any(|role| caller.roles().contains(role));
        if let Some(roles) = self.role_choices.iter().find(is_unmet) {
            let message =
                format!("This needs one of these roles, which you lack: {}.", roles.join(", "));
            return Err(refusal(403, message, ErrorClass::Forbidden));
        }
        if self.scopes.iter().all(|scope| hierarchy.grants(caller.scopes(), scope)) {
            return Ok(());
        }
        // A client asks for exactly the scopes in the challenge, so name those that it holds too.
        let mut wanted: Vec<&str> =
            caller.scopes().iter().chain(&self.scopes).map(String::as_str).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let message = format!(
            "This needs the scopes: {}. Sign in again to grant them.",
            self.scopes.join(" ")
        );
        Err(refusal(403, message, ErrorClass::InsufficientScope(wanted.join(" ").into())))
    }
}

/// The 401 for a caller who has not signed in.
pub(crate) fn unauthenticated(scopes: &[String]) -> RpcError {
    refusal(
        401,
        "This needs a signed-in caller. Sign in and try again; on stdio, the operator must grant access.".into(),
        ErrorClass::Unauthenticated(scopes.join(" ").into()),
    )
}

/// A 401 or 403 as a JSON-RPC error. The status is in its data too, as stdio has no other place.
pub(crate) fn refusal(status: u16, message: String, class: ErrorClass) -> RpcError {
    RpcError::new(codes::REJECTED, message)
        .with_data(json!({ "httpStatus": status }))
        .with_class(class)
}

/// Whether this is one valid scope. Scopes go into a quoted, space-separated header, so they may
/// hold no space, quote or backslash.
pub fn is_scope(scope: &str) -> bool {
    !scope.is_empty()
        && scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}
