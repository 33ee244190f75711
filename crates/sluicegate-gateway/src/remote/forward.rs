//! Sends one caller's request to a source, and relays what comes back, in any pair of eras.

use super::connection::{Connection, Owner};
use super::dial::{Dialer, answer, relay};
use super::link::Link;
use super::task::follow_task;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluicegate::{Ask, Error, FromContext, RelayRequest, Result, Task};
use sluicegate_client::{Call, Event, Notification, RawJson, RawObject};
use sluicegate_wire::ServerDescription;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const MAX_ROUNDS: usize = 100;
/// The pause before a round that a source asks for with no question.
const ROUND_PAUSE: Duration = Duration::from_millis(100);

/// Why a forwarded request failed.
pub(super) enum Failure {
    Source(sluicegate_client::Error),
    Here(Error),
}

impl From<sluicegate_client::Error> for Failure {
    fn from(error: sluicegate_client::Error) -> Self {
        Self::Source(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Here(error)
    }
}

/// A stateless source's result that asks for another round.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Round {
    input_requests: Option<BTreeMap<String, InputRequest>>,
    request_state: Option<RawJson>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct InputRequest {
    method: String,
    params: Option<RawJson>,
}

/// One request on one connection.
pub(super) struct Forwarding<'a> {
    dialer: &'a Dialer,
    is_read_only: bool,
    pub(super) request: &'a RelayRequest,
    pub(super) connection: &'a Connection,
    /// A completion cannot ask.
    ask: Option<Ask>,
    /// Its number in the connection's audience.
    seat: Option<u64>,
    pub(super) meta: RawObject,
    /// Whether the source has begun work on it.
    pub(super) was_taken_up: AtomicBool,
    /// Whether the source has ended work on it.
    is_over: bool,
}

impl<'a> Forwarding<'a> {
    pub(super) fn new(
        dialer: &'a Dialer,
        is_read_only: bool,
        request: &'a RelayRequest,
        link: &Link,
        connection: &'a Connection,
    ) -> Self {
        let ask = Ask::from_context(&request.context).ok();
        let is_older = !connection.revision.is_stateless();
        let shares_logs = dialer.settings.is_command() && request.log_level().is_some();
        let seat = ask.as_ref().filter(|_| is_older || shares_logs).map(|ask| {
            let owner = (!link.is_private).then(|| Owner::of(&request.context));
            connection.audience.lock().enter(owner, ask.clone())
        });
        // An older server waits for its answer, so this call must still be here to give it.
        if is_older && let Some(ask) = &ask {
            ask.run_once();
        }
        let mut meta =
            request.meta.clone().and_then(|meta| RawJson::from(meta).object()).unwrap_or_default();
        meta.remove(CLIENT_INFO);
        if let Some(level) = request.log_level() {
            meta.insert(LOG_LEVEL, json!(level));
        }
        let mut call = Self {
            dialer,
            is_read_only,
            request,
            connection,
            ask,
            seat,
            meta,
            was_taken_up: false.into(),
            is_over: false,
        };
        if connection.revision.is_stateless() {
            call.declare_capabilities(false);
        }
        call
    }

    /// A stateless source hears what this very caller can do.
    fn declare_capabilities(&mut self, follows_tasks: bool) {
        let mut declared =
            self.request.context.client_capabilities().as_object().cloned().unwrap_or_default();
        declared.remove("tasks");
        if !self.dialer.takes_roots() {
            declared.remove("roots");
        }
        if follows_tasks {
            declared.insert("extensions".into(), json!({ ServerDescription::TASKS: {} }));
        }
        self.meta.insert(CAPABILITIES, Value::from(declared));
    }

    /// `needs_task` says that an older server runs the tool only as a task.
    pub(super) async fn run(
        &mut self,
        params: RawObject,
        needs_task: bool,
    ) -> Result<RawJson, Failure> {
        let outcome = self.run_in_its_era(params, needs_task).await;
        self.is_over = match &outcome {
            Ok(_) => true,
            Err(Failure::Source(error)) => error.rpc().is_some(),
            Err(Failure::Here(_)) => false,
        };
        outcome
    }

    async fn run_in_its_era(
        &mut self,
        params: RawObject,
        needs_task: bool,
    ) -> Result<RawJson, Failure> {
        if needs_task && !self.connection.revision.is_stateless() {
            return Box::pin(self.run_older_task(params)).await;
        }
        if !self.connection.revision.is_stateless() {
            return Ok(self.exchange(params).await?);
        }
        match self.run_rounds(params.clone()).await {
            // An older client cannot follow a task, so the gateway does that for it.
            Err(Failure::Source(error)) if self.is_refused_without_tasks(&error) => {
                self.declare_capabilities(true);
                Box::pin(self.run_rounds(params)).await
            }
            outcome => outcome,
        }
    }

    fn is_refused_without_tasks(&self, error: &sluicegate_client::Error) -> bool {
        let needs_tasks = |data: &Value| {
            data["requiredCapabilities"]["extensions"][ServerDescription::TASKS].is_object()
        };
        !self.request.context.revision().is_stateless()
            && !self.was_taken_up.load(Relaxed)
            && error.rpc().and_then(|rpc| rpc.data.as_deref()).is_some_and(needs_tasks)
    }

