//! A store that replicas share, and that fails on demand.

use bytes::Bytes;
use sluicegate::store::{
    Bus, LogKey, Logs, MemoryStore, Receiver, Records, Replay, Table, async_trait,
};
use sluicegate::{Error, Result};
use std::sync::Arc;
use std::time::Duration;

/// What becomes of one request to the store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Works,
    Refused,
    /// It takes effect, and its sender sees a failure.
    ReplyLost,
    /// It takes effect only after its sender has given up.
    Frozen(Duration),
}

/// One replica's connection to the store.
#[derive(Clone)]
pub(crate) struct FailingStore {
    shared: MemoryStore,
    fate: Arc<dyn Fn() -> Fate + Send + Sync>,
    hears_bus: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl FailingStore {
    pub(crate) fn new(
        shared: &MemoryStore,
        fate: impl Fn() -> Fate + Send + Sync + 'static,
    ) -> Self {
        Self { shared: shared.clone(), fate: Arc::new(fate), hears_bus: Arc::new(|| true) }
    }

    /// Loses the bus's messages whenever requests fail.
    pub(crate) fn deaf_in_outages(self) -> Self {
        let fate = self.fate.clone();
        Self { hears_bus: Arc::new(move || fate() == Fate::Works), ..self }
    }

    async fn run<T, F>(&self, request: impl FnOnce(MemoryStore) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let request = request(self.shared.clone());
        match (self.fate)() {
            Fate::Works => return request.await,
            Fate::Refused => {}
            Fate::ReplyLost => drop(request.await),
            Fate::Frozen(delay) => {
                let patience = Duration::from_secs(2);
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    _ = request.await;
                });
                tokio::time::sleep(patience.min(delay)).await;
            }
        }
        Err(Error::unavailable("The store is down."))
    }
}

#[async_trait]
impl Records for FailingStore {
    async fn create(
        &self,
        table: Table,
        key: &str,
        value: Bytes,
        life: Option<Duration>,
    ) -> Result<bool> {
        let key = key.to_owned();
        self.run(async move |store| store.create(table, &key, value, life).await).await
    }

    async fn get(&self, table: Table, key: &str, renew: Option<Duration>) -> Result<Option<Bytes>> {
        let key = key.to_owned();
        self.run(async move |store| store.get(table, &key, renew).await).await
    }

    async fn swap(&self, table: Table, key: &str, old: &[u8], new: Bytes) -> Result<bool> {
        let (key, old) = (key.to_owned(), old.to_owned());
        self.run(async move |store| store.swap(table, &key, &old, new).await).await
    }

    async fn take(&self, table: Table, key: &str) -> Result<Option<Bytes>> {
        let key = key.to_owned();
        self.run(async move |store| store.take(table, &key).await).await
    }

    async fn add(&self, counter: &str, amount: u64, life: Duration) -> Result<u64> {
        let counter = counter.to_owned();
        self.run(async move |store| store.add(&counter, amount, life).await).await
    }

    fn is_shared(&self) -> bool {
        true
    }
}

#[async_trait]
impl Logs for FailingStore {
    async fn open(&self, log: LogKey<'_>, life: Duration) -> Result {
        let (session, stream) = (log.session.to_owned(), log.stream);
        self.run(async move |store| store.open(LogKey { session: &session, stream }, life).await)
            .await
    }

    async fn append(
        &self,
        log: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        life: Duration,
    ) -> Result {
        let (session, stream, events) = (log.session.to_owned(), log.stream, events.to_vec());
        let append = async move |store: MemoryStore| {
            store.append(LogKey { session: &session, stream }, &events, ends, life).await
        };
        self.run(append).await
    }

    async fn read(&self, log: LogKey<'_>, after: u64, wait: Duration) -> Result<Replay> {
        let replay = self.shared.read(log, after, wait).await;
        self.run(async move |_| replay).await
    }
}

#[async_trait]
impl Bus for FailingStore {
    async fn publish(&self, message: Bytes) -> Result {
        self.run(async move |store| store.publish(message).await).await
    }

    fn subscribe(&self, receiver: Receiver) {
        let hears_bus = self.hears_bus.clone();
        self.shared.subscribe(Box::new(move |message| {
            if hears_bus() {
                receiver(message);
            }
        }));
    }
}
