//! Creating, finding, changing and ending sessions.

use super::record::SessionRecord;
use crate::auth::Owner;
use crate::budget::RecordLedger;
use crate::caller::CallerKey;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::secret::unguessable_id;
use crate::shutdown::Shutdown;
use crate::signals::{Recipient, Signal, SignalRouter};
use crate::store::{Storage, Table, is_full};
use crate::subscriber::Subscriber;
use crate::subscriptions::{Subscriptions, Watcher};
use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hashlink::LruCache;
use parking_lot::Mutex;
use sluicegate_wire::{Revision, RpcError};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const DECODED_RECORDS_KEPT: usize = 256;

/// What all the sessions of a server share.
pub(crate) struct Sessions {
    pub(super) storage: Storage,
    pub(super) signals: Arc<SignalRouter>,
    pub(super) subscriptions: Subscriptions,
    pub(super) shutdown: Shutdown,
    idle_time: Duration,
    ledger: Mutex<RecordLedger>,
    /// Records by their stored bytes, so that each request of a session need not decode them again.
    decoded: Mutex<LruCache<Bytes, Arc<SessionRecord>>>,
}

/// One session, as one request sees it.
#[derive(Clone)]
pub(crate) struct Session {
    pub(super) sessions: Arc<Sessions>,
    pub(crate) id: Recipient,
    /// The record as it was when this request began.
    pub(crate) record: Arc<SessionRecord>,
    /// Whose share it counts against.
    pub(crate) share: CallerKey,
    /// On stdio the process is the session, so the record lives here and not in the store.
    local: Option<Arc<ArcSwap<SessionRecord>>>,
}

impl Sessions {
    pub(crate) fn new(
        storage: Storage,
        signals: Arc<SignalRouter>,
        subscriptions: Subscriptions,
        shutdown: Shutdown,
        limits: &Limits,
    ) -> Self {
        let ledger = Mutex::new(RecordLedger::new(limits.stored_bytes(), limits.session_idle));
        let (decoded, idle_time) =
            (LruCache::new(DECODED_RECORDS_KEPT).into(), limits.session_idle);
        Self { storage, signals, subscriptions, shutdown, idle_time, ledger, decoded }
    }

    /// The session of a stdio process.
    pub(crate) fn local(self: &Arc<Self>) -> Session {
        let session = self.session(
            unguessable_id().into(),
            SessionRecord::uninitialized().into(),
            CallerKey::ANONYMOUS,
        );
        Session { local: Some(Arc::new(ArcSwap::new(session.record.clone()))), ..session }
    }

    pub(crate) async fn create(
        self: &Arc<Self>,
        record: SessionRecord,
        share: CallerKey,
    ) -> Result<Session> {
        let (id, stored) = (Recipient::from(unguessable_id()), self.storage.encode(&record));
        let store = self.storage.store();
        let create = || store.create(Table::SESSIONS, &id, stored.clone(), Some(self.idle_time));
        // The store may hold less than the ledger allows.
        if let Err(error) = create().await {
            let evicted = is_full(&error).then(|| self.ledger.lock().evict()).flatten();
            store.take(Table::SESSIONS, &evicted.ok_or(error)?).await?;
            create().await?;
        }
        self.count(share, &id, stored.len()).await?;
        Ok(self.session(id, record.into(), share))
    }

    /// Another caller's session looks like one that does not exist. One that began anonymously
    /// passes to its client when that signs in.
    pub(crate) async fn load(
        self: &Arc<Self>,
        id: &str,
        owner: Owner,
        share: CallerKey,
    ) -> Result<Option<Session>> {
        let mut record = self.fetch(id).await?;
        if !owner.is_anonymous() && record.as_ref().is_some_and(|it| it.owner.is_anonymous()) {
            let claim = |record: &mut SessionRecord| {
                if record.owner.is_anonymous() {
                    record.owner = owner.clone();
                }
                Ok(Arc::new(record.clone()))
            };
            record = self.storage.update(Table::SESSIONS, id, claim).await?;
        }
        let record = record.filter(|record| record.owner.is(&owner));
        Ok(record.map(|record| self.session(id.into(), record, share)))
    }

