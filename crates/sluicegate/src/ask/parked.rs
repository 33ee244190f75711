//! A call that waits on its replica for the next round, because it must not run again.
//!
//! That round may reach any replica, which sends the answers as a signal and follows the round's
//! events in a log in the store. The call takes the answers to each round once. So a round that is
//! sent twice runs once, and both requests read the same result.

use super::questions::Answers;
use crate::call::{Effect, Event, Outbox, Outcome, PendingQuestion, Progress, RunningCall};
use crate::caller::CallerKey;
use crate::error::Result;
use crate::secret::unguessable_id;
use crate::shutdown::Shutdown;
use crate::signals::{Awaited, Recipient, Signal, SignalRouter, Waiter};
use crate::store::{LogKey, Replay, Storage};
use crate::time::{unix_millis, unix_millis_after, within};
use serde::{Deserialize, Serialize};
use sluicegate_wire::{
    ErrorClass, Output, Payload, RawJson, Relayed, Revision, RpcError, ServerInfo, json,
};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

/// How often a running round renews its log.
const RENEWAL: Duration = Duration::from_secs(5);
/// How long a round waits to hear from the call's replica, which an outage may have cut off.
const LEASE: Duration = Duration::from_secs(90);
/// How long a round that is sent again still gets its result.
const RETENTION: Duration = Duration::from_mins(5);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What the client carries, sealed, to resume a parked call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ParkedState {
    call: Recipient,
    round: u64,
    /// When the call stops waiting for this round.
    expires_ms: i64,
}

/// An event of a resumed round, as its log holds it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LoggedEvent {
    Progress(Progress),
    Log(String),
    /// As JSON text.
    Result(String),
    Error(RpcError, ErrorClass),
}

pub(super) enum RoundStep {
    Event(Event),
    Done(Box<Outcome>),
    /// The handler can do no more until its open questions are answered.
    Questions,
}

/// Reads a call's events, and gathers the questions that it asks together into one round.
pub(super) struct RoundReader {
    pub(super) call: RunningCall,
    open: Vec<PendingQuestion>,
}

impl RoundReader {
    pub(super) fn new(call: RunningCall) -> Self {
        Self { call, open: Vec::new() }
    }

    pub(super) async fn next(&mut self) -> RoundStep {
        poll_fn(|cx| {
            while let Poll::Ready(event) = self.call.poll_next(cx) {
                match event {
                    Event::Question(question) => self.open.push(*question),
                    Event::Done(outcome) => return Poll::Ready(RoundStep::Done(outcome)),
                    event => return Poll::Ready(RoundStep::Event(event)),
                }
            }
            self.open.retain(|question| !question.answer.is_closed());
            if self.open.is_empty() { Poll::Pending } else { Poll::Ready(RoundStep::Questions) }
        })
        .await
    }

    pub(super) fn input_requests(&self) -> BTreeMap<String, RawJson> {
        self.open
            .iter()
            .map(|question| (question.key.clone(), question.as_input_request()))
            .collect()
    }

    fn answer(&mut self, mut answers: Answers) {
        for question in std::mem::take(&mut self.open) {
            match answers.remove(&question.key) {
                Some(answer) => _ = question.answer.send(Ok(answer)),
                None => self.open.push(question),
            }
        }
    }
}

pub(crate) struct Parking {
    pub(crate) storage: Storage,
    pub(crate) signals: Arc<SignalRouter>,
    pub(crate) shutdown: Shutdown,
    pub(crate) server_info: Arc<ServerInfo>,
    /// What a stopping server waits for, so that results reach the store.
    pub(crate) background: TaskTracker,
}

impl ParkedState {
    fn log(&self) -> LogKey<'_> {
        LogKey { session: &self.call, stream: self.round }
    }
}

impl Parking {
    /// Keeps the call until its rounds are over, and returns the sealed state for the next one.
    pub(super) fn park(
        self: &Arc<Self>,
        mut reader: RoundReader,
        revision: Revision,
        answer_timeout: Duration,
        seal: impl Fn(&ParkedState) -> String + Send + Sync + 'static,
    ) -> String {
        let mut state = ParkedState {
            call: unguessable_id().into(),
            round: 1,
            expires_ms: unix_millis_after(answer_timeout),
        };
        let (parking, mut waiter, sealed) = (self.clone(), self.waiter(&state), seal(&state));
        self.background.spawn(async move {
            // The handler is not polled while it waits, so it does nothing behind its caller's back.
            while let Some(answers) = parking.answers(waiter, answer_timeout).await {
                reader.answer(answers);
                let finished = parking.run_round(&mut reader, &state).await;
                let next = ParkedState {
                    call: state.call.clone(),
                    round: state.round + 1,
                    expires_ms: unix_millis_after(answer_timeout),
                };
                waiter = parking.waiter(&next);
                let Some(outcome) = finished else {
                    let asked = Payload::InputRequired {
                        questions: reader.input_requests(),
                        state: seal(&next),
                    };
                    parking.end_round(&state, revision, Ok(asked)).await;
                    state = next;
                    continue;
                };
                drop(reader);
                return parking.end_round(&state, revision, outcome.result).await;
            }
        });
        sealed
    }

    fn waiter(&self, state: &ParkedState) -> Waiter {
        self.signals.waiter(&state.call, Awaited::AnswerTo(state.round.to_string()))
    }

