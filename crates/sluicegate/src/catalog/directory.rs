//! A few tools that stand in for a long list of them.

use super::group::Group;
use super::items::{Catalog, ServerRules};
use super::listed::ListedTools;
use crate::error::Result;
use crate::handler::Entry;
use http::Extensions;
use sluicegate_wire::{ListKind, RawJson};
use std::sync::Arc;

/// Tools that find and run the others, for a caller who has too many to list. Give one to
/// [`Server::directory`](crate::Server::directory).
///
/// The others can still be called by their names.
pub trait Directory: Send + Sync + 'static {
    /// The tools that are listed instead. They can take [`ListedTools`].
    fn tools(self: Arc<Self>) -> Group;

    /// A caller with more tools than this gets the directory's.
    fn max_listed(&self) -> usize;

    /// Whether a tool is listed beside the directory's own.
    fn stays_listed(&self, _name: &str) -> bool {
        false
    }

    /// The name that a call to one of the directory's tools is about, if it is about just one. Only
    /// the providers that may offer that name are then asked for their tools.
    fn subject(&self, _tool: &str, _arguments: &RawJson) -> Option<String> {
        None
    }

    /// The call that a call to one of the directory's tools stands for. That is then served as if
    /// the client had made it, under its own tool's gate, rules and middleware. With `None`, the
    /// directory's tool runs.
    fn redirect(&self, tool: &str, arguments: &RawJson, listed: &ListedTools) -> Option<Redirect>;
}

/// See [`Directory::redirect`].
pub struct Redirect {
    /// The name of a tool. If the caller may not use it, they are refused as in a direct call.
    pub tool: String,
    /// Its arguments.
    pub arguments: RawJson,
}

/// A directory whose tools have been checked.
#[derive(Clone)]
pub(crate) struct ServedDirectory {
    pub(crate) directory: Arc<dyn Directory>,
    catalog: Catalog,
}

impl ServedDirectory {
    pub(crate) fn new(directory: Arc<dyn Directory>, shared: &Extensions) -> Result<Self> {
        // The server's rules are for the tools that these find and run.
        let (mut catalog, mut shared) = (Catalog::default(), shared.clone());
        shared.remove::<ServerRules>();
        catalog.add(directory.clone().tools(), &shared)?;
        Ok(Self { directory, catalog })
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&Arc<Entry>> {
        self.catalog.list(ListKind::Tools).get(name)
    }

    pub(crate) fn stands_in_for(&self, listed: &ListedTools) -> bool {
        listed.iter().nth(self.directory.max_listed()).is_some()
    }

    /// Its own tools, of which one that writes is there only if it has something to run.
    pub(crate) fn list<'a>(
        &'a self,
        listed: &'a ListedTools,
    ) -> impl Iterator<Item = &'a Arc<Entry>> {
        let own = self.catalog.list(ListKind::Tools).iter();
        let own =
            own.filter(|entry| !entry.may_write || listed.iter().any(|tool| tool.may_write()));
        let others = listed.iter().filter(|tool| self.directory.stays_listed(tool.name()));
        own.chain(others.map(|tool| tool.0))
    }
}
