//! The service as a `tower::Service`, to nest in a router.

use crate::transport::http::{Body, HttpService};
use futures_util::future::BoxFuture;
use std::convert::Infallible;
use std::task::{Context, Poll};

impl<B: http_body::Body<Data: Send, Error: Send> + Send + 'static>
    tower_service::Service<http::Request<B>> for HttpService
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let service = self.clone();
        Box::pin(async move { Ok(service.handle(request).await) })
    }
}
