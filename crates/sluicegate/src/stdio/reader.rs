//! The threads that read, serve and write.

use super::descriptors::Streams;
use super::framing::{Framed, Framer, Framing};
use super::output::Output;
use crate::call::Caller;
use crate::error::{Explain, Result};
use crate::server::{Core, Signal};
use crate::session::{Received, Sender, Session, Step, receive};
use crate::wire::{self, Answer, Id, Tape};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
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
const PATIENCE: Duration = Duration::from_millis(10);
const MAX_READERS: usize = 512;

pub(super) struct Transport {
    core: Arc<Core>,
    caller: Caller,
    session: Session,
    runtime: tokio::runtime::Handle,
    input: Mutex<Input>,
    pub(super) output: Output,
    /// Counts up as the reader begins and ends each piece of work, so it is odd while it is busy.
    turn: AtomicU64,
    readers: AtomicUsize,
    watchdog: OnceLock<Thread>,
    writer: OnceLock<Thread>,
    is_listening: AtomicBool,
    /// Cancellations that came while an earlier reader was still busy, each with its turn.
    overtaking: Mutex<VecDeque<(u64, Id)>>,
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

enum Chore {
    Serve(Framed, Framing),
    Flush,
}

impl Transport {
    pub(super) fn start(core: Arc<Core>, caller: Caller, streams: Streams) -> Result<Arc<Self>> {
        let framer = Framer::new(core.limits.message_bytes);
        let (turn, readers, watchdog, writer, is_listening, overtaking, work, ended) =
            Default::default();
        let transport = Arc::new(Self {
            input: Mutex::new(Input {
                stream: streams.input,
                scratch: vec![0; READ_BYTES],
                framer,
            }),
            output: Output::new(streams.output),
            session: Session::local(),
            runtime: tokio::runtime::Handle::current(),
            core,
            caller,
            turn,
            readers,
            watchdog,
            writer,
            is_listening,
            overtaking,
            work,
            ended,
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
        thread.get().into_iter().for_each(Thread::unpark);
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
        while let Some(chore) = self.next_chore() {
            let turn = self.turn.fetch_add(1, SeqCst) + 1;
            self.wake(&self.watchdog);
            match chore {
                Chore::Flush => self.output.flush(),
                Chore::Serve(message, framing) => {
                    session.refresh();
                    self.serve(message, framing, &session, turn);
                }
            }
            if self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_err() {
                return;
            }
        }
        self.core.switchboard.abandon_questions(&session.id);
        self.ended.cancel();
    }

    fn next_chore(&self) -> Option<Chore> {
        let Input { stream, scratch, framer } = &mut *self.input.lock();
        loop {
            let backlog = self.output.backlog();
            if backlog > FLUSH_BYTES {
                if self.output.can_flush() {
                    return Some(Chore::Flush);
                }
                self.output.block_until_room();
            }
            if let Some(message) = framer.next() {
                return Some(Chore::Serve(message, framer.framing()));
            }
            if backlog > 0 && self.output.can_flush() {
                return Some(Chore::Flush);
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

    fn watch(self: &Arc<Self>) {
        loop {
            let turn = self.turn.load(SeqCst);
            thread::sleep(PATIENCE);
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
        let (core, limits) = (&self.core, &self.core.limits);
        let answer =
            |answer: Answer| self.output.queue(framing, |out| answer.write(out, &core.signature));
        let bytes = match message {
            Ok(bytes) => bytes,
            Err(invalid) => return answer(Answer::One(invalid.into())),
        };
        let mut tape = Tape::new();
        let incoming = match wire::parse(&mut tape, &bytes, limits.depth, limits.batch) {
            Ok(incoming) => incoming,
            Err(invalid) => return answer(Answer::One(invalid.into())),
        };
        let is_handshake = incoming.is_handshake();
        let sender =
            Sender { caller: &self.caller, session: Some(session), revision: session.revision() };
        let mut signals = Vec::new();
        let received = receive(core, incoming, &sender, &mut signals);
        self.note_overtaking(turn, &signals);
        let cancelled = self.cancelled_since(turn);
        for request in cancelled.iter().cloned() {
            core.switchboard.deliver(Signal::Cancel { to: session.id.clone(), request });
        }
        match received {
            Received::Nothing => {}
            Received::Answered(Answer::One(reply))
                if reply.id.as_ref().is_some_and(|id| cancelled.contains(id)) => {}
            Received::Answered(done) => answer(done),
            Received::Pending(exchange) => self.relay(exchange, framing),
        }
        signals.into_iter().for_each(|signal| core.switchboard.deliver(signal));
        if is_handshake
            && core.is_dynamic
            && !self.is_listening.swap(true, SeqCst)
            && let Ok(watcher) = core.watch()
        {
            self.relay(
                session.clone().notices(core.clone(), watcher, None).map(Step::Tracked),
                framing,
            );
        }
    }

    /// A call can be cancelled only once it has been polled, which a slow one may not have been yet.
    fn note_overtaking(&self, turn: u64, signals: &[Signal]) {
        for signal in signals {
            if let Signal::Cancel { request, .. } = signal
                && self.readers.load(SeqCst) > 1
            {
                let mut overtaking = self.overtaking.lock();
                overtaking.truncate(MAX_READERS);
                overtaking.push_front((turn, request.clone()));
            }
        }
    }

    fn cancelled_since(&self, turn: u64) -> Vec<Id> {
        if self.turn.load(SeqCst) == turn {
            return Vec::new();
        }
        self.overtaking
            .lock()
            .iter()
            .filter(|(later, _)| *later > turn)
            .map(|(_, request)| request.clone())
            .collect()
    }

    fn relay(self: &Arc<Self>, steps: impl Stream<Item = Step> + Send + 'static, framing: Framing) {
        let transport = self.clone();
        self.work.spawn(async move {
            let (mut steps, output) = (std::pin::pin!(steps), &transport.output);
            while let Some(step) = steps.next().await {
                match step {
                    Step::Tracked(json) | Step::Ephemeral(json) => {
                        output.queue(framing, |out| out.extend(json))
                    }
                    Step::Answer(answer) => {
                        output.queue(framing, |out| answer.write(out, &transport.core.signature))
                    }
                    Step::Disconnect => {}
                }
                transport.wake(&transport.writer);
                if transport.ended.is_cancelled() {
                    transport.core.switchboard.abandon_questions(&transport.session.id);
                }
                output.room().await;
            }
        });
    }
}
