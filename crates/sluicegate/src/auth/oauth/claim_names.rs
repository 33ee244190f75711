//! Where a token keeps its subject, audience, scopes, roles and permissions.

use crate::auth::claims::{BasicClaims, Identity, names};
use crate::auth::verifier::invalid_token;
use crate::error::Result;
use serde_json::Value;

/// Claims that only a person's token has.
const PERSONAL_CLAIMS: [&str; 8] =
    ["auth_time", "email", "preferred_username", "uid", "upn", "user", "user_id", "user_name"];

/// Which claims hold what. Each is a name, a dotted path or a JSON pointer.
#[derive(Clone, Debug)]
pub struct ClaimNames {
    /// Replaces `sub`, `username` and `client_id`.
    pub subject: Option<String>,
    /// The claims with roles, which begin with `roles`.
    pub roles: Vec<String>,
    /// The claims with permissions, which begin with `permissions`.
    pub permissions: Vec<String>,
    /// The claims whose names are added to `groups`.
    pub groups: Vec<String>,
    pub(super) audience: String,
    pub(super) app_roles_are_scopes: bool,
}

impl Default for ClaimNames {
    fn default() -> Self {
        Self {
            subject: None,
            audience: "aud".into(),
            roles: vec!["roles".into()],
            permissions: vec!["permissions".into()],
            groups: Vec::new(),
            app_roles_are_scopes: false,
        }
    }
}

impl ClaimNames {
    pub(super) fn audiences<'a>(&self, token: &'a Value) -> Vec<&'a str> {
        names(find(token, &self.audience))
    }

    /// The identity in claims that have been verified.
    ///
    /// # Errors
    ///
    /// If they name no subject.
    pub fn identify(&self, issuer: &str, mut token: Value) -> Result<Identity> {
        let all = |claims: &[String]| -> Vec<String> {
            claims.iter().flat_map(|claim| names(find(&token, claim))).map(str::to_owned).collect()
        };
        let granted = ["scope", "scp"].iter().flat_map(|claim| names(&token[claim]));
        let mut scopes: Vec<_> =
            granted.flat_map(str::split_whitespace).map(str::to_owned).collect();
        let roles = all(&self.roles);
        // Entra's mark of a token that an application got for itself. An ID token never has it.
        let is_app_only = token["oid"].is_string() && token["oid"] == token["sub"];
        if self.app_roles_are_scopes && is_app_only {
            scopes.extend_from_slice(&roles);
        }
        let (namespace, subject) = self.subject_of(&token)?;
        let (permissions, more_groups) = (all(&self.permissions), all(&self.groups));
        if !more_groups.is_empty() {
            token["groups"] = [all(&["groups".into()]), more_groups].concat().into();
        }
        let claims = BasicClaims {
            subject,
            issuer: issuer.trim_end_matches('/').to_owned(),
            scopes,
            roles,
            permissions,
            token,
        };
        Ok(Identity::in_namespace(namespace, claims))
    }

    /// A name, and the kind of name that it is, since a user and a client may share one.
    fn subject_of(&self, token: &Value) -> Result<(&'static str, String)> {
        let name_in = |claim| match find(token, claim) {
            Value::String(name) if !name.is_empty() => Some(name.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let nameless = || invalid_token("it names no subject");
        if let Some(subject) = name_in(self.subject.as_deref().unwrap_or("sub")) {
            return Ok(("", subject));
        }
        if self.subject.is_some() {
            return Err(nameless());
        }
        // Introspection may name a user by this alone.
        if let Some(user) = name_in("username") {
            return Ok(("user", user));
        }
        if let Some(claim) = PERSONAL_CLAIMS.into_iter().find(|claim| !token[claim].is_null()) {
            return Err(invalid_token(&format!(
                "it has {claim} but no sub, so the operator must say which claim names its user"
            )));
        }
        Ok(("client", name_in("client_id").ok_or_else(nameless)?))
    }
}

/// By its exact name, since Auth0's names are URLs; or by a JSON pointer; or by a dotted path.
fn find<'a>(token: &'a Value, claim: &str) -> &'a Value {
    token
        .get(claim)
        .or_else(|| token.pointer(claim))
        .unwrap_or_else(|| claim.split('.').fold(token, |value, key| &value[key]))
}
