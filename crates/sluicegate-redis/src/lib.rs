//! A store on Redis or Valkey, so that replicas need no stickiness.
//!
//! ```no_run
//! # use sluicegate::prelude::*;
//! # async fn run() -> Result {
//! let store = sluicegate_redis::RedisStore::connect("redis://127.0.0.1:6379").await?;
//! Server::new("replicated").store(store).serve_http("8017").await
//! # }
//! ```
//!
//! Every key begins `sluicegate:1:`, where 1 is the version of this layout.
//! The server must be Redis 6.2 or later, or Valkey, and speak RESP3.

#[cfg(feature = "clap")]
mod args;
mod connection;
mod logs;
mod records;
mod roots;
mod single;
mod subscriber;

#[cfg(feature = "clap")]
pub use args::StoreArgs;

use connection::Connection;
use sluicegate::Result;
use std::sync::Arc;
use std::time::Duration;
use subscriber::Subscriber;

const PREFIX: &str = "sluicegate:1";
const TIMEOUT: Duration = Duration::from_secs(2);

/// A connection to one server or to a cluster. It reconnects by itself, and while it cannot,
/// requests that need the store get 503.
#[derive(Clone)]
pub struct RedisStore {
    connection: Connection,
    subscriber: Arc<Subscriber>,
}

impl RedisStore {
    /// Connects to `redis://[user:password@]host:port[/db]`, or with TLS to `rediss://`. If that
    /// server is part of a cluster, the whole cluster is used.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_trusting(url, None).await
    }

    /// Like [`connect`](Self::connect), trusting the certificate authorities in this PEM besides the system's.
    pub async fn connect_trusting(url: &str, ca: Option<Vec<u8>>) -> Result<Self> {
        let (connection, nodes) = Connection::open(url, ca).await?;
        Ok(Self { connection, subscriber: Subscriber::start(nodes).await? })
    }
}
