//! Asks the issuer about opaque tokens (RFC 7662). Anyone can send one, so the asking is bounded.

use super::cache::TokenCache;
use super::issuer::Issuer;
use crate::auth::verifier::invalid_token;
use crate::error::{Error, Result};
use http::StatusCode;
use serde_json::Value;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;

const AT_ONCE: usize = 128;
const ANSWERS_KEPT: usize = 1_000;
/// How long an answer stands, and so how long a revoked token may still work.
const ANSWER_LIFETIME: Duration = Duration::from_secs(30);

pub(super) struct Introspection {
    permits: Semaphore,
    /// Each with the time until which it stands. `None` is kept for a token that is not active.
    answers: TokenCache<(Option<Value>, Instant)>,
}

impl Default for Introspection {
    fn default() -> Self {
        Self { permits: Semaphore::new(AT_ONCE), answers: TokenCache::new(ANSWERS_KEPT) }
    }
}

impl Introspection {
    /// An active token's claims, and the time until which they stand.
    pub(super) async fn claims(&self, issuer: &Issuer, token: &str) -> Result<(Value, Instant)> {
        let (claims, expires) = self
            .answers
            .get_or_fetch(token, async {
                let expires = Instant::now() + ANSWER_LIFETIME;
                Ok(((self.ask(issuer, token).await?, expires), expires))
            })
            .await?;
        Ok((claims.ok_or_else(|| invalid_token("its issuer says that it is not active"))?, expires))
    }

    async fn ask(&self, issuer: &Issuer, token: &str) -> Result<Option<Value>> {
        let _permit = self.permits.try_acquire().map_err(|_| {
            Error::unavailable("Too many tokens are being checked. Try again shortly.")
        })?;
        let fields = [("token", token), ("token_type_hint", "access_token")];
        match issuer.post("introspection_endpoint", &fields).await? {
            (StatusCode::OK, claims) if claims["active"] == true => Ok(Some(claims)),
            (_, reply)
                if reply["active"] == false || reply["error"] == "unsupported_token_type" =>
            {
                Ok(None)
            }
            (status, _) => Err(issuer.outage(format!(
                "introspection answered {status}; check this server's client id and secret"
            ))),
        }
    }
}
