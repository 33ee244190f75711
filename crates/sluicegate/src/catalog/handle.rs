//! Changing what a running server offers.

use super::group::Group;
use super::items::Catalog;
use super::snapshot::Snapshot;
use crate::error::{Error, Explain, Result};
use crate::handler::{Context, FromContext, Setup};
use crate::signals::{Change, SignalRouter};
use crate::subscriber::Subscriber;
use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use sluicegate_wire::ListKind;
use std::sync::{Arc, Weak};

/// Adds and removes items while the server runs, and announces changed resources.
///
/// Get one from [`Server::handle`](crate::Server::handle), or take it as a parameter. Items change
/// in this process only, so make the same change on each replica. Subscribers on all of them hear of it.
///
/// ```
/// # use sluicegate::prelude::*;
/// let mut server = Server::new("growing");
/// let handle = server.handle();
/// handle.add(Group::new().tool(Tool::new("time", || "noon").read_only()))?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Handle(Arc<Registry>);

/// How a snapshot refers to the handle that holds it, without keeping itself alive.
#[derive(Clone)]
struct WeakHandle(Weak<Registry>);

#[derive(Default)]
struct Registry {
    snapshot: ArcSwap<Snapshot>,
    /// Its lock also keeps two edits from overlapping.
    phase: Mutex<Phase>,
}

enum Phase {
    /// The server has not started, and these items wait for it.
    Building(Group),
    Serving(Arc<SignalRouter>),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Building(Group::new())
    }
}

impl Handle {
    /// Adds everything in the group.
    ///
    /// # Errors
    ///
    /// If any of it is invalid. Nothing is added then.
    pub fn add(&self, group: Group) -> Result {
        self.replace(&[], group)
    }

    /// Removes the items and methods with these names or URIs, and adds the group, as one change.
    pub fn replace(&self, removed: &[&str], group: Group) -> Result {
        match &mut *self.0.phase.lock() {
            Phase::Building(_) if !removed.is_empty() => {
                return Err(Error::new("items can be removed only once the server is serving"));
            }
            Phase::Building(waiting) => *waiting = std::mem::take(waiting).merge(group),
            Phase::Serving(signals) => {
                let mut snapshot = Snapshot::clone(&self.snapshot());
                for key in removed {
                    for list in ListKind::ALL.map(Some).into_iter().chain([None]) {
                        snapshot.catalog.remove(list, key);
                    }
                }
                snapshot.catalog.add(group, &snapshot.shared)?;
                self.publish(snapshot, signals);
            }
        }
        Ok(())
    }

    /// Removes a tool, and says whether there was one. Calls in flight finish.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(ListKind::Tools, name)
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(ListKind::Prompts, name)
    }

    /// Removes a resource or a template, and says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(ListKind::Resources, uri) || self.remove(ListKind::Templates, uri)
    }

    /// Tells the resource's subscribers, on every replica, to read it again.
    ///
    /// # Errors
    ///
    /// If the store is down. The subscribers on this replica have been told.
    pub async fn resource_updated(&self, uri: &str) -> Result {
        let Some(signals) = self.signals() else { return Ok(()) };
        signals.announce_and_wait(Change::Updated(uri.into())).await
    }

    /// Tells one subscriber to read a resource again, where a URI means another thing to each caller.
    ///
    /// # Errors
    ///
    /// As [`resource_updated`](Self::resource_updated).
    pub async fn resource_updated_for(&self, uri: &str, subscriber: Subscriber) -> Result {
        let Some(signals) = self.signals() else { return Ok(()) };
        signals.announce_and_wait(Change::UpdatedFor(uri.into(), subscriber)).await
    }

    /// Tells subscribers to ask for a list again, as when a [`Provider`](crate::Provider) has changed.
    pub fn list_changed(&self, list: ListKind) {
        if let Some(signals) = self.signals() {
            signals.announce(change_of(list));
        }
    }

    /// Whether the server has started, so that it can be [reloaded](crate::Server::reload).
    pub fn is_serving(&self) -> bool {
        self.signals().is_some()
    }

    fn signals(&self) -> Option<Arc<SignalRouter>> {
        match &*self.0.phase.lock() {
            Phase::Building(_) => None,
            Phase::Serving(signals) => Some(signals.clone()),
        }
    }

    fn remove(&self, list: ListKind, key: &str) -> bool {
        let Phase::Serving(signals) = &*self.0.phase.lock() else { return false };
        let mut snapshot = Snapshot::clone(&self.snapshot());
        let was_there = snapshot.catalog.remove(Some(list), key);
        self.publish(snapshot, signals);
        was_there
    }

    fn publish(&self, snapshot: Snapshot, signals: &Arc<SignalRouter>) {
        let new = snapshot.catalog.clone();
        let old: Catalog = self.0.snapshot.swap(Arc::new(snapshot)).catalog.clone();
        let has_changed = |list: &ListKind| !Arc::ptr_eq(old.list(*list), new.list(*list));
        let mut changes: Vec<_> =
            ListKind::ALL.into_iter().filter(has_changed).map(change_of).collect();
        changes.dedup();
        for change in changes {
            signals.announce(change);
        }
    }

    pub(crate) fn snapshot(&self) -> Guard<Arc<Snapshot>> {
        self.0.snapshot.load()
    }

    /// Lets the handlers that draw on `shared` take this handle.
    pub(crate) fn share(&self, shared: &mut http::Extensions) {
        shared.insert(WeakHandle(Arc::downgrade(&self.0)));
    }

    /// Publishes the first snapshot.
    pub(crate) fn start(&self, mut snapshot: Snapshot, signals: Arc<SignalRouter>) -> Result {
        let mut phase = self.0.phase.lock();
        if let Phase::Building(waiting) = std::mem::replace(&mut *phase, Phase::Serving(signals)) {
            snapshot.catalog.add(waiting, &snapshot.shared)?;
        }
        self.0.snapshot.store(Arc::new(snapshot));
        Ok(())
    }

    /// Publishes a snapshot that replaces all of the last one.
    pub(crate) fn swap(&self, snapshot: Snapshot) -> Result {
        let Phase::Serving(signals) = &*self.0.phase.lock() else {
            return Err(Error::new("only a server that is serving can be reloaded"));
        };
        self.publish(snapshot, signals);
        Ok(())
    }
}

fn change_of(list: ListKind) -> Change {
    match list {
        ListKind::Tools => Change::Tools,
        ListKind::Prompts => Change::Prompts,
        ListKind::Resources | ListKind::Templates => Change::Resources,
    }
}

impl FromContext for Handle {
    fn from_context(context: &Context) -> Result<Self> {
        let registry = context.0.shared.get::<WeakHandle>().and_then(|handle| handle.0.upgrade());
        registry.map(Self).explain("The server has stopped.")
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.handle = true;
        Ok(())
    }
}
