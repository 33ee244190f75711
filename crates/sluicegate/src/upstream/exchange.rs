//! Swaps the caller's token for one that is meant for the upstream (RFC 8693).

use super::credential::{Credential, Supplier};
use crate::auth::{Issuer, PresentedToken};
use crate::call::Context;
use crate::error::{Error, Result};
use crate::rejection::Rejection;
use crate::secret::Secret;
use async_trait::async_trait;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const CALLERS_KEPT: usize = 10_000;
/// For an issuer that does not say when a token expires.
const ASSUMED_LIFETIME: u64 = 60;

/// Locked during an exchange, so that a caller's parallel calls share one.
type Slot = Arc<tokio::sync::Mutex<Option<(Secret, Instant)>>>;

struct Exchange {
    issuer: Issuer,
    audience: String,
    /// By the digest of the caller's token, so that a narrower token never gets a wider one's grant.
    slots: Mutex<LruCache<[u8; 32], Slot>>,
}

impl Credential {
    /// A token for `audience` that the issuer gives in exchange for the caller's verified one. It
    /// is kept in memory for that caller until it expires.
    pub fn exchanged(issuer: Issuer, audience: &str) -> Result<Self> {
        if !issuer.has_client() {
            return Err(Error::new(
                "token exchange needs this server's own client id and secret at the issuer",
            ));
        }
        Ok(Self(Arc::new(Exchange {
            issuer,
            audience: audience.to_owned(),
            slots: Mutex::new(LruCache::new(CALLERS_KEPT)),
        })))
    }
}

fn presented(context: &Context) -> Option<&str> {
    context.0.caller.parts.extensions.get::<PresentedToken>()?.bearer()
}

impl Exchange {
    async fn ask(&self, token: &str, upstream: &str) -> Result<(Secret, Instant)> {
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", token),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
            ("audience", &self.audience),
        ];
        let asked = Instant::now();
        let (status, reply) = self.issuer.post("token_endpoint", &fields).await?;
        let kind = reply["token_type"].as_str().unwrap_or("Bearer");
        let is_bearer = kind.eq_ignore_ascii_case("bearer");
        match (reply["access_token"].as_str(), reply["error"].as_str()) {
            (Some(_), _) if status.is_success() && !is_bearer => {
                let message = format!(
                    "The issuer's token for {upstream} is not a bearer token. Signing in will not help; tell the operator."
                );
                Err(Error::new(message).because(format!("its token_type is {kind:.40}")))
            }
            (Some(token), _) if status.is_success() => {
                // Renewed a little early, so that it does not expire on its way.
                let lifetime = Duration::from_secs(
                    reply["expires_in"].as_u64().unwrap_or(ASSUMED_LIFETIME).min(86_400),
                );
                Ok((token.into(), asked + lifetime - (lifetime / 10).min(Duration::from_secs(10))))
            }
            (_, Some("invalid_request" | "invalid_grant" | "invalid_token")) => {
                let message = format!(
                    "The issuer would not exchange your token for one for {upstream}. Sign in again."
                );
                Err(Rejection::unauthorized(upstream).saying(message).into())
            }
            (_, Some(code)) if status.is_client_error() && status != 429 => {
                let message = format!(
                    "This server may not get tokens for {upstream}. Signing in will not help; tell the operator."
                );
                Err(Error::new(message).because(format!("token exchange failed with {code:.40}")))
            }
            _ => Err(self.issuer.outage(format!("token exchange answered {status}"))),
        }
    }
}

#[async_trait]
impl Supplier for Exchange {
    async fn get(&self, context: &Context, upstream: &str) -> Result<Secret> {
        let unsigned = || {
            Rejection::unauthorized(upstream)
                .saying(format!("{upstream} needs a signed-in caller. Sign in over HTTP."))
        };
        let token = presented(context).ok_or_else(unsigned)?;
        let slot = {
            let (mut slots, key) = (self.slots.lock(), Sha256::digest(token).into());
            slots.get(&key).cloned().unwrap_or_else(|| {
                let slot = Slot::default();
                slots.insert(key, slot.clone());
                slot
            })
        };
        let mut slot = slot.lock().await;
        if let Some((exchanged, _)) = slot.as_ref().filter(|(_, expires)| Instant::now() < *expires)
        {
            return Ok(exchanged.clone());
        }
        Ok(slot.insert(self.ask(token, upstream).await?).0.clone())
    }

    fn discard(&self, context: &Context) {
        presented(context)
            .map(|token| self.slots.lock().remove(&<[u8; 32]>::from(Sha256::digest(token))));
    }

    fn is_the_callers(&self) -> bool {
        true
    }
}
