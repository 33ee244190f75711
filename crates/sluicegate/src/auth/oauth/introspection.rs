//! Asks the issuer about opaque tokens (RFC 7662). Anyone can send one, so the asking is bounded.

use super::issuer::{Issuer, TIMEOUT};
use crate::auth::invalid_token;
use crate::error::{Error, Result};
use hashlink::LruCache;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout};

const AT_ONCE: usize = 128;
const ANSWERS_KEPT: usize = 1_000;
/// How long an answer stands, and so how long a revoked token may still work.
const ANSWER_LIFETIME: Duration = Duration::from_secs(30);

pub(super) struct Introspection {
    permits: Semaphore,
    /// By the token's digest. Checks of one token share a request, and a refusal is kept too.
    answers: Mutex<LruCache<[u8; 32], Arc<Answer>>>,
}

struct Answer {
    asked: Instant,
    /// `None` for a token that is not active.
    claims: OnceCell<Option<Value>>,
}

impl Default for Introspection {
    fn default() -> Self {
        Self { permits: Semaphore::new(AT_ONCE), answers: Mutex::new(LruCache::new(ANSWERS_KEPT)) }
    }
}

impl Introspection {
    /// An active token's claims, and how much longer they stand.
    pub(super) async fn claims(
        &self,
        issuer: &Issuer,
        token: &str,
        digest: [u8; 32],
    ) -> Result<(Value, Duration)> {
        let answer = self.answer(digest);
        // When a request fails, the next in line makes its own, so the line needs a bound.
        let claims =
            timeout(TIMEOUT * 3, answer.claims.get_or_try_init(|| self.ask(issuer, token)));
        let claims = claims.await.map_err(|late| issuer.outage(late))??.clone();
        let claims =
            claims.ok_or_else(|| invalid_token("its issuer says that it is not active"))?;
        Ok((claims, ANSWER_LIFETIME.saturating_sub(answer.asked.elapsed())))
    }

    fn answer(&self, digest: [u8; 32]) -> Arc<Answer> {
        let mut answers = self.answers.lock();
        let known = answers.get(&digest).filter(|answer| answer.asked.elapsed() < ANSWER_LIFETIME);
        known.cloned().unwrap_or_else(|| {
            let answer = Arc::new(Answer { asked: Instant::now(), claims: OnceCell::new() });
            answers.insert(digest, answer.clone());
            answer
        })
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
