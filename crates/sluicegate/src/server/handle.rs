//! Changing what a running server offers.

use super::catalog::{Catalog, Shelf};
use super::group::Group;
use super::switchboard::{Change, Signal, Switchboard};
use crate::call::{Context, FromContext, Setup};
use crate::error::{Error, Explain, Result};
use crate::wire::List;
use arc_swap::ArcSwap;
use http::Extensions;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Adds and removes items while the server runs, and announces changed resources.
///
/// Get one from [`Server::handle`](crate::Server::handle), or take it as a parameter. Items change
/// in this process only, so make the same change on each replica. Subscribers on all of them hear of it.
#[derive(Clone, Default)]
pub struct Handle(Arc<Registry>);

#[derive(Default)]
struct Registry {
    catalog: ArcSwap<Catalog>,
    /// Also keeps two edits from overlapping.
    phase: Mutex<Phase>,
}

enum Phase {
    Building(Group),
    Serving { shared: Weak<Extensions>, switchboard: Arc<Switchboard> },
}

impl Default for Phase {
    fn default() -> Self {
        Self::Building(Group::new())
    }
}

impl Handle {
    /// Adds everything in the group, or nothing if any of it is invalid.
    pub fn add(&self, group: Group) -> Result {
        self.replace(&[], group)
    }

    /// Removes the items with these names or URIs, and adds the group, as one change.
    pub fn replace(&self, removed: &[&str], group: Group) -> Result {
        let mut phase = self.0.phase.lock();
        match &mut *phase {
            Phase::Building(_) if !removed.is_empty() => {
                return Err(Error::new("items can be removed only once the server is serving"));
            }
            Phase::Building(waiting) => *waiting = std::mem::take(waiting).merge(group),
            Phase::Serving { shared, switchboard } => {
                let shared = shared.upgrade().explain("the server has stopped")?;
                let mut catalog = Catalog::clone(&self.catalog());
                for list in [List::Tools, List::Prompts, List::Resources, List::Templates] {
                    removed.iter().for_each(|key| _ = remove(&mut catalog, list, key));
                }
                catalog.add(group, &shared)?;
                self.publish(catalog, switchboard);
            }
        }
        Ok(())
    }

    /// Removes a tool, and says whether there was one. Calls in flight finish.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(List::Tools, name)
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(List::Prompts, name)
    }

    /// Removes a resource or a template, and says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(List::Resources, uri) || self.remove(List::Templates, uri)
    }

    /// Tells the resource's subscribers, on every replica, to read it again.
    pub async fn resource_updated(&self, uri: &str) -> Result {
        let switchboard = match &*self.0.phase.lock() {
            Phase::Building(_) => return Ok(()),
            Phase::Serving { switchboard, .. } => switchboard.clone(),
        };
        switchboard
            .publish(&Signal::Changed { change: Change::Updated(uri.into()), from: None })
            .await
    }

    fn remove(&self, list: List, key: &str) -> bool {
        let Phase::Serving { switchboard, .. } = &*self.0.phase.lock() else { return false };
        let mut catalog = Catalog::clone(&self.catalog());
        let was_there = remove(&mut catalog, list, key);
        self.publish(catalog, switchboard);
        was_there
    }

    fn publish(&self, catalog: Catalog, switchboard: &Switchboard) {
        let new = Arc::new(catalog);
        let old = self.0.catalog.swap(new.clone());
        let differs = |list| !Arc::ptr_eq(old.shelf(list), new.shelf(list));
        let changes = [
            (Change::Tools, differs(List::Tools)),
            (Change::Prompts, differs(List::Prompts)),
            (Change::Resources, differs(List::Resources) || differs(List::Templates)),
        ];
        changes
            .into_iter()
            .filter(|(_, differs)| *differs)
            .for_each(|(change, _)| switchboard.announce(change));
    }

    pub(crate) fn catalog(&self) -> arc_swap::Guard<Arc<Catalog>> {
        self.0.catalog.load()
    }

    /// Checks and publishes the first catalog.
    pub(super) fn start(
        &self,
        group: Group,
        shared: &Arc<Extensions>,
        switchboard: Arc<Switchboard>,
    ) -> Result {
        let mut phase = self.0.phase.lock();
        let serving = Phase::Serving { shared: Arc::downgrade(shared), switchboard };
        let waiting = match std::mem::replace(&mut *phase, serving) {
            Phase::Building(waiting) => waiting,
            Phase::Serving { .. } => Group::new(),
        };
        let mut catalog = Catalog::default();
        catalog.add(group.merge(waiting), shared)?;
        self.0.catalog.store(Arc::new(catalog));
        Ok(())
    }
}

fn remove(catalog: &mut Catalog, list: List, key: &str) -> bool {
    let shelf = match list {
        List::Tools => &mut catalog.tools,
        List::Prompts => &mut catalog.prompts,
        List::Resources => &mut catalog.resources,
        List::Templates => &mut catalog.templates,
    };
    shelf.entries.contains_key(key) && Shelf::edit(shelf).remove(key).is_some()
}

impl FromContext for Handle {
    fn from_context(context: &Context) -> Result<Self> {
        context.0.shared.get().cloned().explain("The server has stopped.")
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.changes = true;
        Ok(())
    }
}
