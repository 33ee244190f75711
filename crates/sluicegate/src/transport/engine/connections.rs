//! The open connections of a listener: what they may hold, and which gives way to a new one.

use crate::budget::{Permit, Pool};
use crate::caller::CallerKey;
use crate::limits::Limits;
use crate::system::raise_file_limit;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
/// Roughly what an open connection holds, with the buffers that hyper starts it with.
const CONNECTION_BYTES: usize = 24 << 10;
/// How much of that is hyper's first read buffer.
const FIRST_BUFFER_BYTES: usize = 8 << 10;
/// Below this many, connections are not what memory is short for, and none gives way.
const FEW_CONNECTIONS: usize = 256;
/// How many of the oldest connections are looked at for one that is idle.
const EVICTION_CANDIDATES: usize = 64;
/// Descriptors for everything but connections: the log, the store, files.
const SPARE_FILES: usize = 64;

const HEAD_TOO_LARGE: &[u8] =
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
pub(super) const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The requests on one connection.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) begun: AtomicUsize,
    pub(super) ended: AtomicUsize,
    /// The responses that hyper is taking nothing from. On HTTP/2 the client can cause that.
    pub(super) held_back: AtomicUsize,
    /// Whether the client may still be sending a body that was refused.
    pub(super) may_have_unread_body: AtomicBool,
    /// Fires at a shutdown, or when the connection must make room for another.
    pub(super) closing: CancellationToken,
}

impl Activity {
    pub(super) fn is_unused(&self) -> bool {
        self.begun.load(Relaxed) == 0
    }
}

pub(super) struct Connections {
    limit: usize,
    memory: Arc<Pool>,
    open: Mutex<OpenConnections>,
}

#[derive(Default)]
struct OpenConnections {
    next_number: u64,
    /// From the one that was opened, or last seen in use, longest ago.
    by_age: LinkedHashMap<u64, Candidate>,
}

struct Candidate {
    activity: Arc<Activity>,
    /// How many requests had begun when it was last looked at.
    begun: usize,
}

/// One open connection's place in the table, and its memory.
pub(super) struct Connection {
    connections: Arc<Connections>,
    number: u64,
    pub(super) activity: Arc<Activity>,
    _memory: Permit,
    /// What its read buffer has grown by.
    buffer: Permit,
}

impl Connections {
    /// Raises the limit on open files. Half of them are left for requests to upstreams.
    pub(super) fn new(limits: &Limits, memory: Arc<Pool>) -> Arc<Self> {
        let wanted = limits.connections.saturating_mul(2).saturating_add(SPARE_FILES);
        let files = raise_file_limit(wanted as u64)
            .and_then(|files| usize::try_from(files).ok())
            .unwrap_or(wanted);
        let limit = limits.connections.min(files.saturating_sub(SPARE_FILES) / 2).max(1);
        if limit < limits.connections.min(limits.memory / CONNECTION_BYTES / 4) {
            crate::log::warn(format_args!(
                "the limit of {files} open files allows {limit} connections; raise it with ulimit -n or LimitNOFILE"
            ));
        }
        Arc::new(Self { limit, memory, open: Mutex::default() })
    }

    /// `None` if there is no room, and no other connection is idle.
    pub(super) fn admit(
        self: &Arc<Self>,
        address: Option<IpAddr>,
        closing: CancellationToken,
    ) -> Option<Connection> {
        let mut open = self.open.lock();
        let count = open.by_age.len();
        let is_short_of_memory =
            count >= FEW_CONNECTIONS && !self.memory.is_open_to_all(CONNECTION_BYTES);
        if count >= self.limit || is_short_of_memory {
            let must_make_room = count >= self.limit || self.memory.is_exhausted();
            if !open.evict_one() && must_make_room {
                return None;
            }
        }
        let activity = Arc::new(Activity { closing, ..Activity::default() });
        let number = open.next_number;
        open.next_number += 1;
        open.by_age.insert(number, Candidate { activity: activity.clone(), begun: 0 });
        Some(Connection {
            connections: self.clone(),
            number,
            activity,
            // Nobody knows yet who is calling, and behind a proxy everyone has one address.
            _memory: self.memory.force(CallerKey::CONNECTIONS, CONNECTION_BYTES),
            buffer: self.memory.permit(CallerKey::of_address(address)),
        })
    }
}

impl OpenConnections {
    /// Closes an old connection that has never sent a request, or else one that has not lately.
    fn evict_one(&mut self) -> bool {
        let oldest = || self.by_age.iter().take(EVICTION_CANDIDATES);
        let is_idle = |it: &Candidate| {
            [&it.activity.begun, &it.activity.ended].map(|count| count.load(Relaxed))
                == [it.begun; 2]
        };
        let victim = (oldest().find(|(_, candidate)| candidate.activity.is_unused()))
            .or_else(|| oldest().find(|(_, candidate)| is_idle(candidate)))
            .map(|(&number, _)| number);
        // Those that were passed over are in use, and go to the back.
        for _ in 0..EVICTION_CANDIDATES.min(self.by_age.len()) {
            let Some((number, mut candidate)) = self.by_age.pop_front() else { break };
            if Some(number) == victim {
                candidate.activity.closing.cancel();
                return true;
            }
            candidate.begun = candidate.activity.begun.load(Relaxed);
            self.by_age.insert(number, candidate);
        }
        false
    }
}

impl Connection {
    /// How many bytes may be read into a buffer that has room for `wanted`.
    pub(super) fn read_allowance(&mut self, wanted: usize) -> usize {
        if self.cover(wanted) { wanted } else { FIRST_BUFFER_BYTES + self.buffer.amount() }
    }

    /// Counts an unfinished head of `bytes`, or returns the response that refuses it.
    pub(super) fn admit_head(&mut self, bytes: usize) -> Result<(), &'static [u8]> {
        if bytes > MAX_HEAD_BYTES {
            return Err(HEAD_TOO_LARGE);
        }
        // The buffer doubles as it fills.
        if self.cover(2 * bytes) { Ok(()) } else { Err(BUSY) }
    }

    fn cover(&mut self, bytes: usize) -> bool {
        self.buffer.try_grow(bytes.saturating_sub(FIRST_BUFFER_BYTES + self.buffer.amount()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.connections.open.lock().by_age.remove(&self.number);
    }
}
