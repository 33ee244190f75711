//! Streams that outlive their connection.
//!
//! A writer task takes events from their source, appends the replayable ones to the store's log,
//! and only then offers them to the connection that opened the stream. It never waits for a reader.
//! A reader that fell behind, or came back with `Last-Event-ID`, follows the log instead.

use super::event_id::EventId;
use super::record::SessionRecord;
use super::state::Session;
use crate::error::Result;
use crate::secret::random;
use crate::signals::Awaited;
use crate::store::{LogKey, Replay, Store};
use crate::subscriptions::Watcher;
use crate::time::within;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use sluicegate_wire::Id;
use std::pin::pin;
use std::time::Duration;
use tokio::sync::mpsc;

/// How long a stream can be resumed after it ends.
const RETENTION: Duration = Duration::from_mins(5);
/// How often a writer renews its log. One that misses a few renewals has died with its replica.
const RENEWAL: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_secs(15);
/// How long change notifications are logged for a client that has left. One that comes back later
/// is told that everything has changed.
const LISTENER_PATIENCE: Duration = Duration::from_secs(10);
const EVENTS_PER_BATCH: usize = 64;
const BATCHES_AHEAD_OF_READER: usize = 16;

pub(crate) enum StreamEvent {
    /// A message that the client must not miss. It has an id once it is in the log.
    Replayable(Option<EventId>, Bytes),
    /// A message that is not worth keeping.
    Ephemeral(Bytes),
    /// The connection should close here.
    Disconnect,
    /// What came next is gone, and with it the answer to this request.
    Lost(Option<Id>),
}

