//! Runs a Sluicegate server on actix-web: by itself with [`Actix`], or inside an application with
//! [`scope`].
//!
//! ```no_run
//! # async fn run() -> sluicegate::Result {
//! let service = sluicegate::Server::new("nested").into_service()?;
//! let app = move || actix_web::App::new().service(sluicegate_actix::scope("/ai", service.clone()));
//! // MCP is at /ai/mcp. With half-closed connections allowed, a disconnect would go unnoticed.
//! actix_web::HttpServer::new(app).h1_allow_half_closed(false).bind("127.0.0.1:8017")?.run().await?;
//! # Ok(()) }
//! ```

use actix_web::error::PayloadError;
use actix_web::{App, HttpMessage, HttpRequest, HttpResponse, HttpServer, Scope, web};
use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::stream::{MapOk, StreamExt, TryStreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use sluicegate::engine::{
    Body, CancellationToken, HttpEngine, HttpService, Listener, PeerAddress, dispatch,
};
use sluicegate::{Explain, Identity, Result};
use std::pin::pin;

/// The actix-web engine, for [`Bound::serve`](sluicegate::Bound::serve). It serves TCP only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Actix;

/// Serves the server's routes under `path`, inside an application of your own.
///
/// Handlers get any [`Identity`] that the application's middleware put in the request's extensions.
/// No other extension is passed on.
pub fn scope(path: &str, service: HttpService) -> Scope {
    web::scope(path).default_service(web::to(move |request: HttpRequest, payload: web::Payload| {
        let service = service.clone();
        async move { dispatch::<Actix>(&service, (request, payload)).await }
    }))
}

impl HttpEngine for Actix {
    type Request = (HttpRequest, web::Payload);
    type Response = HttpResponse;
    type Body = StreamBody<MapOk<web::Payload, fn(Bytes) -> Frame<Bytes>>>;

    fn request((native, payload): Self::Request) -> Result<http::Request<Self::Body>> {
        // actix-web uses an older version of the `http` crate, so each part is copied across.
        let uri = match native.uri().authority() {
            Some(authority) => {
                format!("http://{authority}{}", native.match_info().unprocessed()).parse()
            }
            None => Some(native.match_info().unprocessed())
                .filter(|path| !path.is_empty())
                .unwrap_or("/")
                .parse::<http::Uri>(),
        };
        let mut request = http::Request::builder()
            .method(native.method().as_str())
            .uri(uri.explain("The path is not valid.")?);
        if let Some(headers) = request.headers_mut() {
            headers.reserve(native.headers().len());
        }
        if let Some(peer) = native.peer_addr() {
            request = request.extension(PeerAddress(peer.ip()));
        }
        for (name, value) in native.headers() {
            request = request.header(name.as_str(), value.as_bytes());
        }
        if let Some(identity) = native.extensions().get::<Identity>() {
            request = request.extension(identity.clone());
        }
        request
            .body(StreamBody::new(payload.map_ok(Frame::data as fn(_) -> _)))
            .explain("A header is not valid.")
    }

    fn response(neutral: http::Response<Body>) -> HttpResponse {
        let (head, body) = neutral.into_parts();
        let mut response = HttpResponse::build(
            head.status.as_u16().try_into().unwrap_or(actix_web::http::StatusCode::BAD_GATEWAY),
        );
        for (name, value) in &head.headers {
            response.append_header((name.as_str(), value.as_bytes()));
        }
        match body {
            Body::Whole(bytes) => response.body(bytes),
            Body::Stream(pieces) => response.streaming(pieces.map(Ok::<_, PayloadError>)),
        }
    }

    async fn run(
        self,
        listener: Listener,
        service: HttpService,
        stop: CancellationToken,
    ) -> Result {
        let (limits, listener) = (service.limits().clone(), listener.into_tcp()?);
        // actix-web has no timeout for a client that stops reading, so use the kernel's. Accepted
        // sockets inherit it from the listener.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&listener).set_tcp_user_timeout(Some(limits.transfer_time))?;
        let server = HttpServer::new(move || App::new().service(scope("", service.clone())))
            .disable_signals()
            .h1_allow_half_closed(false)
            .tcp_nodelay(true)
            .client_request_timeout(limits.transfer_time)
            .keep_alive(limits.connection_idle)
            .max_connections(limits.connections)
            .shutdown_timeout(limits.drain.as_secs() + 1)
            .listen(listener)?
            .run();
        let handle = server.handle();
        match select(server, pin!(stop.cancelled())).await {
            Either::Left((ended, _)) => Ok(ended?),
            Either::Right(((), server)) => {
                Ok(futures_util::future::join(server, handle.stop(true)).await.0?)
            }
        }
    }
}
