//! What a source offers at one moment, under the names that callers see.

use super::dial::Dialer;
use crate::config::UnmatchedFilter;
use crate::{loops, names};
use futures_util::future::join_all;
use serde_json::{Value, json};
use sluicegate::ListKind;
use sluicegate::rules::ItemRules;
use sluicegate_client::{Client, Definition, ErrorKind, RawJson, Result};
use sluicegate_rules::{AppliedRules, Definitions};
use sluicegate_wire::json::{Tape, ambiguous_name};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

pub(crate) struct Listing {
    pub(super) items: Vec<Item>,
    pub(super) instructions: Option<String>,
    pub(super) offers_resources: bool,
    /// The gateways that its calls may pass through.
    pub(super) gateways: Vec<String>,
    /// The lists that could not be had, although the tools could, and the items that are left out.
    pub(super) problems: Vec<String>,
    pub(super) unmatched_filters: Vec<UnmatchedFilter>,
    /// Equal for listings with the same items, which then share a catalog.
    pub(super) digest: u64,
    /// The message for a rule or a filter of the operator's that matches nothing in this listing.
    pub(crate) mismatch: Option<String>,
    /// The source's definitions, for the lock file. Set only while it is being pinned.
    pub(crate) offer: Option<Definitions>,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) kind: ListKind,
    /// The name or URI that callers use.
    pub(super) key: String,
    /// The name or URI that the source knows.
    pub(super) own_key: String,
    pub(super) definition: RawJson,
    pub(super) is_read_only: bool,
    /// Whether an older server runs it only as a task.
    pub(super) needs_task: bool,
    /// The definition as the source wrote it.
    pub(super) written: RawJson,
    pub(super) rules: Option<Arc<AppliedRules>>,
}

impl Item {
    fn is_withheld(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.is_withheld())
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.key, &self.written, self.is_withheld())
            == (other.kind, &other.key, &other.written, other.is_withheld())
    }
}

impl Listing {
    /// Fetches every page of every list that the server has.
    pub(super) async fn fetch(client: &Client, dialer: &Dialer) -> Result<Self> {
        let server = client.server();
        let kinds = ListKind::ALL.into_iter().filter(|kind| server.offers(capability(*kind)));
        let lists = join_all(kinds.map(async |kind| (kind, client.list(kind).await))).await;
        let (mut items, mut problems, mut unmatched_filters) = (Vec::new(), Vec::new(), Vec::new());
        for (kind, list) in lists {
            match list {
                Ok(mut definitions) => {
                    if kind == ListKind::Tools {
                        let names = Vec::from_iter(definitions.iter().map(Definition::name));
                        unmatched_filters = dialer.settings.filters.unmatched(&names);
                    }
                    for odd in definitions.extract_if(.., |definition| is_ambiguous(definition)) {
                        problems.push(format!(
                            "{:.100} is left out, because its definition repeats a key",
                            odd.name()
                        ));
                    }
                    items.extend(adapt(kind, definitions, dialer));
                }
                // Many servers declare resources and have no templates.
                Err(error) if error.code() == Some(-32601) => {}
                Err(error)
                    if kind != ListKind::Tools
                        && matches!(error.kind(), ErrorKind::Rpc | ErrorKind::Malformed) =>
                {
                    problems.push(format!("{} failed: {error}", kind.method()));
                }
                Err(error) => return Err(error),
            }
        }
        let parts =
            items.iter().map(|item| (item.kind.member(), &item.own_key, item.written.as_bytes()));
        Ok(Self {
            digest: digest((
                Vec::from_iter(parts),
                unmatched_filters.iter().any(|filter| filter.is_unsafe),
            )),
            items,
            instructions: server.instructions().map(str::to_owned),
            offers_resources: server.offers("resources"),
            gateways: loops::gateways_behind(client).await,
            problems,
            unmatched_filters,
            mismatch: None,
            offer: None,
        })
    }

    pub(super) fn of(&self, kind: ListKind) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.kind == kind)
    }

    /// The kind and the name or URI of each item, as callers see it.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (ListKind, String)> {
        self.items.iter().map(|item| (item.kind, item.key.clone()))
    }

    /// How many tools are offered, and how many are hidden.
    pub(super) fn count_tools(&self, is_writable: bool) -> (usize, usize) {
        let (mut offered, mut hidden) = (0, 0);
        for tool in self.of(ListKind::Tools).filter(|tool| !tool.is_withheld()) {
            let is_allowed = tool.rules.as_ref().is_some_and(|rules| rules.allows_writing());
            if is_writable || tool.is_read_only || is_allowed {
                offered += 1;
            } else {
                hidden += 1;
            }
        }
        (offered, hidden)
    }
}

/// A pin or a rule might read one of two equal keys, and a client the other.
fn is_ambiguous(definition: &Definition) -> bool {
    const MAX_DEPTH: usize = 512;
    let mut tape = Tape::new();
    tape.read(definition.json().as_bytes(), MAX_DEPTH)
        .is_ok_and(|json| ambiguous_name(json).is_some())
}

fn digest(value: impl Hash) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(value)
}

pub(super) fn capability(kind: ListKind) -> &'static str {
    match kind {
        ListKind::Tools => "tools",
        ListKind::Prompts => "prompts",
        ListKind::Resources | ListKind::Templates => "resources",
    }
}

/// Changes only what the gateway must. URIs stay as they are, so links in results still lead somewhere.
fn adapt(kind: ListKind, mut definitions: Vec<Definition>, dialer: &Dialer) -> Vec<Item> {
    let (is_tool, is_named) = (kind == ListKind::Tools, capability(kind) != "resources");
    definitions.retain(|definition| !is_tool || dialer.settings.filters.serves(definition.name()));
    let own_names = Vec::from_iter(definitions.iter().map(Definition::name));
    let prefix = dialer.prefix.as_ref().filter(|_| is_named);
    let mut new_names =
        prefix.map(|prefix| names::listed(prefix, &own_names)).unwrap_or_default().into_iter();

    let adapt_one = |definition: &Definition| {
        let own_key = if is_named {
            definition.name().to_owned()
        } else {
            definition.uri().unwrap_or_default()
        };
        let mut members = definition.json().object().unwrap_or_default();
        let new_name = new_names.next().filter(|_| !own_key.is_empty());
        if let Some(name) = &new_name {
            members.insert("name", json!(name));
        }
        let is_read_only =
            !is_tool || dialer.settings.filters.is_read_only(&own_key, definition.is_read_only());
        if is_tool && is_read_only != definition.is_read_only() {
            let mut hints =
                members.get("annotations").and_then(RawJson::object).unwrap_or_default();
            hints.insert("readOnlyHint", json!(is_read_only));
            members.insert("annotations", hints);
        }
        // This describes the older kind of task, which the gateway follows for its callers.
        let needs_task =
            members.parse::<Value>("execution").is_some_and(|it| it["taskSupport"] == "required");
        if needs_task {
            members.remove("execution");
        }
        let key = new_name.unwrap_or_else(|| own_key.clone());
        let (written, definition) = (definition.json().clone(), members.into());
        Item { kind, key, own_key, definition, is_read_only, needs_task, written, rules: None }
    };
    definitions.iter().map(adapt_one).collect()
}
