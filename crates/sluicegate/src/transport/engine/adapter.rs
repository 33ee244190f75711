//! The trait that an engine implements.

use super::listener::Listener;
use crate::error::Result;
use crate::transport::http::{Body, HttpService};
use tokio_util::sync::CancellationToken;

/// What a web framework must provide to carry MCP.
pub trait HttpEngine {
    /// The framework's request. It need not be `Send`.
    type Request;
    /// The framework's response. It need not be `Send`.
    type Response;
    /// The request's body, still unread, so that the size limit applies before it is buffered.
    type Body: http_body::Body;

    /// Converts a request, keeping any [`Identity`](crate::Identity) in its extensions, and adding a
    /// [`PeerAddress`](super::PeerAddress). An error becomes a 400.
    fn request(native: Self::Request) -> Result<http::Request<Self::Body>>;

    /// Converts a response, whole or streaming.
    fn response(neutral: http::Response<Body>) -> Self::Response;

    /// Passes the listener's requests to [`dispatch`] until `stop` fires, and then lets those in
    /// flight finish.
    fn run(
        self,
        listener: Listener,
        service: HttpService,
        stop: CancellationToken,
    ) -> impl Future<Output = Result>;

    /// `https` if the engine serves TLS.
    fn scheme(&self) -> &'static str {
        "http"
    }
}

/// Converts, serves and converts back. The future is `Send` exactly when the engine's types are.
pub async fn dispatch<E: HttpEngine>(service: &HttpService, request: E::Request) -> E::Response {
    E::response(match E::request(request) {
        Ok(request) => service.handle(request).await,
        Err(error) => service.unreadable(error),
    })
}
