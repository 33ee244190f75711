//! Streamable HTTP: a POST for each message. Older revisions add a session, a GET stream, and
//! the resumption of streams.

use super::arrival::{Arrival, Incoming, Sink};
use super::event_stream::{Cursor, EventStream};
use super::http::{Http, IDLE, Response};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::request::Request;
use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::{HeaderMap, HeaderValue, Method};
use sluicegate_wire::headers::{self, MirroredArgument};
use sluicegate_wire::{Contents, Envelope, RawJson, Revision};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// The pause before a stream is opened again. It doubles while that keeps failing.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Some servers hold back the headers of a stream until its first event.
const OPENING_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub(super) http: Arc<Http>,
    pub(super) id: OnceLock<HeaderValue>,
    pub(super) revision: OnceLock<Revision>,
    listening: OnceCell<()>,
}

impl Session {
    pub(super) fn new(http: Arc<Http>) -> Arc<Self> {
        Arc::new(Self {
            http,
            id: OnceLock::new(),
            revision: OnceLock::new(),
            listening: OnceCell::new(),
        })
    }

    fn headers(
        &self,
        method: &Method,
        own: &HeaderMap,
        credential: Option<HeaderValue>,
    ) -> HeaderMap {
        let mut all = self.http.headers(method, own, credential);
        if let Some(revision) = self.revision.get() {
            all.insert(headers::REVISION, HeaderValue::from_static(revision.as_str()));
        }
        if let Some(id) = self.id.get() {
            all.insert(headers::SESSION_ID, id.clone());
        }
        all
    }

    pub(super) fn request(
        self: &Arc<Self>,
        request: &Request,
        id: u64,
        revision: Revision,
        mirrored: &[MirroredArgument],
        message: Vec<u8>,
        credential: Option<HeaderValue>,
    ) -> Result<Incoming> {
        let mut all = self.headers(&Method::POST, &request.headers, credential);
        if revision.is_stateless() {
            all.insert(headers::REVISION, HeaderValue::from_static(revision.as_str()));
            request.mirror(mirrored, &mut all)?;
        }
        let reader = Box::new(ResponseReader {
            session: self.clone(),
            id,
            unsent: Some((all, message.into())),
            starts_session: request.method == "initialize",
            resume_headers: (!revision.is_stateless()).then(|| request.headers.clone()),
            // A call has a limit of its own, which knows when the server is waiting for an answer.
            idle: if request.method == "subscriptions/listen" { IDLE } else { Duration::MAX },
            events: None,
            cursor: Cursor::default(),
            ready: Vec::new(),
        });
        Ok(stream::unfold(reader, async |mut reader| Some((reader.next().await, reader))).boxed())
    }

    pub(super) async fn post(
        &self,
        message: Vec<u8>,
        own: &HeaderMap,
        credential: Option<HeaderValue>,
    ) -> Result {
        let headers = self.headers(&Method::POST, own, credential);
        self.http.send(Method::POST, &self.http.url, headers, message.into(), IDLE).await.map(drop)
    }

    pub(super) async fn delete(&self) -> Result {
        if self.id.get().is_none() {
            return Ok(());
        }
        let headers =
            self.headers(&Method::DELETE, &HeaderMap::new(), self.http.credential().await?);
        match self.http.send(Method::DELETE, &self.http.url, headers, Bytes::new(), IDLE).await {
            Err(error) if !matches!(error.status(), Some(404 | 405)) => Err(error),
            _ => Ok(()),
        }
    }

    async fn get(&self, own: &HeaderMap, cursor: &Cursor, idle: Duration) -> Result<EventStream> {
        let mut all = self.headers(&Method::GET, own, self.http.credential().await?);
        if let Some(id) = &cursor.last_id {
            all.insert(headers::LAST_EVENT_ID, id.clone());
        }
        let response = self.http.send(Method::GET, &self.http.url, all, Bytes::new(), idle).await?;
        if !response.is_event_stream() {
            return Err(Error::malformed("the server did not answer with an event stream"));
        }
        Ok(EventStream::new(response, self.http.max_message_bytes))
    }

    /// Opens the GET stream, once.
    pub(super) async fn listen(self: &Arc<Self>, sink: Sink, stop: &CancellationToken) {
        let start = async || {
            let (opened, opening) = oneshot::channel::<()>();
            let reading = self.clone().read_general_stream(sink, opened);
            tokio::spawn(stop.clone().run_until_cancelled_owned(reading));
            _ = timeout(OPENING_WAIT, opening).await;
        };
        self.listening.get_or_init(start).await;
    }

