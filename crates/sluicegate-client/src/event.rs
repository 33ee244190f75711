//! What a server sends besides results.

use serde::Deserialize;
use serde_json::{Value, json};
use sluicegate_wire::{Level, RawJson, RawObject};

/// A notification, with its params as the server wrote them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Notification {
    /// Such as `notifications/tools/list_changed`.
    pub method: String,
    /// Its params.
    pub params: RawJson,
}

/// How far a call has come.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub progress: f64,
    /// How much there is in all, if that is known.
    pub total: Option<f64>,
    /// What is being done.
    pub message: Option<String>,
}

/// A log message.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Log {
    /// Its severity.
    pub level: Level,
    /// The part of the server that wrote it.
    pub logger: Option<String>,
    /// A string, or any other JSON.
    pub data: RawJson,
}

impl Notification {
    pub(crate) const PROGRESS: &str = "notifications/progress";
    pub(crate) const LOG: &str = "notifications/message";
    pub(crate) const CANCELLED: &str = "notifications/cancelled";

    pub(crate) fn new(method: impl Into<String>, params: impl Into<RawJson>) -> Self {
        Self { method: method.into(), params: params.into() }
    }

    /// The progress that it reports, if it is of that kind.
    pub fn progress(&self) -> Option<Progress> {
        (self.method == Self::PROGRESS).then(|| self.params.parse().ok())?
    }

    /// The log message that it holds, if it is of that kind.
    pub fn log(&self) -> Option<Log> {
        (self.method == Self::LOG).then(|| self.params.parse().ok())?
    }
}

/// Something that the server needs from the client, in either era.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub method: String,
    /// Its params, as the server wrote them.
    pub params: RawJson,
}

impl Question {
    /// The text to show a person, for a form or a URL.
    pub fn message(&self) -> Option<String> {
        self.params.object()?.parse("message")
    }

    /// The answer that accepts a form. Fields that `content` leaves out get their defaults.
    pub fn accept(&self, content: impl Into<RawJson>) -> RawJson {
        let mut content = content.into().object().unwrap_or_default();
        let mut answer = RawObject::default();
        answer.insert("action", Value::from("accept"));
        // A question that only opens a URL has no schema, and takes no content.
        if let Some(schema) = self.params.get("requestedSchema") {
            let fields = schema.get("properties").and_then(|fields| fields.object());
            for (name, field) in fields.unwrap_or_default().iter() {
                if let (None, Some(default)) = (content.get(name), field.get("default")) {
                    content.insert(name.to_owned(), default);
                }
            }
            answer.insert("content", content);
        }
        answer.into()
    }

    /// The answer that declines a form or a URL.
    pub fn decline(&self) -> RawJson {
        json!({ "action": "decline" }).into()
    }
}

/// Output of a server that the client passed over.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Skipped<'a> {
    /// Bytes that are not protocol, such as a banner on stdout.
    Text(&'a [u8]),
    /// A message about a request that is not in flight, such as one that was cancelled.
    Message(&'a RawJson),
}
