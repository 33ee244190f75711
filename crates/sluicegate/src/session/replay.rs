//! Streams that outlive their connection.
//!
//! A writer task takes events from their source, appends the tracked ones to the store's log, and
//! only then offers them to the connection that opened the stream. It never waits for a reader.
//! A reader that fell behind, or came back with `Last-Event-ID`, follows the log instead.

use super::event_id::EventId;
use super::state::{Record, Session};
use crate::error::Result;
use crate::secret::random;
use crate::server::{Core, Watcher};
use crate::store::{LogKey, Replay};
use crate::wait::within;
use crate::wire::Id;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;

/// How long a stream can be resumed after it ends.
const RETENTION: Duration = Duration::from_mins(5);
/// How often a writer renews its log. One that misses a few renewals has died with its replica.
const RENEWAL: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_secs(15);
const EVENTS_PER_WRITE: usize = 64;
const WRITES_AHEAD_OF_READER: usize = 16;

pub(crate) enum Event {
    /// Has an id once it is in the log.
    Tracked(Option<EventId>, Bytes),
    Ephemeral(Bytes),
    /// The connection should close here.
    Disconnect,
    /// What came next is gone, and with it the answer to this request.
    Lost(Option<Id>),
}

/// One stream of a session, at a position.
#[derive(Clone)]
pub(crate) struct Stream {
    core: Arc<Core>,
    session: Session,
    pub(crate) at: EventId,
    /// Whether it is the session's stream of change notifications, rather than a call's.
    is_listener: bool,
}

/// The writer's end of the live connection.
pub(crate) struct Writer {
    stream: Stream,
    live: Option<mpsc::Sender<Write>>,
}

/// Some events, and whether they are the last.
type Write = (Vec<Event>, bool);

