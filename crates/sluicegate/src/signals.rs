//! Carries cancellations, answers and changes to the calls that wait for them, on any replica.
//!
//! A signal is addressed to a session, a task or a parked call, never to a bare JSON-RPC id, which
//! clients reuse. The store's bus is quick, but loses messages in an outage. So an answer or a
//! cancellation is also stored before it is acknowledged, and whoever waits for it looks there too.

use crate::budget::RecordLedger;
use crate::call::AnswerResult;
use crate::caller::CallerKey;
use crate::error::Result;
use crate::log::ThrottledLog;
use crate::store::{Storage, Table};
use crate::subscriber::Subscriber;
use crate::time::unix_millis;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::FutureExt;
use hashlink::DefaultHashBuilder;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sluicegate_wire::{Id, json};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{broadcast, oneshot};
use tokio::time::Instant;

/// How often a waiter looks in the store, in case the bus lost its signal.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// How long a stored signal waits to be found.
const STORED_FOR: Duration = Duration::from_mins(15);
/// The clocks of two replicas may differ by this much.
const CLOCK_SKEW_MS: i64 = 1_000;

/// The id of a session, a task or a parked call.
pub(crate) type Recipient = Arc<str>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signal {
    Cancel {
        to: Recipient,
        request: Id,
    },
    /// Ends everything that waits at the address.
    Close {
        to: Recipient,
    },
    Answer {
        to: Recipient,
        question: String,
        answer: AnswerResult,
    },
    /// `from` is a replica that has already told its own subscribers.
    Changed {
        change: Change,
        from: Option<u64>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Tools,
    Prompts,
    Resources,
    /// The resource at this URI.
    Updated(Arc<str>),
    /// The same, for one subscriber alone.
    UpdatedFor(Arc<str>, Subscriber),
}

/// What a [`Waiter`] waits for, besides the closing of its address.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum Awaited {
    Nothing,
    CancellationOf(Id),
    AnswerTo(String),
}

#[derive(Serialize, Deserialize)]
struct StoredSignal {
    sent_ms: i64,
    signal: Signal,
}

pub(crate) struct SignalRouter {
    storage: Storage,
    replica: u64,
    /// For changes that are announced from a thread outside the runtime.
    runtime: Option<tokio::runtime::Handle>,
    waiters: Mutex<HashMap<Recipient, Registrations, DefaultHashBuilder>>,
    next_waiter: AtomicU64,
    stored: Mutex<RecordLedger>,
    changes: broadcast::Sender<Change>,
    failures: ThrottledLog,
}

/// The waiters at one address, by their numbers.
type Registrations = HashMap<u64, Registration, DefaultHashBuilder>;

struct Registration {
    awaited: Awaited,
    /// Dropping it wakes the waiter with no answer.
    wake: oneshot::Sender<AnswerResult>,
}

/// Is registered from the moment it is made, so that no signal can slip past before it is awaited.
pub(crate) struct Waiter {
    router: Arc<SignalRouter>,
    address: Recipient,
    number: u64,
    /// What to look for in the store, and since when. It is `None` if the bus cannot lose a signal.
    lookup: Option<(String, i64)>,
    woken: oneshot::Receiver<AnswerResult>,
}

impl SignalRouter {
    /// Signals that nobody has picked up may take `capacity` bytes of the store.
    pub(crate) fn new(storage: Storage, capacity: usize) -> Arc<Self> {
        Arc::new_cyclic(|router: &Weak<Self>| {
            let router = router.clone();
            storage.subscribe(move |signal| {
                if let Some(router) = router.upgrade() {
                    router.deliver(signal);
                }
            });
            Self {
                storage,
                replica: u64::from_le_bytes(crate::secret::random()),
                runtime: tokio::runtime::Handle::try_current().ok(),
                waiters: Mutex::default(),
                next_waiter: AtomicU64::new(0),
                stored: Mutex::new(RecordLedger::new(capacity, STORED_FOR)),
                changes: broadcast::Sender::new(256),
                failures: ThrottledLog::default(),
            }
        })
    }

    /// Sends an answer or a cancellation. Once this has succeeded, an outage cannot lose it.
    pub(crate) async fn send(&self, signal: Signal, sender: CallerKey) -> Result {
        if self.deliver(signal.clone()) {
            return Ok(());
        }
        let Some(key) = signal.stored_key().filter(|_| self.storage.is_shared()) else {
            return self.storage.publish(&signal).await;
        };
        let record =
            self.storage.encode(&StoredSignal { sent_ms: unix_millis(), signal: signal.clone() });
        let evicted =
            self.stored.lock().add(sender, key.as_str().into(), record.len(), Instant::now());
        self.storage.remove_all(Table::SIGNALS, &evicted).await?;
        self.storage.store().create(Table::SIGNALS, &key, record, Some(STORED_FOR)).await?;
        self.publish(signal).await;
        Ok(())
    }

    /// Sends a signal to every replica that the bus reaches now.
    pub(crate) async fn publish(&self, signal: Signal) {
        if let Err(error) = self.storage.publish(&signal).await {
            self.failures.warn(format_args!("telling the other replicas: {error:?}"));
            self.deliver(signal);
        }
    }

    /// Like [`publish`](Self::publish), from code that cannot wait.
    pub(crate) fn publish_soon(self: &Arc<Self>, signal: Signal) {
        let router = self.clone();
        let publish = async move { router.publish(signal).await };
        match tokio::runtime::Handle::try_current().ok().or_else(|| self.runtime.clone()) {
            Some(runtime) => drop(runtime.spawn(publish)),
            // A store that was made with no runtime has nothing to wait for.
            None => _ = publish.now_or_never(),
        }
    }

