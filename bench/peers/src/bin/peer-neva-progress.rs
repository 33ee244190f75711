//! neva as it is built for progress, which goes through `tracing`: `peer-neva-progress http PORT`.

use neva::prelude::*;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

#[tool(descr = "Reports progress")]
async fn progress(steps: u32, token: Meta<ProgressToken>) -> &'static str {
    for step in 1..=steps {
        tracing::warn!(target: "progress", token = %token, value = step, total = steps);
    }
    "done"
}

#[tokio::main]
async fn main() -> peers::Outcome {
    // The level keeps neva's own logs out of the measurement.
    tracing_subscriber::registry().with(LevelFilter::WARN).with(notification::fmt::layer()).init();
    peers::serve_neva(peers::neva_app()).await
}
