//! A reply whose body is read under the request's deadline and size cap.

use crate::body::Body;
use crate::deadline::Deadline;
use crate::error::Error;
use crate::hooks::{BodyReporter, Hooks};
use crate::hop::{Hop, HopResponse};
use crate::pool::OpenStream;
use bytes::{Bytes, BytesMut};
use futures_util::TryFutureExt;
use http::{HeaderMap, StatusCode};
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use url::Url;

/// The last reply of a request, with its body still to be read.
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Body,
    url: Url,
    saw_other: bool,
    left_origin: bool,
    deadline: Deadline,
    received: u64,
    reporter: Option<BodyReporter>,
    _stream: Option<OpenStream>,
}

impl Response {
    pub(crate) fn new(
        reply: HopResponse,
        hop: Hop,
        deadline: Deadline,
        hooks: Option<Arc<dyn Hooks>>,
    ) -> Self {
        let (http::response::Parts { status, mut headers, mut extensions, .. }, body) =
            reply.into_parts();
        let (body, Hop { url, saw_other, left_origin, .. }) = (Body::new(&mut headers, body), hop);
        let reporter = hooks.map(BodyReporter::new);
        Self {
            status,
            headers,
            body,
            url,
            saw_other,
            left_origin,
            deadline,
            received: 0,
            reporter,
            _stream: extensions.remove(),
        }
    }

    /// The head of a write's 303.
    pub(crate) fn receipt(reply: &HopResponse, url: Url, deadline: Deadline) -> Self {
        let (status, headers, body) = (reply.status(), reply.headers().clone(), Body::Dropped);
        Self {
            status,
            headers,
            body,
            url,
            saw_other: true,
            left_origin: false,
            deadline,
            received: 0,
            reporter: None,
            _stream: None,
        }
    }

    /// The status code.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// One header as text, if it is present and printable.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    /// The URL that answered, after redirects.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether there was a 303, which after a write means that the write was done.
    pub fn saw_other(&self) -> bool {
        self.saw_other
    }

    /// Whether a redirect led to another origin, so that this reply is not about the request's
    /// credentials.
    pub fn left_origin(&self) -> bool {
        self.left_origin
    }

    /// The next piece of the decoded body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        if self.body.is_finished() {
            return Ok(None);
        }
        let chunk = self.deadline.race(pin!(self.body.next().map_err(Error::Transfer))).await?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        self.within_cap(self.received)?;
        if let (Some(reporter), Some(chunk)) = (&mut self.reporter, &chunk) {
            reporter.report(chunk.len()).await.map_err(Error::Stopped)?;
        }
        Ok(chunk)
    }

    /// The whole decoded body.
    pub async fn bytes(mut self) -> Result<Bytes, Error> {
        self.within_cap(self.body.declared_bytes())?;
        let Some(first) = self.chunk().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.chunk().await? else { return Ok(first) };
        let mut all = BytesMut::from(first);
        all.extend_from_slice(&second);
        while let Some(chunk) = self.chunk().await? {
            all.extend_from_slice(&chunk);
        }
        Ok(all.freeze())
    }

    fn within_cap(&self, bytes: u64) -> Result<(), Error> {
        let cap = self.deadline.limits.max_bytes;
        if bytes > cap { Err(Error::TooLarge(cap)) } else { Ok(()) }
    }
}

impl fmt::Debug for Response {
    // Leaves out the URL and the headers, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status()).finish_non_exhaustive()
    }
}
