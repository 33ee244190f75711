//! The code flow, refreshing and revocation at one issuer.

use crate::codec::{digest, now};
use crate::site::secure_url;
use crate::storage::Tokens;
use serde_json::Value;
use sluicegate::auth::Issuer;
use sluicegate::egress::{ClientBuilder, Url};
use sluicegate::{Error, Explain, Result};
use std::time::Duration;

/// A token is renewed this many seconds early, or at half its life if that is later.
const EARLY_SECONDS: u64 = 30;

/// An issuer that answers late has still spent the refresh token, so its answer is worth a wait.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

/// The errors that say that a grant is gone. Any other may pass, or is the operator's to mend.
const FINAL_ERRORS: [&str; 9] = [
    "invalid_grant",
    "invalid_token",
    "access_denied",
    "consent_required",
    "interaction_required",
    "login_required",
    // Gitea's, GitHub's and Slack's words for a refresh token that is spent or has expired.
    "unauthorized_client",
    "bad_refresh_token",
    "invalid_refresh_token",
];

#[derive(Clone)]
pub(crate) struct OAuthClient {
    pub(crate) issuer: Issuer,
    pub(crate) id: String,
    pub(crate) redirect_uri: String,
    /// What its tokens are asked for (RFC 8707).
    pub(crate) resource: Option<String>,
}

impl OAuthClient {
    /// An issuer that publishes no metadata. The operator named its endpoints, so each is trusted.
    pub(crate) fn described_issuer(
        url: &str,
        mut metadata: Value,
        mut egress: ClientBuilder,
    ) -> Result<Issuer> {
        for (name, endpoint) in metadata.as_object().into_iter().flatten() {
            if let Some(endpoint) = endpoint.as_str() {
                secure_url(endpoint)
                    .explain(format!("the {name} must be https, or http on loopback"))?;
                egress = egress.allow_origin(endpoint);
            }
        }
        if metadata["issuer"].is_null() {
            metadata["issuer"] = url.into();
        }
        Ok(Issuer::through(url, egress)?.with_metadata(metadata))
    }

    /// Where to send the user. `verifier` is PKCE's, which an issuer without PKCE ignores.
    pub(crate) async fn authorization_url(
        &self,
        state: &str,
        verifier: &str,
        scopes: &[String],
    ) -> Result<Url> {
        let endpoint = self.issuer.metadata().await?["authorization_endpoint"].as_str();
        let mut url = endpoint
            .and_then(secure_url)
            .ok_or_else(|| self.issuer.outage("it names no https authorization_endpoint"))?;
        let scope = scopes.join(" ");
        let parameters = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", &self.redirect_uri),
            ("state", state),
            ("code_challenge", &digest(verifier)),
            ("code_challenge_method", "S256"),
            ("scope", &scope),
            ("resource", self.resource.as_deref().unwrap_or_default()),
        ];
        url.query_pairs_mut().extend_pairs(parameters.iter().filter(|(_, it)| !it.is_empty()));
        Ok(url)
    }

    /// Whether an authorization response with this `iss` may be believed (RFC 9207).
    pub(crate) async fn is_sender(&self, named: Option<&str>) -> Result<bool> {
        let metadata = self.issuer.metadata().await?;
        Ok(match named {
            Some(named) => metadata["issuer"] == named,
            None => metadata["authorization_response_iss_parameter_supported"] != true,
        })
    }

    pub(crate) async fn redeem(&self, code: &str, verifier: &str) -> Result<Tokens> {
        let fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", &self.redirect_uri),
        ];
        self.request(fields).await?.map_err(|error| {
            self.issuer.outage(format!("it refused its own code with {error}; check the client"))
        })
    }

    /// `None` if the issuer says that the grant is gone.
    pub(crate) async fn refresh(&self, token: &str) -> Result<Option<Tokens>> {
        let fields = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        let mut tokens = match self.request(fields).await? {
            Ok(tokens) => tokens,
            Err(error) => {
                let why = format!("the issuer for {} said {error}", self.redirect_uri);
                Error::new(why).log("a grant has ended");
                return Ok(None);
            }
        };
        tokens.refresh.get_or_insert_with(|| token.to_owned());
        Ok(Some(tokens))
    }

    /// Revokes a grant, where the issuer offers that (RFC 7009).
    pub(crate) async fn revoke(&self, tokens: &Tokens) -> Result {
        if self.issuer.metadata().await?["revocation_endpoint"].is_string() {
            let token = tokens.refresh.as_ref().unwrap_or(&tokens.access);
            self.issuer.post("revocation_endpoint", &[("token", token)]).await?;
        }
        Ok(())
    }

    /// The inner error is one of [`FINAL_ERRORS`].
    async fn request<'a>(
        &'a self,
        mut fields: Vec<(&'a str, &'a str)>,
    ) -> Result<Result<Tokens, &'static str>> {
        fields.extend(self.resource.as_deref().map(|resource| ("resource", resource)));
        let asked = now();
        let issuer = self.issuer.clone().post_timeout(TOKEN_TIMEOUT);
        let (status, reply) = issuer.post("token_endpoint", &fields).await?;
        let text = |name: &str| reply[name].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let Some(access) = text("access_token").filter(|_| status.is_success()) else {
            // GitHub reports its errors with status 200. A description could quote a token.
            let error = reply["error"].as_str().unwrap_or_default();
            let why = reply["error_description"].as_str().unwrap_or_default().to_ascii_lowercase();
            // Keycloak and Gitea use `unauthorized_client` for a wrong client secret too.
            let is_about_us = error == "unauthorized_client"
                && (status == 401 || why.contains("secret") || why.contains("client"));
            let is_final = !status.is_server_error() && status != 429 && !is_about_us;
            return match FINAL_ERRORS.into_iter().find(|known| *known == error) {
                Some(error) if is_final => Ok(Err(error)),
                _ => {
                    Err(self.issuer.outage(format!("its token endpoint said {status} {error:.30}")))
                }
            };
        };
        if text("token_type").is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return Err(self.issuer.outage("its token is not a bearer token"));
        }
        // Some issuers send the lifetime as a string, and some say 0 for none.
        let lifetime = reply["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
        let lifetime = lifetime.filter(|&seconds| seconds > 0);
        Ok(Ok(Tokens {
            refresh: text("refresh_token"),
            id_token: text("id_token"),
            renew_at: lifetime.map(|it| asked.saturating_add(it - EARLY_SECONDS.min(it / 2))),
            expires: lifetime.map(|seconds| asked.saturating_add(seconds)),
            ..Tokens::new(access)
        }))
    }
}
