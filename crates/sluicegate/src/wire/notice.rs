//! The notifications and requests that a server sends.

use super::id::Id;
use super::json::Object;
use super::revision::Revision;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The severity of a log message, after syslog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail for debugging.
    Debug,
    /// Ordinary progress.
    Info,
    /// Normal, but worth noting.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

pub(crate) fn progress(token: &Id, done: f64, total: Option<f64>, text: Option<&str>) -> Vec<u8> {
    // Whole numbers go without a fraction, for clients that read them into integers.
    let number = |float: f64| {
        if float.fract() == 0.0 && float.abs() < 1e15 { json!(float as i64) } else { json!(float) }
    };
    message(None, "notifications/progress", |params| {
        params.value("progressToken", token);
        params.value("progress", &number(done));
        params.optional("total", total.map(number));
        params.optional("message", text);
    })
}

pub(crate) fn log(level: Level, data: &Value) -> Vec<u8> {
    message(None, "notifications/message", |params| {
        params.value("level", &level);
        params.value("data", data);
    })
}

/// Any other notification, marked with its subscription if it belongs to one.
pub(crate) fn notification(method: &str, members: &Value, subscription: Option<&Id>) -> Vec<u8> {
    message(None, method, |params| {
        params.extend(members.as_object().into_iter().flatten());
        params.optional("_meta", subscription.map(subscription_meta));
    })
}

/// Withdraws a question, or ends a subscription.
pub(crate) fn cancelled(request: &impl Serialize) -> Vec<u8> {
    message(None, "notifications/cancelled", |params| params.value("requestId", request))
}

pub(crate) fn subscription_meta(subscription: &Id) -> Value {
    json!({ "io.modelcontextprotocol/subscriptionId": subscription })
}

/// A question for a client in a session.
pub(crate) fn request(id: &str, method: &str, members: &Value, revision: Revision) -> Vec<u8> {
    message(Some(id), method, |params| {
        params.extend(members.as_object().into_iter().flatten());
        if members["mode"] == "url"
            && !revision.is_stateless()
            && members.get("elicitationId").is_none()
        {
            params.value("elicitationId", &id);
        }
    })
}

fn message(id: Option<&str>, method: &str, params: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    Object::write(&mut out, |message| {
        message.splice(r#""jsonrpc":"2.0""#);
        message.optional("id", id);
        message.text("method", method);
        Object::write(message.key("params"), params);
    });
    out
}
