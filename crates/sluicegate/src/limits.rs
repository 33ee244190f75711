//! Every bound that a server keeps.

use crate::error::{Error, Result};
use crate::system::available_memory;
use std::sync::LazyLock;
use std::time::Duration;

/// The bounds on size, number and time. Change them with [`Server::limits`](crate::Server::limits).
///
/// One caller may use seven eighths of `memory`, `calls` and `subscriptions`. The rest is kept for
/// callers who hold little.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one incoming message: 8 MiB.
    pub message_bytes: usize,
    /// How deep its JSON may nest: 64 levels.
    pub depth: usize,
    /// How many values and names its JSON may hold: 1,000,000.
    pub values: usize,
    /// The messages in a batch: 100.
    pub batch: usize,
    /// The items on one page of a list: 5,000, because many clients read only the first page.
    pub page: usize,
    /// The bytes in flight, in connections, bodies, arguments, upstream replies and results: a
    /// quarter of the container's or machine's memory, and at most 512 MiB. Sessions may take a
    /// further quarter of this in the store, and so may tasks.
    pub memory: usize,
    /// Calls and tasks that are waiting on something: 8,192.
    pub calls: usize,
    /// The calls of one HTTP caller in a minute: 1,200,000. Callers who are known only by their
    /// address are limited only once this is lowered, since a whole company may share one.
    pub calls_per_minute: u64,
    /// Open subscriptions: 65,536.
    pub subscriptions: usize,
    /// Open HTTP connections: 65,536, or as many as `memory` and the limit on open files allow.
    pub connections: usize,
    /// How long a handler may run, not counting waits for the client's answers: 5 minutes.
    pub call_time: Duration,
    /// How long the client has to answer a question: 15 minutes.
    pub question_time: Duration,
    /// How long a task may run. Its record is kept for twice this, from its start: 1 hour.
    pub task_time: Duration,
    /// How long a client may take to send its headers or its body, or may stop reading: 20 seconds.
    pub transfer_time: Duration,
    /// How long an HTTP connection may sit unused: 2 minutes.
    pub connection_idle: Duration,
    /// How long a session may sit unused: 12 hours.
    pub session_idle: Duration,
    /// How long the HTTP status waits for a silent handler, before a stream begins: 5 seconds.
    pub status_hold: Duration,
    /// The gap between comments on a quiet stream: 15 seconds.
    pub keep_alive: Duration,
    /// How long a stopping server still takes requests while `/ready` fails, for a balancer to notice: no time.
    pub shutdown_delay: Duration,
    /// How long calls in flight get to finish, after the end of input or an HTTP shutdown: 10 seconds.
    pub drain: Duration,
}

impl Limits {
    pub(crate) const CALLS_PER_MINUTE: u64 = 1_200_000;

    /// The bytes that this replica may add to each table of the store.
    pub(crate) fn stored_bytes(&self) -> usize {
        self.memory / 4
    }

    pub(crate) fn check(&self) -> Result {
        let counts = [
            ("message_bytes", self.message_bytes),
            ("depth", self.depth),
            ("values", self.values),
            ("memory", self.memory),
            ("page", self.page),
            ("calls", self.calls),
            ("calls_per_minute", self.calls_per_minute.min(1) as usize),
            ("connections", self.connections),
            ("transfer_time", usize::from(!self.transfer_time.is_zero())),
            ("keep_alive", usize::from(!self.keep_alive.is_zero())),
        ];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(Error::new(format!("the limit {name} is 0, so nothing could be served")));
        }
        // These are added to the clock, which a huge one would overflow.
        let times = [
            ("call_time", self.call_time),
            ("question_time", self.question_time),
            ("task_time", self.task_time),
            ("transfer_time", self.transfer_time),
            ("connection_idle", self.connection_idle),
            ("session_idle", self.session_idle),
            ("keep_alive", self.keep_alive),
        ];
        match times.iter().find(|(_, time)| *time > Duration::from_hours(10 * 365 * 24)) {
            Some((name, _)) => Err(Error::new(format!("the limit {name} may be 10 years at most"))),
            None => Ok(()),
        }
    }
}

pub(crate) fn default_memory() -> usize {
    const MOST: u64 = 512 << 20;
    static DEFAULT: LazyLock<u64> =
        LazyLock::new(|| available_memory().map_or(MOST, |bytes| MOST.min(bytes / 4)));
    *DEFAULT as usize
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 8 << 20,
            depth: 64,
            values: 1_000_000,
            memory: default_memory(),
            batch: 100,
            page: 5_000,
            calls: 8_192,
            calls_per_minute: Self::CALLS_PER_MINUTE,
            subscriptions: 65_536,
            connections: 65_536,
            call_time: Duration::from_mins(5),
            question_time: Duration::from_mins(15),
            task_time: Duration::from_hours(1),
            transfer_time: Duration::from_secs(20),
            connection_idle: Duration::from_mins(2),
            session_idle: Duration::from_hours(12),
            status_hold: Duration::from_secs(5),
            keep_alive: Duration::from_secs(15),
            shutdown_delay: Duration::ZERO,
            drain: Duration::from_secs(10),
        }
    }
}
