//! The store of a single process.

use super::backend::{Bus, LogKey, Logs, Receiver, Records, Replay, Table, full};
use super::memory_logs::{Capacity, MemoryLogs};
use crate::error::Result;
use async_trait::async_trait;
use bytes::Bytes;
use hashlink::{DefaultHashBuilder, LinkedHashMap};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A bounded store in memory. Clones share their contents. A full table refuses new records.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Inner>);

#[derive(Default)]
struct Inner {
    capacity: Capacity,
    tables: Mutex<HashMap<Table, MemoryTable, DefaultHashBuilder>>,
    counters: Mutex<LinkedHashMap<Box<str>, (u64, Instant)>>,
    logs: MemoryLogs,
    receivers: RwLock<Vec<Receiver>>,
}

#[derive(Default)]
struct MemoryTable {
    records: HashMap<Arc<str>, Record, DefaultHashBuilder>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    bytes: usize,
}

struct Record {
    value: Bytes,
    /// When it stands in `by_expiry`.
    expires: Option<Instant>,
    /// A later expiry, which takes its place in `by_expiry` only when the earlier one comes.
    renewed_until: Option<Instant>,
}

impl MemoryStore {
    /// A store with other bounds than the default ones.
    pub fn new(capacity: Capacity) -> Self {
        Self(Arc::new(Inner { capacity, ..Inner::default() }))
    }

    /// Locks a table, without its expired records.
    fn table(&self, table: Table) -> MappedMutexGuard<'_, MemoryTable> {
        let mut table = MutexGuard::map(self.0.tables.lock(), |all| all.entry(table).or_default());
        let now = Instant::now();
        while let Some((_, key)) = table.by_expiry.first().filter(|(at, _)| *at <= now).cloned() {
            if let Some((key, Record { value, renewed_until: Some(end), .. })) = table.remove(&key)
            {
                table.insert(key, Record { value, expires: Some(end), renewed_until: None });
            }
        }
        table
    }

    fn check_room(&self, table: &MemoryTable, records: usize, bytes: usize) -> Result {
        let Capacity { records: most_records, bytes: most_bytes, .. } = self.0.capacity;
        if table.records.len() + records > most_records || table.bytes + bytes > most_bytes {
            return Err(full());
        }
        Ok(())
    }
}

impl MemoryTable {
    fn insert(&mut self, key: Arc<str>, record: Record) {
        self.bytes += record.value.len();
        if let Some(expires) = record.expires {
            self.by_expiry.insert((expires, key.clone()));
        }
        self.records.insert(key, record);
    }

    fn remove(&mut self, key: &str) -> Option<(Arc<str>, Record)> {
        let (key, record) = self.records.remove_entry(key)?;
        self.bytes -= record.value.len();
        if let Some(expires) = record.expires {
            self.by_expiry.remove(&(expires, key.clone()));
        }
        Some((key, record))
    }
}

#[async_trait]
impl Records for MemoryStore {
    async fn create(
        &self,
        table: Table,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool> {
        let mut table = self.table(table);
        if table.records.contains_key(key) {
            return Ok(false);
        }
        self.check_room(&table, 1, value.len())?;
        let expires = lifetime.map(|lifetime| Instant::now() + lifetime);
        table.insert(key.into(), Record { value, expires, renewed_until: None });
        Ok(true)
    }

    async fn get(&self, table: Table, key: &str, renew: Option<Duration>) -> Result<Option<Bytes>> {
        let mut table = self.table(table);
        let Some(record) = table.records.get_mut(key) else { return Ok(None) };
        let (value, until) =
            (record.value.clone(), renew.map(|lifetime| Instant::now() + lifetime));
        match (until, record.expires) {
            (None, _) => {}
            (Some(until), Some(expires)) if until >= expires => record.renewed_until = Some(until),
            _ => {
                table.remove(key);
                let renewed = Record { value: value.clone(), expires: until, renewed_until: None };
                table.insert(key.into(), renewed);
            }
        }
        Ok(Some(value))
    }

    async fn swap(&self, table: Table, key: &str, old: &[u8], new: Bytes) -> Result<bool> {
        let mut table = self.table(table);
        if table.records.get(key).is_none_or(|record| record.value != old) {
            return Ok(false);
        }
        self.check_room(&table, 0, new.len().saturating_sub(old.len()))?;
        if let Some((key, record)) = table.remove(key) {
            table.insert(key, Record { value: new, ..record });
        }
        Ok(true)
    }

    async fn take(&self, table: Table, key: &str) -> Result<Option<Bytes>> {
        Ok(self.table(table).remove(key).map(|(_, record)| record.value))
    }

    async fn add(&self, counter: &str, amount: u64, lifetime: Duration) -> Result<u64> {
        let (mut counters, now) = (self.0.counters.lock(), Instant::now());
        while counters.front().is_some_and(|(_, (_, expires))| *expires <= now)
            || counters.len() > self.0.capacity.records
        {
            counters.pop_front();
        }
        if let Some((total, _)) = counters.get_mut(counter).filter(|(_, expires)| *expires > now) {
            *total += amount;
            return Ok(*total);
        }
        counters.insert(counter.into(), (amount, now + lifetime));
        Ok(amount)
    }

    fn is_shared(&self) -> bool {
        false
    }
}

#[async_trait]
impl Logs for MemoryStore {
    async fn open(&self, log: LogKey<'_>, lifetime: Duration) -> Result {
        self.0.logs.open(log, lifetime, &self.0.capacity);
        Ok(())
    }

    async fn append(
        &self,
        log: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        lifetime: Duration,
    ) -> Result {
        self.0.logs.append(log, events, ends, lifetime, &self.0.capacity);
        Ok(())
    }

    async fn read(&self, log: LogKey<'_>, after: u64, wait: Duration) -> Result<Replay> {
        Ok(tokio::time::timeout(wait, self.0.logs.read(log, after)).await.unwrap_or(Replay::Quiet))
    }
}

#[async_trait]
impl Bus for MemoryStore {
    async fn publish(&self, message: Bytes) -> Result {
        for receiver in &*self.0.receivers.read() {
            receiver(&message);
        }
        Ok(())
    }

    fn subscribe(&self, receiver: Receiver) {
        self.0.receivers.write().push(receiver);
    }
}
