//! The flags that switch logs, metrics and traces on.

use crate::Telemetry;
use crate::audit::Sink;
use crate::line::Format;
use clap::builder::BoolishValueParser as Switch;
use sluicegate::{Explain, Result, ServeArgs, Server};
use tracing::Level;

/// Flags to flatten beside [`ServeArgs`]. With none of them, nothing is observed.
#[derive(Clone, Debug, Default, clap::Args, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Logs, metrics and traces")]
pub struct TelemetryArgs {
    /// Write an audit line for each request to stderr
    #[arg(long, env = "SLUICEGATE_LOG", value_name = "FORMAT", value_enum)]
    log: Option<Format>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, env = "SLUICEGATE_METRICS", value_parser = Switch::new())]
    metrics: bool,
    /// Send OpenTelemetry traces to this OTLP/HTTP collector
    #[arg(long, env = "SLUICEGATE_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<String>,
}

impl TelemetryArgs {
    /// Adds the observer that the flags ask for, runs `serve`, and then exports the remaining
    /// spans.
    ///
    /// # Errors
    ///
    /// If the log or the exporter cannot be set up, or `serve` fails.
    pub async fn around(
        &self,
        server: Server,
        flags: &ServeArgs,
        serve: impl AsyncFnOnce(Server) -> Result,
    ) -> Result {
        let collector = self.collector();
        if self.log.is_none() && !self.metrics && collector.is_none() {
            return serve(server).await;
        }
        let logs = tracing_subscriber::fmt()
            .with_writer(|| sluicegate::Stderr)
            .with_max_level(Level::INFO);
        let installed = self.log.map(|format| match format {
            Format::Text => logs.try_init(),
            Format::Json => logs.json().flatten_event(true).with_span_list(false).try_init(),
        });
        installed.transpose().explain("cannot set up the log")?;
        let mut telemetry =
            if self.metrics { Telemetry::new().metrics() } else { Telemetry::new() };
        telemetry.sink = self.log.map_or(Sink::Tracing, Sink::Stderr);
        if let Some(endpoint) = &collector {
            telemetry = telemetry.traces("sluicegate", endpoint, flags.egress().settings()?)?;
        }
        let served = serve(server.observe(telemetry.clone())).await;
        telemetry.flush().await;
        served
    }

    /// The collector's URL, from the flag or OpenTelemetry's standard variable. `OTEL_SDK_DISABLED`
    /// overrides both.
    fn collector(&self) -> Option<String> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return None;
        }
        self.otlp_endpoint.clone().or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"))
    }
}
