//! Swaps the caller's token for one that is meant for the upstream (RFC 8693).

use super::credential::{Credential, CredentialSource, Holder};
use crate::auth::{Issuer, PresentedToken, TokenCache};
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::rejection::{RefusedCredential, Rejection};
use crate::secret::Secret;
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const CALLERS_KEPT: usize = 10_000;
/// For an issuer that does not say when a token expires.
const ASSUMED_LIFETIME: u64 = 60;

struct Exchange {
    issuer: Issuer,
    audience: String,
    /// By the caller's token, so that a narrower token never gets a wider one's grant.
    tokens: TokenCache<Secret>,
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
            tokens: TokenCache::new(CALLERS_KEPT),
        })))
    }
}

fn presented(context: &Context) -> Option<&str> {
    context.http_request()?.extensions.get::<PresentedToken>()?.bearer()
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
                Err(sign_in_again(upstream, message))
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
impl CredentialSource for Exchange {
    async fn get(&self, context: &Context, upstream: &str) -> Result<Secret> {
        let token = presented(context).ok_or_else(|| {
            sign_in_again(
                upstream,
                format!("{upstream} needs a signed-in caller. Sign in over HTTP."),
            )
        })?;
        self.tokens.get_or_fetch(token, self.ask(token, upstream)).await
    }

    fn discard(&self, context: &Context) {
        if let Some(token) = presented(context) {
            self.tokens.remove(token);
        }
    }

    fn holder(&self) -> Holder {
        Holder::SignedIn
    }
}

fn sign_in_again(upstream: &str, message: String) -> Error {
    Rejection::unauthorized(upstream)
        .with_message(message)
        .with_credential(RefusedCredential::SignIn)
        .into()
}