impl Stream {
    fn key(&self) -> LogKey<'_> {
        LogKey { session: &self.session.id, stream: self.at.stream }
    }

    pub(crate) async fn open(
        core: &Arc<Core>,
        session: &Session,
        request: Option<Id>,
    ) -> Result<Self> {
        let at = EventId::start(request.as_ref());
        let stream = Self { core: core.clone(), session: session.clone(), at, is_listener: false };
        core.store.open(stream.key(), LEASE).await?;
        Ok(stream)
    }

    /// The writer of a new stream, and the events for the connection that opened it.
    pub(crate) fn split(self) -> (Writer, impl stream::Stream<Item = Event> + use<>) {
        let (live, writes) = mpsc::channel(WRITES_AHEAD_OF_READER);
        let writer = Writer { stream: self.clone(), live: Some(live) };
        let events = stream::unfold(Some((self, Some(writes))), |state| async {
            let (mut stream, mut writes) = state?;
            let live = match &mut writes {
                Some(writes) => writes.recv().await,
                None => None,
            };
            let (events, is_last) = match live {
                Some(write) => write,
                None => stream.read().await,
            };
            let last_id = events.iter().rev().find_map(|event| {
                if let Event::Tracked(id, _) = event { id.clone() } else { None }
            });
            stream.at = last_id.unwrap_or(stream.at);
            Some((stream::iter(events), (!is_last).then_some((stream, writes))))
        });
        (writer, events.flatten())
    }

    /// Opens the session's stream of change notifications, which replaces any earlier one.
    pub(crate) async fn listen(
        core: &Arc<Core>,
        session: &Session,
        watcher: Watcher,
    ) -> Result<Opened> {
        let stream = Self { is_listener: true, ..Self::open(core, session, None).await? };
        let start = stream.at.clone();
        let replace = |record: &mut Record| {
            record.listener = Some(start.stream);
            Ok(())
        };
        session.update(core, replace).await?;
        let (writer, events) = stream.clone().split();
        let notices = session.clone().notices(core.clone(), watcher, Some(start.stream));
        let notices = notices
            .map(|json| Event::Tracked(None, json.into()))
            .take_until(core.switchboard.line(&session.id, None));
        let live = writer.live.as_ref().map(mpsc::Sender::downgrade);
        tokio::spawn(async move {
            // An abandoned log is left to expire rather than ended, so that resuming it catches up.
            tokio::select! {
                () = writer.write(notices) => {}
                () = stream.abandoned(live) => {}
            }
        });
        Ok(Opened::New(start, events.boxed()))
    }

    /// Keeps a listener's session alive, and completes when no one has read it for too long.
    async fn abandoned(&self, live: Option<mpsc::WeakSender<Write>>) {
        let (tick, mut away, mut visits) =
            (self.session.renewal(&self.core).min(RENEWAL), Duration::ZERO, 0);
        while away < RETENTION {
            tokio::time::sleep(tick).await;
            let is_live = live
                .as_ref()
                .and_then(mpsc::WeakSender::upgrade)
                .is_some_and(|live| !live.is_closed());
            away = match self.session.current(&self.core).await {
                Ok(Some(record)) if record.listener == Some(self.at.stream) => {
                    let was_visited =
                        std::mem::replace(&mut visits, record.visits) != record.visits;
                    if is_live || was_visited { Duration::ZERO } else { away + tick }
                }
                // It has been replaced, or the session is over. Nothing was lost, so it ends cleanly.
                Ok(_) => {
                    _ = self.core.store.append(self.key(), &[], true, RETENTION).await;
                    return;
                }
                Err(_) => away + tick,
            };
        }
    }

    /// The events after `last`.
    pub(crate) async fn resume(
        core: &Arc<Core>,
        session: &Session,
        last: EventId,
    ) -> Result<Opened> {
        let is_listener = session.record.listener == Some(last.stream);
        let stream = Self { core: core.clone(), session: session.clone(), at: last, is_listener };
        let opened = match core.store.read(stream.key(), stream.at.position, Duration::ZERO).await?
        {
            Replay::Lost => Opened::Lost,
            Replay::Events { events, .. } if events.is_empty() => Opened::Complete,
            _ => return Ok(Opened::Resumed(stream.split().1.boxed())),
        };
        // A notice says only that something changed, so announcing everything closes any gap.
        if is_listener {
            Self::listen(core, session, core.watch()?.behind()).await
        } else {
            Ok(opened)
        }
    }

    /// The next events in the log, and whether they are the last for this connection.
    async fn read(&self) -> Write {
        if self.is_listener {
            let visit = |record: &mut Record| {
                record.visits += 1;
                Ok(())
            };
            _ = self.session.update(&self.core, visit).await;
        }
        let read = self.core.store.read(self.key(), self.at.position, RENEWAL);
        // A call may still finish while the server drains, so only a listener leaves at once.
        let leaving = if self.is_listener { &self.core.stopping } else { &self.core.aborting };
        match leaving.run_until_cancelled(read).await {
            Some(Ok(Replay::Quiet)) => (Vec::new(), false),
            Some(Ok(Replay::Events { events, ended })) => {
                let ids = (self.at.position + 1..).map(|position| self.at.at(position));
                (ids.zip(events).map(|(id, data)| Event::Tracked(Some(id), data)).collect(), ended)
            }
            Some(Ok(Replay::Lost)) if !self.is_listener => {
                (vec![Event::Lost(self.at.request())], true)
            }
            // The client resumes, on another replica or when the store is back.
            Some(Ok(Replay::Lost) | Err(_)) | None => (Vec::new(), true),
        }
    }
}

pub(crate) enum Opened {
    New(EventId, stream::BoxStream<'static, Event>),
    Resumed(stream::BoxStream<'static, Event>),
    /// The client has had every event of a stream that has ended.
    Complete,
    /// The stream is unknown, or events that the client missed are gone.
    Lost,
}

impl Writer {
    /// Runs until the source ends.
    pub(crate) async fn write(mut self, source: impl stream::Stream<Item = Event>) {
        let mut source = pin!(source.fuse());
        while !source.is_done() {
            let mut events = Vec::from_iter(within(RENEWAL, source.next()).await.flatten());
            let ready = std::iter::from_fn(|| source.next().now_or_never().flatten());
            events.extend(ready.take(EVENTS_PER_WRITE));
            self.append(events, source.is_done()).await;
        }
    }

    async fn append(&mut self, mut events: Vec<Event>, is_last: bool) {
        let mut tracked = Vec::new();
        for event in &mut events {
            if let Event::Tracked(id, data) = event {
                self.stream.at.position += 1;
                *id = Some(self.stream.at.clone());
                tracked.push(data.clone());
            }
        }
        let lifetime = if is_last { RETENTION } else { LEASE };
        if let Err(error) =
            self.stream.core.store.append(self.stream.key(), &tracked, is_last, lifetime).await
        {
            // Later events would be misnumbered in the log, so they go under a key that has none.
            crate::log::warn(format_args!("a stream can no longer be resumed: {error:?}"));
            self.stream.at.stream = u64::from_le_bytes(random());
        }
        if self.live.as_ref().is_some_and(|live| live.try_send((events, is_last)).is_err()) {
            self.live = None;
        }
    }
}
