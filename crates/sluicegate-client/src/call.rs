//! A request that is seen through its questions and its task, to the final result.

use crate::client::Client;
use crate::connection::MAX_OPEN_QUESTIONS;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{Log, Notification, Progress, Question};
use crate::exchange::{Event, Exchange, Responder, out_of_time};
use crate::options::{Answer, FOREVER, NotificationHandler, QuestionHandler};
use crate::request::Request;
use crate::task;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::{HeaderName, HeaderValue};
use memchr::memmem::Finder;
use serde::de::DeserializeOwned;
use sluicegate_wire::{Level, RawJson, RawObject, RpcError, json};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

const MAX_ROUNDS: usize = 100;

/// A request that is sent when it is awaited. Dropping its future cancels it.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<T> {
    driver: Driver,
    request: Request,
    decode: fn(RawJson) -> Result<T>,
}

/// Runs the requests of one call.
pub(crate) struct Driver {
    pub(crate) client: Client,
    max_time: Duration,
    on_notification: Vec<NotificationHandler>,
    on_question: Option<QuestionHandler>,
    /// Whether a request that may write has been answered, so that the server has acted on it.
    may_have_written: bool,
}

impl<T> Call<T> {
    pub(crate) fn new(client: Client, request: Request, decode: fn(RawJson) -> Result<T>) -> Self {
        let max_time = client.options().max_time;
        let driver = Driver {
            client,
            max_time,
            on_notification: Vec::new(),
            on_question: None,
            may_have_written: false,
        };
        Self { driver, request, decode }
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
            let outcome = self.driver.follow(self.request).await.and_then(self.decode);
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

/// Tells most final results by a byte search, which is far faster than parsing a large one.
fn is_plainly_complete(result: &RawJson) -> bool {
    static KEY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#""resultType""#));
    let bytes = result.as_bytes();
    let mut rests = KEY.find_iter(bytes).map(|at| &bytes[at + KEY.needle().len()..]).peekable();
    rests.peek().is_some() && rests.all(|rest| rest.starts_with(br#":"complete""#))
}

impl Driver {
    async fn follow(&mut self, mut request: Request) -> Result<RawJson> {
        let deadline = Instant::now() + self.max_time;
        if task::is_required(&self.client, &request) {
            return Box::pin(task::run_older(self, request, deadline)).await;
        }
        for _ in 0..MAX_ROUNDS {
            let result;
            (result, request) = self.send(request, deadline).await?;
            if !self.client.revision().is_stateless() || is_plainly_complete(&result) {
                return Ok(result);
            }
            let members = result.object().unwrap_or_default();
            match members.parse::<String>("resultType").as_deref() {
                None | Some("complete") => return Ok(result),
                Some("task") => {
                    return Box::pin(task::poll(self, &request, &members, deadline)).await;
                }
                Some("input_required") => {
                    request.params.remove("inputResponses");
                    request.params.remove("requestState");
                    if let Some(questions) = members.get("inputRequests").and_then(RawJson::object)
                    {
                        let answers = Box::pin(self.answer_all(&questions, deadline)).await?;
                        request.params.insert("inputResponses", answers);
                    }
                    if let Some(state) = members.get("requestState") {
                        request.params.insert("requestState", state.clone());
                    }
                }
                Some(other) => {
                    return Err(Error::malformed(format!(
                        "the result is of an unknown type, {other:.100}"
                    )));
                }
            }
        }
        Err(Error::malformed(format!(
            "{} still needs input after {MAX_ROUNDS} rounds",
            request.method
        )))
    }

    /// Runs one request, and gives it back with its result.
    pub(crate) async fn send(
        &mut self,
        request: Request,
        deadline: Instant,
    ) -> Result<(RawJson, Request)> {
        let mut exchange = Exchange::new(self.client.clone(), request, deadline);
        let mut answers: Option<FuturesUnordered<_>> = None;
        loop {
            let event = match &mut answers {
                None => exchange.next().await?,
                // The server may give up on a question, or ask another, while one is open.
                Some(answers) => tokio::select! {
                    event = exchange.next(), if answers.len() < MAX_OPEN_QUESTIONS => event?,
                    Some(answered) = answers.next() => {
                        Result::map_err(answered, |error: Error| error.with_unknown_outcome(!exchange.is_read_only()))?;
                        continue;
                    }
                },
            };
            match event {
                Event::Notification(notification) => self.show(&notification),
                Event::Question(question, responder) => {
                    answers
                        .get_or_insert_default()
                        .push(self.respond(question, responder, deadline));
                }
                Event::Result(result) => {
                    self.may_have_written |= !exchange.is_read_only();
                    return Ok((result, exchange.request));
                }
            }
        }
    }

    pub(crate) fn show(&self, notification: &Notification) {
        let fallback = self
            .client
            .options()
            .on_notification
            .iter()
            .filter(|_| self.on_notification.is_empty());
        for handler in self.on_notification.iter().chain(fallback) {
            handler(notification);
        }
    }

    fn handler(&self) -> Option<&QuestionHandler> {
        self.on_question.as_ref().or(self.client.options().on_question.as_ref())
    }

    fn respond(
        &self,
        question: Question,
        responder: Responder,
        deadline: Instant,
    ) -> BoxFuture<'static, Result> {
        let method = question.method.clone();
        // The server asked for something that was not declared, and may manage without it.
        let Some(handler) = self.handler() else {
            return responder.respond(Err(RpcError::unknown_method(&method))).boxed();
        };
        let answer = timeout_at(deadline, handler(question));
        Box::pin(async move {
            let answer = answer.await.map_err(|_| out_of_time())?;
            responder.respond(answer.clone()).await?;
            required(&method, answer).map(drop)
        })
    }

    /// Asks one at a time, since a person can answer no faster.
    pub(crate) async fn answer_all(
        &self,
        questions: &RawObject,
        deadline: Instant,
    ) -> Result<RawObject> {
        let mut answers = RawObject::default();
        for (index, (key, question)) in questions.iter().enumerate() {
            if index == MAX_OPEN_QUESTIONS {
                return Err(Error::malformed(format!(
                    "the server asked more than {index} questions at once"
                )));
            }
            let question = question.object().unwrap_or_default();
            let method: String = question.parse("method").unwrap_or_default();
            let params = question.get("params").cloned().unwrap_or(RawJson::EMPTY);
            let answer = match self.handler() {
                Some(handler) => {
                    let answer = handler(Question { method: method.clone(), params });
                    timeout_at(deadline, answer).await.map_err(|_| out_of_time())?
                }
                None => Err(RpcError::internal("it has no handler for questions")),
            };
            answers.insert(key.to_owned(), required(&method, answer)?);
        }
        Ok(answers)
    }
}

fn required(method: &str, answer: Answer) -> Result<RawJson> {
    answer.map_err(|error| {
        let message =
            format!("the server asked {method:.100}, and the client has no answer: {error}");
        Error::new(ErrorKind::Unanswered, message).with_source(error)
    })
}
