//! Checks access tokens.

use super::cache::TokenCache;
use super::claim_names::ClaimNames;
use super::introspection::Introspection;
use super::issuer::{Issuer, TIMEOUT, same_url};
use super::keys::Keys;
use super::purpose::is_for_access;
use crate::auth::claims::Identity;
use crate::auth::verifier::{Verifier, invalid_token};
use crate::error::Result;
use crate::time::{unix_time, within};
use async_trait::async_trait;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const TOKENS_KEPT: usize = 10_000;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// How long a JWT stays accepted, and so how long a withdrawn key may still work.
const JWT_RECHECK: Duration = Duration::from_mins(5);
/// An issuer whose clock runs ahead makes tokens that are not valid yet. Expiry gets no allowance.
const CLOCK_SKEW: f64 = 60.0;

/// Accepts the access tokens that one issuer made for this server.
///
/// A JWT is checked for its signature, algorithm, type, issuer, audience and time. Any other token is
/// introspected, if the issuer was given a [`client`](Issuer::client).
///
/// ```
/// # use sluicegate::{auth::{Issuer, OAuth}, prelude::*};
/// let url = "https://mcp.example.com/mcp";
/// let oauth = OAuth::new(Issuer::new("https://id.example.com/realms/main")?, url).roles_claim("realm_access.roles");
/// let server = Server::new("mail").public_url(url).authenticate(oauth);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct OAuth {
    issuer: Issuer,
    audiences: Vec<String>,
    claim_names: ClaimNames,
    accepts_at_hash: bool,
    keys: Arc<Keys>,
    introspection: Introspection,
    accepted: TokenCache<Identity>,
}

impl OAuth {
    /// `audience` is this server's name in its tokens, which is usually its public URL.
    pub fn new(issuer: Issuer, audience: &str) -> Self {
        // jsonwebtoken panics rather than choose, if another crate switches on its other provider.
        _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        Self {
            issuer,
            audiences: vec![audience.to_owned()],
            claim_names: ClaimNames::default(),
            accepts_at_hash: false,
            keys: Arc::default(),
            introspection: Introspection::default(),
            accepted: TokenCache::new(TOKENS_KEPT),
        }
    }

    /// Accepts another name for this server.
    pub fn audience(mut self, audience: &str) -> Self {
        self.audiences.push(audience.to_owned());
        self
    }

    /// Replaces every name of a claim that was set so far.
    pub fn claim_names(self, claim_names: ClaimNames) -> Self {
        Self { claim_names, ..self }
    }

    /// Also reads roles from this claim: a name, a dotted path or a JSON pointer. `roles` is always read.
    pub fn roles_claim(mut self, claim: &str) -> Self {
        self.claim_names.roles.push(claim.to_owned());
        self
    }

    /// Also reads permissions from this claim. `permissions` is always read.
    pub fn permissions_claim(mut self, claim: &str) -> Self {
        self.claim_names.permissions.push(claim.to_owned());
        self
    }

    /// Also reads groups from this claim. `groups` is always read.
    pub fn groups_claim(mut self, claim: &str) -> Self {
        self.claim_names.groups.push(claim.to_owned());
        self
    }

    /// Identifies callers by this claim rather than by `sub`.
    pub fn subject_claim(mut self, claim: &str) -> Self {
        self.claim_names.subject = Some(claim.to_owned());
        self
    }

    /// Looks for the audience in this claim rather than in `aud`. Cognito has it in `client_id`.
    pub fn audience_claim(mut self, claim: &str) -> Self {
        self.claim_names.audience = claim.to_owned();
        self
    }

    /// Counts the roles of an Entra app-only token as its scopes, since it can have no scopes.
    pub fn app_roles_as_scopes(mut self) -> Self {
        self.claim_names.app_roles_are_scopes = true;
        self
    }

    /// Accepts tokens with `at_hash`, as Dex's access tokens have. Its ID tokens then pass too.
    pub fn accept_at_hash(mut self) -> Self {
        self.accepts_at_hash = true;
        self
    }

    /// The token's identity, and the time at which it must be checked again.
    async fn identify(&self, token: &str) -> Result<(Identity, Instant)> {
        let is_jwt = token.starts_with("ey") && token.split('.').count() == 3;
        let (claims, recheck) = match (is_jwt, self.issuer.has_client()) {
            _ if token.is_empty() || token.len() > MAX_TOKEN_BYTES => {
                return Err(invalid_token("it is empty or too long"));
            }
            (true, _) => {
                let precheck = |claims: &Value| self.check_claims(claims, true).map(drop);
                (
                    self.keys.verify(&self.issuer, token, precheck).await?,
                    Instant::now() + JWT_RECHECK,
                )
            }
            (false, true) => self.introspection.claims(&self.issuer, token).await?,
            (false, false) => return Err(invalid_token("it is not a JWT")),
        };
        let remaining =
            (self.check_claims(&claims, is_jwt)? - now()).clamp(0.0, JWT_RECHECK.as_secs_f64());
        let until = recheck.min(Instant::now() + Duration::from_secs_f64(remaining));
        Ok((self.claim_names.identify(&self.issuer.name, claims)?, until))
    }

    /// Checks a token's claims, and returns the Unix time at which the token expires.
    fn check_claims(&self, claims: &Value, is_jwt: bool) -> Result<f64> {
        // Introspection need not state the issuer or the expiry, since the issuer itself answered.
        let (now, expires) = (now(), claims["exp"].as_f64().or((!is_jwt).then_some(f64::INFINITY)));
        let is_for_us = |audience| self.audiences.iter().any(|ours| same_url(ours, audience));
        let audiences = self.claim_names.audiences(claims);
        let problems = [
            (
                claims["iss"].as_str().map_or(is_jwt, |name| !self.issuer.is_named(name)),
                "it is from another issuer",
            ),
            (audiences.is_empty(), "it names no audience"),
            (!audiences.into_iter().any(is_for_us), "it is for another audience"),
            (expires.is_none(), "it has no expiry"),
            (expires.is_some_and(|expires| expires <= now), "it has expired"),
            (
                claims["nbf"].as_f64().is_some_and(|start| start > now + CLOCK_SKEW),
                "it is not valid yet",
            ),
            (claims.get("cnf").is_some(), "it is bound to a key, so it is not a bearer token"),
            (!is_for_access(claims), "it is not an access token"),
            (
                !self.accepts_at_hash && !claims["at_hash"].is_null(),
                "it has at_hash, which marks an ID token",
            ),
        ];
        match problems.iter().find(|(is_there, _)| *is_there) {
            Some((_, problem)) => Err(invalid_token(problem)),
            None => Ok(expires.unwrap_or(now)),
        }
    }
}

fn now() -> f64 {
    unix_time().as_secs_f64()
}

#[async_trait]
impl Verifier for OAuth {
    async fn verify(&self, token: &str) -> Result<Identity> {
        let identity =
            self.accepted.get_or_fetch(token, async { Box::pin(self.identify(token)).await });
        // When a check fails, the next request with that token makes its own, so the line needs a bound.
        within(TIMEOUT * 4, identity)
            .await
            .unwrap_or_else(|| Err(self.issuer.outage("it is too slow")))
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.issuer.name)
    }

    async fn published_issuer(&self) -> Option<&str> {
        Some(self.issuer.published_name().await)
    }

    async fn check(&self) -> Result<String> {
        self.keys.refresh(&self.issuer).await?;
        let client = self.issuer.check_client().await?;
        Ok(format!("{} publishes {} keys{client}", self.issuer.name, self.keys.count()))
    }
}
