//! The traits that a store implements.

use crate::error::{Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use std::time::Duration;

/// A complete backend. Anything that implements the three parts is one.
pub trait Store: Records + Logs + Bus + 'static {}

impl<T: Records + Logs + Bus + 'static> Store for T {}

/// The error of a backend that has no room for a record.
pub fn full() -> Error {
    Error::unavailable("The server's store is full. Try again later.").because(Full)
}

pub(crate) fn is_full(error: &Error) -> bool {
    error.causes().any(|cause| cause.is::<Full>())
}

#[derive(Debug)]
struct Full;

impl std::fmt::Display for Full {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("give the store more room")
    }
}

impl std::error::Error for Full {}

/// A set of records with keys of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table(&'static str);

impl Table {
    /// The sessions of older clients.
    pub const SESSIONS: Self = Self::new("session");
    /// Tasks, and their results.
    pub const TASKS: Self = Self::new("task");
    /// Answers and cancellations on their way to another replica.
    pub const SIGNALS: Self = Self::new("signal");
    /// Rounds of questions that have written, and so may not run again.
    pub const ROUNDS: Self = Self::new("round");

    /// The table with this name, which must be lower-case ASCII letters.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.0
    }
}

/// Small values that may expire. Each method is atomic.
#[async_trait]
pub trait Records: Send + Sync {
    /// Stores a record unless its key is taken, and says whether it did. With no lifetime, the
    /// record stays until it is taken.
    async fn create(
        &self,
        table: Table,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool>;

    /// Reads a record, and gives it a new lifetime if `renew` holds one.
    async fn get(&self, table: Table, key: &str, renew: Option<Duration>) -> Result<Option<Bytes>>;

    /// Replaces a record only if it still equals `old`, and keeps its expiry.
    async fn swap(&self, table: Table, key: &str, old: &[u8], new: Bytes) -> Result<bool>;

    /// Removes a record and returns it. Of several callers, only one gets it.
    async fn take(&self, table: Table, key: &str) -> Result<Option<Bytes>>;

    /// Adds to a counter, which starts at 0 and expires `lifetime` later, and returns its total.
    async fn add(&self, counter: &str, amount: u64, lifetime: Duration) -> Result<u64>;

    /// Whether other processes see the same contents.
    fn is_shared(&self) -> bool;

    /// Fails if the backend is set to evict records that have no lifetime.
    async fn check_keeps_records(&self) -> Result {
        Ok(())
    }
}

/// Names one stream of one session.
#[derive(Clone, Copy, Debug)]
pub struct LogKey<'a> {
    /// The session's id.
    pub session: &'a str,
    /// The stream's number, unique within the session.
    pub stream: u64,
}

/// What follows a position in a log.
#[derive(Debug, PartialEq, Eq)]
pub enum Replay {
    /// The next events in order, with no gap. Empty only if the log has ended.
    Events {
        /// Those events.
        events: Vec<Bytes>,
        /// Whether nothing will follow them.
        ended: bool,
    },
    /// Nothing yet, within the wait.
    Quiet,
    /// The log is unknown or has expired, or the next event was evicted.
    Lost,
}

/// The tracked events of streams, kept so that a client can resume.
///
/// A log has one writer. Its events are numbered from 1.
#[async_trait]
pub trait Logs: Send + Sync {
    /// Starts an empty log.
    async fn open(&self, log: LogKey<'_>, lifetime: Duration) -> Result;

    /// Adds events, which may be none, and gives the log a new lifetime. Does nothing to a log
    /// that is gone.
    async fn append(
        &self,
        log: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        lifetime: Duration,
    ) -> Result;

    /// Reads what follows event number `after`, waiting up to `wait` for something to come.
    async fn read(&self, log: LogKey<'_>, after: u64, wait: Duration) -> Result<Replay>;
}

/// Is called with each message on the bus. It must not block.
pub type Receiver = Box<dyn Fn(&[u8]) + Send + Sync>;

/// Carries answers, cancellations and change notices to whichever replica needs them.
#[async_trait]
pub trait Bus: Send + Sync {
    /// Sends a message to every replica, this one included.
    async fn publish(&self, message: Bytes) -> Result;

    /// Has `receiver` called with every message published from now on.
    fn subscribe(&self, receiver: Receiver);
}
