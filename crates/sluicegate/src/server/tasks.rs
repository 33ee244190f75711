//! The tasks extension: a tool call that outlives its request.
//!
//! The replica that took the call drives it and writes its state to the store. Any replica can
//! answer `tasks/get`, and passes answers and cancellations on as signals.

use super::core::Core;
use super::dispatch::Asked;
use super::running::{Emitted, Outcome, Running, Started};
use super::switchboard::{Line, Signal};
use super::task_record::{End, HEARTBEAT, TaskRecord};
use crate::auth::{Gate, Identity};
use crate::call::{Context, Frame, FromContext, Setup};
use crate::error::{Error, Result};
use crate::handler::{Entry, TaskSupport, Work};
use crate::secret::unguessable_id;
use crate::store::{self, Table};
use crate::wire::{Body, Reply, RpcError};
use http::Extensions;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval_at, sleep};

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// Lets a tool choose when its call becomes a task, such as after it has asked its questions.
///
/// A tool marked [`task`](crate::Item::task) that does not take this becomes one at once.
#[derive(Clone)]
pub struct Task(Context);

/// Is in a call's locals if its client supports tasks.
#[derive(Clone)]
struct Plan {
    gate: Gate,
    time: Duration,
}

impl Task {
    /// Gives the client a task to poll, and goes on in the background. For a client that does not
    /// support tasks, it does nothing.
    pub async fn start(&self) -> Result {
        let call = &self.0.0;
        let Some(plan) = call.locals.get::<Plan>() else { return Ok(()) };
        if call.is_task.swap(true, Relaxed) {
            return Ok(());
        }
        let (created, exists) = oneshot::channel();
        self.0.move_deadline(|extra| extra.saturating_add(plan.time));
        call.outbox.push(Frame::BecomeTask(created));
        exists.await.map_err(|_| Error::unavailable("The task could not be created."))
    }

    pub(super) fn plan(
        asked: &Asked<'_>,
        entry: &Entry,
        time: Duration,
    ) -> Result<Extensions, RpcError> {
        let mut locals = Extensions::new();
        match require_extension(asked) {
            Ok(()) => _ = locals.insert(Plan { gate: entry.gate.clone(), time }),
            Err(missing) if entry.task == TaskSupport::Required => return Err(missing),
            Err(_) => {}
        }
        Ok(locals)
    }

    pub(super) fn around(context: Context, work: Work) -> Work {
        Box::pin(async move {
            Self(context).start().await?;
            work.await
        })
    }
}

impl FromContext for Task {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self(context.clone()))
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.starts_task = true;
        Ok(())
    }
}

fn require_extension(asked: &Asked<'_>) -> Result<(), RpcError> {
    let capabilities: Value =
        serde_json::from_str(&asked.peer.capabilities.to_string()).unwrap_or_default();
    if asked.revision.is_stateless() && capabilities["extensions"][EXTENSION].is_object() {
        return Ok(());
    }
    Err(RpcError::missing_capability(EXTENSION, json!({ "extensions": { EXTENSION: {} } })))
}

fn unknown_task() -> Error {
    RpcError::invalid_params("There is no such task, or it has expired").into()
}

impl Core {
    /// Stores a new task for the call, and sets it going.
    pub(super) async fn adopt(
        self: Arc<Self>,
        call: Running,
        context: Context,
        created: oneshot::Sender<()>,
    ) -> Outcome {
        let gate = context.0.locals.get::<Plan>().map(|plan| plan.gate.clone()).unwrap_or_default();
        let (id, lifetime): (Arc<str>, _) =
            (unguessable_id().into(), self.limits.task_time.saturating_mul(2));
        let record = TaskRecord::new(context.0.caller.owner(), gate, lifetime);
        let stored = self.store.insert(Table::Tasks, &id, store::encode(&record), lifetime).await;
        stored.map_err(|error| error.into_protocol("creating a task"))?;
        _ = created.send(());
        let (view, line) = (record.view(&id), self.switchboard.line(&id, None));
        self.tasks.clone().spawn(async move {
            let end = self.drive(&id, call, line).await;
            self.record_end(&id, end).await;
        });
        Ok(Body::Interim("task", view))
    }

