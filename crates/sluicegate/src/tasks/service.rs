//! A replica's tasks: the room that they take in the store, and the methods that clients call.

use super::record::{TaskEnd, TaskRecord};
use crate::auth::{Identity, Owner, ScopeHierarchy};
use crate::budget::{Permit, Pool, RecordLedger};
use crate::caller::CallerKey;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::signals::{Recipient, Signal, SignalRouter};
use crate::store::{Storage, Table};
use crate::time::unix_millis;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use sluicegate_wire::json::Node;
use sluicegate_wire::{Payload, RpcError, ServerDescription, ServerInfo};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

pub(crate) struct Tasks {
    pub(super) storage: Storage,
    pub(super) signals: Arc<SignalRouter>,
    pub(super) server_info: Arc<ServerInfo>,
    /// What a stopping server waits for, so that results reach the store.
    pub(super) background: TaskTracker,
    pub(super) time_limit: Duration,
    capacity: usize,
    /// The bytes that this replica's tasks take in the store.
    room: Arc<Pool>,
    /// Tasks whose end the client has seen, from the oldest. They give way when room is short.
    delivered: Mutex<VecDeque<DeliveredTask>>,
    /// Results that the store has not taken yet, which this replica can serve meanwhile.
    pub(super) unstored: Mutex<HashMap<Recipient, TaskEnd>>,
}

struct DeliveredTask {
    id: Recipient,
    expires: Instant,
    _room: Permit,
}

/// Whether the client, whose capabilities these are, supports tasks.
pub(crate) fn has_extension(capabilities: Option<Node<'_>>) -> bool {
    let extension =
        capabilities.and_then(|all| all.get("extensions")?.get(ServerDescription::TASKS));
    extension.is_some_and(Node::is_object)
}

/// Fails unless the client supports tasks.
pub(crate) fn require_extension(capabilities: Option<Node<'_>>) -> Result<(), RpcError> {
    const NAME: &str = ServerDescription::TASKS;
    if has_extension(capabilities) {
        return Ok(());
    }
    Err(RpcError::missing_capability(NAME, json!({ "extensions": { NAME: {} } })))
}

fn unknown_task() -> Error {
    RpcError::invalid_params("There is no such task, or it has expired").into()
}

impl Tasks {
    pub(crate) fn new(
        storage: Storage,
        signals: Arc<SignalRouter>,
        server_info: Arc<ServerInfo>,
        background: TaskTracker,
        limits: &Limits,
    ) -> Self {
        Self {
            storage,
            signals,
            server_info,
            background,
            time_limit: limits.task_time,
            capacity: limits.stored_bytes(),
            room: Pool::new(limits.stored_bytes()),
            delivered: Mutex::default(),
            unstored: Mutex::default(),
        }
    }

    /// How long a task's record is kept, from its start.
    pub(super) fn lifetime(&self) -> Duration {
        self.time_limit.saturating_mul(2)
    }

    /// Room for a new record of `bytes`; `None` if the caller's share has none.
    pub(super) async fn reserve(&self, caller: CallerKey, bytes: usize) -> Result<Option<Permit>> {
        let mut room = self.room.permit(caller);
        let has_room =
            self.make_room(&mut room, RecordLedger::weight(self.capacity, bytes)).await?;
        Ok(has_room.then_some(room))
    }

    /// Grows a task's room by `bytes`, at the cost of delivered tasks if need be.
    pub(super) async fn make_room(&self, room: &mut Permit, bytes: usize) -> Result<bool> {
        while !room.try_grow(bytes) {
            let Some(oldest) = self.delivered.lock().pop_front() else { return Ok(false) };
            self.storage.store().take(Table::TASKS, &oldest.id).await?;
        }
        Ok(true)
    }

    pub(super) fn mark_delivered(&self, id: Recipient, expires: Instant, room: Permit) {
        let (mut delivered, now) = (self.delivered.lock(), Instant::now());
        while delivered.pop_front_if(|oldest| oldest.expires <= now).is_some() {}
        delivered.push_back(DeliveredTask { id, expires, _room: room });
    }

    /// Changes a task's record. `None` if there is none.
    pub(super) async fn edit<R>(
        &self,
        id: &str,
        mut change: impl FnMut(&mut TaskRecord) -> R,
    ) -> Result<Option<R>> {
        self.storage.update(Table::TASKS, id, |task| Ok(change(task))).await
    }

    /// `tasks/get`.
    pub(crate) async fn get(
        &self,
        id: Recipient,
        caller: Option<&Identity>,
        scopes: &ScopeHierarchy,
    ) -> Result<Payload> {
        let mut task = self.load(&id, caller, scopes).await?;
        let unstored = self.unstored.lock().get(&id).cloned();
        if let Some(end) = unstored {
            task.finish(end, unix_millis());
        } else if task.has_ended() {
            // This tells the task's replica that the record may give way to others.
            self.signals.publish_soon(Signal::Close { to: id.clone() });
        } else if task.is_silent(unix_millis()) {
            // A store that is full cannot take this, and then could not take a heartbeat either.
            if self.edit(&id, |task| task.judge_silence(unix_millis())).await.is_ok() {
                task = self.load(&id, caller, scopes).await?;
            }
        }
        Ok(Payload::Prepared(task.members(&id, unix_millis()).into()))
    }

    /// `tasks/update`.
    pub(crate) async fn answer(
        &self,
        id: Recipient,
        caller: Option<&Identity>,
        scopes: &ScopeHierarchy,
        answers: BTreeMap<String, Box<RawValue>>,
    ) -> Result<Payload> {
        let task = self.load(&id, caller, scopes).await?;
        let sender = caller.map_or(CallerKey::ANONYMOUS, CallerKey::from);
        for (question, answer) in
            answers.iter().filter(|(key, _)| task.questions.contains_key(*key))
        {
            let signal = Signal::Answer {
                to: id.clone(),
                question: question.clone(),
                answer: Ok(answer.clone()),
            };
            self.signals.send(signal, sender).await?;
        }
        // The task's replica does this too, but the client's next poll may come sooner.
        _ = self.edit(&id, |task| task.questions.retain(|key, _| !answers.contains_key(key))).await;
        Ok(Payload::empty())
    }

    /// `tasks/cancel`. A replica that misses the signal finds the record at its next heartbeat.
    pub(crate) async fn cancel(
        &self,
        id: Recipient,
        caller: Option<&Identity>,
        scopes: &ScopeHierarchy,
    ) -> Result<Payload> {
        self.load(&id, caller, scopes).await?;
        self.edit(&id, |task| task.finish(TaskEnd::Cancelled, unix_millis())).await?;
        self.signals.publish(Signal::Close { to: id }).await;
        Ok(Payload::empty())
    }

    /// Another caller's task looks like one that does not exist.
    async fn load(
        &self,
        id: &str,
        caller: Option<&Identity>,
        scopes: &ScopeHierarchy,
    ) -> Result<TaskRecord> {
        let task = self.storage.get::<TaskRecord>(Table::TASKS, id, None).await?;
        let task =
            task.filter(|task| task.owner.is(&Owner::of(caller))).ok_or_else(unknown_task)?;
        task.gate.admit(caller, scopes)?;
        Ok(task)
    }
}
