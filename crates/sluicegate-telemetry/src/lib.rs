//! Audit logs, Prometheus metrics and OpenTelemetry traces for a Sluicegate server. None of them
//! holds an argument or a credential.
//!
//! ```
//! # use sluicegate::prelude::*;
//! let server = Server::new("watched").observe(sluicegate_telemetry::Telemetry::new());
//! ```

#[cfg(feature = "clap")]
mod args;
mod audit;
#[cfg(feature = "clap")]
mod line;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "traces")]
mod traces;

#[cfg(feature = "clap")]
pub use args::TelemetryArgs;

use audit::{Audit, Sink};
use sluicegate::{Observation, Observed, Observer};
use std::time::Duration;

/// An [`Observer`] that opens a `tracing` span for each request, and logs one event for it under
/// the target `sluicegate::audit`. Clones share their metrics.
#[derive(Clone, Default)]
#[must_use]
pub struct Telemetry {
    sink: Sink,
    #[cfg(feature = "metrics")]
    metrics: Option<std::sync::Arc<metrics::Metrics>>,
    #[cfg(feature = "traces")]
    traces: Option<traces::Traces>,
}

impl Telemetry {
    /// An observer with `tracing` spans and audit lines, and no metrics or trace export.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also serves Prometheus metrics at `/metrics`. They need the [metrics
    /// token](sluicegate::Server::metrics_token) or, if none is set, a request from this machine.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self) -> Self {
        self.metrics = Some(metrics::Metrics::new());
        self
    }

    /// Also sends traces to the OTLP collector whose HTTP base URL is `endpoint`. `service` names
    /// this server in them, unless `OTEL_SERVICE_NAME` is set.
    ///
    /// # Errors
    ///
    /// If `endpoint` or `settings` is not valid, or it is called outside a tokio runtime.
    #[cfg(feature = "traces")]
    pub fn traces(
        mut self,
        service: &str,
        endpoint: &str,
        settings: sluicegate::egress::ClientBuilder,
    ) -> sluicegate::Result<Self> {
        self.traces = Some(traces::Traces::new(service, endpoint, settings)?);
        Ok(self)
    }

    /// Sends the spans that are still waiting. Call it before the program exits.
    #[cfg(feature = "traces")]
    pub async fn flush(&self) {
        if let Some(traces) = self.traces.clone() {
            _ = tokio::task::spawn_blocking(move || traces.flush()).await;
        }
    }
}

impl Observer for Telemetry {
    fn begin(&self, request: &Observed<'_>) -> Observation {
        let (audit, sink) = (Audit::begin(request), self.sink);
        let span = if sink == Sink::Tracing {
            tracing::info_span!("mcp", method = audit.method, item = audit.item)
        } else {
            tracing::Span::none()
        };
        #[cfg(feature = "metrics")]
        let measurement = self.metrics.as_ref().map(metrics::Metrics::begin);
        #[cfg(feature = "traces")]
        let (traced, upstream_headers) =
            self.traces.as_ref().map(|traces| traces.begin(request)).unzip();
        #[cfg(feature = "traces")]
        let upstream_headers = upstream_headers.unwrap_or_default();
        #[cfg(not(feature = "traces"))]
        let upstream_headers = sluicegate::http::HeaderMap::new();
        let end = move |outcome: &'static str, duration: Duration| {
            audit.write(sink, outcome, duration);
            #[cfg(feature = "traces")]
            if let Some(span) = traced {
                traces::end(&span, outcome, audit.record.error_code());
            }
            #[cfg(feature = "metrics")]
            if let Some(measurement) = measurement {
                let item =
                    audit.record.operation().or(audit.record.late_item()).unwrap_or(audit.item);
                measurement.end(&audit.method, &item, outcome, duration);
            }
        };
        Observation { span, upstream_headers, end: Box::new(end) }
    }

    #[cfg(feature = "metrics")]
    fn metrics(&self) -> Option<String> {
        self.metrics.as_ref()?.page()
    }
}
