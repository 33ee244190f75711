//! What a caller must hold to use a tool, prompt or resource.

use super::claims::Identity;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sluicegate_wire::{ErrorClass, RpcError, codes};

/// Everything listed is needed. An empty gate is open, even with no identity.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) signed_in: bool,
    pub(crate) scopes: Vec<String>,
    pub(crate) roles: Vec<String>,
    pub(crate) permissions: Vec<String>,
    /// One role of each of these lists is needed.
    #[serde(default)]
    pub(crate) role_choices: Vec<Vec<String>>,
}

/// What every item of a server needs, besides what it declares itself.
#[derive(Clone, Default)]
pub(crate) struct ServerGates {
    pub(crate) all: Gate,
    pub(crate) writing: Gate,
}

/// Pairs of a scope and another that it includes.
#[derive(Clone, Default)]
pub(crate) struct ScopeHierarchy(pub(crate) Vec<(String, String)>);

impl ScopeHierarchy {
    fn grants(&self, held: &[String], needed: &str) -> bool {
        // Walks up from the needed scope, visiting each once, so that a cycle does no harm.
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

    pub(crate) fn admit(
        &self,
        caller: Option<&Identity>,
        hierarchy: &ScopeHierarchy,
    ) -> Result<(), RpcError> {
        if self.is_open() {
            return Ok(());
        }
        let Some(caller) = caller else { return Err(unauthenticated(&self.scopes)) };
        // A new token would not cure these, so they come before the scopes and carry no challenge.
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
                format!("This needs one of the roles {}, and you have none.", roles.join(", "));
            return Err(refusal(403, message, ErrorClass::Forbidden));
        }
        if self.scopes.iter().all(|scope| hierarchy.grants(caller.scopes(), scope)) {
            return Ok(());
        }
        // Clients ask for exactly the scopes named, so leaving out those held would lose them.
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

pub(crate) fn refusal(status: u16, message: String, class: ErrorClass) -> RpcError {
    RpcError::new(codes::REJECTED, message)
        .with_data(json!({ "httpStatus": status }))
        .with_class(class)
}

/// A scope is written into a quoted header, and lists of them are split at spaces.
pub(crate) fn is_scope(scope: &str) -> bool {
    !scope.is_empty()
        && scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}
