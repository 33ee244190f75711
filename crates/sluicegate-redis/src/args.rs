//! The flag that chooses a store.

use crate::RedisStore;
use sluicegate::{Result, ServeArgs, Server};

/// `--store`, to flatten beside [`ServeArgs`].
#[derive(Clone, Default, clap::Args, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Replicas")]
pub struct StoreArgs {
    /// Share sessions, tasks and rate limits through redis://HOST:PORT, rediss://HOST:PORT or sqlite:PATH
    #[arg(long, env = "SLUICEGATE_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,
}

impl StoreArgs {
    /// Connects, if a store was named, trusting any `--ca-file`.
    pub async fn apply(&self, server: Server, serve: &ServeArgs) -> Result<Server> {
        let Some(url) = &self.store else { return Ok(server) };
        if let Some(path) = url.strip_prefix("sqlite:") {
            return with_sqlite(server, path).await;
        }
        let ca = Some(serve.egress().certificates()?.join(&b'\n')).filter(|ca| {
            !ca.is_empty() && (url.starts_with("rediss:") || url.starts_with("valkeys:"))
        });
        Ok(server.store(RedisStore::connect_trusting(url, ca).await?))
    }
}

#[cfg(feature = "sqlite")]
async fn with_sqlite(server: Server, path: &str) -> Result<Server> {
    Ok(server.store(sluicegate_sqlite::SqliteStore::open(path).await?))
}

#[cfg(not(feature = "sqlite"))]
async fn with_sqlite(_: Server, _: &str) -> Result<Server> {
    Err(sluicegate::Error::new(
        "this program was built without sluicegate-redis's feature `sqlite`",
    ))
}
