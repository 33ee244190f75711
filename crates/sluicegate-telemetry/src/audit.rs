//! The audit line of one request.

use sluicegate::{CallRecord, Id, Identity, Observed};
use std::net::IpAddr;
use std::time::Duration;

/// The most characters of a text that the client chose.
const MAX_CLIENT_TEXT: usize = 100;

/// What is known of a request as it begins.
pub(crate) struct Audit {
    pub(crate) method: String,
    pub(crate) item: String,
    pub(crate) record: CallRecord,
    caller: Option<Identity>,
    credential: Option<u64>,
    client: Option<String>,
    address: Option<IpAddr>,
    id: Option<Id>,
}

/// Where audit lines go.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Sink {
    /// To the program's own `tracing` subscriber.
    #[default]
    Tracing,
    /// Straight to stderr, which costs a call far less than a subscriber's formatter does.
    #[cfg(feature = "clap")]
    Stderr(crate::line::Format),
}

impl Audit {
    pub(crate) fn begin(request: &Observed<'_>) -> Self {
        Self {
            method: request.method.to_owned(),
            item: request.item.unwrap_or_default().to_owned(),
            record: request.record.clone(),
            caller: request.identity.cloned(),
            credential: request.credential,
            client: request.client.map(|name| shortened(name).to_owned()),
            address: request.address,
            id: request.id.cloned(),
        }
    }

    pub(crate) fn write(&self, sink: Sink, outcome: &str, duration: Duration) {
        // The line of the call that it resumed says all that there is to say.
        if outcome == "resumed" {
            return;
        }
        let (caller, record) = (self.caller.as_deref(), &self.record);
        let late_item = record.late_item();
        let (source, operation) = (record.source(), record.operation());
        let (decision, upstream) = (record.decision(), record.upstream());
        let credential = self.credential.map(|digest| format!("{digest:016x}"));
        let address = self.address.map(|address| address.to_canonical().to_string());
        let id = self.id.as_ref().map(id_text);

        // Each sink needs the names as literals, so one list of fields is written for both.
        macro_rules! emit {
            ($($name:ident = $value:expr,)*) => {
                match sink {
                    Sink::Tracing => tracing::info!(target: "sluicegate::audit", $($name = $value,)*),
                    #[cfg(feature = "clap")]
                    Sink::Stderr(format) => {
                        let mut line = crate::line::Line::new(format);
                        $(line.field(stringify!($name), $value);)*
                        line.finish();
                    }
                }
            };
        }
        emit! {
            subject = Some(caller.map_or("", |caller| caller.subject())),
            issuer = Some(caller.map_or("", |caller| caller.issuer())),
            credential = credential.as_deref(),
            client = self.client.as_deref(),
            client_id = caller.and_then(|caller| caller.client_id()),
            address = address.as_deref(),
            request_id = id.as_deref().map(shortened),
            method = Some(&*self.method),
            source = source.as_deref(),
            item = Some(late_item.as_deref().unwrap_or(&self.item)),
            operation = operation.as_deref(),
            decision = decision.as_ref().map(|it| if it.is_allowed { "allow" } else { "deny" }),
            reason = decision.as_ref().map(|it| &*it.reason).filter(|reason| !reason.is_empty()),
            approval = record.approval(),
            upstream_method = upstream.as_ref().map(|(method, _)| method.as_str()),
            upstream_status = upstream.as_ref().and_then(|(_, status)| Some((*status)?.as_u16())),
            outcome = Some(outcome),
            duration_ms = Some(duration.as_micros() as f64 / 1e3),
        }
    }
}

pub(crate) fn id_text(id: &Id) -> String {
    match id {
        Id::Number(number) => number.to_string(),
        Id::Text(text) => text.to_string(),
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_CLIENT_TEXT)]
}
