//! Replay logs: a row for each log, and one for each of its events.

use crate::SqliteStore;
use crate::database::Now;
use crate::records::first_blob;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension};
use sluicegate::Result;
use sluicegate::store::{LogKey, Logs, Replay, async_trait};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// What one log keeps, besides its newest event.
const MAX_BYTES: i64 = 4 << 20;

struct LogState {
    last: i64,
    bytes: i64,
    ended: bool,
}

#[async_trait]
impl Logs for SqliteStore {
    async fn open(&self, log: LogKey<'_>, lifetime: Duration) -> Result {
        let name = name_of(log);
        let opened = self.database.write(move |connection, now| {
            connection.execute("DELETE FROM logs WHERE name = ?", [&name])?;
            let insert = "INSERT INTO logs (name, expires) VALUES (?, ?)";
            connection.execute(insert, (name, now.after(lifetime))).map(drop)
        });
        opened.await
    }

    async fn append(
        &self,
        log: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        lifetime: Duration,
    ) -> Result {
        let (name, events) = (name_of(log), events.to_vec());
        let appended = self.database.write(move |connection, now| {
            let Some(mut state) = state_of(connection, &name, now)? else { return Ok(()) };
            for event in events {
                push(connection, &name, &mut state, &event)?;
            }
            let update =
                "UPDATE logs SET last = ?, bytes = ?, ended = ?, expires = ? WHERE name = ?";
            let values = (state.last, state.bytes, ends, now.after(lifetime), name);
            connection.execute(update, values).map(drop)
        });
        appended.await?;
        self.watcher.changed.notify_waiters();
        Ok(())
    }

    async fn read(&self, log: LogKey<'_>, after: u64, wait: Duration) -> Result<Replay> {
        let Ok(after) = i64::try_from(after) else { return Ok(Replay::Lost) };
        let deadline = Instant::now() + wait;
        loop {
            let (name, changed) = (name_of(log), self.watcher.changed.notified());
            let replay = self.database.read(move |it, now| replay(it, &name, after, now)).await?;
            if replay != Replay::Quiet || timeout_at(deadline, changed).await.is_err() {
                return Ok(replay);
            }
        }
    }
}

fn name_of(log: LogKey<'_>) -> String {
    format!("{}:{:x}", log.session, log.stream)
}

fn state_of(connection: &Connection, name: &str, now: Now) -> rusqlite::Result<Option<LogState>> {
    let query = "SELECT last, bytes, ended FROM logs WHERE name = ? AND expires > ?";
    let state = connection.query_row(query, (name, now.0), |row| {
        Ok(LogState { last: row.get(0)?, bytes: row.get(1)?, ended: row.get(2)? })
    });
    state.optional()
}

/// Adds an event, after dropping the oldest that do not fit.
fn push(
    connection: &Connection,
    name: &str,
    state: &mut LogState,
    event: &[u8],
) -> rusqlite::Result<()> {
    const DROP_OLDEST: &str = "
DELETE FROM events WHERE log = ?1 AND number = (SELECT min(number) FROM events WHERE log = ?1)
RETURNING length(data)";
    while state.bytes > MAX_BYTES {
        state.bytes -= connection.query_row(DROP_OLDEST, [name], |row| row.get::<_, i64>(0))?;
    }
    state.last += 1;
    state.bytes += event.len() as i64;
    connection.execute("INSERT INTO events VALUES (?, ?, ?)", (name, state.last, event)).map(drop)
}

fn replay(connection: &Connection, name: &str, after: i64, now: Now) -> rusqlite::Result<Replay> {
    let Some(state) = state_of(connection, name, now)?.filter(|state| after <= state.last) else {
        return Ok(Replay::Lost);
    };
    let expected = (state.last - after).min(256);
    let query = "SELECT data FROM events WHERE log = ? AND number BETWEEN ? AND ? ORDER BY number";
    let mut statement = connection.prepare(query)?;
    let events = statement.query_map((name, after + 1, after + expected), first_blob)?;
    let events: Vec<Bytes> = events.collect::<Result<_, _>>()?;
    let ended = state.ended && after + expected == state.last;
    Ok(match events.len() as i64 {
        found if found < expected => Replay::Lost,
        0 if !ended => Replay::Quiet,
        _ => Replay::Events { events, ended },
    })
}