    /// `opened` is dropped when the first try has been answered.
    async fn read_general_stream(self: Arc<Self>, sink: Sink, opened: oneshot::Sender<()>) {
        let (mut opened, mut has_worked) = (Some(opened), false);
        let (mut cursor, mut pause) = (Cursor::default(), FIRST_PAUSE);
        loop {
            let stream = self.get(&HeaderMap::new(), &cursor, IDLE).await;
            let is_first = opened.take().is_some();
            match stream {
                Ok(mut events) => {
                    if !is_first && cursor.last_id.is_none() {
                        sink(Arrival::Gap);
                    }
                    has_worked = true;
                    let start = Instant::now();
                    while let Ok(Some(message)) = events.next_message(&mut cursor).await {
                        sink(Arrival::Frame(message));
                    }
                    if start.elapsed() > pause * 4 {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(error) if has_worked && error.status() == Some(404) => {
                    return sink(Arrival::Failure(Error::closed("the server ended the session")));
                }
                Err(error) if may_pass(&error) || matches!(error.status(), Some(401 | 409)) => {}
                // The server no longer has the events that came next.
                Err(_) if cursor.last_id.take().is_some() => {}
                // 405, or any other refusal, means that the server offers no such stream.
                Err(_) => return,
            }
            sleep(cursor.retry.unwrap_or_default().max(pause)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

/// Whether a stream that failed like this may work if it is opened again.
fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Connect | ErrorKind::Closed | ErrorKind::Timeout)
        || matches!(error.status(), Some(408 | 429 | 500 | 502..=504))
}

/// Posts one request, and reads what comes back for it.
struct ResponseReader {
    session: Arc<Session>,
    id: u64,
    unsent: Option<(HeaderMap, Bytes)>,
    starts_session: bool,
    /// The call's own headers, in a revision whose streams can be resumed.
    resume_headers: Option<HeaderMap>,
    idle: Duration,
    events: Option<EventStream>,
    cursor: Cursor,
    /// Messages that have been read, last first.
    ready: Vec<Envelope>,
}

impl ResponseReader {
    /// The caller stops at the response, or at the first error.
    async fn next(&mut self) -> Result<Envelope> {
        loop {
            let Some(message) = self.ready.pop() else {
                let frame = self.next_frame().await?;
                let frame = self.session.http.mask.apply(frame);
                self.ready = Envelope::read_all(&frame).map_err(|_| {
                    Error::malformed(format!(
                        "the server sent something that is not JSON-RPC: {}",
                        excerpt(&frame)
                    ))
                })?;
                self.ready.reverse();
                continue;
            };
            let Contents::Response { id, outcome } = &message.contents else { return Ok(message) };
            if id.parse().ok() == Some(self.id) || (outcome.is_err() && *id == RawJson::NULL) {
                if let Some(events) = self.events.take() {
                    events.finish();
                }
                return Ok(message);
            }
        }
    }

    async fn next_frame(&mut self) -> Result<Bytes> {
        if let Some((headers, body)) = self.unsent.take() {
            let http = &self.session.http;
            let mut response = http.send(Method::POST, &http.url, headers, body, self.idle).await?;
            self.note_session(&response);
            if response.is_event_stream() {
                self.events = Some(EventStream::new(response, http.max_message_bytes));
            } else {
                let body = response.bytes(http.max_message_bytes).await?;
                return if body.is_empty() { Err(unanswered()) } else { Ok(body) };
            }
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let events = self.events.as_mut().ok_or_else(unanswered)?;
            let loss = match events.next_message(&mut self.cursor).await {
                Ok(Some(frame)) => return Ok(frame),
                Ok(None) => unanswered(),
                Err(error) if error.kind() == ErrorKind::Malformed => return Err(error),
                Err(error) => error,
            };
            self.events = Some(Box::pin(self.resume(loss, &mut pause)).await?);
        }
    }

    fn note_session(&self, response: &Response) {
        if let Some(id) =
            response.headers().get(headers::SESSION_ID).filter(|_| self.starts_session)
        {
            _ = self.session.id.set(id.clone());
        }
    }

    /// Asks for the rest of the stream, which does not run the request again. The call's own
    /// timeout ends the tries.
    async fn resume(&mut self, loss: Error, pause: &mut Duration) -> Result<EventStream> {
        let (Some(own), Some(_)) = (&self.resume_headers, &self.cursor.last_id) else {
            return Err(loss);
        };
        let mut wait = self.cursor.retry.unwrap_or(*pause).max(FIRST_PAUSE);
        loop {
            sleep(wait).await;
            *pause = (*pause * 2).min(Duration::from_secs(1));
            match self.session.get(own, &self.cursor, self.idle).await {
                Ok(events) => return Ok(events),
                Err(error) if may_pass(&error) => wait = wait.max(*pause),
                // Its status must not show, or the request would be taken for one that never ran.
                Err(error) => {
                    return Err(Error::closed(format!(
                        "the response broke off, and cannot be resumed: {error}"
                    )));
                }
            }
        }
    }
}

fn unanswered() -> Error {
    Error::closed("the response ended with no answer in it")
}
