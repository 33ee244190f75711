//! One subscriber's stream of changes.

use crate::budget::{Budget, Permit, Pool, out_of_memory};
use crate::caller::CallerKey;
use crate::signals::{Change, SignalRouter};
use crate::subscriber::Subscriber;
use sluicegate_wire::RpcError;
use std::sync::Arc;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio_util::sync::CancellationToken;

/// Roughly what an open subscription holds, besides its connection.
const SUBSCRIPTION_BYTES: usize = 4 << 10;

/// What opens watchers, within the limits.
#[derive(Clone)]
pub(crate) struct Subscriptions {
    signals: Arc<SignalRouter>,
    slots: Arc<Pool>,
    memory: Arc<Pool>,
    stopping: CancellationToken,
}

pub(crate) enum Update {
    One(Change),
    /// The watcher missed some changes, so the subscriber must read everything again.
    Anything,
}

pub(crate) struct Watcher {
    subscriber: Subscriber,
    changes: Receiver<Change>,
    has_missed_changes: bool,
    stopping: CancellationToken,
    _held: [Permit; 2],
}

impl Subscriptions {
    pub(crate) fn new(
        signals: Arc<SignalRouter>,
        budget: &Budget,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            signals,
            slots: budget.subscriptions.clone(),
            memory: budget.memory.clone(),
            stopping,
        }
    }

    pub(crate) fn watch(
        &self,
        caller: CallerKey,
        subscriber: Subscriber,
    ) -> Result<Watcher, RpcError> {
        let slot = self.slots.try_acquire(caller, 1).ok_or_else(|| {
            RpcError::unavailable("The server has too many open subscriptions, or your share is in use. Try again later.")
        })?;
        let memory =
            self.memory.try_acquire(caller, SUBSCRIPTION_BYTES).ok_or_else(out_of_memory)?;
        Ok(Watcher {
            subscriber,
            changes: self.signals.changes(),
            has_missed_changes: false,
            stopping: self.stopping.clone(),
            _held: [slot, memory],
        })
    }
}

impl Watcher {
    /// For a client that was away: its first update says that anything may have changed.
    pub(crate) fn after_a_gap(self) -> Self {
        Self { has_missed_changes: true, ..self }
    }

    /// The next update, or `None` when the server is stopping.
    pub(crate) async fn next(&mut self) -> Option<Update> {
        if std::mem::take(&mut self.has_missed_changes) {
            return Some(Update::Anything);
        }
        loop {
            match self.stopping.run_until_cancelled(self.changes.recv()).await? {
                Ok(Change::UpdatedFor(_, subscriber)) if subscriber != self.subscriber => {}
                Ok(change) => return Some(Update::One(change)),
                Err(RecvError::Lagged(_)) => return Some(Update::Anything),
                Err(RecvError::Closed) => return None,
            }
        }
    }
}
