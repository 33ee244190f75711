//! What a call emits.

use crate::budget::Permit;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sluicegate_wire::{Payload, RawJson, RawObject, RpcError};
use tokio::sync::oneshot;

/// The client's answer to a question, with its digits as sent, or its refusal.
pub(crate) type AnswerResult = Result<Box<RawValue>, RpcError>;

pub(crate) enum Event {
    Progress(Progress),
    /// A log message, as a whole notification.
    Log(Vec<u8>),
    /// A notification that something changed.
    Notice(Vec<u8>),
    #[cfg_attr(not(feature = "questions"), expect(dead_code, reason = "only `Ask` makes one"))]
    Question(Box<PendingQuestion>),
    /// Asks to become a task. The sender is told whether it did.
    StartTask(oneshot::Sender<crate::error::Result>),
    /// Asks to close the connection but not the stream, so that the client polls.
    Disconnect,
    /// The last event.
    Done(Box<Outcome>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) done: f64,
    pub(crate) total: Option<f64>,
    pub(crate) message: Option<String>,
}

/// A question whose handler is waiting for the answer.
pub(crate) struct PendingQuestion {
    /// Unique within the call.
    pub(crate) key: String,
    pub(crate) method: &'static str,
    /// As they were written, since clients show a form's fields in that order.
    pub(crate) params: RawJson,
    /// Is closed if the handler stops waiting.
    pub(crate) answer: oneshot::Sender<AnswerResult>,
}

impl PendingQuestion {
    /// The question as a member of `inputRequests`.
    pub(crate) fn as_input_request(&self) -> RawJson {
        let mut request = RawObject::default();
        request.insert("method", RawJson::string(self.method));
        request.insert("params", self.params.clone());
        request.into()
    }
}

/// How a call ended.
pub(crate) struct Outcome {
    pub(crate) result: Result<Payload, RpcError>,
    /// If it is set, no status may invite the client to repeat the call.
    pub(crate) may_have_written: bool,
    /// Counts a large result against the memory budget while it waits to be sent.
    pub(crate) memory: Option<Permit>,
}

impl From<Result<Payload, RpcError>> for Outcome {
    fn from(result: Result<Payload, RpcError>) -> Self {
        Self { result, may_have_written: false, memory: None }
    }
}
