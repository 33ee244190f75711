//! A request and its events, one by one, with the rules for sending it again.

use crate::attempt::Attempt;
use crate::auth::Attempts;
use crate::connection::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Notification, Question};
use crate::options::FOREVER;
use crate::reconnect::Reconnector;
use crate::request::Request;
use serde_json::json;
use sluicegate_wire::{Contents, Envelope, Level, ListKind, Pager, RawJson, RpcError, codes};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};
use tokio::time::{Instant, sleep_until, timeout_at};

/// What an [`Exchange`] gives.
#[non_exhaustive]
pub enum Event {
    /// Progress, a log message, or another notification about this request.
    Notification(Notification),
    /// A question from an older server, which waits for the answer.
    Question(Question, Responder),
    /// The result, as the server wrote it, even if it asks for input or names a task.
    Result(RawJson),
}

/// Answers one question from an older server. The request cannot time out while this exists,
/// except by its total time.
pub struct Responder {
    connection: Arc<Connection>,
    id: RawJson,
    headers: http::HeaderMap,
    _open: Arc<()>,
}

impl Responder {
    /// Sends the answer.
    pub async fn respond(self, answer: Result<RawJson, RpcError>) -> Result {
        self.connection.respond(&self.id, &answer, &self.headers).await
    }
}

/// One request, for a relay that handles each event itself. Dropping it cancels the request.
#[must_use = "nothing is sent until `next` is called"]
pub struct Exchange {
    client: Arc<Reconnector>,
    pub(crate) request: Request,
    deadline: Instant,
    attempt: Option<Attempt>,
    turn: Option<Turn>,
    is_read_only: bool,
    is_over: bool,
    /// Each [`Responder`] holds a clone.
    open_questions: Option<Arc<()>>,
    tried: Tried,
}

enum Turn {
    Shared { _guard: OwnedRwLockReadGuard<()> },
    Exclusive { _guard: OwnedRwLockWriteGuard<()> },
}

/// Each remedy is tried once.
#[derive(Default)]
struct Tried {
    repeating: bool,
    new_session: bool,
    listing_tools: bool,
    tokens: Attempts,
}

impl Exchange {
    pub(crate) fn new(client: Arc<Reconnector>, request: Request, deadline: Instant) -> Self {
        Self {
            client,
            request,
            deadline,
            attempt: None,
            turn: None,
            is_read_only: false,
            is_over: false,
            open_questions: None,
            tried: Tried::default(),
        }
    }

