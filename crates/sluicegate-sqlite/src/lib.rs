//! A store in one SQLite file, so that sessions and finished tasks outlast a restart.
//!
//! ```no_run
//! # use sluicegate::prelude::*;
//! # async fn run() -> Result {
//! let store = sluicegate_sqlite::SqliteStore::open("state.db").await?;
//! Server::new("durable").store(store).serve_http("8017").await
//! # }
//! ```
//!
//! Processes on one machine can share the file. SQLite cannot lock one on a network drive, so
//! replicas on several machines use Redis.

mod bus;
mod database;
mod logs;
mod records;

use bus::Watcher;
use database::Database;
use sluicegate::Result;
use std::path::PathBuf;
use std::sync::Arc;

/// An open store. Clones share its connection. A write is on disk before it is acknowledged.
#[derive(Clone)]
pub struct SqliteStore {
    database: Database,
    watcher: Arc<Watcher>,
}

impl SqliteStore {
    /// Opens the file, or makes one that only this user can read. It grows to 4 GiB at most.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, holds anything else, or was made by a later release.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let database = Database::open(path.into()).await?;
        Ok(Self { watcher: Watcher::start(database.clone()).await?, database })
    }
}
