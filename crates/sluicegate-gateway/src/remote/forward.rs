//! Sends one caller's request to a source, and relays what comes back, in any pair of eras.

use super::connection::{CallInFlight, Connection, Owner};
use super::dial::{Dialer, answer, relay};
use super::failure::ForwardError;
use super::link::Link;
use super::task::follow_task;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use sluicegate::{Ask, Error, FromContext, InputRequest, RelayRequest, Relayed, Result, Task};
use sluicegate_client::{Call, Event, Notification, RawJson, RawObject};
use sluicegate_wire::ServerDescription;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

/// How long a call waits for its source to ask for roots again, and for the answer.
const ROOTS_WAIT: Duration = Duration::from_secs(2);

/// One request on one connection.
pub(super) struct Forwarding<'a> {
    dialer: &'a Dialer,
    is_read_only: bool,
    /// Whether the connection serves this caller alone.
    is_private: bool,
    request: &'a RelayRequest,
    connection: &'a Connection,
    /// A completion cannot ask.
    ask: Option<Ask>,
    /// Its number in the connection's audience.
    audience_id: Option<u64>,
    meta: RawObject,
    /// Whether the source has begun work on it.
    pub(super) has_started: AtomicBool,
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
        let audience_id = ask.as_ref().filter(|_| is_older || shares_logs).map(|ask| {
            let owner = (!link.is_private).then(|| Owner::of(&request.context));
            let takes_any_log = request.log_level().is_some() && (is_older || link.is_private);
            let call = CallInFlight { ask: ask.clone(), request: request.clone(), takes_any_log };
            connection.audience.lock().enter(owner, call)
        });
        // An older server waits for its answer, so this call must still be here to give it.
        if is_older && let Some(ask) = &ask {
            ask.run_once();
        }
        let mut meta = request.meta.as_ref().and_then(RawJson::object).unwrap_or_default();
        meta.remove(CLIENT_INFO);
        if let Some(level) = request.log_level() {
            meta.insert(LOG_LEVEL, json!(level));
        }
        let mut call = Self {
            dialer,
            is_read_only,
            is_private: link.is_private,
            request,
            connection,
            ask,
            audience_id,
            meta,
            has_started: false.into(),
            is_over: false,
        };
        if connection.revision.is_stateless() {
            call.declare_capabilities(false);
        }
        call
    }

    /// A stateless source hears what this very caller can do.
    fn declare_capabilities(&mut self, follows_tasks: bool) {
        let mut declared = match self.meta.get(CAPABILITIES) {
            Some(sent) if self.request.context.revision().is_stateless() => {
                sent.object().unwrap_or_default()
            }
            _ => self.request.client_capabilities(),
        };
        declared.remove("tasks");
        if !self.dialer.takes_roots() {
            declared.remove("roots");
        }
        if follows_tasks {
            let mut extensions =
                declared.get("extensions").and_then(RawJson::object).unwrap_or_default();
            extensions.insert(ServerDescription::TASKS, RawJson::EMPTY);
            declared.insert("extensions", extensions);
        }
        self.meta.insert(CAPABILITIES, declared);
    }

    /// `needs_task` says that an older server runs the tool only as a task.
    pub(super) async fn run(
        &mut self,
        params: RawObject,
        needs_task: bool,
    ) -> Result<Relayed, ForwardError> {
        let outcome = self.run_in_its_era(params, needs_task).await;
        self.is_over = match &outcome {
            Ok(_) => true,
            Err(ForwardError::Source(error)) => error.rpc().is_some(),
            Err(ForwardError::Gateway(_)) => false,
        };
        outcome
    }

    async fn run_in_its_era(
        &mut self,
        params: RawObject,
        needs_task: bool,
    ) -> Result<Relayed, ForwardError> {
        // A shared process would keep one caller's roots for all.
        if self.is_private && self.connection.roots.is_outstanding.load(Relaxed) {
            Box::pin(self.offer_roots()).await;
        }
        if needs_task && !self.connection.revision.is_stateless() {
            return Box::pin(self.run_older_task(params)).await;
        }
        if !self.connection.revision.is_stateless() {
            return self.exchange(params).await;
        }
        match self.run_rounds(params.clone()).await {
            // An older client cannot follow a task, so the gateway does that for it.
            Err(ForwardError::Source(error)) if self.is_refused_without_tasks(&error) => {
                self.declare_capabilities(true);
                Box::pin(self.run_rounds(params)).await
            }
            outcome => outcome,
        }
    }

    /// Has a source that asked for roots before it had a client ask again, now that it has one.
    async fn offer_roots(&self) {
        let Connection { client, audience, roots, .. } = self.connection;
        let has_roots =
            self.request.client_capabilities().get("roots").is_some_and(RawJson::is_object);
        let can_be_asked = self.dialer.takes_roots() && audience.lock().newest_call().is_some();
        if has_roots && can_be_asked && roots.is_outstanding.swap(false, Relaxed) {
            let answered = roots.answered.notified();
            _ = client.notify("notifications/roots/list_changed", RawJson::EMPTY).await;
            _ = tokio::time::timeout(ROOTS_WAIT, answered).await;
            // Nothing says when the source has taken them up, so it gets a moment for that.
            tokio::time::sleep(ROOTS_WAIT / 20).await;
        }
    }

    fn is_refused_without_tasks(&self, error: &sluicegate_client::Error) -> bool {
        let needs_tasks = |data: &Value| {
            data["requiredCapabilities"]["extensions"][ServerDescription::TASKS].is_object()
        };
        !self.request.context.revision().is_stateless()
            && !self.has_started.load(Relaxed)
            && error.rpc().and_then(|rpc| rpc.data.as_deref()).is_some_and(needs_tasks)
    }

    async fn run_rounds(&self, params: RawObject) -> Result<Relayed, ForwardError> {
        let Some(ask) = &self.ask else { return self.exchange(params).await };
        let put = |question: InputRequest| async move {
            let InputRequest { key, method, params } = question;
            relay(ask, &key, &method, &params, self.dialer.takes_roots()).await
        };
        let send = |params| self.exchange(params);
        let result = ask.relay_rounds(params, send, |_, question| put(question)).await?;
        if !result.members().has_string("resultType", "task") {
            return Ok(result);
        }
        let send = |method, params| self.connection.client.forward(method, params, &self.meta);
        self.checked(
            Box::pin(follow_task(&self.request.context, result.members(), send, put)).await?,
        )
    }

    fn checked(&self, result: RawJson) -> Result<Relayed, ForwardError> {
        let invalid =
            || Error::new(format!("{} gave a result that is not valid.", self.dialer.name));
        Ok(Relayed::new(result, self.connection.revision).ok_or_else(invalid)?)
    }

    /// The server's own deadline bounds a call, and it stands still while a person answers.
    fn call(&self, params: RawObject) -> Call<RawJson> {
        let call = self.connection.client.forward(self.request.method, params, &self.meta);
        call.read_only(self.is_read_only).timeout(Duration::MAX).max_time(Duration::MAX)
    }

    /// Sends one request, and passes on each event as it comes.
    async fn exchange(&self, params: RawObject) -> Result<Relayed, ForwardError> {
        let mut exchange = self.call(params).exchange();
        let mut answering: Option<FuturesUnordered<_>> = None;
        loop {
            let event = match &mut answering {
                None => exchange.next().await?,
                Some(answering) => tokio::select! {
                    biased;
                    Some(_) = answering.next() => continue,
                    event = exchange.next() => event?,
                },
            };
            self.has_started.store(true, Relaxed);
            match event {
                Event::Result(result) => return self.checked(result),
                Event::Notification(notification) => self.show(&notification),
                Event::Question(question, responder) => {
                    let answer = answer(self.call_to_ask(), question, self.dialer.takes_roots());
                    answering
                        .get_or_insert_default()
                        .push(async move { responder.respond(answer.await).await });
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
    async fn run_older_task(&self, params: RawObject) -> Result<Relayed, ForwardError> {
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
        let call = call
            .on_progress(move |it| context.report(it.progress, it.total, it.message.as_deref()));
        self.checked(call.await?)
    }
}

impl Drop for Forwarding<'_> {
    fn drop(&mut self) {
        if let Some(audience_id) = self.audience_id {
            self.connection.audience.lock().leave(audience_id, self.is_over, Instant::now());
        }
    }
}
