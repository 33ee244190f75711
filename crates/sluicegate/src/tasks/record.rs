//! A task as the store keeps it, and as a client sees it.

use crate::auth::{Gate, Owner};
use crate::call::Effect;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluicegate_wire::json::ObjectWriter;
use sluicegate_wire::{RawJson, RpcError};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// How often a replica says that it is still running a task.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);
/// After this much silence, a task's status says that its replica has not been heard from.
const SUSPECT_AFTER_MS: i64 = 15_000;
/// After this much, the task fails. A replica that is only cut off from the store has this long.
const LOST_AFTER_MS: i64 = 90_000;
const POLL_INTERVAL_MS: u64 = 1_000;

#[derive(Serialize, Deserialize)]
pub(super) struct TaskRecord {
    #[serde(flatten)]
    pub(super) owner: Owner,
    pub(super) gate: Gate,
    message: Option<String>,
    pub(super) questions: BTreeMap<String, RawJson>,
    end: Option<TaskEnd>,
    created_ms: i64,
    updated_ms: i64,
    /// The time of the last heartbeat.
    alive_ms: i64,
    /// When a reader found the heartbeat missing. It was written, so the store was up by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    suspected_ms: Option<i64>,
    lifetime_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TaskEnd {
    /// The result as JSON text, so that it keeps its bytes.
    Completed(Arc<str>),
    Failed(RpcError),
    Cancelled,
}

/// What a running task shows its client.
#[derive(Clone, Default)]
pub(super) struct TaskStatus {
    pub(super) message: Option<String>,
    pub(super) questions: BTreeMap<String, RawJson>,
}

impl TaskEnd {
    pub(super) fn size(&self) -> usize {
        if let Self::Completed(result) = self { result.len() } else { 0 }
    }
}

impl TaskRecord {
    pub(super) fn new(owner: Owner, gate: Gate, lifetime: Duration, now_ms: i64) -> Self {
        Self {
            owner,
            gate,
            message: None,
            questions: BTreeMap::new(),
            end: None,
            created_ms: now_ms,
            updated_ms: now_ms,
            alive_ms: now_ms,
            suspected_ms: None,
            lifetime_ms: lifetime.as_millis().try_into().unwrap_or(u64::MAX),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Notes that the task's replica is alive, and what it reports.
    pub(super) fn beat(&mut self, status: &TaskStatus, now_ms: i64) {
        if self.has_ended() {
            return;
        }
        if (&self.message, &self.questions) != (&status.message, &status.questions) {
            self.message.clone_from(&status.message);
            self.questions.clone_from(&status.questions);
            self.updated_ms = now_ms;
        }
        self.alive_ms = now_ms;
        self.suspected_ms = None;
    }

    /// Ends the task, unless it has ended already.
    pub(super) fn finish(&mut self, end: TaskEnd, now_ms: i64) {
        if !self.has_ended() {
            self.end = Some(end);
            self.message = None;
            self.questions.clear();
            self.updated_ms = now_ms;
        }
    }

    pub(super) fn is_silent(&self, now_ms: i64) -> bool {
        !self.has_ended() && now_ms - self.alive_ms > SUSPECT_AFTER_MS
    }

    /// Fails a task whose replica has stayed silent while the store was known to be up.
    pub(super) fn judge_silence(&mut self, now_ms: i64) {
        if !self.is_silent(now_ms) {
            return;
        }
        let suspected_ms = *self.suspected_ms.get_or_insert(now_ms);
        if now_ms - self.alive_ms > LOST_AFTER_MS && now_ms - suspected_ms > SUSPECT_AFTER_MS {
            let message = Effect::Unknown.added_to(&self.describe_silence(now_ms));
            self.finish(TaskEnd::Failed(RpcError::internal(message)), now_ms);
        }
    }

    fn describe_silence(&self, now_ms: i64) -> String {
        let seconds = (now_ms - self.alive_ms) / 1_000;
        format!(
            "The server that was running the task has not been heard from for {seconds} seconds."
        )
    }

    /// The members of the task as the protocol shows it.
    pub(super) fn members(&self, id: &str, now_ms: i64) -> String {
        let time = |ms| Timestamp::from_millisecond(ms).unwrap_or_default().to_string();
        let (status, message) = match &self.end {
            None if self.is_silent(now_ms) => ("working", Some(self.describe_silence(now_ms))),
            None if self.questions.is_empty() => ("working", self.message.clone()),
            None => ("input_required", self.message.clone()),
            Some(TaskEnd::Completed(_)) => ("completed", None),
            Some(TaskEnd::Failed(error)) => ("failed", Some(error.message.clone())),
            Some(TaskEnd::Cancelled) => {
                ("cancelled", Some("What the task had already done was not undone.".into()))
            }
        };
        ObjectWriter::prepare(|task| {
            task.text("taskId", id);
            task.text("status", status);
            task.optional("statusMessage", message);
            task.text("createdAt", &time(self.created_ms));
            task.text("lastUpdatedAt", &time(self.updated_ms));
            task.value("ttlMs", &self.lifetime_ms);
            task.value("pollIntervalMs", &POLL_INTERVAL_MS);
            match &self.end {
                None if status == "input_required" => task.value("inputRequests", &self.questions),
                Some(TaskEnd::Completed(result)) => task.raw("result", result),
                Some(TaskEnd::Failed(error)) => task.value("error", error),
                None | Some(TaskEnd::Cancelled) => {}
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started_at_zero() -> TaskRecord {
        TaskRecord::new(Owner::default(), Gate::default(), Duration::from_hours(2), 0)
    }

    #[test]
    fn a_task_outlasts_any_outage_of_the_store() {
        let mut task = started_at_zero();
        task.judge_silence(600_000);
        assert!(task.members("t", 600_000).contains("not been heard from for 600 seconds"));
        task.beat(&TaskStatus::default(), 605_000);
        task.judge_silence(619_000);
        assert!(!task.has_ended());
    }

    #[test]
    fn a_task_whose_replica_stays_silent_fails_after_ninety_seconds() {
        let mut task = started_at_zero();
        for now_ms in [16_000, 90_000] {
            task.judge_silence(now_ms);
            assert!(!task.has_ended());
        }
        task.judge_silence(90_001);
        assert!(task.members("t", 90_001).contains(r#""status":"failed""#));
    }
}