    /// `None` if none come in time, or the call is cancelled, or the server stops.
    async fn answers(&self, mut waiter: Waiter, answer_timeout: Duration) -> Option<Answers> {
        let answers =
            self.shutdown.stopping.run_until_cancelled(within(answer_timeout, waiter.wait()));
        serde_json::from_str(answers.await???.ok()?.get()).ok()
    }

    /// Logs the call's events. Returns its outcome, or `None` if it has more questions.
    async fn run_round(&self, reader: &mut RoundReader, state: &ParkedState) -> Option<Outcome> {
        let mut cancellation = self.signals.waiter(&state.call, Awaited::Nothing);
        let mut event = None;
        loop {
            // With no event this only renews the log. Progress that fails to be stored is not missed.
            let events = Vec::from_iter(event.as_ref().map(|event| self.storage.encode(event)));
            _ = self.storage.store().append(state.log(), &events, false, LEASE).await;
            let step = tokio::select! {
                biased;
                step = within(RENEWAL, reader.next()) => step,
                _ = cancellation.wait() => return Some(Err(uncertain("The call was cancelled.")).into()),
            };
            event = match step {
                Some(RoundStep::Done(outcome)) => return Some(*outcome),
                Some(RoundStep::Questions) => return None,
                Some(RoundStep::Event(Event::Progress(progress))) => {
                    Some(LoggedEvent::Progress(progress))
                }
                Some(RoundStep::Event(Event::Log(json))) => {
                    String::from_utf8(json).ok().map(LoggedEvent::Log)
                }
                Some(RoundStep::Event(_)) | None => None,
            };
        }
    }

    /// Outlasts an outage of the store, because the result exists nowhere else.
    async fn end_round(
        &self,
        state: &ParkedState,
        revision: Revision,
        result: Result<Payload, RpcError>,
    ) {
        let event = [self.storage.encode(&match result {
            Ok(payload) => LoggedEvent::Result(payload.to_json(revision, &self.server_info)),
            Err(error) => LoggedEvent::Error(error.clone(), error.class().clone()),
        })];
        let ended =
            retry(|| self.storage.store().append(state.log(), &event, true, RETENTION)).await;
        if let Err(error) = ended {
            crate::log::warn(format_args!("storing the result of a round: {error:?}"));
        }
    }

    /// Serves a round of a parked call, on whichever replica it reached.
    pub(crate) async fn resume(
        self: Arc<Self>,
        state: ParkedState,
        answers: Answers,
        caller: CallerKey,
        revision: Revision,
        outbox: Outbox,
    ) -> Outcome {
        // Sending a round again is safe, so this failure may invite that.
        if let Err(error) = self.send_answers(&state, &answers, caller).await {
            return Err(error.into_protocol("resuming a call")).into();
        }
        let mut cancellation =
            CancelOnDrop { signals: &self.signals, call: Some(state.call.clone()) };
        let followed =
            self.shutdown.aborting.run_until_cancelled(self.follow(&state, revision, &outbox));
        let result = followed.await.flatten();
        cancellation.call = None;
        let lost = "The call is no longer waiting for these answers: it timed out, it has had them already, or its server stopped.";
        Outcome { may_have_written: true, ..result.unwrap_or_else(|| Err(uncertain(lost))).into() }
    }

    async fn send_answers(
        &self,
        state: &ParkedState,
        answers: &Answers,
        caller: CallerKey,
    ) -> Result {
        let store = self.storage.store();
        if store.read(state.log(), 0, Duration::ZERO).await? == Replay::Lost {
            if state.expires_ms <= unix_millis() {
                return Ok(());
            }
            store.open(state.log(), if store.is_shared() { LEASE } else { RENEWAL }).await?;
        }
        let (to, question) = (state.call.clone(), state.round.to_string());
        self.signals
            .send(Signal::Answer { to, question, answer: Ok(json::to_raw(answers)?) }, caller)
            .await
    }

    /// The round's result, or `None` if that is lost.
    async fn follow(
        &self,
        state: &ParkedState,
        revision: Revision,
        outbox: &Outbox,
    ) -> Option<Result<Payload, RpcError>> {
        let mut position = 0;
        loop {
            let events = match retry(|| self.storage.store().read(state.log(), position, RENEWAL))
                .await
                .ok()?
            {
                Replay::Events { events, .. } if !events.is_empty() => events,
                Replay::Quiet => continue,
                Replay::Events { .. } | Replay::Lost => return None,
            };
            position += events.len() as u64;
            for event in events {
                match self.storage.decode(&event).ok()?? {
                    LoggedEvent::Progress(progress) => outbox.push_progress(progress),
                    LoggedEvent::Log(json) => outbox.push(Event::Log(json.into())),
                    LoggedEvent::Result(json) => {
                        return Some(Ok(Payload::Output(Output::Relayed(Relayed::parse(
                            &json, revision,
                        )?))));
                    }
                    LoggedEvent::Error(error, class) => return Some(Err(error.with_class(class))),
                }
            }
        }
    }
}

/// Cancels the parked call if its client leaves in the middle of a round.
struct CancelOnDrop<'a> {
    signals: &'a Arc<SignalRouter>,
    call: Option<Recipient>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(to) = self.call.take() {
            self.signals.publish_soon(Signal::Close { to });
        }
    }
}

fn uncertain(failure: &str) -> RpcError {
    RpcError::internal(Effect::Unknown.added_to(failure))
}

/// Repeats a request to the store for as long as a log outlasts an outage.
async fn retry<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Result<T> {
    let start = Instant::now();
    loop {
        match request().await {
            Err(_) if start.elapsed() < LEASE => sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}
