//! The hook through which logs, metrics and traces see requests. With no observer it costs one test.

use super::core::Core;
use super::dispatch::Asked;
use super::running::{Outcome, Started};
use crate::auth::Identity;
use crate::wire::{Body, Output, Revision, Verdict, codes};
use http::HeaderMap;
use std::time::{Duration, Instant};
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

/// A request, without its arguments or credentials. `method` and `item` come from the server's
/// own finite sets, so they are safe as metric labels.
#[derive(Debug)]
#[non_exhaustive]
pub struct Observed<'a> {
    /// The method, or `unknown`.
    pub method: &'a str,
    /// The name of the tool or prompt, or the URI or template of the resource, if it exists.
    pub item: Option<&'a str>,
    /// The verified caller.
    pub identity: Option<&'a Identity>,
    /// The client's revision.
    pub revision: Revision,
    /// Whether it came over HTTP, rather than stdio.
    pub over_http: bool,
    /// The W3C `traceparent` and `tracestate`, from `_meta` or else from the headers.
    pub trace: [Option<&'a str>; 2],
}

/// What an observer wants done for one request.
pub struct Observation {
    /// The handler runs inside it.
    pub span: Span,
    /// Added to the call's upstream requests, to continue its trace.
    pub upstream_headers: HeaderMap,
    /// Is called once, with the duration and the outcome: `ok`, `tool_error`, `input_required`,
    /// `rejected`, `overloaded`, `invalid`, `error` or `cancelled`.
    pub end: Box<dyn FnOnce(&'static str, Duration) + Send + Sync>,
}

/// Reports a cancellation if it is dropped before the request ends.
struct Ending(Option<Box<dyn FnOnce(&'static str, Duration) + Send + Sync>>, Instant);

impl Ending {
    fn report(&mut self, outcome: &'static str) {
        self.0.take().into_iter().for_each(|end| end(outcome, self.1.elapsed()));
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.report("cancelled");
    }
}

fn label(outcome: &Outcome) -> &'static str {
    match outcome {
        Ok(Body::Output(Output::Tool(result))) if result.is_error => "tool_error",
        Ok(Body::Interim(kind, _)) => kind,
        Ok(_) => "ok",
        Err(error) => match error.verdict {
            Verdict::Unavailable | Verdict::TooMany(_) => "overloaded",
            Verdict::Served if error.code == codes::INTERNAL => "error",
            Verdict::Served | Verdict::Malformed | Verdict::UnknownMethod => "invalid",
            _ => "rejected",
        },
    }
}

impl Core {
    /// Shows the observer a request that was turned away before its body was read.
    pub(crate) fn observe_refusal(&self, outcome: &'static str) {
        let Some(observer) = &self.observer else { return };
        let refused = Observed {
            method: "unknown",
            item: None,
            identity: None,
            revision: Revision::UNSTATED,
            over_http: true,
            trace: [None; 2],
        };
        (observer.begin(&refused).end)(outcome, Duration::ZERO);
    }

    pub(crate) fn observed(
        &self,
        asked: &Asked<'_>,
        serve: impl FnOnce(&Asked<'_>) -> Started,
    ) -> Started {
        let Some(observer) = &self.observer else { return serve(asked) };
        let (request, catalog, meta) = (asked.request, self.handle.catalog(), &asked.request.meta);
        let subject = request.subject().unwrap_or_default();
        let item = match request.method {
            "tools/call" => catalog.tools.entries.get(subject),
            "prompts/get" => catalog.prompts.entries.get(subject),
            "resources/read" => catalog.resource(subject).map(|(entry, _)| entry),
            _ => None,
        };
        let header = |name| asked.caller.parts.headers.get(name)?.to_str().ok();
        let Observation { span, upstream_headers, end } = observer.begin(&Observed {
            method: if catalog.knows_method(request.method) { request.method } else { "unknown" },
            item: item.map(|entry| &*entry.key),
            identity: asked.caller.identity(),
            revision: asked.revision,
            over_http: asked.caller.over_http,
            trace: if meta.trace[0].is_some() {
                meta.trace
            } else {
                ["traceparent", "tracestate"].map(header)
            },
        });
        let mut ending = Ending(Some(end), Instant::now());
        let mut started =
            span.in_scope(|| serve(&Asked { upstream_headers: Some(&upstream_headers), ..*asked }));
        match &mut started {
            Started::Done(reply) => ending.report(label(&reply.outcome)),
            Started::Running(running) => running.map_work(|work| {
                Box::pin(async move {
                    let outcome = work.instrument(span).await;
                    ending.report(label(&outcome));
                    outcome
                })
            }),
        }
        started
    }
}
