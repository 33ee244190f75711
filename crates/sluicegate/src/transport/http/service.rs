//! The way in for every HTTP request.

use super::endpoint::HttpEndpoint;
use super::settings::HttpSettings;
use super::{Response, guard, post, respond, routes, sessions};
use crate::caller::{Caller, HttpCaller};
use crate::dispatch::{ServerState, observe_refusal};
use crate::error::{Error, Result};
use crate::limits::Limits;
use http::{Method, StatusCode};
use std::net::IpAddr;
use std::sync::Arc;

/// A server as a function from HTTP requests to responses, with every check inside it.
///
/// Engines call it, and with the `tower` feature it is a `tower::Service` to nest in a router. It
/// serves the MCP endpoint, `/health`, `/ready`, and the OAuth metadata under `/.well-known`.
#[derive(Clone)]
pub struct HttpService(Arc<HttpEndpoint>);

/// Where a request's connection came from. An engine puts it in the request's extensions.
///
/// Callers with no identity get a share of the server for each address. Without this, they all have one.
#[derive(Clone, Copy, Debug)]
pub struct PeerAddress(pub IpAddr);

impl HttpService {
    pub(crate) fn new(server: Arc<ServerState>, settings: HttpSettings) -> Result<Self> {
        Ok(Self(Arc::new(HttpEndpoint::new(server, settings)?)))
    }

    /// Serves one request. Dropping the future, or the response's body, is a disconnect.
    pub async fn handle(&self, request: http::Request<impl http_body::Body>) -> Response {
        let address = request.extensions().get::<PeerAddress>().map(|address| address.0);
        self.handle_from(address, request).await
    }

    /// Like [`handle`](Self::handle), with the address passed directly, which saves two allocations.
    pub(crate) async fn handle_from(
        &self,
        address: Option<IpAddr>,
        request: http::Request<impl http_body::Body>,
    ) -> Response {
        let (endpoint, (request, body)) = (&self.0, request.into_parts());
        let mut caller = HttpCaller {
            request,
            address,
            verifier: endpoint.authentication.verifier.clone(),
            is_behind_gateway: endpoint.is_behind_gateway,
        };
        let path = caller.request.uri.path();
        if path.strip_suffix('/').unwrap_or(path) != endpoint.path {
            return Box::pin(routes::serve(endpoint, caller, body)).await;
        }
        let origin = match endpoint.guard.check(&caller.request) {
            Ok(origin) => origin,
            Err(why) => {
                observe_refusal(endpoint.server.observer.as_deref(), address, "rejected", &why);
                return respond::refusal(endpoint, StatusCode::FORBIDDEN, None, why);
            }
        };
        let method = caller.request.method.clone();
        let mut response = if method == Method::OPTIONS {
            guard::preflight(&caller.request.headers)
        } else if let Err(error) = endpoint.authentication.identify(&mut caller.request).await {
            Box::pin(post::refuse_unauthenticated(endpoint, &Caller::from(caller), body, error))
                .await
        } else {
            match method {
                Method::POST => post::serve(endpoint, &Caller::from(caller), body).await,
                Method::GET | Method::DELETE => {
                    Box::pin(sessions::get_or_delete(endpoint, &Caller::from(caller))).await
                }
                _ => respond::method_not_allowed(endpoint),
            }
        };
        if let Some(origin) = origin {
            guard::allow_reading(&mut response, origin);
        }
        response
    }

    /// The server's bounds, of which an engine keeps those on connections.
    pub fn limits(&self) -> &Limits {
        &self.0.server.limits
    }

    /// For a host application that is stopping: fails `/ready`, ends open subscriptions, and gives
    /// calls in flight the drain time to finish. Begin it alongside the host's own graceful
    /// shutdown, which open streams would otherwise hold up.
    pub async fn shutdown(&self) {
        self.0.server.drain(self.limits().drain, async {}).await;
        self.0.server.finish().await;
    }

    pub(crate) fn server(&self) -> &Arc<ServerState> {
        &self.0.server
    }

    /// The response for a request that an engine could not convert.
    pub(crate) fn unreadable(&self, error: Error) -> Response {
        respond::refusal(
            &self.0,
            StatusCode::BAD_REQUEST,
            None,
            error.report("reading a request").to_string(),
        )
    }
}
