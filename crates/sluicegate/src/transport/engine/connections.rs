//! The table of a listener's open connections. It limits their number and memory, and evicts an
//! idle one to make room for a new one.

use crate::budget::{Permit, Pool};
use crate::caller::CallerKey;
use crate::limits::Limits;
use crate::system::raise_file_limit;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

/// The limit on a request's head: its request line and headers.
pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
/// Roughly the memory of an open connection, with hyper's initial buffers.
const CONNECTION_BYTES: usize = 24 << 10;
/// How much of that is hyper's first read buffer.
const FIRST_BUFFER_BYTES: usize = 8 << 10;
/// Below this many connections, none is evicted to save memory, as that would free too little.
const FEW_CONNECTIONS: usize = 256;
/// How many of the oldest connections are searched for an idle one.
const EVICTION_CANDIDATES: usize = 64;
/// Descriptors for everything but connections: the log, the store, files.
const SPARE_FILES: usize = 64;

const HEAD_TOO_LARGE: &[u8] =
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
pub(super) const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Counts the requests of one connection, for its timeouts and for eviction.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) begun: AtomicUsize,
    pub(super) ended: AtomicUsize,
    /// How many response bodies wait for hyper to poll them. An HTTP/2 client can stall one through
    /// flow control, without ever blocking the socket.
    pub(super) awaiting_poll: AtomicUsize,
    /// Whether the client may still be sending a body that was refused.
    pub(super) may_have_unread_body: AtomicBool,
    /// Fires at shutdown, or when the connection is evicted.
    pub(super) closing: CancellationToken,
}

impl Activity {
    /// Whether the connection has never sent a request.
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
    /// In order of eviction. A connection joins at the back, and returns there if it is found in
    /// use.
    by_age: LinkedHashMap<u64, Candidate>,
    /// How many each address has.
    counts: HashMap<CallerKey, usize>,
}

struct Candidate {
    address: CallerKey,
    activity: Arc<Activity>,
    /// Its count of requests at the last search. If that has grown since, it is in use.
    begun: usize,
}

/// One connection's entry in the table, and its memory. Dropping it releases both.
pub(super) struct Connection {
    connections: Arc<Connections>,
    number: u64,
    address: CallerKey,
    pub(super) activity: Arc<Activity>,
    _memory: Permit,
    /// Counts the read buffer's growth past its initial size, against the client's address.
    buffer: Permit,
}

impl Connections {
    /// Also raises the limit on open files. Connections get half of them, and upstreams the rest.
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

    /// Adds a connection. Returns `None` if there is no room, and no idle one to evict.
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
        let address = CallerKey::of_address(address);
        *open.counts.entry(address).or_default() += 1;
        open.by_age.insert(number, Candidate { address, activity: activity.clone(), begun: 0 });
        Some(Connection {
            connections: self.clone(),
            number,
            address,
            activity,
            // This counts against no caller: none is known yet, and a proxy's clients all have one
            // address.
            _memory: self.memory.force(CallerKey::CONNECTIONS, CONNECTION_BYTES),
            buffer: self.memory.permit(address),
        })
    }
}

impl OpenConnections {
    /// Closes an old connection that has never sent a request, or else one that has been idle since
    /// the last search. It spares addresses that have fewer than most. Returns whether it found one.
    fn evict_one(&mut self) -> bool {
        let average = self.by_age.len() / self.counts.len().max(1);
        let is_heavy = |it: &Candidate| self.counts.get(&it.address) >= Some(&average);
        let oldest = || self.by_age.iter().take(EVICTION_CANDIDATES).filter(|(_, it)| is_heavy(it));
        let is_idle = |it: &Candidate| {
            [&it.activity.begun, &it.activity.ended].map(|count| count.load(Relaxed))
                == [it.begun; 2]
        };
        let victim = (oldest().find(|(_, candidate)| candidate.activity.is_unused()))
            .or_else(|| oldest().find(|(_, candidate)| is_idle(candidate)))
            .map(|(&number, _)| number);
        // Those before the victim move to the back, so that the next search sees others.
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
    /// How many of `wanted` bytes the memory budget allows to be read now.
    pub(super) fn read_allowance(&mut self, wanted: usize) -> usize {
        if self.reserve_buffer(wanted) { wanted } else { FIRST_BUFFER_BYTES + self.buffer.amount() }
    }

    /// Reserves memory for an unfinished head of `bytes`. The error is the response that refuses
    /// it.
    pub(super) fn admit_head(&mut self, bytes: usize) -> Result<(), &'static [u8]> {
        if bytes > MAX_HEAD_BYTES {
            return Err(HEAD_TOO_LARGE);
        }
        // The buffer doubles as it fills.
        if self.reserve_buffer(2 * bytes) { Ok(()) } else { Err(BUSY) }
    }

    /// Reserves memory for a read buffer of `bytes`, and says whether the budget had room.
    fn reserve_buffer(&mut self, bytes: usize) -> bool {
        self.buffer.try_grow(bytes.saturating_sub(FIRST_BUFFER_BYTES + self.buffer.amount()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut open = self.connections.open.lock();
        open.by_age.remove(&self.number);
        match open.counts.get_mut(&self.address) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = open.counts.remove(&self.address),
        }
    }
}
