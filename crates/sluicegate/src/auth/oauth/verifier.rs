//! Checks access tokens.

use super::introspection::Introspection;
use super::issuer::{Issuer, same_url};
use super::keys::Keys;
use super::layout::{Layout, strings};
use super::purpose::is_for_access;
use crate::auth::{Identity, Verifier, invalid_token};
use crate::error::Result;
use async_trait::async_trait;
use hashlink::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const TOKENS_KEPT: usize = 10_000;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// How long a verdict stands, and so how long a withdrawn key may still work.
const JWT_VERDICT: Duration = Duration::from_mins(5);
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
    layout: Layout,
    keys: Arc<Keys>,
    introspection: Introspection,
    /// By the token's digest, with the Unix time until which the verdict stands.
    verdicts: Mutex<LruCache<[u8; 32], (Identity, f64)>>,
}

impl OAuth {
    /// `audience` is this server's name in its tokens, which is usually its public URL.
    pub fn new(issuer: Issuer, audience: &str) -> Self {
        // jsonwebtoken panics rather than choose, if another crate switches on its other provider.
        _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        let (layout, keys, introspection) = Default::default();
        Self {
            issuer,
            audiences: vec![audience.to_owned()],
            layout,
            keys,
            introspection,
            verdicts: Mutex::new(LruCache::new(TOKENS_KEPT)),
        }
    }

    /// Accepts another name for this server.
    pub fn audience(mut self, audience: &str) -> Self {
        self.audiences.push(audience.to_owned());
        self
    }

    /// Also reads roles from this claim: a name, a dotted path or a JSON pointer. `roles` is always read.
    pub fn roles_claim(mut self, claim: &str) -> Self {
        self.layout.roles.push(claim.to_owned());
        self
    }

    /// Also reads permissions from this claim. `permissions` is always read.
    pub fn permissions_claim(mut self, claim: &str) -> Self {
        self.layout.permissions.push(claim.to_owned());
        self
    }

    /// Identifies callers by this claim rather than by `sub`.
    pub fn subject_claim(mut self, claim: &str) -> Self {
        self.layout.subject = vec![claim.to_owned()];
        self
    }

    async fn examine(&self, token: &str, digest: [u8; 32]) -> Result<(Identity, f64)> {
        let is_jwt = token.starts_with("ey") && token.split('.').count() == 3;
        let (claims, lifetime) = match (is_jwt, self.issuer.has_client()) {
            _ if token.is_empty() || token.len() > MAX_TOKEN_BYTES => {
                return Err(invalid_token("it is empty or too long"));
            }
            (true, _) => {
                let screen = |claims: &Value| self.check_claims(claims, true).map(drop);
                (self.keys.open(&self.issuer, token, screen).await?, JWT_VERDICT)
            }
            (false, true) => self.introspection.claims(&self.issuer, token, digest).await?,
            (false, false) => return Err(invalid_token("it is not a JWT")),
        };
        let until = self.check_claims(&claims, is_jwt)?.min(now() + lifetime.as_secs_f64());
        let claims = self.layout.read(&self.issuer.name, claims);
        Ok((Identity::new(claims.ok_or_else(|| invalid_token("it names no subject"))?), until))
    }

    /// Returns the Unix time at which they expire.
    fn check_claims(&self, claims: &Value, is_jwt: bool) -> Result<f64> {
        // Introspection need not state the issuer or the expiry, since the issuer itself answered.
        let (now, expires) = (now(), claims["exp"].as_f64().or((!is_jwt).then_some(f64::INFINITY)));
        let is_for_us = |audience| self.audiences.iter().any(|ours| same_url(ours, audience));
        let problems = [
            (
                claims["iss"].as_str().map_or(is_jwt, |name| !self.issuer.is_named(name)),
                "it is from another issuer",
            ),
            (!strings(&claims["aud"]).any(is_for_us), "it is for another audience"),
            (expires.is_none(), "it has no expiry"),
            (expires.is_some_and(|expires| expires <= now), "it has expired"),
            (
                claims["nbf"].as_f64().is_some_and(|start| start > now + CLOCK_SKEW),
                "it is not valid yet",
            ),
            (claims.get("cnf").is_some(), "it is bound to a key, so it is not a bearer token"),
            (!is_for_access(claims), "it is not an access token"),
        ];
        match problems.iter().find(|(is_there, _)| *is_there) {
            Some((_, problem)) => Err(invalid_token(problem)),
            None => Ok(expires.unwrap_or(now)),
        }
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

#[async_trait]
impl Verifier for OAuth {
    async fn verify(&self, token: &str) -> Result<Identity> {
        let digest: [u8; 32] = Sha256::digest(token).into();
        if let Some((identity, _)) =
            self.verdicts.lock().get(&digest).filter(|(_, until)| now() < *until)
        {
            return Ok(identity.clone());
        }
        let verdict = Box::pin(self.examine(token, digest)).await?;
        self.verdicts.lock().insert(digest, verdict.clone());
        Ok(verdict.0)
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.issuer.name)
    }

    async fn check(&self) -> Result<String> {
        self.keys.refresh(&self.issuer).await?;
        Ok(format!("{} publishes {} keys", self.issuer.name, self.keys.count()))
    }
}
