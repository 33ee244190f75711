//! A request that is followed to its final result, answering its questions and waiting for its task.

use crate::driver::Driver;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{Log, Notification, Progress, Question};
use crate::exchange::Exchange;
use crate::options::FOREVER;
use crate::reconnect::Reconnector;
use crate::request::Request;
use crate::task;
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderName, HeaderValue};
use serde::de::DeserializeOwned;
use sluicegate_wire::{InputRequired, Level, RawJson, RpcError, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A request that is sent when it is awaited. Dropping its future cancels it.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<T> {
    driver: Driver,
    request: Request,
    decode: fn(RawJson) -> Result<T>,
}

impl<T> Call<T> {
    pub(crate) fn new(
        client: Arc<Reconnector>,
        request: Request,
        decode: fn(RawJson) -> Result<T>,
    ) -> Self {
        Self { driver: Driver::new(client), request, decode }
    }

    /// Gives the result as the server wrote it.
    pub fn raw(self) -> Call<RawJson> {
        Call { driver: self.driver, request: self.request, decode: Ok }
    }

    /// Decodes the whole result as `U`. A number that `U` would round is an error.
    pub fn parse<U: DeserializeOwned>(self) -> Call<U> {
        Call { driver: self.driver, request: self.request, decode }
    }

    /// Shows this call's progress to `handler`.
    pub fn on_progress(mut self, handler: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.request.wants_progress = true;
        self.on_notification(move |notification| {
            if let Some(progress) = notification.progress() {
                handler(progress);
            }
        })
    }

    /// Asks for this call's log messages from `level` up, and shows them to `handler`.
    pub fn on_log(mut self, level: Level, handler: impl Fn(Log) + Send + Sync + 'static) -> Self {
        self.request.log_level = Some(level);
        self.on_notification(move |notification| {
            if let Some(log) = notification.log().filter(|log| log.level >= level) {
                handler(log);
            }
        })
    }

    /// Shows every notification about this call to `handler`, in place of the client's handler.
    /// Each new state of a task comes as `notifications/tasks`.
    pub fn on_notification(
        mut self,
        handler: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.driver.on_notification.push(Arc::new(handler));
        self
    }

    /// Answers this call's questions, in place of the client's handler. An error fails the call.
    /// A server asks only for what the client's capabilities declare.
    pub fn on_question<F>(mut self, handler: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RawJson, RpcError>> + Send + 'static,
    {
        self.driver.on_question = Some(Arc::new(move |question| handler(question).boxed()));
        self
    }

    /// Says whether the call only reads, whatever the tool's annotations say. Only such a call is
    /// repeated after a connection is lost.
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.request.is_read_only = Some(is_read_only);
        self
    }

    /// On a channel that calls share, waits until this is the only one. Logs, and the questions of
    /// older servers, do not name their call, and are given to one only when it is alone.
    pub fn exclusive(mut self) -> Self {
        self.request.is_exclusive = true;
        self
    }

    /// Replaces the client's limit on the wait for each message.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = timeout.min(FOREVER);
        self
    }

    /// Replaces the client's limit on the call's total time.
    pub fn max_time(mut self, max_time: Duration) -> Self {
        self.driver.max_time = max_time.min(FOREVER);
        self
    }

    /// Adds the members of an object to the request's `_meta`.
    pub fn meta(mut self, members: impl Into<RawJson>) -> Self {
        self.request.add_meta(&members.into());
        self
    }

    /// Sends an HTTP header with this call's requests.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        match crate::transport::header(name, value) {
            Ok((name, value)) => _ = self.request.headers.insert(name, value),
            Err(mistake) => self.request.mistake = Some(mistake),
        }
        self
    }

    /// For a relay: sends one request, and leaves questions, further rounds and tasks to the
    /// caller. No handler of this call is used.
    pub fn exchange(self) -> Exchange {
        Exchange::new(self.driver.client, self.request, Instant::now() + self.driver.max_time)
    }

    /// Like awaiting the call, but returns the first result even if it asks for input or names
    /// a task.
    pub async fn first_result(mut self) -> Result<RawJson> {
        let deadline = Instant::now() + self.driver.max_time;
        Ok(self.driver.send(self.request, deadline).await?.0)
    }

    /// The message that would be sent, with an id that this client will not use again.
    pub fn to_message(&self) -> RawJson {
        let connection = self.driver.client.current();
        let message = self.request.encode(
            connection.next_id(),
            connection.server().revision(),
            &connection.options,
        );
        RawJson::new(message).expect("it is made of valid JSON")
    }
}

impl<T: 'static> IntoFuture for Call<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let outcome = follow(&mut self.driver, self.request).await.and_then(self.decode);
            outcome.map_err(|error| {
                let is_unknown = error.is_outcome_unknown()
                    || (self.driver.may_have_written && error.kind() != ErrorKind::Rpc);
                error.with_unknown_outcome(is_unknown)
            })
        })
    }
}

pub(crate) fn decode<T: DeserializeOwned>(result: RawJson) -> Result<T> {
    json::from_slice(result.as_bytes()).map_err(|error| {
        Error::malformed(format!(
            "the result is not valid ({error}): {}",
            excerpt(result.as_bytes())
        ))
    })
}

/// Sends the request, and again for each round, and follows any task to its end.
async fn follow(driver: &mut Driver, mut request: Request) -> Result<RawJson> {
    let deadline = Instant::now() + driver.max_time;
    if task::is_required(&driver.client, &request) {
        return Box::pin(task::run_older(driver, request, deadline)).await;
    }
    for _ in 0..InputRequired::MAX_ROUNDS {
        let result;
        (result, request) = driver.send(request, deadline).await?;
        if !driver.client.current().server().revision().is_stateless() {
            return Ok(result);
        }
        let members = result.object().unwrap_or_default();
        if let Some(round) = InputRequired::of(&members) {
            let answers = Box::pin(driver.answer_all(round.questions(), deadline)).await?;
            round.answer(answers, &mut request.params);
            continue;
        }
        return match members.parse::<String>("resultType").as_deref() {
            None | Some("complete") => Ok(result),
            Some("task") => Box::pin(task::poll(driver, &request, &members, deadline)).await,
            Some(other) => {
                Err(Error::malformed(format!("the result is of an unknown type, {other:.100}")))
            }
        };
    }
    let (method, rounds) = (request.method, InputRequired::MAX_ROUNDS);
    Err(Error::malformed(format!("{method} still needs input after {rounds} rounds")))
}