    /// Each round that the source has answered is a memo, so it is not sent again if this runs again.
    async fn run_rounds(&self, mut params: RawObject) -> Result<RawJson, Failure> {
        let Some(ask) = &self.ask else { return Ok(self.exchange(params).await?) };
        for _ in 0..MAX_ROUNDS {
            let mut last = None;
            let next_round = async {
                let outcome = self.exchange(params.clone()).await;
                let members = outcome.as_ref().ok().and_then(RawJson::object).unwrap_or_default();
                let kind = members.parse::<String>("resultType");
                if let (Ok(result), Some("input_required")) = (&outcome, kind.as_deref()) {
                    return Ok(Some(result.parse::<Round>()?));
                }
                last = Some((outcome, members, kind));
                Ok(None)
            };
            let Some(round) = ask.memo("round", next_round).await? else {
                let (outcome, members, kind) =
                    last.ok_or_else(|| Error::new("The call has already ended."))?;
                if kind.as_deref() == Some("task") {
                    return Box::pin(follow_task(self, &members)).await;
                }
                return Ok(outcome?);
            };
            params.remove("inputResponses");
            params.remove("requestState");
            if let Some(state) = round.request_state {
                params.insert("requestState", state);
            }
            let questions = round.input_requests.unwrap_or_default();
            if questions.is_empty() {
                tokio::time::sleep(ROUND_PAUSE).await;
                continue;
            }
            let mut answers = RawObject::default();
            for (key, answer) in
                try_join_all(questions.into_iter().map(|(key, it)| self.ask(key, it))).await?
            {
                answers.insert(key, answer);
            }
            params.insert("inputResponses", answers);
        }
        Err(Error::new(format!("The source still needs input after {MAX_ROUNDS} rounds.")).into())
    }

    /// Puts a stateless source's question to the caller, and returns its key with the answer.
    pub(super) async fn ask(
        &self,
        key: String,
        question: InputRequest,
    ) -> Result<(String, RawJson)> {
        let call =
            self.ask.as_ref().ok_or_else(|| Error::new("A completion cannot ask questions."))?;
        let params = question.params.unwrap_or(RawJson::EMPTY);
        let answer =
            relay(call, &key, &question.method, &params, self.dialer.takes_roots()).await?;
        Ok((key, answer))
    }

    /// The server's own deadline bounds a call, and it stands still while a person answers.
    fn call(&self, params: RawObject) -> Call<RawJson> {
        let call =
            self.connection.client.request(self.request.method, params).meta(self.meta.clone());
        call.read_only(self.is_read_only).timeout(Duration::MAX).max_time(Duration::MAX)
    }

    /// Sends one request, and passes on each event as it comes.
    async fn exchange(&self, params: RawObject) -> sluicegate_client::Result<RawJson> {
        let (mut exchange, mut answering) = (self.call(params).exchange(), FuturesUnordered::new());
        loop {
            let event = tokio::select! {
                biased;
                Some(_) = answering.next() => continue,
                event = exchange.next() => event?,
            };
            self.was_taken_up.store(true, Relaxed);
            match event {
                Event::Result(result) => return Ok(result),
                Event::Notification(notification) => self.show(&notification),
                Event::Question(question, responder) => {
                    let answer = answer(self.call_to_ask(), question, self.dialer.takes_roots());
                    answering.push(async move { responder.respond(answer.await).await });
                }
                _ => {}
            }
        }
    }

    fn call_to_ask(&self) -> Option<Ask> {
        self.ask.clone().filter(|_| self.connection.audience.lock().may_be_asked(Instant::now()))
    }

    fn show(&self, notification: &Notification) {
        if let Some(report) = notification.progress() {
            self.request.context.report(report.progress, report.total, report.message.as_deref());
        } else if let Some(log) = notification.log()
            && self.connection.audience.lock().may_see_logs()
            && let Ok(params) = notification.params.parse()
        {
            self.request.log(log.level, params);
        }
    }

    /// The client knows how the older revision runs a task.
    async fn run_older_task(&self, params: RawObject) -> Result<RawJson, Failure> {
        Task::from_context(&self.request.context)?.start().await?;
        let (ask, audience) = (self.ask.clone(), self.connection.audience.clone());
        let (context, takes_roots) = (self.request.context.clone(), self.dialer.takes_roots());
        let call = self.call(params).on_question(move |question| {
            answer(
                ask.clone().filter(|_| audience.lock().may_be_asked(Instant::now())),
                question,
                takes_roots,
            )
        });
        Ok(call
            .on_progress(move |it| context.report(it.progress, it.total, it.message.as_deref()))
            .await?)
    }
}

impl Drop for Forwarding<'_> {
    fn drop(&mut self) {
        if let Some(seat) = self.seat {
            self.connection.audience.lock().leave(seat, self.is_over, Instant::now());
        }
    }
}
