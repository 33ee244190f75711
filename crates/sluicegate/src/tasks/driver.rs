//! Runs a call as a task, and keeps its record current.

use super::record::{HEARTBEAT, TaskEnd, TaskRecord, TaskStatus};
use super::service::Tasks;
use crate::auth::Gate;
use crate::budget::Permit;
use crate::call::{Effect, Event, Outbox, Outcome, Progress, RunningCall};
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::secret::unguessable_id;
use crate::signals::{Awaited, Recipient, Waiter};
use crate::store::Table;
use crate::time::{unix_millis, within};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sluicegate_wire::{Payload, RpcError};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A status message is cut to this many characters, as it is stored with every heartbeat.
const MAX_MESSAGE_CHARACTERS: usize = 1_000;

/// Passes a call's events on until it asks to become a task, and then answers with that task.
pub(crate) async fn run_as_task(
    tasks: Arc<Tasks>,
    mut call: RunningCall,
    outbox: Outbox,
    context: Context,
    gate: Gate,
    may_write: bool,
) -> Outcome {
    loop {
        let created = match call.next().await {
            Event::Done(outcome) => return *outcome,
            Event::StartTask(created) => created,
            event => {
                outbox.push(event);
                continue;
            }
        };
        match Driver::create(&tasks, &context, &gate, may_write).await {
            Ok((driver, members)) => {
                context.0.deadline.lift();
                _ = created.send(Ok(()));
                tasks.background.spawn(driver.run(call));
                return Ok(Payload::Task(members)).into();
            }
            // The handler fails with it, so that any earlier write is reported too.
            Err(error) => _ = created.send(Err(error)),
        }
    }
}

struct Driver {
    tasks: Arc<Tasks>,
    id: Recipient,
    context: Context,
    may_write: bool,
    /// The task's room in the store.
    room: Permit,
    expires: Instant,
    /// Is woken if the client cancels the task, or once it has seen the task's end.
    closed: Waiter,
}

impl Driver {
    /// Stores a new task, and returns its members too.
    async fn create(
        tasks: &Arc<Tasks>,
        context: &Context,
        gate: &Gate,
        may_write: bool,
    ) -> Result<(Self, String)> {
        let (id, lifetime) = (Recipient::from(unguessable_id()), tasks.lifetime());
        let record =
            TaskRecord::new(context.0.caller.owner(), gate.clone(), lifetime, unix_millis());
        let stored = tasks.storage.encode(&record);
        let room = tasks.reserve(context.share_key(), stored.len()).await?.ok_or_else(|| {
            Error::unavailable("Your share of the server's tasks is in use. Fetch the results of finished ones, or try again later.")
        })?;
        tasks.storage.store().create(Table::TASKS, &id, stored, Some(lifetime)).await?;
        let members = record.members(&id, unix_millis());
        let closed = tasks.signals.waiter(&id, Awaited::Nothing);
        let expires = Instant::now() + lifetime;
        Ok((
            Self {
                tasks: tasks.clone(),
                id,
                context: context.clone(),
                may_write,
                room,
                expires,
                closed,
            },
            members,
        ))
    }

    async fn run(mut self, call: RunningCall) {
        let status = watch::Sender::default();
        let (tasks, id) = (&self.tasks, &self.id);
        let outcome = tokio::select! {
            outcome = follow(tasks, id, call, &status) => Some(outcome),
            () = keep_record_current(tasks, id, status.subscribe()) => None,
            _ = self.closed.wait() => None,
            () = sleep(tasks.time_limit) => {
                let effect = if self.may_write { Effect::Unknown } else { self.context.0.writes.effect() };
                let message = format!("The task passed its deadline of {:?}.", tasks.time_limit);
                Some(Err(RpcError::internal(effect.added_to(&message))).into())
            }
        };
        // It was cancelled, so its client knows how it ended.
        let Some(outcome) = outcome else {
            return self.tasks.mark_delivered(self.id, self.expires, self.room);
        };
        self.store_end(outcome).await;

        let Self { tasks, id, room, expires, mut closed, .. } = self;
        tokio::spawn(async move {
            if timeout_at(expires, closed.wait()).await.is_ok() {
                tasks.mark_delivered(id, expires, room);
            }
        });
    }

