//! Writes requests and notifications.

use crate::id::Id;
use crate::json::ObjectWriter;
use crate::level::Level;
use crate::raw::RawJson;
use crate::revision::Revision;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Appends a request, or with no id a notification, whose params `write_params` adds.
pub fn write_message(
    out: &mut Vec<u8>,
    id: Option<&Id>,
    method: &str,
    write_params: impl FnOnce(&mut ObjectWriter<'_>),
) {
    ObjectWriter::write(out, |message| {
        message.splice(r#""jsonrpc":"2.0""#);
        message.optional("id", id);
        message.text("method", method);
        ObjectWriter::write(message.key("params"), write_params);
    });
}

fn message(
    id: Option<&Id>,
    method: &str,
    write_params: impl FnOnce(&mut ObjectWriter<'_>),
) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    write_message(&mut out, id, method, write_params);
    out
}

/// A progress notification.
pub fn progress(token: &Id, done: f64, total: Option<f64>, text: Option<&str>) -> Vec<u8> {
    // Whole numbers go without a fraction, for clients that read them into integers.
    let number = |float: f64| {
        if float.fract() == 0.0 && float.abs() < 1e15 { json!(float as i64) } else { json!(float) }
    };
    message(None, "notifications/progress", |params| {
        params.value("progressToken", token);
        params.value("progress", &number(done));
        params.optional("total", total.filter(|total| total.is_finite()).map(number));
        params.optional("message", text);
    })
}

/// A log message for the client.
pub fn log(level: Level, data: &RawValue) -> Vec<u8> {
    message(None, "notifications/message", |params| {
        params.value("level", &level);
        params.value("data", &data);
    })
}

/// Any other notification, marked with its subscription if it belongs to one.
pub fn notification(method: &str, members: &Value, subscription: Option<&Id>) -> Vec<u8> {
    message(None, method, |params| {
        params.extend(members.as_object().into_iter().flatten());
        params.optional("_meta", subscription.map(subscription_meta));
    })
}

/// Cancels a request, withdraws a question, or ends a subscription.
pub fn cancelled(request: &impl Serialize) -> Vec<u8> {
    message(None, "notifications/cancelled", |params| params.value("requestId", request))
}

/// The `_meta` that ties a message to the subscription that this request opened.
pub fn subscription_meta(subscription: &Id) -> Value {
    json!({ "io.modelcontextprotocol/subscriptionId": subscription })
}

/// A question for a client in a session.
pub fn question(id: &str, method: &str, params: &RawJson, revision: Revision) -> Vec<u8> {
    let members = params.object().unwrap_or_default();
    let needs_elicitation_id = members.has_string("mode", "url")
        && !revision.is_stateless()
        && members.get("elicitationId").is_none();
    message(Some(&Id::Text(id.into())), method, |params| {
        members.write(params);
        params.optional("elicitationId", needs_elicitation_id.then_some(id));
    })
}
