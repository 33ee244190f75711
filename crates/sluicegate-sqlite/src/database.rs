//! The file: its schema, its version, and transactions away from the runtime's threads.

use rusqlite::TransactionBehavior::{Deferred, Immediate};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use sluicegate::{Error, Explain, Result, store};
use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// "SLGT", which tells our files from other SQLite files.
const APPLICATION_ID: i32 = 0x534c_4754;
const SCHEMA_VERSION: i32 = 1;
/// 4 GiB, in SQLite's pages of 4 KiB.
const MAX_PAGES: i32 = 1 << 20;
/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Every `expires` is in milliseconds since 1970.
const SCHEMA: &str = "
CREATE TABLE records (
    kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX records_by_expiry ON records (expires);
CREATE TABLE counters (name TEXT PRIMARY KEY, total INTEGER NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE logs (
    name TEXT PRIMARY KEY, last INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0,
    ended INTEGER NOT NULL DEFAULT 0, expires INTEGER NOT NULL
);
CREATE TABLE events (
    log TEXT NOT NULL REFERENCES logs ON DELETE CASCADE, number INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (log, number)
);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL, expires INTEGER NOT NULL);
";

#[derive(Clone)]
pub(crate) struct Database(Arc<tokio::sync::Mutex<Connection>>);

/// The time at which a transaction began, in milliseconds since 1970.
#[derive(Clone, Copy)]
pub(crate) struct Now(pub(crate) i64);

impl Now {
    fn read() -> Self {
        Self(Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()))
    }

    /// When something with this lifetime expires.
    pub(crate) fn after(self, lifetime: Duration) -> i64 {
        self.0.saturating_add(lifetime.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl Database {
    pub(crate) async fn open(path: PathBuf) -> Result<Self> {
        let connection = tokio::task::spawn_blocking(move || {
            connect(&path).explain(format!("cannot use the store at {}", path.display()))
        });
        Ok(Self(Arc::new(connection.await??.into())))
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, Now) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transaction(Deferred, work).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, Now) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transaction(Immediate, work).await
    }

    async fn transaction<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection, Now) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        // Waiting here keeps a queue of requests from taking a thread each.
        let mut connection = self.0.clone().lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction, Now::read())?;
            transaction.commit().map(|()| value)
        });
        outcome.await?.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => store::full(),
            _ => Error::unavailable("The server's store failed. Try again shortly.").because(error),
        })
    }

    /// Frees the room of what has expired. Readers never see it, whether or not this has run.
    pub(crate) async fn sweep(&self) -> Result {
        self.write(|connection, now| {
            for table in ["records", "counters", "logs", "messages"] {
                connection.execute(&format!("DELETE FROM {table} WHERE expires <= ?"), [now.0])?;
            }
            Ok(())
        })
        .await
    }
}

fn connect(path: &Path) -> Result<Connection> {
    create_private(path)?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let transaction = connection.transaction_with_behavior(Immediate)?;
    let number = |query| transaction.query_row(query, [], |row| row.get::<_, i32>(0));
    let is_empty = number("SELECT count(*) FROM sqlite_schema")? == 0;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, SCHEMA_VERSION) => {}
        (APPLICATION_ID, other) => {
            return Err(Error::new(format!(
                "its version is {other}, and this release reads {SCHEMA_VERSION}"
            )));
        }
        (0, 0) if is_empty => {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
        }
        _ => return Err(Error::new("it is another program's database")),
    }
    transaction.commit()?;
    connection.pragma_update(None, "journal_mode", "wal")?;
    connection.pragma_update(None, "synchronous", "full")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "max_page_count", MAX_PAGES)?;
    Ok(connection)
}

/// An existing file is left unopened: closing it would drop this process's SQLite locks on it.
fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
