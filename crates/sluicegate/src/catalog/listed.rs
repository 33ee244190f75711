//! The tools that one caller has, across the server's own catalog and its providers'.

use super::items::Catalog;
use super::policy::Policy;
use crate::auth::Identity;
use crate::error::{Explain, Result};
use crate::handler::{Context, Entry, FromContext};
use sluicegate_wire::{ListKind, RawJson};
use std::collections::HashSet;
use std::sync::Arc;

/// The tools that a caller would be listed. The tools of a [`Directory`](crate::Directory) can take it.
#[derive(Clone)]
pub struct ListedTools {
    catalogs: Vec<Catalog>,
    policy: Arc<Policy>,
    caller: Option<Identity>,
}

/// One of the [`ListedTools`].
#[derive(Clone, Copy)]
pub struct ListedTool<'a>(pub(crate) &'a Arc<Entry>);

impl ListedTools {
    pub(crate) fn new(
        catalogs: Vec<Catalog>,
        policy: Arc<Policy>,
        caller: Option<Identity>,
    ) -> Self {
        Self { catalogs, policy, caller }
    }

    /// The tool with this name, whether or not the caller is [shown](Self::shows) it.
    pub fn find(&self, name: &str) -> Option<ListedTool<'_>> {
        let mut lists = self.catalogs.iter().map(|catalog| catalog.list(ListKind::Tools));
        lists.find_map(|tools| tools.get(name)).map(ListedTool)
    }

    /// The tools that the caller may see.
    pub fn iter(&self) -> impl Iterator<Item = ListedTool<'_>> {
        self.unfiltered().filter(|tool| self.shows(*tool))
    }

    /// Also the tools that gates and rules hide from this caller, for an index that callers share.
    pub fn unfiltered(&self) -> impl Iterator<Item = ListedTool<'_>> {
        first_of_each_key(&self.catalogs, ListKind::Tools).map(ListedTool)
    }

    /// Whether both have the same [`unfiltered`](Self::unfiltered) tools. It reads none of them.
    pub fn has_same_tools_as(&self, other: &Self) -> bool {
        let addresses = |tools: &Self| {
            let lists = tools.catalogs.iter().map(|catalog| catalog.list(ListKind::Tools));
            Vec::from_iter(lists.filter(|list| !list.is_empty()).map(Arc::as_ptr))
        };
        addresses(self) == addresses(other)
    }

    /// Whether the caller may see the tool.
    pub fn shows(&self, tool: ListedTool<'_>) -> bool {
        self.policy.shows(tool.0, self.caller.as_ref())
    }
}

impl<'a> ListedTool<'a> {
    /// The name that it is called by.
    pub fn name(self) -> &'a str {
        &self.0.key
    }

    /// Whether it is not declared read-only.
    pub fn may_write(self) -> bool {
        self.0.may_write
    }

    /// The [source](crate::Group::source) that it comes from.
    pub fn source(self) -> Option<&'a str> {
        self.0.source.as_deref()
    }

    /// Its definition, as a list would give it.
    pub fn definition(self) -> RawJson {
        self.0.whole_definition(true)
    }
}

impl FromContext for ListedTools {
    fn from_context(context: &Context) -> Result<Self> {
        context
            .0
            .locals
            .get()
            .cloned()
            .explain("Only the tools of a Directory can take ListedTools.")
    }
}

/// A call goes to the first item with its name or URI, so a later one is not listed.
pub(crate) fn first_of_each_key<'a>(
    catalogs: impl IntoIterator<Item = &'a Catalog>,
    kind: ListKind,
) -> impl Iterator<Item = &'a Arc<Entry>> {
    let lists = catalogs.into_iter().map(|catalog| catalog.list(kind));
    let lists = Vec::from_iter(lists.filter(|list| !list.is_empty()));
    let (may_clash, mut seen) =
        (lists.len() > 1, HashSet::<_, hashlink::DefaultHashBuilder>::default());
    lists
        .into_iter()
        .flat_map(|list| list.iter())
        .filter(move |entry| !may_clash || seen.insert(&entry.key))
}
