//! One authorization request, and the checks on its answer. Each has its own state and PKCE
//! verifier, which are never stored, so two sign-ins cannot disturb each other.

use super::discovery::{Provider, lists};
use super::fetch::secure_url;
use super::random_text;
use super::record::Record;
use crate::error::{Error, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use sluicegate_egress::Url;

pub(super) struct Authorization<'a> {
    provider: &'a Provider,
    endpoint: Url,
    pub(super) state: String,
    pub(super) verifier: String,
}

impl<'a> Authorization<'a> {
    pub(super) fn new(provider: &'a Provider) -> Result<Self> {
        let lacks =
            |what| Error::sign_in(format!("{:.200} does not offer {what}", provider.issuer));
        let endpoint =
            provider.authorization_endpoint.as_ref().ok_or_else(|| lacks("sign-in for people"))?;
        // The system's opener would run a `file:` URL, or any scheme that a program has claimed.
        let endpoint = secure_url(endpoint)?;
        if !lists(&provider.code_challenge_methods_supported, "S256") {
            return Err(lacks("PKCE with S256"));
        }
        Ok(Self { provider, endpoint, state: random_text(), verifier: random_text() })
    }

    /// Where to send the person.
    pub(super) fn url(&self, record: &Record) -> Url {
        let mut url = self.endpoint.clone();
        let mut query = url.query_pairs_mut();
        query.extend_pairs([
            ("response_type", "code"),
            ("client_id", &record.client.id),
            ("redirect_uri", record.client.redirect_uri.as_deref().unwrap_or_default()),
            ("state", &self.state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier))),
            ("code_challenge_method", "S256"),
            ("resource", &record.resource),
        ]);
        let mut scopes = record.scopes.clone();
        // By itself, this scope would replace the provider's default ones.
        if !scopes.is_empty() && lists(&self.provider.scopes_supported, "offline_access") {
            scopes.retain(|scope| scope != "offline_access");
            scopes.push("offline_access".into());
            // OpenID providers ignore the scope without this.
            query.append_pair("prompt", "consent");
        }
        if !scopes.is_empty() {
            query.append_pair("scope", &scopes.join(" "));
        }
        drop(query);
        url
    }

    /// The code in the URL that the person came back to.
    pub(super) fn code(&self, callback: &Url) -> Result<String> {
        let get = |name| parameter(callback, name);
        if get("state").as_ref() != Some(&self.state) {
            return Err(Error::sign_in("the answer is for another sign-in"));
        }
        // RFC 9207. Nothing else in an answer from another issuer may be believed, or shown.
        let is_promised =
            self.provider.authorization_response_iss_parameter_supported == Some(true);
        if get("iss").map_or(is_promised, |issuer| issuer != self.provider.issuer) {
            return Err(Error::sign_in(format!(
                "the answer does not name the issuer {:.200}",
                self.provider.issuer
            )));
        }
        get("code").ok_or_else(|| {
            let error = get("error").unwrap_or("the answer holds no code".into());
            let description = get("error_description").unwrap_or_default();
            Error::sign_in(format!("{error:.100} {description:.300}").trim_end())
        })
    }
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
