//! A verified caller's identity, and the claims that it is made of.

use serde_json::Value;
use sha2::{Digest, Sha256};
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// What is known about a caller, whatever kind of token said so.
pub trait Claims: Any + Send + Sync {
    /// Who the caller is, uniquely within the issuer.
    fn subject(&self) -> &str;

    /// Who verified the subject, such as an OAuth issuer's URL.
    fn issuer(&self) -> &str {
        ""
    }

    /// The OAuth scopes granted.
    fn scopes(&self) -> &[String] {
        &[]
    }

    /// The caller's roles.
    fn roles(&self) -> &[String] {
        &[]
    }

    /// The caller's permissions.
    fn permissions(&self) -> &[String] {
        &[]
    }

    /// All the claims as JSON, or null if they have no such form.
    fn json(&self) -> &Value {
        &Value::Null
    }

    /// The caller's groups.
    fn groups(&self) -> Vec<&str> {
        names(&self.json()["groups"])
    }

    /// The OAuth client that the caller uses.
    fn client_id(&self) -> Option<&str> {
        ["client_id", "azp", "appid", "cid"].iter().find_map(|claim| self.json()[claim].as_str())
    }
}

/// A claim may be one string, a list of them, or as Zitadel's roles are, an object of objects by name.
pub(super) fn names(claim: &Value) -> Vec<&str> {
    match claim {
        Value::String(name) => vec![name],
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::Object(members) => {
            members.iter().filter(|(_, value)| value.is_object()).map(|(name, _)| &**name).collect()
        }
        _ => Vec::new(),
    }
}

/// [`Claims`] as plain data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BasicClaims {
    /// See [`Claims::subject`].
    pub subject: String,
    /// See [`Claims::issuer`].
    pub issuer: String,
    /// See [`Claims::scopes`].
    pub scopes: Vec<String>,
    /// See [`Claims::roles`].
    pub roles: Vec<String>,
    /// See [`Claims::permissions`].
    pub permissions: Vec<String>,
    /// All the claims of the token, as JSON.
    pub token: Value,
}

impl Claims for BasicClaims {
    fn subject(&self) -> &str {
        &self.subject
    }

    fn issuer(&self) -> &str {
        &self.issuer
    }

    fn scopes(&self) -> &[String] {
        &self.scopes
    }

    fn roles(&self) -> &[String] {
        &self.roles
    }

    fn permissions(&self) -> &[String] {
        &self.permissions
    }

    fn json(&self) -> &Value {
        &self.token
    }
}

/// A verified caller. It dereferences to its [`Claims`].
///
/// A [`Verifier`](super::Verifier) or the host application's middleware puts one in the HTTP
/// request's extensions, and handlers take it as a parameter.
#[derive(Clone)]
pub struct Identity(Arc<Verified<dyn Claims>>);

struct Verified<C: ?Sized> {
    /// A hash of the issuer and subject. Every call needs it, so it is computed once.
    digest: [u8; 32],
    /// The kind of name that the subject is, in letters. Most have none.
    namespace: &'static str,
    claims: C,
}

impl Identity {
    /// Wraps claims that have been verified.
    pub fn new(claims: impl Claims) -> Self {
        Self::in_namespace("", claims)
    }

    pub(crate) fn in_namespace(namespace: &'static str, claims: impl Claims) -> Self {
        let owner = format!("{namespace}{}", qualified_name(&claims));
        let digest = Sha256::new_with_prefix("identity\n").chain_update(owner).finalize().into();
        Self(Arc::new(Verified { digest, namespace, claims }))
    }

    /// The claims as their own type, or `None` if that is not `T`.
    pub fn downcast<T: Claims>(&self) -> Option<&T> {
        (&self.0.claims as &dyn Any).downcast_ref()
    }

    pub(super) fn qualified_name(&self) -> String {
        qualified_name(&**self)
    }

    pub(super) fn namespace(&self) -> &'static str {
        self.0.namespace
    }

    pub(crate) fn digest(&self) -> [u8; 32] {
        self.0.digest
    }
}

/// Begins with the issuer's length, so that two different callers never give the same string.
fn qualified_name(claims: &dyn Claims) -> String {
    format!("{}:{}{}", claims.issuer().len(), claims.issuer(), claims.subject())
}

impl std::ops::Deref for Identity {
    type Target = dyn Claims;

    fn deref(&self) -> &Self::Target {
        &self.0.claims
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("issuer", &self.issuer())
            .field("subject", &self.subject())
            .finish()
    }
}
