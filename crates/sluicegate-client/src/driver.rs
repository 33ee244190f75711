//! Runs the requests of one call, and gives their events to its handlers.

use crate::connection::MAX_OPEN_QUESTIONS;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Notification, Question};
use crate::exchange::{Event, Exchange, Responder, out_of_time};
use crate::options::{Answer, NotificationHandler, QuestionHandler};
use crate::reconnect::Reconnector;
use crate::request::Request;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use sluicegate_wire::{InputRequest, RawJson, RawObject, RpcError};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

pub(crate) struct Driver {
    pub(crate) client: Arc<Reconnector>,
    pub(crate) max_time: Duration,
    pub(crate) on_notification: Vec<NotificationHandler>,
    pub(crate) on_question: Option<QuestionHandler>,
    /// Whether a request that may write has been answered, so that the server has acted on it.
    pub(crate) may_have_written: bool,
}

impl Driver {
    pub(crate) fn new(client: Arc<Reconnector>) -> Self {
        Self {
            max_time: client.options.max_time,
            client,
            on_notification: Vec::new(),
            on_question: None,
            may_have_written: false,
        }
    }

    /// Runs one request, and gives it back with its result.
    pub(crate) async fn send(
        &mut self,
        request: Request,
        deadline: Instant,
    ) -> Result<(RawJson, Request)> {
        // A server may ask for reasons of its own while it lists, so a refusal does not fail a list.
        let needs_answers = !request.method.ends_with("/list");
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
                    answers.get_or_insert_default().push(self.respond(
                        question,
                        responder,
                        needs_answers,
                        deadline,
                    ));
                }
                Event::Result(result) => {
                    self.may_have_written |= !exchange.is_read_only();
                    return Ok((result, exchange.request));
                }
            }
        }
    }

    pub(crate) fn show(&self, notification: &Notification) {
        let fallback =
            self.client.options.on_notification.iter().filter(|_| self.on_notification.is_empty());
        for handler in self.on_notification.iter().chain(fallback) {
            handler(notification);
        }
    }

    fn handler(&self) -> Option<&QuestionHandler> {
        self.on_question.as_ref().or(self.client.options.on_question.as_ref())
    }

    fn respond(
        &self,
        question: Question,
        responder: Responder,
        is_required: bool,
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
            if is_required { required(&method, answer).map(drop) } else { Ok(()) }
        })
    }

    /// Asks one at a time, since a person can answer no faster.
    pub(crate) async fn answer_all(
        &self,
        questions: Vec<InputRequest>,
        deadline: Instant,
    ) -> Result<RawObject> {
        if questions.len() > MAX_OPEN_QUESTIONS {
            let why = format!("the server asked more than {MAX_OPEN_QUESTIONS} questions at once");
            return Err(Error::malformed(why));
        }
        let mut answers = RawObject::default();
        for InputRequest { key, method, params } in questions {
            let answer = match self.handler() {
                Some(handler) => {
                    let answer = handler(Question { method: method.clone(), params });
                    timeout_at(deadline, answer).await.map_err(|_| out_of_time())?
                }
                None => Err(RpcError::internal("it has no handler for questions")),
            };
            answers.insert(key, required(&method, answer)?);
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
