//! Records and counters.

use crate::SqliteStore;
use bytes::Bytes;
use rusqlite::{OptionalExtension, Row, params};
use sluicegate::Result;
use sluicegate::store::{Records, Table, async_trait};
use std::time::Duration;

const CREATE: &str = "
INSERT INTO records VALUES (?1, ?2, ?4, ?5)
ON CONFLICT DO UPDATE SET value = ?4, expires = ?5 WHERE expires <= ?3";

/// The record with kind `?1` and key `?2`, unless it has expired by the time `?3`.
const LIVE: &str = "kind = ?1 AND key = ?2 AND expires > ?3";

#[async_trait]
impl Records for SqliteStore {
    async fn create(
        &self,
        table: Table,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool> {
        let key = key.to_owned();
        let changed = self.database.write(move |connection, now| {
            let expires = now.after(lifetime.unwrap_or(Duration::MAX));
            connection.execute(CREATE, params![table.name(), key, now.0, &*value, expires])
        });
        Ok(changed.await? == 1)
    }

    async fn get(&self, table: Table, key: &str, renew: Option<Duration>) -> Result<Option<Bytes>> {
        let (query, name) =
            (format!("SELECT value, expires FROM records WHERE {LIVE}"), key.to_owned());
        let found = self.database.read(move |connection, now| {
            let read = |row: &Row<'_>| Ok((first_blob(row)?, row.get::<_, i64>(1)?, now));
            connection.query_row(&query, (table.name(), name, now.0), read).optional()
        });
        let Some((value, expires, now)) = found.await? else { return Ok(None) };
        let Some(lifetime) = renew else { return Ok(Some(value)) };
        // A renewal waits for the disk. Giving it a hundredth more spares the next requests theirs.
        let longest = lifetime.saturating_add(lifetime / 100);
        if (now.after(lifetime)..=now.after(longest)).contains(&expires) {
            return Ok(Some(value));
        }
        let (query, key) = (
            format!("UPDATE records SET expires = ?4 WHERE {LIVE} RETURNING value"),
            key.to_owned(),
        );
        let renewed = self.database.write(move |connection, now| {
            let values = params![table.name(), key, now.0, now.after(longest)];
            connection.query_row(&query, values, first_blob).optional()
        });
        renewed.await
    }

    async fn swap(&self, table: Table, key: &str, old: &[u8], new: Bytes) -> Result<bool> {
        let (key, old) = (key.to_owned(), old.to_owned());
        let query = format!("UPDATE records SET value = ?5 WHERE {LIVE} AND value = ?4");
        let changed = self.database.write(move |connection, now| {
            connection.execute(&query, params![table.name(), key, now.0, old, &*new])
        });
        Ok(changed.await? == 1)
    }

    async fn take(&self, table: Table, key: &str) -> Result<Option<Bytes>> {
        let key = key.to_owned();
        let query = format!("DELETE FROM records WHERE {LIVE} RETURNING value");
        let taken = self.database.write(move |connection, now| {
            connection.query_row(&query, (table.name(), key, now.0), first_blob).optional()
        });
        taken.await
    }

    async fn add(&self, counter: &str, amount: u64, lifetime: Duration) -> Result<u64> {
        const ADD: &str = "
INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET total = total + ?2 RETURNING total";
        let (name, amount) = (counter.to_owned(), i64::try_from(amount)?);
        let total = self.database.write(move |connection, now| {
            let expired = "DELETE FROM counters WHERE name = ? AND expires <= ?";
            connection.execute(expired, (&name, now.0))?;
            connection.query_row(ADD, (name, amount, now.after(lifetime)), |row| row.get(0))
        });
        Ok(i64::try_into(total.await?)?)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

pub(crate) fn first_blob(row: &rusqlite::Row<'_>) -> rusqlite::Result<Bytes> {
    row.get::<_, Vec<u8>>(0).map(Bytes::from)
}