    /// The next event. A result or an error is the last. It is safe to drop this future, as in
    /// `select!`, and to call it again.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.next_or_gap().await? {
                return Ok(event);
            }
        }
    }

    /// `None` stands for subscription events that were lost.
    pub(crate) async fn next_or_gap(&mut self) -> Result<Option<Event>> {
        if self.is_over {
            return Err(Error::invalid("this request has already ended"));
        }
        let event = self.receive_or_recover().await;
        if matches!(event, Err(_) | Ok(Some(Event::Result(_)))) {
            (self.is_over, self.attempt, self.turn) = (true, None, None);
        }
        event
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    async fn receive_or_recover(&mut self) -> Result<Option<Event>> {
        loop {
            if self.attempt.is_none() {
                timeout_at(self.deadline, self.send())
                    .await
                    .unwrap_or_else(|_| Err(out_of_time()))?;
            }
            match self.receive().await {
                Err(error) => Box::pin(self.recover(error)).await?,
                event => return event,
            }
        }
    }

    async fn send(&mut self) -> Result {
        if let Some(mistake) = &self.request.mistake {
            return Err(mistake.clone());
        }
        let connection = self.client.connection().await?;
        let is_stateless = connection.server().revision().is_stateless();
        let turn = match (&*self.request.method, self.request.is_exclusive) {
            ("subscriptions/listen", _) => None,
            // Each of these has a stream of its own, and the server has no other.
            _ if is_stateless && connection.transport.http().is_some() => None,
            (_, false) => Some(Turn::Shared { _guard: connection.turn.clone().read_owned().await }),
            (_, true) => Some(Box::pin(exclusive_turn(&connection)).await),
        };
        if let Some(level) = self.request.log_level.filter(|_| !is_stateless) {
            Box::pin(lower_log_level(&connection, level)).await?;
        }
        let credential = connection.transport.credential().await?;
        let is_reading_tool =
            || self.request.tool().is_some_and(|tool| connection.tools.get(tool).is_read_only);
        self.is_read_only = self
            .request
            .is_read_only
            .unwrap_or_else(|| self.request.has_reading_method() || is_reading_tool());
        self.attempt = Some(Attempt::start(&connection, &self.request, credential)?);
        self.turn = turn;
        Ok(())
    }

    async fn receive(&mut self) -> Result<Option<Event>> {
        let attempt = self.attempt.as_mut().expect("the request has been sent");
        let is_asking = |attempt: &Attempt| {
            attempt.connection.is_answering()
                || self.open_questions.as_ref().is_some_and(|open| Arc::strong_count(open) > 1)
        };
        let message = loop {
            // A relay keeps its own time, and a timer here would only cost.
            if self.request.timeout == FOREVER && self.deadline > Instant::now() + FOREVER / 2 {
                break attempt.next().await.transpose()?;
            }
            let was_asking = is_asking(attempt);
            let end = self.deadline.min(Instant::now() + self.request.timeout);
            match timeout_at(end, attempt.next()).await {
                Ok(message) => break message.transpose()?,
                Err(_) if end == self.deadline => return Err(out_of_time()),
                // The server is silent because it is waiting for us.
                Err(_) if was_asking || is_asking(attempt) => {}
                Err(_) => return Err(Error::timeout(self.request.timeout)),
            }
        };
        let Some(Envelope { contents, .. }) = message else { return Ok(None) };
        Ok(Some(match contents {
            Contents::Response { outcome, .. } => Event::Result(outcome.map_err(Error::from_rpc)?),
            Contents::Notification { method, params } => {
                Event::Notification(Notification { method, params })
            }
            Contents::Request { id, method, params } => {
                let (connection, open) =
                    (attempt.connection.clone(), self.open_questions.get_or_insert_default());
                Event::Question(
                    Question { method, params },
                    Responder {
                        connection,
                        id,
                        headers: self.request.headers.clone(),
                        _open: open.clone(),
                    },
                )
            }
        }))
    }

    /// Returns `Ok` if the request may be sent again: it was not served, or it only reads.
    ///
    /// That is decided before the first `await`, so a dropped future cannot repeat a write.
    async fn recover(&mut self, error: Error) -> Result {
        let connection = self.attempt.take().expect("the request has been sent").connection.clone();
        self.turn = None;
        let (tried, may_reconnect) = (&mut self.tried, connection.options.reconnects);
        let first_time = |tried: &mut bool| !std::mem::replace(tried, true);
        if let (Some(401 | 403), Some(auth)) =
            (error.status(), connection.transport.authenticator())
        {
            return auth.recover(error, &mut tried.tokens).await;
        }
        if connection.transport.is_session_lost(&error)
            && may_reconnect
            && first_time(&mut tried.new_session)
        {
            connection.fail(Error::closed("the server ended the session"));
            return Ok(());
        }
        if error.code() == Some(codes::HEADER_MISMATCH)
            && error.status() == Some(400)
            && self.request.tool().is_some()
            && first_time(&mut tried.listing_tools)
        {
            return list_tools(&connection, &self.request).await;
        }
        if error.kind() == ErrorKind::Closed
            && self.is_read_only
            && self.request.method != "subscriptions/listen"
            && may_reconnect
            && first_time(&mut tried.repeating)
        {
            return Ok(());
        }
        let is_unknown = !self.is_read_only && may_have_run(&error);
        Err(error.with_unknown_outcome(is_unknown))
    }
}

/// Learns which arguments go in headers, with the headers and capabilities of `call`.
async fn list_tools(connection: &Arc<Connection>, call: &Request) -> Result {
    let kind = ListKind::Tools;
    let mut pager = Pager::new(kind, connection.options.max_message_bytes);
    while let Some(params) = pager.next_params() {
        let result = Attempt::run(connection, &call.follow_up(kind.method(), params)).await?;
        connection.read_page(kind, &mut pager, &result)?;
    }
    Ok(())
}

fn may_have_run(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Closed | ErrorKind::Timeout | ErrorKind::Malformed => true,
        // The server failed midway, or a proxy lost its answer.
        ErrorKind::Http => {
            error.status().is_some_and(|status| status >= 500 && !matches!(status, 501 | 503))
        }
        _ => false,
    }
}

pub(crate) fn out_of_time() -> Error {
    Error::new(ErrorKind::Timeout, "the call reached the limit on its total time")
}

async fn exclusive_turn(connection: &Connection) -> Turn {
    let guard = connection.turn.clone().write_owned().await;
    let ambiguous_until = connection.router.lock().ambiguous_until();
    if let Some(end) = ambiguous_until {
        sleep_until(end + Duration::from_millis(1)).await;
    }
    Turn::Exclusive { _guard: guard }
}

/// An older server has one level for the whole session.
async fn lower_log_level(connection: &Arc<Connection>, level: Level) -> Result {
    let is_enough = connection.log_level.lock().is_some_and(|current| current <= level);
    if is_enough || !connection.server().offers("logging") {
        return Ok(());
    }
    let request = Request::from_json(
        "logging/setLevel",
        json!({ "level": level }),
        connection.options.timeout,
    );
    match Attempt::run(connection, &request).await {
        // The call itself meets the same refusal, and starts a new session.
        Err(error) if connection.transport.is_session_lost(&error) => return Ok(()),
        outcome => outcome?,
    };
    let mut current = connection.log_level.lock();
    *current = Some(current.map_or(level, |current| current.min(level)));
    Ok(())
}
