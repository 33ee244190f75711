//! Prometheus metrics, whose labels come from the server and never from a client.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use prometheus_client::registry::Registry;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A server can add any number of items, so past this many series, new ones are labelled `other`.
const MAX_SERIES: usize = 2_000;

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels<3>, Counter>,
    series: AtomicUsize,
    durations: Family<Labels<1>, Histogram>,
    in_flight: Gauge,
}

/// Counts a request as in flight, until [`end`](Self::end) records its outcome.
pub(crate) struct Measurement(Arc<Metrics>);

impl Metrics {
    pub(crate) fn new() -> Arc<Self> {
        let (mut registry, requests, in_flight) =
            (Registry::with_prefix("sluicegate"), Family::default(), Gauge::default());
        let durations: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 4.0, 11)));
        registry.register("requests", "Requests that have ended", requests.clone());
        registry.register("request_duration_seconds", "How long they took", durations.clone());
        registry.register(
            "requests_in_flight",
            "Requests and subscriptions that are open",
            in_flight.clone(),
        );
        Arc::new(Self { registry, requests, series: 0.into(), durations, in_flight })
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Measurement {
        self.in_flight.inc();
        Measurement(self.clone())
    }

    pub(crate) fn page(&self) -> Option<String> {
        let mut page = String::new();
        encode(&mut page, &self.registry).ok().map(|()| page)
    }
}

impl Measurement {
    pub(crate) fn end(self, method: &str, item: &str, outcome: &str, duration: Duration) {
        let metrics = self.0;
        // The encoder does not escape label values, so replace what would break the format.
        let label = |name, value: &str| (name, value.replace(['"', '\\', '\n'], "_"));
        let mut labels = [label("method", method), label("item", item), label("outcome", outcome)];
        if metrics.requests.get(&labels).is_none()
            && metrics.series.fetch_add(1, Relaxed) >= MAX_SERIES
        {
            labels[1] = label("item", "other");
        }
        metrics.requests.get_or_create(&labels).inc();
        metrics.durations.get_or_create(&[label("method", method)]).observe(duration.as_secs_f64());
        metrics.in_flight.dec();
    }
}
