//! Everything beside the MCP endpoint: probes, metrics, OAuth metadata, and the author's own routes.

use super::authenticate::METADATA_PATH;
use super::endpoint::HttpEndpoint;
use super::settings::Route;
use super::{Response, guard, read, respond};
use crate::auth::{PresentedToken, Verifier, unauthenticated};
use crate::caller::{Caller, HttpCaller};
use crate::time::within;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use sluicegate_wire::{Revision, RpcError};

const NO_SIGN_IN: &str = "This server has no sign-in. It refused the token in your client's headers, or got none; check that token.";
const METRICS_FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What a page may say of the server. It is in the extensions of each request to a route of your own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerSummary {
    /// The server's title, or else its name.
    pub title: String,
    /// Whether it offers the tools that are declared as writing.
    pub is_writable: bool,
}

/// Probes come by address and metadata is public, so neither passes the guard.
pub(super) async fn serve(
    endpoint: &HttpEndpoint,
    caller: HttpCaller,
    body: impl http_body::Body,
) -> Response {
    let (server, request) = (&endpoint.server, &caller.request);
    if let Some(route) = endpoint.routes.iter().find(|route| route.matches(request.uri.path())) {
        return serve_own(endpoint, route, caller, body).await;
    }
    let path = request.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    let is_read = matches!(request.method, Method::GET | Method::HEAD);
    let is_metadata = path
        .strip_prefix(METADATA_PATH)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let report =
        |status, text: &str| respond::json(status, format!("{{\"status\":\"{text}\"}}").into());
    match (path, &endpoint.authentication.metadata) {
        ("/ready", _) if is_read && server.shutdown.stopping.is_cancelled() => {
            report(StatusCode::SERVICE_UNAVAILABLE, "stopping")
        }
        ("/ready", _)
            if is_read
                && (server.budget.calls.is_exhausted() || server.budget.memory.is_exhausted()) =>
        {
            report(StatusCode::SERVICE_UNAVAILABLE, "overloaded")
        }
        ("/health" | "/ready", _) if is_read => report(StatusCode::OK, "ok"),
        ("/metrics", _) if is_read && let Some(response) = metrics(endpoint, &caller).await => {
            response
        }
        (_, Some(metadata)) if is_metadata => {
            let mut response = match request.method {
                Method::OPTIONS => guard::preflight(&request.headers),
                _ => {
                    respond::json(StatusCode::OK, endpoint.authentication.document(metadata).await)
                }
            };
            guard::allow_reading(&mut response, HeaderValue::from_static("*"));
            response
        }
        // A client that gets a 401 and finds no metadata tries this path, and shows its answer.
        ("/register", None) => respond::refusal(endpoint, StatusCode::NOT_FOUND, None, NO_SIGN_IN),
        _ => {
            let message =
                format!("Nothing is here. The MCP endpoint's URL ends in {:/<1}", endpoint.path);
            respond::refusal(endpoint, StatusCode::NOT_FOUND, None, message)
        }
    }
}

/// `None` if the server keeps no metrics.
async fn metrics(endpoint: &HttpEndpoint, caller: &HttpCaller) -> Option<Response> {
    let page = endpoint.server.observer.as_ref()?.metrics()?;
    let presented = caller.request.headers.get(header::AUTHORIZATION).cloned().map(PresentedToken);
    let is_allowed =
        match (&endpoint.metrics_token, presented.as_ref().and_then(PresentedToken::bearer)) {
            (Some(expected), Some(token)) => expected.verify(token).await.is_ok(),
            (Some(_), None) => false,
            (None, _) => guard::is_from_this_machine(caller),
        };
    if !is_allowed {
        let why = "Metrics need their token, or with none set, a request from this machine. \
                   See --metrics-token-file (Server::metrics_token).";
        return Some(respond::refusal(endpoint, StatusCode::FORBIDDEN, None, why));
    }
    let mut response = respond::json(StatusCode::OK, page.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(METRICS_FORMAT));
    Some(response)
}

async fn serve_own(
    endpoint: &HttpEndpoint,
    route: &Route,
    mut caller: HttpCaller,
    body: impl http_body::Body,
) -> Response {
    // A page that is public may be reached from another site, by a link or a redirect.
    let checked = match route.is_public {
        true => endpoint.guard.check_host(&caller.request),
        false => endpoint.guard.check(&caller.request).map(drop),
    };
    if let Err(why) = checked {
        return respond::refusal(endpoint, StatusCode::FORBIDDEN, None, why);
    }
    let refuse = |error: RpcError| respond::error(endpoint, None, Revision::UNSTATED, error);
    if !route.is_public && caller.can_sign_in() {
        match endpoint.authentication.identify(&mut caller.request).await {
            Err(error) => return refuse(error),
            Ok(()) if caller.request.extensions.get::<crate::auth::Identity>().is_none() => {
                return refuse(unauthenticated(&[]));
            }
            Ok(()) => {}
        }
    }
    if !route.is_public
        && let Err(refusal) =
            endpoint.server.handle.snapshot().admit(caller.request.extensions.get())
    {
        return refuse(refusal);
    }
    let (server, mut request) = (&endpoint.server, caller.request.clone());
    let (limits, title) = (&server.limits, server.info.get("title").and_then(|it| it.as_str()));
    request.extensions.insert(ServerSummary {
        title: title.unwrap_or(server.name()).to_owned(),
        is_writable: server.handle.snapshot().policy.is_writable,
    });
    let (bytes, _memory) =
        match read::body(endpoint, &Caller::from(caller), body, limits.message_bytes).await {
            Ok(read) => read,
            Err(refusal) => return respond::unread_body(endpoint, refusal),
        };
    let response =
        within(limits.call_time, (route.handler)(http::Request::from_parts(request, bytes))).await;
    response.unwrap_or_else(|| respond::empty(StatusCode::GATEWAY_TIMEOUT))
}
