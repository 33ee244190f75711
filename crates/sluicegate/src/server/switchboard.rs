//! Connects cancellations, answers and changes to the calls that wait for them.
//!
//! Signals go over the store's bus, so they reach a call on any replica. They are addressed to a
//! session or a task, never to a bare JSON-RPC id, which clients reuse.

use crate::error::Result;
use crate::store::{self, Store};
use crate::wire::{Id, RpcError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use tokio::sync::{broadcast, oneshot};

type Address = Arc<str>;
type AnswerSender = oneshot::Sender<Result<Value, RpcError>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signal {
    Cancel {
        to: Address,
        request: Id,
    },
    /// Ends everything at the address.
    Close {
        to: Address,
    },
    Answer {
        to: Address,
        question: String,
        answer: Result<Value, RpcError>,
    },
    /// `from` is a replica that has already told its own subscribers.
    Changed {
        change: Change,
        from: Option<u64>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Tools,
    Prompts,
    Resources,
    Updated(Arc<str>),
}

pub(crate) struct Switchboard {
    store: Arc<dyn Store>,
    replica: u64,
    lines: Mutex<HashMap<Address, HashMap<u64, Waiting>>>,
    next_line: AtomicU64,
    questions: Mutex<HashMap<(Address, String), AnswerSender>>,
    changes: broadcast::Sender<Change>,
}

struct Waiting {
    request: Option<Id>,
    /// Dropping it hangs the line up.
    _connected: oneshot::Sender<()>,
}

/// Completes when its call is cancelled or its address is closed.
pub(crate) struct Line {
    switchboard: Arc<Switchboard>,
    address: Address,
    number: u64,
    hung_up: oneshot::Receiver<()>,
}

/// Keeps a question open for its answer.
pub(crate) struct Ticket {
    switchboard: Arc<Switchboard>,
    key: (Address, String),
}

impl Switchboard {
    pub(super) fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new_cyclic(|switchboard: &Weak<Self>| {
            let switchboard = switchboard.clone();
            store.subscribe(Box::new(move |message| {
                match (switchboard.upgrade(), store::decode(message)) {
                    (Some(switchboard), Ok(signal)) => switchboard.deliver(signal),
                    (Some(_), Err(error)) => crate::log::warn(format_args!("{error:?}")),
                    (None, _) => {}
                }
            }));
            let (lines, next_line, questions) = Default::default();
            let replica = u64::from_le_bytes(crate::secret::random());
            Self {
                store,
                replica,
                lines,
                next_line,
                questions,
                changes: broadcast::Sender::new(256),
            }
        })
    }

    pub(crate) async fn publish(&self, signal: &Signal) -> Result {
        self.store.publish(store::encode(signal)).await
    }

    /// Acts on a signal in this process.
    pub(crate) fn deliver(&self, signal: Signal) {
        match signal {
            Signal::Cancel { to, request } => self.cancel(&to, &request),
            Signal::Close { to } => _ = self.lines.lock().remove(&to),
            Signal::Answer { to, question, answer } => {
                _ = self.questions.lock().remove(&(to, question)).map(|asker| asker.send(answer));
            }
            Signal::Changed { from, .. } if from == Some(self.replica) => {}
            Signal::Changed { change, .. } => _ = self.changes.send(change),
        }
    }

    /// Matches exactly first and loosely second, and does not guess between calls that share an id.
    fn cancel(&self, address: &str, request: &Id) {
        let mut all = self.lines.lock();
        let Some(lines) = all.get_mut(address) else { return };
        let matching = |matches: fn(&Id, &Id) -> bool| -> Vec<u64> {
            let hits = lines
                .iter()
                .filter(|(_, line)| line.request.as_ref().is_some_and(|id| matches(id, request)));
            hits.map(|(&number, _)| number).collect()
        };
        let exact = matching(Id::eq);
        if let [only] = if exact.is_empty() { matching(Id::resembles) } else { exact }[..] {
            lines.remove(&only);
        }
    }

    /// Tells the subscribers here at once, and those on other replicas in the background.
    pub(super) fn announce(&self, change: Change) {
        _ = self.changes.send(change.clone());
        let (store, signal) =
            (self.store.clone(), Signal::Changed { change, from: Some(self.replica) });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { store.publish(store::encode(&signal)).await });
        }
    }

    pub(super) fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    pub(crate) fn line(self: &Arc<Self>, address: &Address, request: Option<Id>) -> Line {
        let (number, (_connected, hung_up)) =
            (self.next_line.fetch_add(1, Relaxed), oneshot::channel());
        self.lines
            .lock()
            .entry(address.clone())
            .or_default()
            .insert(number, Waiting { request, _connected });
        Line { switchboard: self.clone(), address: address.clone(), number, hung_up }
    }

    pub(crate) fn ticket(
        self: &Arc<Self>,
        address: &Address,
        question: &str,
        asker: AnswerSender,
    ) -> Ticket {
        let key = (address.clone(), question.to_owned());
        self.questions.lock().insert(key.clone(), asker);
        Ticket { switchboard: self.clone(), key }
    }

    /// Fails the open questions of a client that can no longer answer.
    pub(crate) fn abandon_questions(&self, address: &str) {
        self.questions.lock().retain(|(to, _), _| **to != *address);
    }
}

impl Future for Line {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.hung_up).poll(cx).map(drop)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut all = self.switchboard.lines.lock();
        let Some(lines) = all.get_mut(&self.address) else { return };
        lines.remove(&self.number);
        if lines.is_empty() {
            all.remove(&self.address);
        }
    }
}

impl Ticket {
    /// The question's id, if it has had no answer.
    pub(crate) fn unanswered(&self) -> Option<&str> {
        self.switchboard.questions.lock().contains_key(&self.key).then_some(&self.key.1)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.switchboard.questions.lock().remove(&self.key);
    }
}
