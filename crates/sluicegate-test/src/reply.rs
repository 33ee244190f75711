//! An HTTP response, read as text, as events or as messages.

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::frames::{self, MAX_MESSAGE_BYTES};
use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use serde_json::Value;
use sluicegate_wire::sse;
use std::time::Duration;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// A response whose body is still to be read. Dropping it disconnects.
pub struct HttpReply {
    /// The status.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    source: Source,
    /// What has been read, and has not gone to the decoder.
    buffer: BytesMut,
    decoder: sse::Decoder,
    timeout: Duration,
    transcript: Vec<String>,
}

pub(crate) enum Source {
    Network(Box<sluicegate_egress::Response>),
    InProcess(Body),
    Ended,
}

/// One server-sent event. A comment has neither id nor data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its `id` field.
    pub id: Option<String>,
    /// Its `data` fields, joined.
    pub data: Option<String>,
}

impl HttpReply {
    pub(crate) fn new(
        response: http::Response<Source>,
        timeout: Duration,
        transcript: Vec<String>,
    ) -> Self {
        let (head, source) = response.into_parts();
        let (buffer, decoder) = (BytesMut::new(), sse::Decoder::new(MAX_MESSAGE_BYTES));
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            source,
            buffer,
            decoder,
            timeout,
            transcript,
        }
    }

    /// One header as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Replaces how long each later read may wait.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether the body is an event stream.
    pub fn is_stream(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// The rest of the body.
    pub async fn text(&mut self) -> Result<String> {
        self.bounded(async |reply| {
            while reply.fill().await? {}
            Ok(String::from_utf8_lossy(&reply.buffer.split()).into_owned())
        })
        .await
    }

    /// The next event, or `None` at the stream's end.
    pub async fn event(&mut self) -> Result<Option<Event>> {
        self.bounded(Self::next_event).await
    }

    /// The next JSON-RPC message, from a JSON body or a stream, or `None` at the end.
    pub async fn message(&mut self) -> Result<Option<Value>> {
        let text = if self.is_stream() {
            // Keep-alives are not what is being waited for, so they do not restart the clock.
            self.bounded(async |reply| {
                loop {
                    let Some(event) = reply.next_event().await? else { return Ok(String::new()) };
                    if let Some(data) = event.data.filter(|data| !data.is_empty()) {
                        return Ok(data);
                    }
                }
            })
            .await?
        } else {
            self.text().await?
        };
        self.transcript.push(format!("<- {}", excerpt(text.as_bytes())));
        self.transcript.drain(..self.transcript.len().saturating_sub(8));
        match frames::message(text.as_bytes()) {
            Some(message) => Ok(Some(message)),
            None if self.status >= 300 => Err(self.annotate(Error::new(
                ErrorKind::Http,
                format!("the server refused the request: {}", excerpt(text.as_bytes())),
            ))),
            None if text.is_empty() => Ok(None),
            None => Err(self.explain(Error::new(
                ErrorKind::Malformed,
                "the server sent something that is not JSON-RPC",
            ))),
        }
    }

    /// The response to the request, skipping any notifications before it.
    pub async fn response(&mut self) -> Result<Value> {
        loop {
            let message = self.message().await?.ok_or_else(|| self.ended())?;
            if message.get("method").is_none() {
                return Ok(message);
            }
        }
    }

    fn ended(&self) -> Error {
        self.explain(Error::new(ErrorKind::Eof, "the response ended with no answer in it"))
    }

    fn annotate(&self, error: Error) -> Error {
        error.over_http(self.status, self.header("www-authenticate"))
    }

    fn explain(&self, error: Error) -> Error {
        explain(self.annotate(error), &self.transcript)
    }

    async fn bounded<T>(&mut self, read: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        within(self.timeout, read(self)).await.map_err(|error| self.explain(error))
    }

    /// The decoder gets one line at a time, so that [`text`](Self::text) can take the rest.
    async fn next_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.decoder.next_event().map_err(|_| too_large())? {
                let data = event.data.map(|data| String::from_utf8_lossy(&data).into_owned());
                return Ok(Some(Event { id: event.id, data }));
            }
            if self.buffer.is_empty() && !self.fill().await? {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', &self.buffer).map_or(self.buffer.len(), |at| at + 1);
            self.decoder.feed(&self.buffer.split_to(end));
        }
    }

    /// Reads more of the body, and says whether there was any.
    async fn fill(&mut self) -> Result<bool> {
        let chunk = match &mut self.source {
            Source::Network(response) => response.chunk().await?,
            Source::InProcess(body) => {
                body.frame().await.and_then(|frame| frame.ok()?.into_data().ok())
            }
            Source::Ended => None,
        };
        match &chunk {
            Some(chunk) => self.buffer.extend_from_slice(chunk),
            None => self.source = Source::Ended,
        }
        if self.buffer.len() > MAX_MESSAGE_BYTES { Err(too_large()) } else { Ok(chunk.is_some()) }
    }
}

fn too_large() -> Error {
    Error::new(ErrorKind::Malformed, format!("a message is larger than {MAX_MESSAGE_BYTES} bytes"))
}

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(timeout, work)
        .await
        .unwrap_or_else(|_| Err(Error::timeout(timeout, "the server")))
}

pub(crate) fn explain(error: Error, transcript: &[String]) -> Error {
    if error.kind() == ErrorKind::Setup {
        return error;
    }
    error.with_evidence(format!("\n--- last messages ---\n{}", transcript.join("\n")))
}
