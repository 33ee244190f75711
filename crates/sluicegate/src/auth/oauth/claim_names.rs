//! Where a token keeps its subject, scopes, roles and permissions.

use crate::auth::claims::BasicClaims;
use serde_json::Value;

pub(super) struct ClaimNames {
    pub(super) subject: Vec<String>,
    pub(super) roles: Vec<String>,
    pub(super) permissions: Vec<String>,
}

impl Default for ClaimNames {
    fn default() -> Self {
        // A token that a client got for itself may have no subject but the client, and
        // introspection may name a user by `username` alone.
        Self {
            subject: vec!["sub".into(), "username".into(), "client_id".into()],
            roles: vec!["roles".into()],
            permissions: vec!["permissions".into()],
        }
    }
}

impl ClaimNames {
    /// `None` if the token names no one.
    pub(super) fn read(&self, issuer: &str, token: Value) -> Option<BasicClaims> {
        let all = |claims: &[String]| {
            claims
                .iter()
                .flat_map(|claim| strings(find(&token, claim)))
                .map(str::to_owned)
                .collect()
        };
        let scopes = ["scope", "scp"]
            .iter()
            .flat_map(|claim| strings(&token[claim]))
            .flat_map(str::split_whitespace);
        Some(BasicClaims {
            subject: self.subject.iter().find_map(|claim| match find(&token, claim) {
                Value::String(name) if !name.is_empty() => Some(name.clone()),
                Value::Number(number) => Some(number.to_string()),
                _ => None,
            })?,
            issuer: issuer.trim_end_matches('/').to_owned(),
            scopes: scopes.map(str::to_owned).collect(),
            roles: all(&self.roles),
            permissions: all(&self.permissions),
            token,
        })
    }
}

/// By its exact name, since Auth0's names are URLs; or by a JSON pointer; or by a dotted path.
fn find<'a>(token: &'a Value, claim: &str) -> &'a Value {
    token
        .get(claim)
        .or_else(|| token.pointer(claim))
        .unwrap_or_else(|| claim.split('.').fold(token, |value, key| &value[key]))
}

/// A claim may be one string or a list of them.
pub(super) fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}
