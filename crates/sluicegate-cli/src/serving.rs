//! The flags that every built-in server takes, which a gateway's file may also fill.

use sluicegate::{Result, ServeArgs, Server};
use sluicegate_redis::StoreArgs;
use sluicegate_telemetry::TelemetryArgs;

const DEFAULT_BUDGET: usize = 40_000;

#[derive(clap::Args, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Serving {
    /// The most characters in one result, 2000 or more
    #[arg(
        long,
        env = "SLUICEGATE_BUDGET",
        value_name = "N",
        default_value_t = DEFAULT_BUDGET,
        help_heading = "Serving"
    )]
    #[serde(default = "default_budget")]
    pub(crate) budget: usize,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) flags: ServeArgs,
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    #[serde(flatten)]
    telemetry: TelemetryArgs,
}

fn default_budget() -> usize {
    DEFAULT_BUDGET
}

impl Serving {
    pub(crate) async fn run(&self, server: Server) -> Result {
        let server =
            self.store.apply(server.version(env!("CARGO_PKG_VERSION")), &self.flags).await?;
        self.telemetry
            .around(server, &self.flags, async |server| self.flags.run(server).await)
            .await
    }
}
