//! The flag that chooses a store.

use crate::RedisStore;
use sluicegate::{Result, ServeArgs, Server};

/// `--store`, to flatten beside [`ServeArgs`].
#[derive(Clone, Default, clap::Args, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Replicas")]
pub struct StoreArgs {
    /// Share sessions, tasks and rate limits through redis://HOST:PORT or rediss://HOST:PORT
    #[arg(long, env = "SLUICEGATE_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,
}

impl StoreArgs {
    /// Connects, if a store was named, trusting any `--ca-file`.
    pub async fn apply(&self, server: Server, serve: &ServeArgs) -> Result<Server> {
        let Some(url) = &self.store else { return Ok(server) };
        let ca = Some(serve.egress().certificates()?.join(&b'\n')).filter(|ca| {
            !ca.is_empty() && (url.starts_with("rediss:") || url.starts_with("valkeys:"))
        });
        Ok(server.store(RedisStore::connect_trusting(url, ca).await?))
    }
}
