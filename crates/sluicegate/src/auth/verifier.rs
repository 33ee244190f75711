//! Turning a bearer token into an identity.

use super::claims::{BasicClaims, Identity};
use super::gate::refusal;
use crate::error::{Error, Result};
use crate::secret::Secret;
use async_trait::async_trait;
use sha2::{Digest, Sha256};
use sluicegate_wire::ErrorClass;

/// Checks the bearer token of each HTTP request.
#[async_trait]
pub trait Verifier: Send + Sync + 'static {
    /// Returns the identity of the token's holder.
    ///
    /// # Errors
    ///
    /// [`invalid_token`] gives the client a 401. Use [`Error::unavailable`] if the token cannot be
    /// checked now: that gives a 503, so the client keeps its token.
    async fn verify(&self, token: &str) -> Result<Identity>;

    /// Whether access has been withdrawn from a token that [`verify`](Self::verify) accepted.
    ///
    /// A subscription can outlast its token, so this is asked before each notification, and `true`
    /// ends the stream. A token that has only expired is not revoked.
    async fn is_revoked(&self, _token: &str) -> bool {
        false
    }

    /// The OAuth issuer where clients get tokens, if there is one.
    fn issuer(&self) -> Option<&str> {
        None
    }

    /// The issuer as its own metadata spells it, which is how clients must be told of it.
    async fn published_issuer(&self) -> Option<&str> {
        self.issuer()
    }

    /// Tests the services that this verifier depends on, and returns a line for `--doctor` to print.
    async fn check(&self) -> Result<String> {
        Ok("a token is required".into())
    }
}

/// The `Authorization` header of a request. Token exchange reads it from the request's extensions;
/// the type is private, so handlers cannot.
#[derive(Clone)]
pub(crate) struct PresentedToken(pub(crate) http::HeaderValue);

impl PresentedToken {
    pub(crate) fn bearer(&self) -> Option<&str> {
        let (scheme, token) = str::from_utf8(self.0.as_bytes()).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim_ascii())
    }
}

/// The 401 for a token that is not accepted. `why` goes to the client, so it must not quote the token.
pub fn invalid_token(why: &str) -> Error {
    refusal(401, format!("The access token was refused: {why}."), ErrorClass::InvalidToken).into()
}

/// A verifier that accepts one bearer token, which all callers share.
pub struct StaticToken {
    digest: [u8; 32],
    identity: Identity,
}

impl StaticToken {
    /// Whoever presents `token` is the subject `static`, with no scopes, roles or permissions.
    ///
    /// # Errors
    ///
    /// If the token has fewer than 16 characters.
    pub fn new(token: Secret) -> Result<Self> {
        if token.expose().len() < 16 {
            return Err(Error::new(
                "the bearer token must have at least 16 characters; try `openssl rand -hex 24`",
            ));
        }
        let identity =
            Identity::new(BasicClaims { subject: "static".into(), ..BasicClaims::default() });
        Ok(Self { digest: Sha256::digest(token.expose()).into(), identity })
    }

    /// Gives the token's holder this identity instead.
    #[must_use]
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }
}

#[async_trait]
impl Verifier for StaticToken {
    async fn verify(&self, token: &str) -> Result<Identity> {
        // Compare hashes, so that the time taken reveals nothing about the token.
        if Sha256::digest(token)[..] == self.digest {
            Ok(self.identity.clone())
        } else {
            Err(invalid_token("it is not this server's token"))
        }
    }
}