    /// Acts on a signal in this process, and says whether it found the one waiter that it is for.
    pub(crate) fn deliver(&self, signal: Signal) -> bool {
        match signal {
            Signal::Cancel { to, request } => {
                // Some clients cancel the request 7 as "7", which counts if nothing matches exactly.
                let exact = Awaited::CancellationOf(request.clone());
                let resembles = |awaited: &Awaited| matches!(awaited, Awaited::CancellationOf(id) if id.resembles(&request));
                let is_exact = self.any_waiter(&to, |awaited| *awaited == exact);
                self.take_only(
                    &to,
                    |awaited| if is_exact { *awaited == exact } else { resembles(awaited) },
                )
                .is_some()
            }
            Signal::Answer { to, question, answer } => {
                let wanted = Awaited::AnswerTo(question);
                let waiter = self.take_only(&to, |awaited| *awaited == wanted);
                waiter.is_some_and(|waiter| waiter.wake.send(answer).is_ok())
            }
            Signal::Close { to } => {
                self.waiters.lock().remove(&to);
                false
            }
            Signal::Changed { change, from } => {
                if from != Some(self.replica) {
                    _ = self.changes.send(change);
                }
                false
            }
        }
    }

    /// Tells the subscribers here at once, and those on other replicas in the background.
    pub(crate) fn announce(self: &Arc<Self>, change: Change) {
        _ = self.changes.send(change.clone());
        self.publish_soon(Signal::Changed { change, from: Some(self.replica) });
    }

    /// Tells the subscribers on every replica, and fails if the others cannot be reached.
    pub(crate) async fn announce_and_wait(&self, change: Change) -> Result {
        _ = self.changes.send(change.clone());
        self.storage.publish(&Signal::Changed { change, from: Some(self.replica) }).await
    }

    pub(crate) fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    pub(crate) fn waiter(self: &Arc<Self>, address: &Recipient, awaited: Awaited) -> Waiter {
        let number = self.next_waiter.fetch_add(1, Relaxed);
        let (wake, woken) = oneshot::channel();
        let is_stored = self.storage.is_shared() && awaited != Awaited::Nothing;
        let lookup = is_stored.then(|| (stored_key(address, &awaited), unix_millis()));
        let mut waiters = self.waiters.lock();
        waiters.entry(address.clone()).or_default().insert(number, Registration { awaited, wake });
        Waiter { router: self.clone(), address: address.clone(), number, lookup, woken }
    }

    /// Fails the open questions of a client that can no longer answer.
    pub(crate) fn abandon_questions(&self, address: &str) {
        if let Some(waiters) = self.waiters.lock().get_mut(address) {
            waiters.retain(|_, waiter| !matches!(waiter.awaited, Awaited::AnswerTo(_)));
        }
    }

    fn any_waiter(&self, address: &str, is_match: impl Fn(&Awaited) -> bool) -> bool {
        let all = self.waiters.lock();
        all.get(address).is_some_and(|waiters| waiters.values().any(|it| is_match(&it.awaited)))
    }

    /// Removes the waiter that matches. If several do, it does not guess between them.
    fn take_only(
        &self,
        address: &str,
        is_match: impl Fn(&Awaited) -> bool,
    ) -> Option<Registration> {
        let mut all = self.waiters.lock();
        let waiters = all.get_mut(address)?;
        let mut matching = waiters.iter().filter(|(_, waiter)| is_match(&waiter.awaited));
        match (matching.next(), matching.next()) {
            (Some((&only, _)), None) => waiters.remove(&only),
            _ => None,
        }
    }
}

impl Signal {
    fn stored_key(&self) -> Option<String> {
        match self {
            Self::Cancel { to, request } => {
                Some(stored_key(to, &Awaited::CancellationOf(request.clone())))
            }
            Self::Answer { to, question, .. } => {
                Some(stored_key(to, &Awaited::AnswerTo(question.clone())))
            }
            Self::Close { .. } | Self::Changed { .. } => None,
        }
    }
}

fn stored_key(address: &str, awaited: &Awaited) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(json::to_vec(&(address, awaited))))
}

impl Waiter {
    /// Completes with the answer, or with `None` at a cancellation or when the address is closed.
    pub(crate) async fn wait(&mut self) -> Option<AnswerResult> {
        let Some((key, since_ms)) = &self.lookup else { return (&mut self.woken).await.ok() };
        let look_in_store = async {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let stored =
                    self.router.storage.get::<StoredSignal>(Table::SIGNALS, key, None).await;
                // An older one was for an earlier request with the same id.
                if let Ok(Some(stored)) = stored
                    && stored.sent_ms + CLOCK_SKEW_MS >= *since_ms
                {
                    self.router.deliver(stored.signal);
                }
            }
        };
        tokio::select! {
            biased;
            answer = &mut self.woken => answer.ok(),
            never = Box::pin(look_in_store) => never,
        }
    }

    /// Passes the answer on to the handler that asked, and says whether one came while it waited.
    pub(crate) async fn relay(mut self, mut handler: oneshot::Sender<AnswerResult>) -> bool {
        let answer = tokio::select! {
            biased;
            answer = self.wait() => answer,
            () = handler.closed() => None,
        };
        answer.is_some_and(|answer| handler.send(answer).is_ok())
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut all = self.router.waiters.lock();
        let Some(waiters) = all.get_mut(&self.address) else { return };
        waiters.remove(&self.number);
        if waiters.is_empty() {
            all.remove(&self.address);
        }
    }
}
