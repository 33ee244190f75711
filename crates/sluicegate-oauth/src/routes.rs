//! Which endpoint or page serves each path.

use crate::account::Accounts;
use crate::pages::{self, Visit};
use crate::shared::Shared;
use crate::token_endpoint;
use crate::web::{self, OAuthError, Problem, Request, Response};
use serde_json::{Value, json};
use sluicegate::Server;
use sluicegate::http::StatusCode;
use std::collections::BTreeSet;
use std::sync::Arc;

const METADATA_PATH: &str = "/.well-known/oauth-authorization-server";
const MAX_REGISTRATION_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) shared: Arc<Shared>,
    pub(crate) accounts: Arc<Accounts>,
}

impl App {
    pub(crate) fn add_routes(&self, mut server: Server) -> Server {
        let prefix = &self.shared.site.prefix;
        let mut paths = BTreeSet::from([format!("{METADATA_PATH}{prefix}")]);
        // A proxy in front may or may not strip the prefix.
        for path in ["/oauth/", "/account", "/account/"] {
            paths.extend([path.to_owned(), format!("{prefix}{path}")]);
        }
        for path in paths {
            let app = self.clone();
            server = server.public_route(&path, move |request| app.clone().serve(request));
        }
        server
    }

    async fn serve(self, request: Request) -> Response {
        let (shared, path) = (&*self.shared, request.uri().path());
        let below = path.strip_prefix(&shared.site.prefix).filter(|rest| rest.starts_with('/'));
        let segments = below.unwrap_or(path).split('/').filter(|segment| !segment.is_empty());
        let segments = Vec::from_iter(segments);
        let (status, outcome) = match (request.method().as_str(), &segments[..]) {
            ("OPTIONS", [".well-known", ..] | ["oauth", "token" | "revoke" | "register"]) => {
                return web::preflight();
            }
            ("GET" | "HEAD", [".well-known", ..]) => (StatusCode::OK, Ok(metadata(shared))),
            ("POST", ["oauth", "register"]) => (StatusCode::CREATED, register(shared, &request)),
            ("POST", ["oauth", "token"]) => {
                (StatusCode::OK, token_endpoint::token(shared, &request).await)
            }
            ("POST", ["oauth", "revoke"]) => {
                (StatusCode::OK, token_endpoint::revoke(shared, &request).await)
            }
            _ => return self.serve_page(&request, &segments).await,
        };
        outcome.map_or_else(OAuthError::response, |body| web::json(status, &body))
    }

    async fn serve_page(&self, request: &Request, segments: &[&str]) -> Response {
        let mut visit = Visit::new(&self.shared, &self.accounts, request);
        let outcome = match (request.method().as_str(), segments) {
            ("GET", ["oauth", "authorize"]) => pages::consent::show(&mut visit).await,
            ("POST", ["oauth", "authorize"]) => pages::consent::submit(&mut visit).await,
            ("GET", ["oauth", "callback"]) => pages::callback::from_provider(&mut visit).await,
            ("GET", ["oauth", "link", id]) => pages::link::finish(&mut visit, id).await,
            ("GET", ["account"]) => pages::account::show(&mut visit).await,
            ("POST", ["account"]) => pages::account::submit(&mut visit).await,
            ("GET", ["account", "link", id]) => pages::link::show(&mut visit, id).await,
            ("POST", ["account", "link", id]) => pages::link::submit(&mut visit, id).await,
            ("GET", ["account", "approve", key]) => pages::approval::show(&mut visit, key).await,
            ("POST", ["account", "approve", key]) => pages::approval::submit(&mut visit, key).await,
            _ => Err(Problem::not_found()),
        };
        visit.respond(outcome)
    }
}

fn register(shared: &Shared, request: &Request) -> Result<Value, OAuthError> {
    if request.body().len() > MAX_REGISTRATION_BYTES {
        return Err(OAuthError::new("invalid_client_metadata", "The body is longer than 32 KiB."));
    }
    shared.clients.register(request.body()).map_err(|(code, why)| OAuthError::new(code, why))
}

/// RFC 8414.
fn metadata(shared: &Shared) -> Value {
    let site = &shared.site;
    let methods = ["none", "client_secret_basic", "client_secret_post"];
    let mut metadata = json!({
        "issuer": site.issuer,
        "authorization_endpoint": site.url("/oauth/authorize"),
        "token_endpoint": site.url("/oauth/token"),
        "revocation_endpoint": site.url("/oauth/revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": methods,
        "revocation_endpoint_auth_methods_supported": methods,
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": shared.clients.takes_documents(),
    });
    if shared.clients.is_open {
        metadata["registration_endpoint"] = site.url("/oauth/register").into();
    }
    metadata
}
