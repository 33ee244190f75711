//! The operator's log: `tracing` if the program set that up, and otherwise stderr, so that the
//! cause of a failure is never lost.

use parking_lot::{Condvar, Mutex};
use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::Once;
use std::time::{Duration, Instant};
use tracing::subscriber::NoSubscriber;

/// How much may wait for a stderr that nobody reads. Later lines are dropped, and counted.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// How long a process that is ending waits for its last lines.
const FLUSH_TIME: Duration = Duration::from_millis(500);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { bytes: Vec::new(), dropped: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    bytes: Vec<u8>,
    dropped: u64,
    is_writing: bool,
}

/// Standard error, behind a queue, so that a reader who stalls never stalls a call.
///
/// Each write should be whole lines. If 4 MiB are waiting, it is dropped, and the log later says how
/// many were. Give it to a `tracing` subscriber as `.with_writer(|| Stderr)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stderr;

impl Stderr {
    /// Waits up to half a second for the queue to be written. A server does this as it stops.
    pub fn drain() {
        let mut queue = QUEUE.lock();
        CHANGED.wait_while_for(&mut queue, |it| it.is_writing || !it.bytes.is_empty(), FLUSH_TIME);
    }
}

impl Write for Stderr {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        static WRITER: Once = Once::new();
        WRITER.call_once(|| _ = std::thread::Builder::new().name("log".into()).spawn(write_queue));
        let mut queue = QUEUE.lock();
        if queue.bytes.len() + lines.len() > MAX_QUEUED_BYTES {
            queue.dropped += 1;
        } else {
            queue.bytes.extend_from_slice(lines);
        }
        CHANGED.notify_all();
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_queue() {
    loop {
        let mut queue = QUEUE.lock();
        queue.is_writing = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.bytes.is_empty());
        queue.is_writing = true;
        let mut bytes = std::mem::take(&mut queue.bytes);
        if let dropped @ 1.. = std::mem::take(&mut queue.dropped) {
            _ = writeln!(bytes, "sluicegate: {dropped} lines were dropped, as stderr was not read");
        }
        drop(queue);
        _ = io::stderr().write_all(&bytes);
        // Lines that come close together then share one system call.
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn warn(message: Arguments<'_>) {
    // Messages quote clients and upstreams, which must not forge lines or drive a terminal.
    let line = message.to_string().replace(char::is_control, " ");
    if tracing::dispatcher::get_default(|dispatcher| dispatcher.is::<NoSubscriber>()) {
        announce(format_args!("sluicegate: {line}"));
    } else {
        tracing::warn!("{line}");
    }
}

/// Writes a line for the person who started the server.
pub(crate) fn announce(message: Arguments<'_>) {
    _ = Stderr.write(format!("{message}\n").as_bytes());
}

/// For what a stranger can cause at will: at most one line a second, which counts the rest.
#[derive(Default)]
pub(crate) struct ThrottledLog(Mutex<Throttle>);

#[derive(Default)]
struct Throttle {
    last_line: Option<Instant>,
    skipped: u64,
}

impl ThrottledLog {
    pub(crate) fn warn(&self, message: Arguments<'_>) {
        let mut throttle = self.0.lock();
        if throttle.last_line.is_some_and(|last| last.elapsed().as_secs() == 0) {
            throttle.skipped += 1;
            return;
        }
        throttle.last_line = Some(Instant::now());
        match std::mem::take(&mut throttle.skipped) {
            0 => warn(message),
            skipped => warn(format_args!("{message} ({skipped} more since the last line)")),
        }
    }
}