    fn session(
        self: &Arc<Self>,
        id: Recipient,
        record: Arc<SessionRecord>,
        share: CallerKey,
    ) -> Session {
        Session { sessions: self.clone(), id, record, share, local: None }
    }

    /// Reads a record, which renews it.
    async fn fetch(&self, id: &str) -> Result<Option<Arc<SessionRecord>>> {
        self.ledger.lock().touch(id, Instant::now());
        let stored = self.storage.store().get(Table::SESSIONS, id, Some(self.idle_time)).await?;
        let Some(stored) = stored else { return Ok(None) };
        if let Some(record) = self.decoded.lock().get(&stored) {
            return Ok(Some(record.clone()));
        }
        let record: Option<Arc<SessionRecord>> = self.storage.decode(&stored)?;
        if let Some(record) = &record {
            self.decoded.lock().insert(stored, record.clone());
        }
        Ok(record)
    }

    /// Counts a session against its caller, and ends those that must make room for it.
    async fn count(&self, share: CallerKey, id: &Recipient, bytes: usize) -> Result {
        let evicted = self.ledger.lock().add(share, id.clone(), bytes, Instant::now());
        self.storage.remove_all(Table::SESSIONS, &evicted).await
    }
}

impl Session {
    pub(crate) fn revision(&self) -> Revision {
        self.record.revision
    }

    /// Catches up with changes to a stdio session.
    pub(crate) fn refresh(&mut self) {
        if let Some(current) = self.local.as_ref().map(|local| local.load())
            && !Arc::ptr_eq(&current, &self.record)
        {
            self.record = Arc::clone(&current);
        }
    }

    /// On stdio, `initialize` starts the one session afresh. Over HTTP it has made a new one.
    pub(crate) fn restart_if_local(&self, record: SessionRecord) {
        if let Some(local) = &self.local {
            local.store(Arc::new(record));
        }
    }

    /// The record as it is now, or `None` if the session has ended. This counts as activity.
    pub(super) async fn current(&self) -> Result<Option<Arc<SessionRecord>>> {
        match &self.local {
            Some(local) => Ok(Some(local.load_full())),
            None => self.sessions.fetch(&self.id).await,
        }
    }

    pub(super) fn renewal_interval(&self) -> Duration {
        (self.sessions.idle_time / 3).max(Duration::from_millis(1))
    }

    /// Keeps the session from expiring for as long as it is polled.
    pub(crate) async fn keep_alive(&self) -> Infallible {
        loop {
            tokio::time::sleep(self.renewal_interval()).await;
            _ = self.current().await;
        }
    }

    pub(crate) async fn update(&self, change: impl Fn(&mut SessionRecord) -> Result) -> Result {
        let Some(local) = &self.local else {
            let storage = &self.sessions.storage;
            let size = storage.update(Table::SESSIONS, &self.id, |record| {
                change(record).map(|()| storage.encode(record).len())
            });
            let size = size.await?.ok_or_else(|| Error::new("The session has ended"))?;
            return self.sessions.count(self.share, &self.id, size).await;
        };
        let mut outcome = Ok(());
        local.rcu(|old| {
            let mut new = SessionRecord::clone(old);
            outcome = change(&mut new);
            if outcome.is_ok() { Arc::new(new) } else { old.clone() }
        });
        outcome
    }

    pub(crate) async fn end(&self) -> Result {
        self.sessions.storage.store().take(Table::SESSIONS, &self.id).await?;
        self.sessions.ledger.lock().remove(&self.id);
        self.sessions.signals.publish(Signal::Close { to: self.id.clone() }).await;
        Ok(())
    }

    pub(crate) fn watch(&self) -> Result<Watcher, RpcError> {
        self.sessions.subscriptions.watch(self.share, Subscriber::of_session(&self.id))
    }

    /// The change notifications for this session, for as long as `listener` is its listener.
    pub(crate) fn notifications(
        self,
        watcher: Watcher,
        listener: Option<u64>,
    ) -> impl Stream<Item = Vec<u8>> {
        let batches = stream::unfold((self, watcher), move |(session, mut watcher)| async move {
            let update = watcher.next().await?;
            let record =
                session.current().await.ok()?.filter(|record| record.listener == listener)?;
            Some((stream::iter(record.filter.notifications(update, None)), (session, watcher)))
        });
        batches.flatten()
    }
}
