//! The hook through which logs, metrics and traces see requests. With no observer it costs one test.

use crate::auth::Identity;
use crate::call::{Outcome, RunningCall};
use crate::handler::CallRecord;
use http::HeaderMap;
use parking_lot::Mutex;
use sluicegate_wire::{ErrorClass, Id, Payload, Revision, codes};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;
use tracing::{Instrument, Span};

/// Watches every well-formed request, and those refused for their token or host. `sluicegate-telemetry` has one ready.
pub trait Observer: Send + Sync + 'static {
    /// Is called as a request begins.
    fn begin(&self, request: &Observed<'_>) -> Observation;

    /// The page to serve at `/metrics`, in the OpenMetrics text format.
    fn metrics(&self) -> Option<String> {
        None
    }
}

/// A request, without its arguments or credentials. `method` and `item` name only what the server
/// or one of its providers offers, so a client cannot invent metric labels.
#[derive(Debug)]
#[non_exhaustive]
pub struct Observed<'a> {
    /// The method, or `unknown`.
    pub method: &'a str,
    /// The name of the tool or prompt, or the URI or template of the resource, if it exists.
    pub item: Option<&'a str>,
    /// The JSON-RPC id, unless the request was refused before it was read.
    pub id: Option<&'a Id>,
    /// The verified caller.
    pub identity: Option<&'a Identity>,
    /// A keyed digest of the credentials that the caller sent to be forwarded. Replicas and restarts
    /// agree on it if they share their sealing keys.
    pub credential: Option<u64>,
    /// The name that the client gave itself, which nobody has checked.
    pub client: Option<&'a str>,
    /// Where the connection came from, if the engine says.
    pub address: Option<IpAddr>,
    /// The client's revision.
    pub revision: Revision,
    /// Whether it came over HTTP, rather than stdio.
    pub over_http: bool,
    /// The W3C `traceparent` and `tracestate`, from `_meta` or else from the headers.
    pub trace: [Option<&'a str>; 2],
    /// Is filled in as the call runs. Keep a clone, and read it at the end.
    pub record: &'a CallRecord,
}

/// What an observer wants done for one request.
pub struct Observation {
    /// The handler runs inside it.
    pub span: Span,
    /// Added to the call's upstream requests, to continue its trace.
    pub upstream_headers: HeaderMap,
    /// Is called once, with the duration and the outcome: `ok`, `tool_error`, `input_required`,
    /// `rejected`, `overloaded`, `invalid`, `error` or `cancelled`.
    ///
    /// A call that is kept alive between rounds of questions is reported when it ends, under its
    /// first request. Each of its later requests is `resumed`.
    pub end: Box<dyn FnOnce(&'static str, Duration) + Send + Sync>,
}

/// Tells the observer how a request ended. Dropped before that, it reports a cancellation.
pub(super) struct EndReporter {
    end: Mutex<Option<OnEnd>>,
    record: CallRecord,
    start: Instant,
    is_parked: AtomicBool,
    is_resumed: AtomicBool,
}

type OnEnd = Box<dyn FnOnce(&'static str, Duration) + Send + Sync>;

impl EndReporter {
    pub(super) fn new(end: OnEnd, record: CallRecord) -> Arc<Self> {
        Arc::new(Self {
            end: Mutex::new(Some(end)),
            record,
            start: Instant::now(),
            is_parked: false.into(),
            is_resumed: false.into(),
        })
    }

    /// Only the first report counts. A call that has become a task is reported when that ends.
    pub(super) fn report(&self, outcome: &Outcome) {
        match &outcome.result {
            Ok(Payload::Task(_)) => return,
            Ok(Payload::InputRequired { .. }) if self.is_parked.load(Relaxed) => return,
            Ok(_) if self.is_resumed.load(Relaxed) => return self.end("resumed"),
            Ok(_) => {}
            Err(error) => self.record.set_error_code(error.code),
        }
        self.end(label(outcome));
    }

    /// Has `call` run in `span`, and reports its outcome.
    pub(super) fn follow(self: &Arc<Self>, call: &mut RunningCall, span: Span) {
        let reporter = self.clone();
        call.map_work(async move |work| {
            let outcome = work.instrument(span).await;
            reporter.report(&outcome);
            outcome
        });
    }

    /// Leaves the report to the end of `call`, which outlives this request.
    #[cfg(feature = "questions")]
    pub(super) fn follow_parked(self: &Arc<Self>, call: &mut RunningCall) {
        self.is_parked.store(true, Relaxed);
        self.follow(call, Span::current());
    }

    /// Says that this request only carries answers to a parked call.
    #[cfg(feature = "questions")]
    pub(super) fn mark_resumed(&self) {
        self.is_resumed.store(true, Relaxed);
    }

    fn end(&self, label: &'static str) {
        let end = self.end.lock().take();
        if let Some(end) = end {
            end(label, self.start.elapsed());
        }
    }
}

impl Drop for EndReporter {
    fn drop(&mut self) {
        self.end("cancelled");
    }
}

fn label(outcome: &Outcome) -> &'static str {
    match &outcome.result {
        Ok(payload) if payload.is_tool_error() => "tool_error",
        Ok(Payload::InputRequired { .. }) => "input_required",
        Ok(_) => "ok",
        Err(error) => match error.class() {
            class if class.is_rejection() => "rejected",
            ErrorClass::Unavailable | ErrorClass::RateLimited(_) => "overloaded",
            ErrorClass::InBand if error.code == codes::INTERNAL => "error",
            _ => "invalid",
        },
    }
}

/// Shows the observer an HTTP request that was turned away before its body was read.
pub(crate) fn observe_refusal(
    observer: Option<&dyn Observer>,
    address: Option<IpAddr>,
    outcome: &'static str,
    reason: &str,
) {
    let Some(observer) = observer else { return };
    let record = CallRecord::default();
    // It may quote a header.
    record.decide(false, &format!("{reason:.400}"));
    let refused = Observed {
        method: "unknown",
        item: None,
        id: None,
        identity: None,
        credential: None,
        client: None,
        address,
        revision: Revision::UNSTATED,
        over_http: true,
        trace: [None; 2],
        record: &record,
    };
    (observer.begin(&refused).end)(outcome, Duration::ZERO);
}
