//! Who is calling.

use sha2::{Digest, Sha256};
use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// What is known about a caller, whatever kind of token said so.
pub trait Claims: Any + Send + Sync {
    /// Who the caller is, uniquely within the issuer.
    fn subject(&self) -> &str;

    /// Who vouches for that.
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
    /// Everything that the token said.
    pub token: serde_json::Value,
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
}

/// A verified caller. Middleware puts one in the HTTP request's extensions, and handlers take it
/// as a parameter.
#[derive(Clone)]
pub struct Identity(Arc<Verified<dyn Claims>>);

struct Verified<C: ?Sized> {
    /// Made once, because every call of a cached identity needs it.
    digest: [u8; 32],
    claims: C,
}

impl Identity {
    /// Wraps claims that have been verified.
    pub fn new(claims: impl Claims) -> Self {
        let digest =
            Sha256::new_with_prefix("identity\n").chain_update(owner_of(&claims)).finalize().into();
        Self(Arc::new(Verified { digest, claims }))
    }

    /// The claims as the type that they were made from.
    pub fn downcast<T: Claims>(&self) -> Option<&T> {
        (&self.0.claims as &dyn Any).downcast_ref()
    }

    /// Names the caller in a way that outlasts any one token.
    pub(crate) fn owner(&self) -> String {
        owner_of(&**self)
    }

    pub(crate) fn digest(&self) -> [u8; 32] {
        self.0.digest
    }
}

/// The length keeps the parts apart.
fn owner_of(claims: &dyn Claims) -> String {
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
