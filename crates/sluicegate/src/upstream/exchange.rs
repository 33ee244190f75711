//! Swaps the caller's token for one that is meant for the upstream.

use super::credential::{Credential, CredentialSource, Holder};
use super::reply::conceal;
use crate::auth::{Issuer, PresentedToken, TokenCache};
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::rejection::{RefusedCredential, Rejection};
use crate::secret::Secret;
use async_trait::async_trait;
use http::StatusCode;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const CALLERS_KEPT: usize = 10_000;
/// For an issuer that does not say when a token expires.
const ASSUMED_LIFETIME: u64 = 60;

/// What to ask the issuer for, in exchange for the caller's token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Grant {
    /// Token exchange (RFC 8693).
    Exchange {
        /// The upstream's name at the issuer.
        audience: String,
        /// Okta needs some. With none, the issuer chooses.
        scopes: Vec<String>,
    },
    /// Microsoft Entra's on-behalf-of grant.
    OnBehalfOf {
        /// They name the upstream too, as `api://ID/.default` does.
        scopes: Vec<String>,
    },
}

struct TokenExchange {
    issuer: Issuer,
    grant: Grant,
    /// By the caller's token, so that a narrower token never gets a wider one's grant.
    tokens: TokenCache<Secret>,
}

impl Credential {
    /// A token for `audience` that the issuer gives in exchange for the caller's verified one. It
    /// is kept in memory for that caller until it expires.
    pub fn exchanged(issuer: Issuer, audience: &str) -> Result<Self> {
        Self::granted(issuer, Grant::Exchange { audience: audience.to_owned(), scopes: Vec::new() })
    }

    /// Like [`exchanged`](Self::exchanged), with scopes or by another grant.
    pub fn granted(issuer: Issuer, grant: Grant) -> Result<Self> {
        if !issuer.has_client() {
            return Err(Error::new(
                "token exchange needs this server's own client id and secret at the issuer",
            ));
        }
        Ok(Self(Arc::new(TokenExchange { issuer, grant, tokens: TokenCache::new(CALLERS_KEPT) })))
    }
}

fn presented(context: &Context) -> Option<&str> {
    context.http_request()?.extensions.get::<PresentedToken>()?.bearer()
}

impl TokenExchange {
    async fn ask(&self, token: &str, upstream: &str) -> Result<(Secret, Instant)> {
        let (mut fields, scopes) = match &self.grant {
            Grant::Exchange { audience, scopes } => {
                let fields = vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                    ("subject_token", token),
                    ("subject_token_type", ACCESS_TOKEN),
                    ("requested_token_type", ACCESS_TOKEN),
                    ("audience", audience),
                ];
                (fields, scopes.join(" "))
            }
            Grant::OnBehalfOf { scopes } => {
                let fields = vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", token),
                    ("requested_token_use", "on_behalf_of"),
                ];
                (fields, scopes.join(" "))
            }
        };
        if !scopes.is_empty() {
            fields.push(("scope", &scopes));
        }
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
            (_, Some(code)) if status.is_client_error() && status != 429 => {
                let description = reply["error_description"].as_str().unwrap_or_default();
                let description = conceal(description.to_owned(), &[token.into()]);
                let cause = format!(
                    "token exchange failed with {code:.40}: {:?}",
                    format!("{description:.400}")
                );
                let refusal = match self.is_cured_by_signing_in(token, &reply).await {
                    true => sign_in_again(
                        upstream,
                        format!(
                            "The issuer would not exchange your token for one for {upstream}. Sign in again."
                        ),
                    ),
                    false => Error::new(format!(
                        "This server may not get tokens for {upstream}. Tell the operator; the server's log has the cause."
                    )),
                };
                Err(refusal.because(cause))
            }
            _ => Err(self.issuer.outage(format!("token exchange answered {status}"))),
        }
    }

    async fn is_cured_by_signing_in(&self, token: &str, refusal: &Value) -> bool {
        match refusal["error"].as_str() {
            // Only an administrator can give this server Entra's consent.
            Some("invalid_grant") => refusal["suberror"] != "consent_required",
            Some("invalid_token" | "interaction_required") => true,
            // RFC 8693 uses this for a bad token, and Keycloak for a fault in its own settings.
            Some("invalid_request") => {
                let verdict = self.issuer.post("introspection_endpoint", &[("token", token)]).await;
                matches!(verdict, Ok((StatusCode::OK, reply)) if reply["active"] == false)
            }
            _ => false,
        }
    }
}

#[async_trait]
impl CredentialSource for TokenExchange {
    async fn get(&self, context: &Context, upstream: &str) -> Result<Secret> {
        let token = presented(context).ok_or_else(|| {
            sign_in_again(
                upstream,
                format!("{upstream} needs a signed-in caller. Sign in over HTTP."),
            )
        })?;
        self.tokens.get_or_fetch(token, self.ask(token, upstream)).await
    }

    async fn renew(&self, context: &Context, upstream: &str, _: &Secret) -> Result<Secret> {
        if let Some(token) = presented(context) {
            self.tokens.remove(token);
        }
        self.get(context, upstream).await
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