    async fn drive(&self, id: &Arc<str>, mut call: Running, mut line: Line) -> End {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut deadline = std::pin::pin!(sleep(self.limits.task_time));
        let mut tickets = Vec::new();
        loop {
            let is_open = tokio::select! {
                () = &mut line => return End::Cancelled,
                () = &mut deadline => {
                    return End::Failed(RpcError::internal(format!("The task passed its deadline of {:?}", self.limits.task_time)));
                }
                _ = heartbeat.tick() => self.edit(id, |task| Ok(task.beat())).await,
                emitted = poll_fn(|cx| call.poll_next(cx)) => match emitted {
                    Emitted::Reply(reply) => return self.end_of(reply),
                    Emitted::Frame(Frame::Status(text)) => {
                        self.edit(id, |task| Ok(task.change(|task| task.message = Some(text.clone())))).await
                    }
                    Emitted::Frame(Frame::Question(question)) => {
                        // A key may never be used twice in one task.
                        let key = format!("{}-{}", question.key, tickets.len() + 1);
                        let shown = json!({ "method": question.method, "params": question.params });
                        tickets.push(self.switchboard.ticket(id, &key, question.answer));
                        let shown = self.edit(id, |task| Ok(task.change(|task| _ = task.questions.insert(key.clone(), shown.clone()))));
                        shown.await.inspect_err(|_| _ = tickets.pop())
                    }
                    Emitted::Frame(_) => continue,
                },
            };
            match is_open {
                Ok(Some(true)) => {}
                Ok(_) => return End::Cancelled,
                Err(error) => crate::log::warn(format_args!("updating a task: {error:?}")),
            }
        }
    }

    fn end_of(&self, reply: Reply) -> End {
        reply.outcome.map_or_else(End::Failed, |body| {
            let mut result = Vec::new();
            body.write(&mut result, reply.revision, &self.signature);
            End::Completed(String::from_utf8_lossy(&result).into_owned())
        })
    }

    /// Outlasts a brief outage of the store, because the result exists nowhere else.
    async fn record_end(&self, id: &str, end: End) {
        for _ in 0..5 {
            match self.edit(id, |task| Ok(task.finish(end.clone()))).await {
                Ok(_) => return,
                Err(error) => crate::log::warn(format_args!("storing a task's result: {error:?}")),
            }
            sleep(HEARTBEAT).await;
        }
    }

    async fn edit<R>(
        &self,
        id: &str,
        change: impl FnMut(&mut TaskRecord) -> Result<R>,
    ) -> Result<Option<R>> {
        store::update(&*self.store, Table::Tasks, id, change).await
    }

    pub(super) fn serve_task(self: &Arc<Self>, asked: &Asked<'_>) -> Result<Started, RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Update {
            input_responses: Map<String, Value>,
        }
        require_extension(asked)?;
        let id: Arc<str> = asked.request.required_subject()?.into();
        let (core, caller, method) =
            (self.clone(), asked.caller.identity().cloned(), asked.request.method.to_string());
        let update = (method == "tasks/update")
            .then(|| asked.request.decode_params::<Update>())
            .transpose()?;
        let work = async move {
            let task = core.load_task(&id, caller.as_ref()).await?;
            match update {
                Some(update) => core.answer_task(id, update.input_responses).await?,
                None if method == "tasks/get" => return Ok(Body::object(task.view(&id))),
                None => {
                    core.edit(&id, |task| Ok(task.finish(End::Cancelled))).await?;
                    core.switchboard.publish(&Signal::Close { to: id }).await?;
                }
            }
            Ok(Body::empty())
        };
        Ok(self.run(asked, None, async {
            work.await.map_err(|error: Error| error.into_protocol("serving a task"))
        }))
    }

    /// Another caller's task looks like one that does not exist.
    async fn load_task(&self, id: &str, caller: Option<&Identity>) -> Result<TaskRecord> {
        let stored = self.store.get(Table::Tasks, id, None).await?.ok_or_else(unknown_task)?;
        let mut task: TaskRecord = store::decode(&stored)?;
        if task.owner != caller.map(Identity::owner) {
            return Err(unknown_task());
        }
        task.gate.admit(caller, &self.hierarchy)?;
        if task.is_lost() {
            task.finish(End::Failed(RpcError::internal(
                "The server that was running the task stopped",
            )));
            if !self.store.swap(Table::Tasks, id, &stored, store::encode(&task)).await? {
                return Box::pin(self.load_task(id, caller)).await;
            }
        }
        Ok(task)
    }

    async fn answer_task(&self, id: Arc<str>, answers: Map<String, Value>) -> Result {
        let close = |task: &mut TaskRecord| {
            let open: Vec<_> =
                answers.iter().filter(|(key, _)| task.questions.contains_key(*key)).collect();
            task.change(|task| task.questions.retain(|key, _| !answers.contains_key(key)));
            Ok(open)
        };
        for (question, answer) in self.edit(&id, close).await?.ok_or_else(unknown_task)? {
            let signal = Signal::Answer {
                to: id.clone(),
                question: question.clone(),
                answer: Ok(answer.clone()),
            };
            self.switchboard.publish(&signal).await?;
        }
        Ok(())
    }
}
