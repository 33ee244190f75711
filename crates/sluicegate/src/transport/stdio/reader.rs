//! The threads that read, serve and write.

use super::descriptors::Streams;
use super::output::OutputQueue;
use crate::caller::Caller;
use crate::dispatch::{self, Outgoing, Received, Sender, ServerState};
use crate::error::{Explain, Result};
use crate::session::Session;
use crate::signals::Signal;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use sluicegate_wire::framing::{Framed, Framer, Framing};
use sluicegate_wire::json::Tape;
use sluicegate_wire::{Id, Replies};
use std::collections::VecDeque;
use std::io::{ErrorKind, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const READ_BYTES: usize = 64 << 10;
/// Replies are held back while more requests are at hand, up to this much.
const FLUSH_BYTES: usize = 32 << 10;
/// How long one message may occupy the reader before another thread takes over.
const TAKEOVER_AFTER: Duration = Duration::from_millis(10);
const MAX_READERS: usize = 512;

pub(super) struct StdioTransport {
    server: Arc<ServerState>,
    caller: Caller,
    session: Session,
    runtime: tokio::runtime::Handle,
    input: Mutex<Input>,
    pub(super) output: OutputQueue,
    /// Counts up as the reader begins and ends each piece of work, so it is odd while it is busy.
    turn: AtomicU64,
    readers: AtomicUsize,
    watchdog: OnceLock<Thread>,
    writer: OnceLock<Thread>,
    is_listening: AtomicBool,
    /// Cancellations that came while an earlier reader was still busy, each with its turn.
    early_cancellations: Mutex<VecDeque<(u64, Id)>>,
    /// The readers, and the exchanges that have moved to the runtime.
    pub(super) work: TaskTracker,
    /// Fires at the end of the input.
    pub(super) ended: CancellationToken,
}

struct Input {
    stream: Box<dyn Read + Send>,
    scratch: Vec<u8>,
    framer: Framer,
}

/// What a reader does next.
enum Work {
    Serve(Framed, Framing),
    Flush,
}

impl StdioTransport {
    pub(super) fn start(
        server: Arc<ServerState>,
        caller: Caller,
        streams: Streams,
    ) -> Result<Arc<Self>> {
        let framer = Framer::new(server.limits.message_bytes);
        let transport = Arc::new(Self {
            input: Mutex::new(Input {
                stream: streams.input,
                scratch: vec![0; READ_BYTES],
                framer,
            }),
            output: OutputQueue::new(streams.output),
            session: server.sessions.local(),
            runtime: tokio::runtime::Handle::current(),
            server,
            caller,
            turn: AtomicU64::new(0),
            readers: AtomicUsize::new(0),
            watchdog: OnceLock::new(),
            writer: OnceLock::new(),
            is_listening: AtomicBool::new(false),
            early_cancellations: Mutex::default(),
            work: TaskTracker::new(),
            ended: CancellationToken::new(),
        });
        transport.work.close();
        _ = transport.writer.set(transport.spawn("stdio-writer", |transport| {
            loop {
                thread::park();
                transport.output.flush();
            }
        })?);
        _ = transport
            .watchdog
            .set(transport.spawn("stdio-watchdog", |transport| transport.watch())?);
        transport.spawn_reader()?;
        Ok(transport)
    }

    /// Detached, because a thread that is blocked on a read must not keep the process alive.
    fn spawn(
        self: &Arc<Self>,
        name: &str,
        body: impl FnOnce(Arc<Self>) + Send + 'static,
    ) -> Result<Thread> {
        let transport = self.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(|| body(transport));
        Ok(spawned.explain("cannot start a thread")?.thread().clone())
    }

    fn spawn_reader(self: &Arc<Self>) -> Result<Thread> {
        let working = self.work.token();
        self.spawn("stdio-reader", |transport| {
            transport.readers.fetch_add(1, SeqCst);
            transport.read();
            transport.readers.fetch_sub(1, SeqCst);
            transport.wake(&transport.writer);
            drop(working);
        })
    }

    fn wake(&self, thread: &OnceLock<Thread>) {
        if let Some(thread) = thread.get() {
            thread.unpark();
        }
    }

    /// Completes when only the reader is left, waiting for input, and everything is written.
    pub(super) async fn settled(&self) {
        while self.work.len() > 1 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        self.output.flushed().await;
    }

    /// Returns at the end of the input, or when another reader has taken over.
    fn read(self: &Arc<Self>) {
        let (_runtime, mut session) = (self.runtime.enter(), self.session.clone());
        while let Some(work) = self.next_work() {
            let turn = self.turn.fetch_add(1, SeqCst) + 1;
            self.wake(&self.watchdog);
            match work {
                Work::Flush => self.output.flush(),
                Work::Serve(message, framing) => {
                    session.refresh();
                    self.serve(message, framing, &session, turn);
                }
            }
            if self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_err() {
                return;
            }
        }
        self.server.signals.abandon_questions(&session.id);
        self.ended.cancel();
    }

    fn next_work(&self) -> Option<Work> {
        let Input { stream, scratch, framer } = &mut *self.input.lock();
        loop {
            let backlog = self.output.backlog();
            if backlog > FLUSH_BYTES {
                if self.output.can_flush() {
                    return Some(Work::Flush);
                }
                self.output.block_until_room();
            }
            if let Some(message) = framer.next_message() {
                return Some(Work::Serve(message, framer.framing()));
            }
            if backlog > 0 && self.output.can_flush() {
                return Some(Work::Flush);
            }
            if framer.is_ended() {
                return None;
            }
            match stream.read(scratch) {
                Ok(length) => framer.feed(&scratch[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    crate::log::warn(format_args!("cannot read stdin: {error}"));
                    framer.feed(&[]);
                }
            }
        }
    }

    /// Starts another reader whenever one message has kept the current one busy for too long.
    fn watch(self: &Arc<Self>) {
        loop {
            let turn = self.turn.load(SeqCst);
            thread::sleep(TAKEOVER_AFTER);
            if turn.is_multiple_of(2) {
                if self.turn.load(SeqCst) == turn {
                    thread::park();
                }
            } else if self.readers.load(SeqCst) < MAX_READERS
                && self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_ok()
            {
                while let Err(error) = self.spawn_reader() {
                    crate::log::warn(format_args!("{error:?}"));
                    thread::sleep(Duration::from_secs(1));
                }
            }
        }
    }

    fn serve(self: &Arc<Self>, message: Framed, framing: Framing, session: &Session, turn: u64) {
        let server = &self.server;
        let bytes = match message {
            Ok(bytes) => bytes,
            Err(invalid) => return self.send_replies(Replies::One(invalid.into()), framing),
        };
        let mut tape = Tape::new();
        let incoming = match dispatch::parse(&mut tape, &bytes, &server.limits) {
            Ok(incoming) => incoming,
            Err(invalid) => return self.send_replies(Replies::One(invalid.into()), framing),
        };
        let is_handshake = incoming.handshake().is_some();
        let signals = dispatch::signals_in(&incoming, session);
        self.note_early_cancellations(turn, &signals);
        let sender =
            Sender { caller: &self.caller, session: Some(session), revision: session.revision() };
        let received = dispatch::receive(server, incoming, &sender);
        let cancelled = self.cancelled_since(turn);
        for request in cancelled.iter().cloned() {
            server.signals.deliver(Signal::Cancel { to: session.id.clone(), request });
        }
        match received {
            Received::Nothing => {}
            Received::Answered(Replies::One(reply))
                if reply.id.as_ref().is_some_and(|id| cancelled.contains(id)) => {}
            Received::Answered(replies) => self.send_replies(replies, framing),
            Received::Pending(exchange) => self.relay(exchange, framing),
        }
        for signal in signals {
            server.signals.deliver(signal);
        }
        if is_handshake
            && server.is_dynamic
            && !self.is_listening.swap(true, SeqCst)
            && let Ok(watcher) = session.watch()
        {
            self.relay(
                session.clone().notifications(watcher, None).map(Outgoing::Replayable),
                framing,
            );
        }
    }

    fn send_replies(&self, mut replies: Replies, framing: Framing) {
        // A gateway in front would turn such an error back into a status.
        for reply in
            replies.as_mut_slice().iter_mut().filter(|reply| reply.invites_repeated_write())
        {
            reply.embed_error(None);
        }
        self.output.queue(framing, |out| replies.write(out, &self.server.server_info));
    }

    /// A call can be cancelled only once it has been polled, which a slow one may not have been yet.
    fn note_early_cancellations(&self, turn: u64, signals: &[Signal]) {
        for signal in signals {
            if let Signal::Cancel { request, .. } = signal
                && self.readers.load(SeqCst) > 1
            {
                let mut early = self.early_cancellations.lock();
                early.truncate(MAX_READERS);
                early.push_front((turn, request.clone()));
            }
        }
    }

    /// The requests that later readers were asked to cancel while this one was busy.
    fn cancelled_since(&self, turn: u64) -> Vec<Id> {
        if self.turn.load(SeqCst) == turn {
            return Vec::new();
        }
        let early = self.early_cancellations.lock();
        early
            .iter()
            .filter(|(later, _)| *later > turn)
            .map(|(_, request)| request.clone())
            .collect()
    }

    /// Writes messages from a task on the runtime, as they come.
    fn relay(
        self: &Arc<Self>,
        messages: impl Stream<Item = Outgoing> + Send + 'static,
        framing: Framing,
    ) {
        let transport = self.clone();
        self.work.spawn(async move {
            let (mut messages, output) = (std::pin::pin!(messages), &transport.output);
            while let Some(message) = messages.next().await {
                match message {
                    Outgoing::Replayable(json) | Outgoing::Ephemeral(json) => {
                        output.queue(framing, |out| out.extend(json))
                    }
                    Outgoing::Replies(replies) => transport.send_replies(replies, framing),
                    Outgoing::Disconnect => {}
                }
                transport.wake(&transport.writer);
                if transport.ended.is_cancelled() {
                    transport.server.signals.abandon_questions(&transport.session.id);
                }
                output.room().await;
            }
        });
    }
}
