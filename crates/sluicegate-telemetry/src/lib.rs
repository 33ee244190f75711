//! Audit logs, Prometheus metrics and OpenTelemetry traces for a Sluicegate server. None of them
//! holds an argument or a credential.
//!
//! ```
//! # use sluicegate::prelude::*;
//! let server = Server::new("watched").observe(sluicegate_telemetry::Telemetry::new());
//! ```

#[cfg(feature = "clap")]
mod args;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "traces")]
mod traces;

#[cfg(feature = "clap")]
pub use args::TelemetryArgs;

use sluicegate::{Observation, Observed, Observer};
use std::time::Duration;

/// An [`Observer`] that opens a `tracing` span for each request, and logs one event for it under
/// the target `sluicegate::audit`. Clones share their metrics.
#[derive(Clone, Default)]
#[must_use]
pub struct Telemetry {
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
        let (method, item) =
            (request.method.to_owned(), request.item.unwrap_or_default().to_owned());
        let (caller, record) = (request.identity.cloned(), request.record.clone());
        let span = tracing::info_span!("mcp", method, item);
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
            let (subject, issuer) =
                caller.as_ref().map_or(("", ""), |caller| (caller.subject(), caller.issuer()));
            let (operation, upstream) = (record.operation(), record.upstream());
            tracing::info!(
                target: "sluicegate::audit",
                subject,
                issuer,
                method,
                item,
                operation,
                upstream_method = upstream.as_ref().map(|(method, _)| method.as_str()),
                upstream_status = upstream.as_ref().and_then(|(_, status)| Some((*status)?.as_u16())),
                outcome,
                duration_ms = duration.as_micros() as f64 / 1e3,
            );
            #[cfg(feature = "traces")]
            if let Some(span) = traced {
                traces::end(&span, outcome, record.error_code());
            }
            #[cfg(feature = "metrics")]
            if let Some(measurement) = measurement {
                measurement.end(&method, operation.as_ref().unwrap_or(&item), outcome, duration);
            }
        };
        Observation { span, upstream_headers, end: Box::new(end) }
    }

    #[cfg(feature = "metrics")]
    fn metrics(&self) -> Option<String> {
        self.metrics.as_ref()?.page()
    }
}
