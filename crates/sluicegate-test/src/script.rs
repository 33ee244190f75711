//! How a test answers a server's questions, and what it keeps of the notifications.

use parking_lot::Mutex;
use serde_json::{Value, json};
use sluicegate::RpcError;
use sluicegate_client::{Notification, Question, RawJson};
use std::collections::VecDeque;
use std::future::{Ready, ready};
use std::sync::Arc;

const NOTIFICATIONS_KEPT: usize = 100_000;

type Script = Arc<dyn Fn(&str, &Value) -> Option<Value> + Send + Sync>;
pub(crate) type Observer = Arc<dyn Fn(&Value) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Answerer(pub(crate) Option<Script>);

impl Answerer {
    pub(crate) fn answer(&self, question: &Question) -> Ready<Result<RawJson, RpcError>> {
        let params = question.params.parse().unwrap_or_default();
        let answer = self.0.as_ref().and_then(|script| script(&question.method, &params));
        ready(answer.map(RawJson::from).ok_or_else(|| RpcError::new(-32603, params.to_string())))
    }
}

#[derive(Clone)]
pub(crate) struct Notifications {
    kept: Arc<Mutex<VecDeque<Value>>>,
    observer: Option<Observer>,
}

impl Notifications {
    pub(crate) fn new(observer: Option<Observer>) -> Self {
        Self { kept: Arc::default(), observer }
    }

    pub(crate) fn add(&self, notification: &Notification) {
        let message = to_message(notification);
        if let Some(observer) = &self.observer {
            observer(&message);
        }
        let mut kept = self.kept.lock();
        if kept.len() == NOTIFICATIONS_KEPT {
            kept.pop_front();
        }
        kept.push_back(message);
    }

    pub(crate) fn take(&self) -> Vec<Value> {
        std::mem::take(&mut *self.kept.lock()).into()
    }
}

pub(crate) fn to_message(notification: &Notification) -> Value {
    let params: Value = notification.params.parse().unwrap_or_default();
    json!({ "jsonrpc": "2.0", "method": notification.method, "params": params })
}
