//! One step of a request: what is sent, and what a redirect makes of it.

use crate::error::Error;
use crate::pool::{Connection, Http2, Pool};
use crate::resend;
use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http_body_util::Full;
use hyper::client::conn::TrySendError;
use url::{Position, Url, form_urlencoded};

pub(crate) type HopResponse = http::Response<hyper::body::Incoming>;
type Sent = Result<HopResponse, Box<TrySendError<http::Request<Full<Bytes>>>>>;

/// The only headers that follow a redirect to another origin. Any other may be a credential.
const HARMLESS: [HeaderName; 4] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::RANGE, header::USER_AGENT];

pub(crate) struct Hop {
    pub(crate) method: Method,
    pub(crate) is_write: bool,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) query_credentials: Vec<(String, String)>,
    pub(crate) body: Bytes,
    pub(crate) follows_redirects: bool,
    pub(crate) saw_other: bool,
    pub(crate) left_origin: bool,
}

impl Hop {
    pub(crate) async fn send(&mut self, pool: &Pool) -> Result<HopResponse, Error> {
        for (name, value) in &self.query_credentials {
            replace_parameter(&mut self.url, name, value);
        }
        let (is_read, has_body, mut resent) = (!self.is_write, !self.body.is_empty(), 0);
        loop {
            let reused = pool.reuse(&self.url);
            let is_reused = reused.is_some();
            let connection = match reused {
                Some(connection) => connection,
                None => Box::pin(pool.connect(&self.url)).await?,
            };
            let failure = match self.send_on(connection, pool).await? {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            // An idle connection that had closed hands the request back, with none of it sent.
            if is_reused && failure.message().is_some() {
                continue;
            }
            let error = failure.into_error();
            if resent >= resend::max_resends(&error, is_read, has_body) {
                return Err(Error::Transfer(error.into()));
            }
            resent += 1;
        }
    }

    /// The outer error is for a request that cannot be written as HTTP.
    async fn send_on(&self, connection: Connection, pool: &Pool) -> Result<Sent, Error> {
        match connection {
            Connection::Http1(mut connection) => {
                let mut request = self.request(Position::BeforePath)?;
                request.headers_mut().entry(header::HOST).or_insert(connection.host.clone());
                let _counted = pool.in_flight.clone();
                let sent = connection.sender.try_send_request(request).await;
                if sent.is_ok() {
                    pool.release(&self.url, connection);
                }
                Ok(sent.map_err(Box::new))
            }
            Connection::Http2(Http2 { mut sender, stream }) => {
                let request = self.request(Position::BeforeScheme)?;
                let mut sent = sender.try_send_request(request).await;
                if let Ok(response) = &mut sent {
                    response.extensions_mut().insert(stream);
                }
                Ok(sent.map_err(Box::new))
            }
        }
    }

    /// Its target is the URL from `start` on.
    fn request(&self, start: Position) -> Result<http::Request<Full<Bytes>>, Error> {
        let mut request = http::Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.url[start..Position::AfterQuery]
            .parse()
            .map_err(|error| Error::Request(format!("not a valid URL: {error}")))?;
        let headers = request.headers_mut();
        // Room for all of them at once, since growing a map rehashes it.
        headers.reserve(self.headers.len() + 3);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        // Some servers answer 411 to a write that states no length.
        if self.body.is_empty() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            headers.insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        Ok(request)
    }

    /// Becomes the next hop, if the reply is a redirect.
    pub(crate) fn follow(&mut self, reply: &HopResponse) -> Result<bool, Error> {
        let becomes_get = match reply.status().as_u16() {
            _ if !self.follows_redirects => return Ok(false),
            303 => self.method != Method::HEAD,
            307 | 308 => false,
            // Browsers repeat a write as a GET here, which would report it as done when it is not.
            301 | 302 if self.method.is_safe() => false,
            _ => return Ok(false),
        };
        let Some(location) = reply.headers().get(header::LOCATION) else { return Ok(false) };
        let next = self.url.join(&String::from_utf8_lossy(location.as_bytes()));
        let next = next.map_err(|_| Error::Redirect("a redirect named a URL that is not valid"))?;
        if becomes_get {
            (self.method, self.body, self.saw_other) = (Method::GET, Bytes::new(), true);
            self.headers.remove(header::CONTENT_TYPE);
        }
        if next.origin() != self.url.origin() {
            if !self.method.is_safe() || !self.body.is_empty() {
                return Err(Error::Redirect("a write was redirected to another origin"));
            }
            let mut sent = std::mem::take(&mut self.headers);
            self.headers.extend(
                HARMLESS.into_iter().filter_map(|name| Some((name.clone(), sent.remove(name)?))),
            );
            self.query_credentials.clear();
            self.left_origin = true;
        }
        self.url = next;
        Ok(true)
    }
}

/// Another of the same name would come first, and many servers read the first.
fn replace_parameter(url: &mut Url, name: &str, value: &str) {
    let is_other =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key != name);
    let others: Vec<_> = url.query().unwrap_or_default().split('&').filter(is_other).collect();
    url.set_query(Some(&others.join("&")));
    url.query_pairs_mut().append_pair(name, value);
}
