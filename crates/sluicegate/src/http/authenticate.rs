//! Verifies bearer tokens, and tells clients where to get one (RFC 6750 and RFC 9728).

use super::guard::origin_of;
use super::service::{HttpService, Settings};
use crate::auth::{Identity, PresentedToken, Verifier, anonymous};
use crate::error::{Error, Result};
use crate::log::Throttled;
use crate::wire::{RpcError, Verdict};
use http::{Uri, header, request::Parts};
use serde_json::json;
use std::sync::Arc;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub(super) struct Authentication {
    pub(super) verifier: Option<Arc<dyn Verifier>>,
    allows_anonymous: bool,
    scopes: Vec<String>,
    refusals: Throttled,
    pub(super) metadata: Option<Metadata>,
}

pub(super) struct Metadata {
    url: String,
    pub(super) document: Vec<u8>,
}

impl Authentication {
    pub(super) fn new(settings: &Settings, public_url: Option<&Uri>, name: &str) -> Result<Self> {
        let mut metadata = None;
        if let Some(issuer) = settings.verifier.as_ref().and_then(|verifier| verifier.issuer()) {
            let resource = public_url
                .and_then(|url| Some((origin_of(url)?, url.path().trim_end_matches('/'))));
            let (origin, path) = resource.ok_or_else(|| {
                Error::new("a server with an issuer must know its own URL; give it with Server::public_url or --public-url")
            })?;
            let mut document = json!({
                "resource": format!("{origin}{path}"),
                "resource_name": name,
                "authorization_servers": [issuer],
                "bearer_methods_supported": ["header"],
            });
            if !settings.sign_in_scopes.is_empty() {
                document["scopes_supported"] = json!(settings.sign_in_scopes);
            }
            metadata = Some(Metadata {
                url: format!("{origin}{METADATA_PATH}{path}"),
                document: document.to_string().into(),
            });
        }
        let (verifier, scopes) = (settings.verifier.clone(), settings.sign_in_scopes.clone());
        Ok(Self {
            verifier,
            allows_anonymous: settings.allows_anonymous,
            scopes,
            refusals: Throttled::default(),
            metadata,
        })
    }

    /// Swaps the request's token for an identity. The token leaves the headers, so that nothing
    /// can pass it on.
    pub(super) async fn identify(
        &self,
        verifier: &dyn Verifier,
        request: &mut Parts,
    ) -> Result<(), RpcError> {
        let presented = request.headers.remove(header::AUTHORIZATION).map(PresentedToken);
        let Some(token) = presented.as_ref().and_then(PresentedToken::bearer) else {
            let is_admitted =
                self.allows_anonymous || request.extensions.get::<Identity>().is_some();
            return if is_admitted { Ok(()) } else { Err(anonymous(&[])) };
        };
        let identity = verifier.verify(token).await.map_err(|error| {
            match error.into_protocol("verifying a token") {
                unknown if unknown.verdict == Verdict::Served => {
                    RpcError::unavailable("The token cannot be checked right now.")
                }
                refusal => refusal,
            }
        });
        request
            .extensions
            .insert(identity.inspect_err(|error| self.refusals.warn(format_args!("{error}")))?);
        presented.map(|presented| request.extensions.insert(presented));
        Ok(())
    }
}

impl HttpService {
    /// The `WWW-Authenticate` value for a verdict that signing in could cure.
    pub(super) fn challenge(&self, verdict: &Verdict) -> Option<String> {
        let (error, needed) = match verdict {
            Verdict::Anonymous(scopes) => (None, &**scopes),
            Verdict::BadCredential => (Some("invalid_token"), ""),
            Verdict::NeedsScopes(scopes) => (Some("insufficient_scope"), &**scopes),
            _ => return None,
        };
        let Authentication { scopes: usual, metadata, .. } = self.authentication();
        let mut scopes: Vec<_> =
            usual.iter().map(String::as_str).chain(needed.split(' ')).collect();
        // Scopes come from tokens too, and must not break out of their quotes.
        scopes.retain(|scope| crate::auth::is_scope(scope));
        scopes.sort_unstable();
        scopes.dedup();
        let scopes = Some(scopes.join(" ")).filter(|scopes| !scopes.is_empty());
        let parameters = [
            ("error", error),
            ("scope", scopes.as_deref()),
            ("resource_metadata", metadata.as_ref().map(|metadata| &*metadata.url)),
        ];
        let parameters: Vec<_> = parameters
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}=\"{}\"", (*value)?)))
            .collect();
        Some(if parameters.is_empty() {
            "Bearer realm=\"mcp\"".into()
        } else {
            format!("Bearer {}", parameters.join(", "))
        })
    }
}
