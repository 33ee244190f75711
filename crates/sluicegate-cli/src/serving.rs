//! The flags that both built-in servers share.

use sluicegate::{Result, ServeArgs, Server};
use sluicegate_redis::StoreArgs;
use sluicegate_telemetry::TelemetryArgs;

#[derive(clap::Args)]
pub(crate) struct Serving {
    /// The most characters in one result, 2000 or more
    #[arg(
        long,
        env = "SLUICEGATE_BUDGET",
        value_name = "N",
        default_value_t = 40_000,
        help_heading = "Serving"
    )]
    pub(crate) budget: usize,
    #[command(flatten)]
    pub(crate) flags: ServeArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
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
