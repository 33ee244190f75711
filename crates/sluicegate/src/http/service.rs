//! The way in for every HTTP request.

use super::authenticate::{Authentication, METADATA_PATH};
use super::guard::{self, Guard, origin_of};
use super::{Response, respond};
use crate::auth::Verifier;
use crate::call::Caller;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::server::Core;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode, Uri, request::Parts};
use std::sync::Arc;

const NO_SIGN_IN: &str = "This server has no sign-in. It refused the token in your client's headers, or got none; check that token.";

/// What the builder collects for HTTP.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) path: Option<String>,
    pub(crate) public_url: Option<String>,
    pub(crate) hosts: Vec<String>,
    pub(crate) web_origins: Vec<String>,
    pub(crate) verifier: Option<Arc<dyn Verifier>>,
    pub(crate) allows_anonymous: bool,
    pub(crate) sign_in_scopes: Vec<String>,
    pub(crate) is_behind_gateway: bool,
}

impl Settings {
    /// The endpoint's path, with no slash at its end.
    pub(crate) fn path(&self) -> &str {
        self.path.as_deref().unwrap_or("/mcp").trim_end_matches('/')
    }
}

/// A server as a function from HTTP requests to responses, with every check inside it.
///
/// Engines call it, and with the `tower` feature it is a `tower::Service` to nest in a router. It
/// serves the MCP endpoint, `/health`, `/ready`, and the OAuth metadata under `/.well-known`.
#[derive(Clone)]
pub struct HttpService(Arc<Inner>);

struct Inner {
    core: Arc<Core>,
    path: String,
    guard: Guard,
    authentication: Authentication,
}

impl HttpService {
    pub(crate) fn new(core: Arc<Core>, mut settings: Settings) -> Result<Self> {
        let path = settings.path().to_owned();
        if !path.is_empty() && !path.starts_with('/') {
            return Err(Error::new(format!("the path {path:?} must begin with a slash")));
        }
        let public_url = settings.public_url.as_ref().map(|url| {
            let parsed = url.parse().ok().filter(|url: &Uri| {
                matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none()
            });
            parsed.filter(|_| !url.contains(['"', '@'])).ok_or_else(|| {
                Error::new("the public URL must look like https://mcp.example.com/mcp")
            })
        });
        let public_url = public_url.transpose()?;
        settings.hosts.extend(public_url.as_ref().and_then(Uri::host).map(str::to_owned));
        settings.web_origins.extend(public_url.as_ref().and_then(origin_of));
        if let Some(scope) =
            settings.sign_in_scopes.iter().find(|scope| !crate::auth::is_scope(scope))
        {
            return Err(Error::new(format!("{scope:?} is not one OAuth scope")));
        }
        if settings.verifier.is_some()
            && core.allow_list.all().any(|name| name == header::AUTHORIZATION)
        {
            return Err(Error::new(
                "this server verifies Authorization, so it may not forward it: a token issued for one server must not \
                 reach another. Use token exchange, or forward another header",
            ));
        }
        let guard = Guard::new(&settings.hosts, &settings.web_origins)?;
        let authentication = Authentication::new(&settings, public_url.as_ref(), core.name())?;
        Ok(Self(Arc::new(Inner { core, path, guard, authentication })))
    }

    /// Serves one request. Dropping the future, or the response's body, is a disconnect.
    pub async fn handle(&self, request: http::Request<impl http_body::Body>) -> Response {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path();
        let path = path.strip_suffix('/').unwrap_or(path);
        if path != self.0.path {
            return self.beside_the_protocol(path, &parts);
        }
        let origin = match self.0.guard.check(&parts) {
            Ok(origin) => origin,
            Err(why) => {
                self.core().observe_refusal("rejected");
                return self.refuse(StatusCode::FORBIDDEN, None, why);
            }
        };
        let mut caller = Caller { parts, over_http: true };
        let mut response = 'response: {
            if caller.parts.method == Method::OPTIONS {
                break 'response guard::preflight(&caller.parts.headers);
            }
            let authentication = self.authentication();
            if let Some(verifier) = &authentication.verifier
                && let Err(error) = authentication.identify(&**verifier, &mut caller.parts).await
            {
                break 'response Box::pin(self.unauthenticated(&caller, body, error)).await;
            }
            match caller.parts.method {
                Method::POST => self.post(&caller, body).await,
                Method::GET | Method::DELETE => Box::pin(self.get_or_delete(&caller)).await,
                _ => self.method_not_allowed(),
            }
        };
        origin.into_iter().for_each(|origin| guard::share(&mut response, origin));
        response
    }

    /// Probes come by address and metadata is public, so neither passes the guard.
    fn beside_the_protocol(&self, path: &str, request: &Parts) -> Response {
        let report =
            |status, text: &str| respond::json(status, format!("{{\"status\":\"{text}\"}}").into());
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        match (path, &self.authentication().metadata) {
            ("/ready", _) if is_read && self.core().stopping.is_cancelled() => {
                report(StatusCode::SERVICE_UNAVAILABLE, "stopping")
            }
            ("/health" | "/ready", _) if is_read => report(StatusCode::OK, "ok"),
            ("/metrics", _)
                if is_read
                    && let Some(page) =
                        self.core().observer.as_ref().and_then(|observer| observer.metrics()) =>
            {
                if let Err(why) = self.0.guard.check_scrape(request) {
                    return self.refuse(StatusCode::FORBIDDEN, None, why);
                }
                let mut response = respond::json(StatusCode::OK, page.into());
                let format = HeaderValue::from_static(
                    "application/openmetrics-text; version=1.0.0; charset=utf-8",
                );
                response.headers_mut().insert(header::CONTENT_TYPE, format);
                response
            }
            (_, Some(metadata))
                if path
                    .strip_prefix(METADATA_PATH)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) =>
            {
                let mut response = match request.method {
                    Method::OPTIONS => guard::preflight(&request.headers),
                    _ => respond::json(StatusCode::OK, metadata.document.clone()),
                };
                guard::share(&mut response, HeaderValue::from_static("*"));
                response
            }
            // A client that gets a 401 and finds no metadata tries this path, and shows its answer.
            ("/register", None) => self.refuse(StatusCode::NOT_FOUND, None, NO_SIGN_IN),
            _ => self.refuse(
                StatusCode::NOT_FOUND,
                None,
                format!("Nothing is here. The MCP endpoint's URL ends in {:/<1}", self.0.path),
            ),
        }
    }

    pub(super) fn method_not_allowed(&self) -> Response {
        let mut response =
            self.refuse(StatusCode::METHOD_NOT_ALLOWED, None, "Send MCP messages with POST.");
        let allowed = if self.core().issues_sessions { "POST, GET, DELETE" } else { "POST" };
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
        response
    }

    /// The server's bounds, of which an engine keeps those on connections.
    pub fn limits(&self) -> &Limits {
        &self.core().limits
    }

    /// For a host application that is stopping: fails `/ready`, ends open subscriptions, and gives
    /// calls in flight the drain time to finish. Begin it alongside the host's own graceful
    /// shutdown, which open streams would otherwise hold up.
    pub async fn shutdown(&self) {
        self.core().drain(self.limits().drain, async {}).await;
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(super) fn authentication(&self) -> &Authentication {
        &self.0.authentication
    }
}
