//! The bus. SQLite cannot wake another process, so each one looks for changes by itself.

use crate::SqliteStore;
use crate::database::Database;
use bytes::Bytes;
use parking_lot::RwLock;
use rusqlite::Connection;
use sluicegate::Result;
use sluicegate::store::{Bus, Receiver, async_trait};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// How long a message waits for a process that is behind.
const MESSAGE_LIFETIME: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Watcher {
    /// Wakes the readers of logs.
    pub(crate) changed: Notify,
    /// Spares this process's own messages the wait for the next look.
    published: Notify,
    receivers: RwLock<Vec<Receiver>>,
}

/// What one look found.
struct News {
    /// Differs from the last one if another connection has written.
    version: i64,
    messages: Vec<(i64, Vec<u8>)>,
}

impl Watcher {
    /// It watches until the last clone of its store is dropped.
    pub(crate) async fn start(database: Database) -> Result<Arc<Self>> {
        let newest = "SELECT coalesce(max(id), 0) FROM messages";
        let seen = database.read(|it, _| it.query_row(newest, [], |row| row.get(0))).await?;
        let watcher = Arc::<Self>::default();
        tokio::spawn(watch(Arc::downgrade(&watcher), database, seen));
        Ok(watcher)
    }
}

async fn watch(watcher: Weak<Watcher>, database: Database, mut seen: i64) {
    let (mut version, mut swept) = (0, Instant::now());
    while let Some(watcher) = watcher.upgrade() {
        _ = timeout(POLL_INTERVAL, watcher.published.notified()).await;
        // Requests report a store that fails, and the next look tries again.
        let Ok(news) = database.read(move |it, _| look(it, seen)).await else { continue };
        if std::mem::replace(&mut version, news.version) != version {
            watcher.changed.notify_waiters();
        }
        for (id, message) in news.messages {
            seen = id;
            for receiver in &*watcher.receivers.read() {
                receiver(&message);
            }
        }
        if swept.elapsed() > SWEEP_INTERVAL && database.sweep().await.is_ok() {
            swept = Instant::now();
        }
    }
}

fn look(connection: &Connection, seen: i64) -> rusqlite::Result<News> {
    let mut statement =
        connection.prepare("SELECT id, data FROM messages WHERE id > ? ORDER BY id")?;
    let messages = statement.query_map([seen], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let version = connection.query_row("PRAGMA data_version", [], |row| row.get(0))?;
    Ok(News { version, messages })
}

#[async_trait]
impl Bus for SqliteStore {
    async fn publish(&self, message: Bytes) -> Result {
        let insert = "INSERT INTO messages (data, expires) VALUES (?, ?)";
        let inserted = self.database.write(move |connection, now| {
            connection.execute(insert, (&*message, now.after(MESSAGE_LIFETIME)))
        });
        inserted.await?;
        self.watcher.published.notify_one();
        Ok(())
    }

    fn subscribe(&self, receiver: Receiver) {
        self.watcher.receivers.write().push(receiver);
    }
}