/// What a GET request finds.
pub(crate) enum Opened {
    New(EventId, BoxStream<'static, StreamEvent>),
    Resumed(BoxStream<'static, StreamEvent>),
    /// The client has had every event of a stream that has ended.
    Complete,
    /// The stream is unknown, or events that the client missed are gone.
    Lost,
}

/// One stream of a session, at a position.
#[derive(Clone)]
pub(crate) struct ResumableStream {
    session: Session,
    pub(crate) at: EventId,
    /// Whether it is the session's stream of change notifications, rather than a call's.
    is_listener: bool,
}

/// Writes a stream's events to its log, and to the connection that opened it.
pub(crate) struct StreamWriter {
    stream: ResumableStream,
    /// Is `None` once that connection has closed or fallen behind.
    connection: Option<mpsc::Sender<Batch>>,
    /// Is cleared once the log has missed an event.
    has_log: bool,
}

/// Tells whether the connection that opened a stream is still reading it.
pub(crate) struct ConnectionProbe(Option<mpsc::WeakSender<Batch>>);

struct Batch {
    events: Vec<StreamEvent>,
    is_last: bool,
}

impl ResumableStream {
    /// Starts the stream of a call. The call may have written by now, so a store that is down does
    /// not fail it: the stream then only cannot be resumed.
    pub(crate) async fn open(session: &Session, request: Option<Id>) -> Self {
        let stream = Self {
            session: session.clone(),
            at: EventId::start(request.as_ref()),
            is_listener: false,
        };
        if let Err(error) = stream.store().open(stream.key(), LEASE).await {
            crate::log::warn(format_args!("a stream cannot be resumed: {error:?}"));
        }
        stream
    }

    /// The writer of a new stream, and the events for the connection that opened it.
    pub(crate) fn split(self) -> (StreamWriter, BoxStream<'static, StreamEvent>) {
        let (connection, batches) = mpsc::channel(BATCHES_AHEAD_OF_READER);
        let writer =
            StreamWriter { stream: self.clone(), connection: Some(connection), has_log: true };
        let batches = stream::unfold(Some((self, batches)), async |state| {
            let (mut stream, mut batches) = state?;
            let batch = match batches.recv().await {
                Some(batch) => batch,
                None => stream.read_log().await,
            };
            for event in &batch.events {
                if let StreamEvent::Replayable(Some(id), _) = event {
                    stream.at = id.clone();
                }
            }
            Some((stream::iter(batch.events), (!batch.is_last).then_some((stream, batches))))
        });
        (writer, batches.flatten().boxed())
    }

    /// Opens the session's stream of change notifications, which replaces any earlier one.
    pub(crate) async fn listen(session: &Session, watcher: Watcher) -> Result<Opened> {
        let stream = Self { is_listener: true, ..Self::open(session, None).await };
        let start = stream.at.clone();
        let replace = |record: &mut SessionRecord| {
            record.listener = Some(start.stream);
            Ok(())
        };
        session.update(replace).await?;
        let (writer, events) = stream.clone().split();
        let notifications = session.clone().notifications(watcher, Some(start.stream));
        let mut ended = session.sessions.signals.waiter(&session.id, Awaited::Nothing);
        tokio::spawn(async move {
            let source = notifications.map(|json| StreamEvent::Replayable(None, json.into()));
            let probe = writer.probe();
            // An abandoned log is left to expire rather than ended, so that resuming it catches up.
            tokio::select! {
                () = writer.write(source.take_until(ended.wait())) => {}
                () = stream.abandoned(probe) => {}
            }
        });
        Ok(Opened::New(start, events))
    }

    /// The events after `last`.
    pub(crate) async fn resume(session: &Session, last: EventId) -> Result<Opened> {
        let is_listener = session.record.listener == Some(last.stream);
        let stream = Self { session: session.clone(), at: last, is_listener };
        let opened =
            match stream.store().read(stream.key(), stream.at.position, Duration::ZERO).await? {
                Replay::Lost => Opened::Lost,
                Replay::Events { events, .. } if events.is_empty() => Opened::Complete,
                _ => return Ok(Opened::Resumed(stream.split().1)),
            };
        // A notification says only that something changed, so announcing everything closes any gap.
        if is_listener {
            Self::listen(session, session.watch()?.after_a_gap()).await
        } else {
            Ok(opened)
        }
    }

    /// Keeps a listener's session alive, and completes when no one has read the stream for too long.
    async fn abandoned(&self, connection: ConnectionProbe) {
        let tick = self.session.renewal_interval().min(RENEWAL);
        let (mut unread_for, mut visits) = (Duration::ZERO, 0);
        while unread_for < LISTENER_PATIENCE {
            tokio::time::sleep(tick).await;
            let was_visited = match self.session.current().await {
                Ok(Some(record)) if record.listener == Some(self.at.stream) => {
                    std::mem::replace(&mut visits, record.visits) != record.visits
                }
                // It has been replaced, or the session is over. Nothing was lost, so it ends cleanly.
                Ok(_) => {
                    _ = self.store().append(self.key(), &[], true, RETENTION).await;
                    return;
                }
                Err(_) => false,
            };
            unread_for = if was_visited || connection.is_open() {
                Duration::ZERO
            } else {
                unread_for + tick
            };
        }
    }

    /// The next events in the log, and whether they are the last for this connection.
    async fn read_log(&self) -> Batch {
        if self.is_listener {
            let visit = |record: &mut SessionRecord| {
                record.visits += 1;
                Ok(())
            };
            _ = self.session.update(visit).await;
        }
        // A call may still finish while the server drains, so only a listener leaves at once.
        let shutdown = &self.session.sessions.shutdown;
        let leaving = if self.is_listener { &shutdown.stopping } else { &shutdown.aborting };
        match leaving
            .run_until_cancelled(self.store().read(self.key(), self.at.position, RENEWAL))
            .await
        {
            Some(Ok(Replay::Quiet)) => Batch { events: Vec::new(), is_last: false },
            Some(Ok(Replay::Events { events, ended })) => {
                let ids = (self.at.position + 1..).map(|position| Some(self.at.at(position)));
                let events = ids.zip(events).map(|(id, json)| StreamEvent::Replayable(id, json));
                Batch { events: events.collect(), is_last: ended }
            }
            Some(Ok(Replay::Lost)) if !self.is_listener => {
                Batch { events: vec![StreamEvent::Lost(self.at.request())], is_last: true }
            }
            // The client resumes, on another replica or when the store is back.
            Some(Ok(Replay::Lost) | Err(_)) | None => Batch { events: Vec::new(), is_last: true },
        }
    }

    fn store(&self) -> &dyn Store {
        self.session.sessions.storage.store()
    }

    fn key(&self) -> LogKey<'_> {
        LogKey { session: &self.session.id, stream: self.at.stream }
    }
}

impl ConnectionProbe {
    pub(crate) fn is_open(&self) -> bool {
        self.0
            .as_ref()
            .and_then(mpsc::WeakSender::upgrade)
            .is_some_and(|sender| !sender.is_closed())
    }
}

impl StreamWriter {
    pub(crate) fn probe(&self) -> ConnectionProbe {
        ConnectionProbe(self.connection.as_ref().map(mpsc::Sender::downgrade))
    }

    /// Runs until the source ends.
    pub(crate) async fn write(mut self, source: impl Stream<Item = StreamEvent>) {
        let mut source = pin!(source.fuse());
        while !source.is_done() {
            let mut events = Vec::from_iter(within(RENEWAL, source.next()).await.flatten());
            let ready = std::iter::from_fn(|| source.next().now_or_never().flatten());
            events.extend(ready.take(EVENTS_PER_BATCH));
            self.append(Batch { events, is_last: source.is_done() }).await;
        }
    }

    async fn append(&mut self, mut batch: Batch) {
        let mut replayable = Vec::new();
        for event in &mut batch.events {
            if let StreamEvent::Replayable(id, json) = event {
                self.stream.at.position += 1;
                *id = Some(self.stream.at.clone());
                replayable.push(json.clone());
            }
        }
        let lifetime = if batch.is_last { RETENTION } else { LEASE };
        let (store, log) = (self.stream.store(), self.stream.key());
        if self.has_log
            && let Err(error) = store.append(log, &replayable, batch.is_last, lifetime).await
        {
            error.log("a stream can no longer be resumed");
            self.has_log = false;
            // Later events get the ids of a stream that has no log, so resuming from one fails.
            self.stream.at.stream = u64::from_le_bytes(random());
        }
        if self.connection.as_ref().is_some_and(|connection| connection.try_send(batch).is_err()) {
            self.connection = None;
        }
    }
}
