//! The trait that an engine implements.

use super::listener::Listener;
use crate::error::Result;
use crate::transport::http::{Body, HttpService};
use tokio_util::sync::CancellationToken;

/// Connects a web framework to [`HttpService`].
///
/// An engine must drop a request's future, or its response's body, when the client disconnects. It
/// also enforces the limits on connections, which it reads from [`HttpService::limits`].
pub trait HttpEngine {
    /// The framework's request. It need not be `Send`.
    type Request;
    /// The framework's response. It need not be `Send`.
    type Response;
    /// The request's body, still unread, so that the size limit applies before it is buffered.
    type Body: http_body::Body;

    /// Converts a request. It must keep any [`Identity`](crate::Identity) in the extensions, and
    /// add a [`PeerAddress`](super::PeerAddress).
    ///
    /// # Errors
    ///
    /// If the request cannot be converted. The client gets a 400.
    fn request(native: Self::Request) -> Result<http::Request<Self::Body>>;

    /// Converts a response. A streaming body must not be buffered.
    fn response(neutral: http::Response<Body>) -> Self::Response;

    /// Passes the listener's requests to [`dispatch`] until `stop` fires, and then lets those in
    /// flight finish.
    fn run(
        self,
        listener: Listener,
        service: HttpService,
        stop: CancellationToken,
    ) -> impl Future<Output = Result>;

    /// The scheme of the server's URL: `https` if the engine serves TLS, and otherwise `http`.
    fn scheme(&self) -> &'static str {
        "http"
    }
}

/// Serves one of an engine's requests, and returns the response in the engine's own type.
///
/// The future is `Send` if the engine's types are.
pub async fn dispatch<E: HttpEngine>(service: &HttpService, request: E::Request) -> E::Response {
    E::response(match E::request(request) {
        Ok(request) => service.handle(request).await,
        Err(error) => service.unreadable(error),
    })
}
