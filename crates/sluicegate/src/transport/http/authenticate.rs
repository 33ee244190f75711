//! Verifies bearer tokens, and tells clients where to get one (RFC 6750 and RFC 9728).

use super::guard::origin_of;
use super::settings::HttpSettings;
use super::user_header::UserHeader;
use crate::auth::{Identity, PresentedToken, Verifier, is_scope, unauthenticated};
use crate::error::{Error, Result};
use crate::log::ThrottledLog;
use http::{Uri, header, request::Parts};
use serde_json::{Value, json};
use sluicegate_wire::{ErrorClass, RpcError};
use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub(super) struct Authentication {
    pub(super) verifier: Option<Arc<dyn Verifier>>,
    user_header: Option<UserHeader>,
    allows_anonymous: bool,
    scopes: Vec<String>,
    scope_prefix: String,
    refusals: ThrottledLog,
    pub(super) metadata: Option<Metadata>,
}

pub(super) struct Metadata {
    url: String,
    document: Value,
}

impl Authentication {
    pub(super) fn new(
        settings: &HttpSettings,
        public_url: Option<&Uri>,
        name: &str,
    ) -> Result<Self> {
        let scope_prefix = settings.scope_prefix.clone();
        let scopes = settings.sign_in_scopes.iter().map(|scope| qualified(&scope_prefix, scope));
        let (scopes, mut metadata) = (Vec::from_iter(scopes), None);
        if settings.verifier.as_ref().is_some_and(|verifier| verifier.issuer().is_some()) {
            let resource = public_url
                .and_then(|url| Some((origin_of(url)?, url.path().trim_end_matches('/'))));
            let (origin, path) = resource.ok_or_else(|| {
                Error::new("a server with an issuer must know its own URL; give it with Server::public_url or --public-url")
            })?;
            let mut document = json!({
                "resource": format!("{origin}{path}"),
                "resource_name": name,
                "bearer_methods_supported": ["header"],
            });
            if !scopes.is_empty() {
                document["scopes_supported"] = json!(scopes);
            }
            metadata = Some(Metadata { url: format!("{origin}{METADATA_PATH}{path}"), document });
        }
        Ok(Self {
            verifier: settings.verifier.clone(),
            user_header: UserHeader::new(settings)?,
            allows_anonymous: settings.allows_anonymous,
            scopes,
            scope_prefix,
            refusals: ThrottledLog::default(),
            metadata,
        })
    }

    /// The protected resource metadata, as JSON.
    pub(super) async fn document(&self, metadata: &Metadata) -> Vec<u8> {
        let mut document = metadata.document.clone();
        if let Some(verifier) = &self.verifier {
            document["authorization_servers"] = json!([verifier.published_issuer().await]);
        }
        document.to_string().into()
    }

    /// Puts the caller's identity in the request, if they have one.
    pub(super) async fn identify(&self, request: &mut Parts) -> Result<(), RpcError> {
        self.verify_token(request).await?;
        self.user_header.as_ref().map_or(Ok(()), |header| header.identify(request))
    }

    /// Swaps the request's token for an identity, if the server verifies tokens. The token leaves
    /// the headers, so that nothing can pass it on.
    async fn verify_token(&self, request: &mut Parts) -> Result<(), RpcError> {
        let Some(verifier) = &self.verifier else { return Ok(()) };
        let presented = request.headers.remove(header::AUTHORIZATION).map(PresentedToken);
        let Some(token) = presented.as_ref().and_then(PresentedToken::bearer) else {
            let is_admitted =
                self.allows_anonymous || request.extensions.get::<Identity>().is_some();
            return if is_admitted { Ok(()) } else { Err(unauthenticated(&[])) };
        };
        let identity = verifier.verify(token).await.map_err(|error| {
            let mut refusal = error.into_protocol("verifying a token");
            if *refusal.class() == ErrorClass::InBand {
                refusal = RpcError::unavailable("The token cannot be checked right now.");
            }
            self.refusals.warn(format_args!("{refusal}"));
            refusal
        })?;
        request.extensions.insert(identity);
        if let Some(presented) = presented {
            request.extensions.insert(presented);
        }
        Ok(())
    }

    /// The `WWW-Authenticate` value for an error that signing in could cure.
    pub(super) fn challenge(&self, class: &ErrorClass) -> Option<String> {
        let (error, needed) = match class {
            ErrorClass::Unauthenticated(scopes) => (None, &**scopes),
            ErrorClass::InvalidToken => (Some("invalid_token"), ""),
            ErrorClass::InsufficientScope(scopes) => (Some("insufficient_scope"), &**scopes),
            _ => return None,
        };
        // Scopes come from tokens too, and must not break out of their quotes. A refresh token is
        // the client's own concern, and nothing that this server needs.
        let all = self.scopes.iter().map(String::as_str).chain(needed.split(' '));
        let named = all.filter(|scope| is_scope(scope) && *scope != "offline_access");
        let scopes: BTreeSet<_> = named.map(|scope| qualified(&self.scope_prefix, scope)).collect();

        let mut parameters = Vec::new();
        if let Some(error) = error {
            parameters.push(format!("error=\"{error}\""));
        }
        if !scopes.is_empty() {
            parameters.push(format!("scope=\"{}\"", Vec::from_iter(scopes).join(" ")));
        }
        if let Some(metadata) = &self.metadata {
            parameters.push(format!("resource_metadata=\"{}\"", metadata.url));
        }
        if parameters.is_empty() {
            parameters.push("realm=\"mcp\"".into());
        }
        Some(format!("Bearer {}", parameters.join(", ")))
    }
}

/// A scope as a client must ask for it. OpenID Connect's own belong to no resource.
fn qualified(prefix: &str, scope: &str) -> String {
    match scope {
        "openid" | "profile" | "email" | "offline_access" => scope.to_owned(),
        _ if scope.contains("://") => scope.to_owned(),
        _ => format!("{prefix}{scope}"),
    }
}
