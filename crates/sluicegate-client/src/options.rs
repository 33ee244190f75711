//! The settings that every connection of a client shares.

use crate::event::{Notification, Question, Skipped};
use crate::mask::Mask;
use crate::server::ServerInfo;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use sluicegate_wire::framing::Framing;
use sluicegate_wire::{RawJson, Revision, RpcError};
use std::sync::Arc;
use std::time::Duration;

pub(crate) type Answer = Result<RawJson, RpcError>;
pub(crate) type QuestionHandler = Arc<dyn Fn(Question) -> BoxFuture<'static, Answer> + Send + Sync>;
pub(crate) type NotificationHandler = Arc<dyn Fn(&Notification) + Send + Sync>;
pub(crate) type SkippedHandler = Arc<dyn Fn(Skipped<'_>) + Send + Sync>;

/// Longer waits are cut to this, so that adding one to the present time cannot overflow.
pub(crate) const FOREVER: Duration = Duration::from_hours(24 * 365);

pub(crate) struct Options {
    pub(crate) name: String,
    pub(crate) info: RawJson,
    pub(crate) capabilities: Value,
    pub(crate) revision: Option<Revision>,
    pub(crate) known_server: Option<ServerInfo>,
    pub(crate) framing: Framing,
    pub(crate) timeout: Duration,
    pub(crate) max_time: Duration,
    pub(crate) max_message_bytes: usize,
    pub(crate) reconnects: bool,
    pub(crate) cleans_up: bool,
    pub(crate) listens_at_once: Option<bool>,
    pub(crate) mask: Mask,
    pub(crate) on_question: Option<QuestionHandler>,
    pub(crate) on_notification: Option<NotificationHandler>,
    pub(crate) on_skipped: Option<SkippedHandler>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            name: "sluicegate".into(),
            info: json!({ "name": "sluicegate", "version": env!("CARGO_PKG_VERSION") }).into(),
            capabilities: json!({}),
            revision: None,
            known_server: None,
            framing: Framing::Lines,
            timeout: Duration::from_mins(1),
            max_time: Duration::from_hours(1),
            max_message_bytes: 64 << 20,
            reconnects: true,
            cleans_up: true,
            listens_at_once: None,
            mask: Mask::default(),
            on_question: None,
            on_notification: None,
            on_skipped: None,
        }
    }
}
