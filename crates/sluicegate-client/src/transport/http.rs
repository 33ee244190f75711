//! HTTP requests to a server, through the guard or to a function.

use crate::auth::Authenticator;
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
use crate::mask::Mask;
use crate::options::Options;
use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Full};
use sluicegate_egress::{self as egress, Url};
use sluicegate_wire::{Contents, Envelope};
use std::sync::Arc;
use std::time::Duration;
use url::Position;

/// A stream that belongs to no call is taken for dead after this long without a byte.
pub(super) const IDLE: Duration = Duration::from_mins(5);
/// How much of a refusal's body is read.
const MAX_REFUSAL_BYTES: usize = 1 << 20;

type Chunks = BoxStream<'static, Result<Bytes>>;
pub(crate) type HttpFunction = Arc<
    dyn Fn(http::Request<Full<Bytes>>) -> BoxFuture<'static, Result<http::Response<Chunks>>>
        + Send
        + Sync,
>;

pub(crate) fn http_function<F, B, E>(
    function: impl Fn(http::Request<Full<Bytes>>) -> F + Send + Sync + 'static,
) -> HttpFunction
where
    F: Future<Output = Result<http::Response<B>, E>> + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    E: Into<BoxError>,
{
    Arc::new(move |request| {
        let response = function(request);
        Box::pin(async move {
            let response = response.await.map_err(failed)?;
            Ok(response.map(|body| body.into_data_stream().map_err(failed).boxed()))
        })
    })
}

fn failed(error: impl Into<BoxError>) -> Error {
    Error::from_transport(error.into())
}

/// A header from an author, whose value is kept out of logs.
pub(crate) fn header(
    name: impl TryInto<HeaderName>,
    value: impl TryInto<HeaderValue>,
) -> Result<(HeaderName, HeaderValue)> {
    let name = name.try_into().map_err(|_| Error::invalid("a header's name is not valid"))?;
    let mut value = value
        .try_into()
        .map_err(|_| Error::invalid(format!("the {name} header cannot hold that value")))?;
    value.set_sensitive(true);
    Ok((name, value))
}

pub(crate) enum Route {
    Guarded(egress::Client),
    Function(HttpFunction),
}

pub(crate) struct Http {
    route: Route,
    pub(super) url: Url,
    headers: HeaderMap,
    pub(super) auth: Option<Arc<Authenticator>>,
    pub(super) max_message_bytes: usize,
    pub(super) mask: Mask,
}

impl Http {
    pub(crate) fn new(
        route: Route,
        url: Url,
        headers: HeaderMap,
        auth: Option<Arc<Authenticator>>,
        options: &Options,
    ) -> Self {
        Self {
            route,
            url,
            headers,
            auth,
            max_message_bytes: options.max_message_bytes,
            mask: options.mask.clone(),
        }
    }

    pub(super) async fn credential(&self) -> Result<Option<HeaderValue>> {
        match &self.auth {
            Some(auth) => Box::pin(auth.header()).await,
            None => Ok(None),
        }
    }

    /// The headers of the client, and then those of one call.
    pub(super) fn headers(
        &self,
        method: &Method,
        own: &HeaderMap,
        credential: Option<HeaderValue>,
    ) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + own.len() + 10);
        if method == Method::GET {
            headers.insert(header::ACCEPT, HeaderValue::from_static("text/event-stream"));
        } else {
            headers.insert(
                header::ACCEPT,
                HeaderValue::from_static("application/json, text/event-stream"),
            );
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let credential = credential.as_ref().map(|value| (&header::AUTHORIZATION, value));
        for (name, value) in self.headers.iter().chain(credential).chain(own) {
            headers.insert(name, value.clone());
        }
        headers
    }

    /// Returns when the headers of a success are in. Any other status is an error.
    ///
    /// `idle` bounds each wait on the network.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
        idle: Duration,
    ) -> Result<Response> {
        let credential =
            self.auth.as_ref().and_then(|_| headers.get(header::AUTHORIZATION).cloned());
        let response = match &self.route {
            Route::Guarded(client) => {
                let request = client.request(method, url.clone()).headers(headers).body(body);
                let response = request.stream(idle).send().await?;
                // The request was taken up, and the status is that of another page.
                if response.saw_other() {
                    return Err(Error::closed("the server redirected a request to a page"));
                }
                Response::Guarded(response)
            }
            Route::Function(function) => {
                let mut request = http::Request::new(Full::new(body));
                *request.uri_mut() = url[..Position::AfterQuery]
                    .parse()
                    .map_err(|_| Error::invalid("the URL is not valid"))?;
                (*request.method_mut(), *request.headers_mut()) = (method, headers);
                Response::Function(function(request).await?)
            }
        };
        if response.status().is_success() {
            return Ok(response);
        }
        Err(Box::pin(response.into_refusal(&self.mask)).await.with_credential(credential))
    }
}

pub(super) enum Response {
    Guarded(egress::Response),
    Function(http::Response<Chunks>),
}

impl Response {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Guarded(response) => response.status(),
            Self::Function(response) => response.status(),
        }
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        match self {
            Self::Guarded(response) => response.headers(),
            Self::Function(response) => response.headers(),
        }
    }

    pub(super) fn is_event_stream(&self) -> bool {
        let kind = self.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let essence = kind.split(|&byte| byte == b';').next().unwrap_or_default();
        essence.trim_ascii().eq_ignore_ascii_case(b"text/event-stream")
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Guarded(response) => Ok(response.chunk().await?),
            Self::Function(response) => response.body_mut().try_next().await,
        }
    }

    pub(super) async fn bytes(&mut self, limit: usize) -> Result<Bytes> {
        // A body of one chunk is not copied.
        let (mut earlier, mut last) = (BytesMut::new(), Bytes::new());
        while let Some(chunk) = self.chunk().await? {
            if earlier.len() + last.len() + chunk.len() > limit {
                return Err(too_large(limit));
            }
            earlier.extend_from_slice(&std::mem::replace(&mut last, chunk));
        }
        if earlier.is_empty() {
            return Ok(last);
        }
        earlier.extend_from_slice(&last);
        Ok(earlier.freeze())
    }

    async fn into_refusal(mut self, mask: &Mask) -> Error {
        let body = mask.apply(self.bytes(MAX_REFUSAL_BYTES).await.unwrap_or_default());
        let message = Envelope::read_all(&body).ok().and_then(|mut messages| messages.pop());
        let error = match message.map(|message| message.contents) {
            Some(Contents::Response { outcome: Err(error), .. }) => Some(Error::from_rpc(error)),
            _ => None,
        };
        let error = error.filter(|error| error.kind() == ErrorKind::Rpc).unwrap_or_else(|| {
            let message = format!("the server refused the request: {}", excerpt(&body));
            Error::new(ErrorKind::Http, message.trim_end_matches([':', ' ']))
        });
        error.with_http(self.status(), self.headers().clone())
    }
}

pub(super) fn too_large(limit: usize) -> Error {
    Error::malformed(format!("a message is larger than the limit of {limit} bytes"))
}
