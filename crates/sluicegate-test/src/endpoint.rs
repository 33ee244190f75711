//! An MCP endpoint at the level of HTTP: any request in, and status, headers and events out.

use crate::DEFAULT_TIMEOUT;
use crate::error::{Error, Result, excerpt};
use crate::reply::{Body, BoxError, HttpReply, Source, explain, within};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, Method};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use sluicegate::Identity;
use sluicegate::engine::HttpService;
use sluicegate_egress::{self as egress, Url};
use std::sync::Arc;
use std::time::Duration;
use tower_service::Service;

type Request = http::Request<Full<Bytes>>;
type Handler = Arc<
    dyn Fn(Request) -> BoxFuture<'static, Result<http::Response<Body>, BoxError>> + Send + Sync,
>;

/// Where to send HTTP requests, and the headers that they carry. Clones share connections.
///
/// It starts with the `Accept` and `Content-Type` that a client should send.
#[derive(Clone)]
#[must_use]
pub struct Endpoint {
    route: Route,
    url: Url,
    headers: Vec<(String, String)>,
    timeout: Duration,
}

#[derive(Clone)]
enum Route {
    Network(egress::Client),
    InProcess(Handler),
}

impl Endpoint {
    /// The server at this URL.
    pub fn new(url: &str) -> Result<Self> {
        Self::through(url, egress::Client::builder())
    }

    /// The server at this URL, reached with these settings, such as a CA of the test's own.
    pub fn through(url: &str, settings: egress::ClientBuilder) -> Result<Self> {
        let parsed = Url::parse(url)
            .map_err(|error| Error::setup(format!("{url:?} is not a URL: {error}")))?;
        let client = settings.allow_origin(url).build().map_err(Error::setup)?;
        Ok(Self::at(Route::Network(client), parsed))
    }

    /// A Sluicegate server at `/mcp`, called with no socket.
    pub fn in_process(service: HttpService) -> Self {
        Self::handled_by(Arc::new(move |request| {
            let service = service.clone();
            Box::pin(async move { Ok(box_body(service.handle(request).await)) })
        }))
    }

    /// Any tower service, such as an axum router with your own layers, called with no socket.
    /// The [`path`](Self::path) starts as `/mcp`.
    pub fn service<S, B>(service: S) -> Self
    where
        S: Service<Request, Response = http::Response<B>, Error: Into<BoxError>, Future: Send>
            + Clone
            + Send
            + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let service = Mutex::new(service);
        Self::handled_by(Arc::new(move |request| {
            let mut service = service.lock().clone();
            Box::pin(async move {
                std::future::poll_fn(|context| service.poll_ready(context))
                    .await
                    .map_err(Into::into)?;
                service.call(request).await.map(box_body).map_err(Into::into)
            })
        }))
    }

    fn handled_by(handler: Handler) -> Self {
        let url = Url::parse("http://localhost/mcp").expect("it is a valid URL");
        // A server is given only the path and query, as it would be over HTTP/1.
        let handler: Handler = Arc::new(move |mut request| {
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
            handler(request)
        });
        Self::at(Route::InProcess(handler), url)
    }

    fn at(route: Route, url: Url) -> Self {
        let endpoint = Self { route, url, headers: Vec::new(), timeout: DEFAULT_TIMEOUT };
        endpoint
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
    }

    /// Sends every request as this caller, as a layer in front of the server would.
    ///
    /// # Errors
    /// If the server is not in this process.
    pub fn identity(mut self, identity: Identity) -> Result<Self> {
        let Route::InProcess(handler) = self.route else {
            return Err(Error::setup("an identity can be given only to a server in this process"));
        };
        self.route = Route::InProcess(Arc::new(move |mut request| {
            // The identity that was given last runs first, and wins.
            request.extensions_mut().get_or_insert_with(|| identity.clone());
            handler(request)
        }));
        Ok(self)
    }

    /// Sets a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        let mut endpoint = self.without(name);
        endpoint.headers.push((name.to_owned(), value.to_owned()));
        endpoint
    }

    /// Removes a header.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self
    }

    /// Replaces the URL's path.
    pub fn path(mut self, path: &str) -> Self {
        self.url.set_path(path);
        self
    }

    /// Replaces the 30 seconds that each wait may last.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The URL.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Posts a message, or any text.
    pub async fn post(&self, body: impl ToString) -> Result<HttpReply> {
        self.send(Method::POST, body.to_string()).await
    }

    /// Sends a GET.
    pub async fn get(&self) -> Result<HttpReply> {
        self.send(Method::GET, "").await
    }

    /// Sends any request, and returns when the response's headers are in.
    pub async fn send(&self, method: Method, body: impl Into<Bytes>) -> Result<HttpReply> {
        let body = body.into();
        let transcript = vec![format!("-> {}", excerpt(&body))];
        match within(self.timeout, self.exchange(method, body)).await {
            Ok(response) => Ok(HttpReply::new(response, self.timeout, transcript)),
            Err(error) => Err(explain(error, &transcript)),
        }
    }

    async fn exchange(&self, method: Method, body: Bytes) -> Result<http::Response<Source>> {
        let headers = self.header_map()?;
        match &self.route {
            Route::Network(client) => {
                let request = client.request(method, self.url.clone()).headers(headers).body(body);
                // Each read has its own timeout.
                let source = request.stream(Duration::MAX).send().await?;
                let (status, headers) = (source.status(), source.headers().clone());
                let mut response = http::Response::new(Source::Network(Box::new(source)));
                (*response.status_mut(), *response.headers_mut()) = (status, headers);
                Ok(response)
            }
            Route::InProcess(handler) => {
                let mut request = http::Request::new(Full::new(body));
                (*request.method_mut(), *request.headers_mut()) = (method, headers);
                *request.uri_mut() = self.url.as_str().parse().map_err(Error::setup)?;
                Ok(handler(request).await.map_err(Error::setup)?.map(Source::InProcess))
            }
        }
    }

    fn header_map(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let invalid = || Error::setup(format!("the header {name:?} or its value is not valid"));
            headers.insert(
                name.parse::<HeaderName>().map_err(|_| invalid())?,
                value.parse().map_err(|_| invalid())?,
            );
        }
        Ok(headers)
    }

    /// A production client that takes the same route, with the same headers.
    pub(crate) fn client(&self) -> Result<sluicegate_client::ClientBuilder> {
        let url = self.url.as_str();
        let mut builder = match self.route.clone() {
            Route::Network(client) => sluicegate_client::Client::http(url).guarded_by(client),
            Route::InProcess(handler) => {
                sluicegate_client::Client::http_with(url, move |request| handler(request))
            }
        };
        for (name, value) in &self.header_map()? {
            builder = builder.header(name, value);
        }
        Ok(builder)
    }
}

fn box_body<B>(response: http::Response<B>) -> http::Response<Body>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    response.map(|body| body.map_err(Into::into).boxed_unsync())
}
