//! The flag that chooses a store.

use crate::RedisStore;
use sluicegate::store::Store;
use sluicegate::{Result, ServeArgs, Server};
use std::sync::Arc;

/// `--store`, to flatten beside [`ServeArgs`].
#[derive(Clone, Default, clap::Args, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Replicas")]
pub struct StoreArgs {
    /// Share sessions, tasks, sign-ins and rate limits through redis://HOST:PORT, rediss://HOST:PORT or sqlite:PATH
    #[arg(long, env = "SLUICEGATE_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,
}

impl StoreArgs {
    /// Connects, if a store was named, trusting any `--ca-file`.
    pub async fn apply(&self, server: Server, serve: &ServeArgs) -> Result<Server> {
        Ok(match self.connect(serve).await? {
            Some(store) => server.shared_store(store),
            None => server,
        })
    }

    /// Like [`apply`](Self::apply), for a store that has other uses too.
    pub async fn connect(&self, serve: &ServeArgs) -> Result<Option<Arc<dyn Store>>> {
        let Some(url) = &self.store else { return Ok(None) };
        if let Some(path) = url.strip_prefix("sqlite:") {
            return open_sqlite(path).await.map(Some);
        }
        let ca = Some(serve.egress().certificates()?.join(&b'\n')).filter(|ca| {
            !ca.is_empty() && (url.starts_with("rediss:") || url.starts_with("valkeys:"))
        });
        Ok(Some(Arc::new(RedisStore::connect_trusting(url, ca).await?)))
    }
}

#[cfg(feature = "sqlite")]
async fn open_sqlite(path: &str) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(sluicegate_sqlite::SqliteStore::open(path).await?))
}

#[cfg(not(feature = "sqlite"))]
async fn open_sqlite(_: &str) -> Result<Arc<dyn Store>> {
    Err(sluicegate::Error::new(
        "this program was built without sluicegate-redis's feature `sqlite`",
    ))
}
