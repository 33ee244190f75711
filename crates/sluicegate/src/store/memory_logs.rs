//! Replay logs in memory, bounded for each session and in total.

use super::backend::{LogKey, Replay};
use bytes::Bytes;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Roughly what keeping a log or an event costs besides its data, so that empty ones count too.
const LOG_OVERHEAD: usize = 256;
const EVENT_OVERHEAD: usize = 64;
const EVENTS_PER_READ: usize = 256;

/// How much a [`MemoryStore`](super::MemoryStore) holds.
#[derive(Clone, Debug)]
pub struct Capacity {
    /// The records of each table: 100,000.
    pub records: usize,
    /// The bytes of each table, and of all replay logs: half the default of
    /// [`Limits::memory`](crate::Limits::memory), so 256 MiB at most.
    pub bytes: usize,
    /// The streams of one session that can be resumed: 128.
    pub streams_per_session: usize,
    /// The replay bytes of one session, besides its newest event: 4 MiB.
    pub replay_bytes_per_session: usize,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            records: 100_000,
            bytes: crate::limits::default_memory() / 2,
            streams_per_session: 128,
            replay_bytes_per_session: 4 << 20,
        }
    }
}

#[derive(Default)]
pub(super) struct MemoryLogs(Mutex<State>);

#[derive(Default)]
struct State {
    /// From least to most recently written.
    sessions: LinkedHashMap<Box<str>, Session>,
    bytes: usize,
}

#[derive(Default)]
struct Session {
    logs: VecDeque<Log>,
    bytes: usize,
    changed: Arc<Notify>,
}

struct Log {
    stream: u64,
    events: VecDeque<Bytes>,
    /// How many events were dropped from the front.
    evicted: u64,
    ended: bool,
    expires: Instant,
}

impl MemoryLogs {
    pub(super) fn open(&self, key: LogKey<'_>, lifetime: Duration, capacity: &Capacity) {
        let mut state = self.0.lock();
        if !state.sessions.contains_key(key.session) {
            state.sessions.insert(key.session.into(), Session::default());
        }
        state.change(key.session, capacity, |session| {
            let expires = Instant::now() + lifetime;
            if session.logs.len() >= capacity.streams_per_session {
                session.remove(session.logs.iter().position(|log| log.ended).unwrap_or(0));
            }
            session.logs.push_back(Log {
                stream: key.stream,
                events: VecDeque::new(),
                evicted: 0,
                ended: false,
                expires,
            });
            session.bytes += LOG_OVERHEAD;
        });
    }

    pub(super) fn append(
        &self,
        key: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        lifetime: Duration,
        capacity: &Capacity,
    ) {
        self.0.lock().change(key.session, capacity, |session| {
            let Some(log) = session.find(key.stream) else { return };
            // Copied, because an event may sit in a buffer several times its size.
            log.events.extend(events.iter().map(|event| Bytes::copy_from_slice(event)));
            log.ended = ends;
            log.expires = Instant::now() + lifetime;
            session.bytes += events.iter().map(weight).sum::<usize>();
            if let Some(newest) = events.last() {
                session.shrink_to(capacity.replay_bytes_per_session + weight(newest), key.stream);
            }
        });
    }

    pub(super) async fn read(&self, key: LogKey<'_>, after: u64) -> Replay {
        loop {
            let changed = {
                let mut state = self.0.lock();
                let Some(session) = state.sessions.get_mut(key.session) else {
                    return Replay::Lost;
                };
                match session.find(key.stream).map_or(Replay::Lost, |log| log.after(after)) {
                    Replay::Quiet => session.changed.clone().notified_owned(),
                    replay => return replay,
                }
            };
            changed.await;
        }
    }
}

impl State {
    /// Applies a change to a session, and then drops the sessions that have expired or do not fit.
    fn change(&mut self, name: &str, capacity: &Capacity, change: impl FnOnce(&mut Session)) {
        let Some(session) = self.sessions.to_back(name) else { return };
        self.bytes -= session.bytes;
        change(session);
        self.bytes += session.bytes;
        session.changed.notify_waiters();

        let now = Instant::now();
        while let Some((_, oldest)) = self.sessions.front() {
            if self.bytes <= capacity.bytes && oldest.logs.iter().rev().any(|log| log.expires > now)
            {
                break;
            }
            self.bytes -= oldest.bytes;
            oldest.changed.notify_waiters();
            self.sessions.pop_front();
        }
    }
}

impl Session {
    fn find(&mut self, stream: u64) -> Option<&mut Log> {
        self.logs
            .iter_mut()
            .rev()
            .find(|log| log.stream == stream)
            .filter(|log| log.expires > Instant::now())
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self
            .logs
            .remove(index)
            .map_or(0, |log| LOG_OVERHEAD + log.events.iter().map(weight).sum::<usize>());
    }

    /// Drops the oldest events, but never the newest of the stream that was just written.
    fn shrink_to(&mut self, bytes: usize, written: u64) {
        for log in &mut self.logs {
            while self.bytes > bytes && log.events.len() > usize::from(log.stream == written) {
                self.bytes -= log.events.pop_front().as_ref().map_or(0, weight);
                log.evicted += 1;
            }
        }
    }
}

impl Log {
    fn after(&self, position: u64) -> Replay {
        let skip = position.checked_sub(self.evicted).and_then(|skip| usize::try_from(skip).ok());
        let Some(skip) = skip.filter(|&skip| skip <= self.events.len()) else {
            return Replay::Lost;
        };
        let events: Vec<_> = self.events.range(skip..).take(EVENTS_PER_READ).cloned().collect();
        let ended = self.ended && skip + events.len() == self.events.len();
        if events.is_empty() && !ended { Replay::Quiet } else { Replay::Events { events, ended } }
    }
}

fn weight(event: &Bytes) -> usize {
    event.len() + EVENT_OVERHEAD
}