    /// Tries for as long as the task is kept, because the result exists nowhere else.
    async fn store_end(&mut self, outcome: Outcome) {
        let Outcome { result, memory: _counted, .. } = outcome;
        let end = match result {
            Ok(payload) => TaskEnd::Completed(
                payload.to_json(self.context.revision(), &self.tasks.server_info).into(),
            ),
            Err(error) => TaskEnd::Failed(error),
        };
        let (mut has_room, mut is_waiting) = (false, false);
        while Instant::now() < self.expires {
            let Err(error) = self.try_store_end(&end, &mut has_room).await else { break };
            if !std::mem::replace(&mut is_waiting, true) {
                crate::log::warn(format_args!("a task's result waits in memory: {error:?}"));
                self.tasks.unstored.lock().insert(self.id.clone(), end.clone());
            }
            let message = Some(
                "The task has finished, and its result is waiting for room in the store.".into(),
            );
            let status = TaskStatus { message, ..TaskStatus::default() };
            let has_ended = self.tasks.edit(&self.id, |task| {
                task.beat(&status, unix_millis());
                task.has_ended()
            });
            if matches!(has_ended.await, Ok(None | Some(true))) {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        self.tasks.unstored.lock().remove(&self.id);
    }

    async fn try_store_end(&mut self, end: &TaskEnd, has_room: &mut bool) -> Result {
        *has_room = *has_room || self.tasks.make_room(&mut self.room, end.size()).await?;
        if !*has_room {
            return Err(Error::new("its caller's share of the store is in use"));
        }
        self.tasks.edit(&self.id, |task| task.finish(end.clone(), unix_millis())).await.map(drop)
    }
}

/// Reads the call's events into its status, and returns its outcome.
async fn follow(
    tasks: &Tasks,
    id: &Recipient,
    mut call: RunningCall,
    status: &watch::Sender<TaskStatus>,
) -> Outcome {
    let (mut open_questions, mut asked) = (FuturesUnordered::new(), 0);
    loop {
        tokio::select! {
            Some(key) = open_questions.next() => status.send_modify(|status| _ = status.questions.remove::<String>(&key)),
            event = call.next() => match event {
                Event::Done(outcome) => return *outcome,
                Event::Progress(progress) => status.send_modify(|status| status.message = Some(describe(progress))),
                Event::Question(question) => {
                    // A key may never be used twice in one task.
                    asked += 1;
                    let key = format!("{}-{asked}", question.key);
                    let waiter = tasks.signals.waiter(id, Awaited::AnswerTo(key.clone()));
                    status.send_modify(|status| _ = status.questions.insert(key.clone(), question.as_input_request()));
                    open_questions.push(async move {
                        waiter.relay(question.answer).await;
                        key
                    });
                }
                Event::Log(_) | Event::Notice(_) | Event::StartTask(_) | Event::Disconnect => {}
            },
        }
    }
}

fn describe(progress: Progress) -> String {
    match progress {
        Progress { message: Some(message), .. } => format!("{message:.MAX_MESSAGE_CHARACTERS$}"),
        Progress { done, total: Some(total), .. } => format!("{done} of {total}"),
        Progress { done, .. } => done.to_string(),
    }
}

/// Writes the newest status, so reports that come during a write are merged. It returns if the
/// record has ended or is gone.
async fn keep_record_current(tasks: &Tasks, id: &str, mut status: watch::Receiver<TaskStatus>) {
    let mut pause = HEARTBEAT;
    loop {
        within(pause, status.changed()).await;
        let newest = status.borrow_and_update().clone();
        let has_ended = tasks.edit(id, |task| {
            task.beat(&newest, unix_millis());
            task.has_ended()
        });
        pause = match has_ended.await {
            Ok(Some(false)) => HEARTBEAT,
            Ok(Some(true) | None) => return,
            Err(error) if pause == HEARTBEAT => {
                crate::log::warn(format_args!("updating a task: {error:?}"));
                RETRY_PAUSE
            }
            Err(_) => RETRY_PAUSE,
        };
    }
}
