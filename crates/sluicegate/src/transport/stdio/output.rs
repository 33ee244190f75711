//! Writes whole frames from any thread, many to a system call.

use parking_lot::Mutex;
use sluicegate_wire::framing::Framing;
use std::io::Write;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// What may wait for a client that is not reading, before the server stops taking requests.
const MAX_BACKLOG: usize = 32 << 20;
/// A buffer that grew past this is given back after use.
const KEPT_CAPACITY: usize = 1 << 20;
/// Only a client that has stalled makes anyone wait here, so polling is enough.
const RECHECK: Duration = Duration::from_millis(2);

pub(super) struct OutputQueue {
    queued: Mutex<Vec<u8>>,
    sink: Mutex<Sink>,
    /// Fires when the client has closed its end.
    pub(super) broken: CancellationToken,
}

struct Sink {
    stream: Box<dyn Write + Send>,
    writing: Vec<u8>,
}

impl OutputQueue {
    pub(super) fn new(stream: Box<dyn Write + Send>) -> Self {
        Self {
            queued: Mutex::default(),
            sink: Mutex::new(Sink { stream, writing: Vec::new() }),
            broken: CancellationToken::new(),
        }
    }

    pub(super) fn queue(&self, framing: Framing, write: impl FnOnce(&mut Vec<u8>)) {
        let mut queued = self.queued.lock();
        let start = queued.len();
        write(&mut queued);
        framing.wrap(&mut queued, start);
    }

    pub(super) fn backlog(&self) -> usize {
        self.queued.lock().len()
    }

    /// Whether a flush now would write anything.
    pub(super) fn can_flush(&self) -> bool {
        !self.sink.is_locked()
    }

    /// Writes the queue, and may block. If another thread is writing, that one sees to the rest.
    pub(super) fn flush(&self) {
        while self.backlog() > 0 {
            let Some(mut sink) = self.sink.try_lock() else { return };
            let Sink { stream, writing } = &mut *sink;
            std::mem::swap(writing, &mut self.queued.lock());
            if stream.write_all(writing).and_then(|()| stream.flush()).is_err() {
                self.broken.cancel();
            }
            writing.clear();
            writing.shrink_to(KEPT_CAPACITY);
        }
    }

    pub(super) fn block_until_room(&self) {
        while self.backlog() > MAX_BACKLOG {
            std::thread::sleep(RECHECK);
        }
    }

    pub(super) async fn room(&self) {
        while self.backlog() > MAX_BACKLOG {
            tokio::time::sleep(RECHECK).await;
        }
    }

    pub(super) async fn flushed(&self) {
        while self.backlog() > 0 || self.sink.is_locked() {
            tokio::time::sleep(RECHECK).await;
        }
    }
}
