//! The axum engine.

use super::adapter::{HttpEngine, dispatch};
use super::hyper::Hyper;
use super::listener::Listener;
use crate::error::Result;
use crate::transport::http::{Body, HttpService, PeerAddress};
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::body::Incoming;
use std::net::IpAddr;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

/// Serves through axum, beside any routes of your own.
///
/// ```
/// # use sluicegate::engine::Axum;
/// let engine = Axum::around(|mcp| mcp.route("/version", axum::routing::get(async || "1")));
/// ```
///
/// To nest MCP in an application that you run yourself, use
/// [`Server::into_service`](crate::Server::into_service) instead.
pub struct Axum(Box<dyn FnOnce(Router) -> Router + Send>);

impl Axum {
    /// Lets `build` add routes and layers to a router. The MCP server is that router's fallback, so
    /// the layers cover it too.
    pub fn around(build: impl FnOnce(Router) -> Router + Send + 'static) -> Self {
        Self(Box::new(build))
    }
}

impl Default for Axum {
    fn default() -> Self {
        Self::around(|mcp| mcp)
    }
}

impl HttpEngine for Axum {
    type Request = Request;
    type Response = Response;
    type Body = axum::body::Body;

    fn request(native: Request) -> Result<Request> {
        Ok(native)
    }

    fn response(neutral: http::Response<Body>) -> Response {
        neutral.map(axum::body::Body::new)
    }

    async fn run(
        self,
        listener: Listener,
        service: HttpService,
        stop: CancellationToken,
    ) -> Result {
        let server = service.server().clone();
        let mcp =
            Router::new().fallback(async move |request| dispatch::<Self>(&service, request).await);
        let router: Router = self.0(mcp).with_state(());
        // `axum::serve` has no limits on slow or idle clients, so use the hyper engine's accept
        // loop.
        let respond = move |address: Option<IpAddr>, mut request: http::Request<Incoming>| {
            if let Some(address) = address {
                request.extensions_mut().insert(PeerAddress(address));
            }
            router.clone().call(request).map(|Ok(response)| response)
        };
        Hyper::default().accept(listener, &server, stop, respond).await
    }
}
