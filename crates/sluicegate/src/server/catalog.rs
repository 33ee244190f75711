//! One immutable version of everything that a server offers.

use super::group::{Group, Kind};
use crate::auth::Baseline;
use crate::error::{Error, Result};
use crate::handler::Entry;
use crate::wire::{Cache, List, Revision, RpcError};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hashlink::LinkedHashMap;
use http::Extensions;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::sync::{Arc, OnceLock};

/// The methods that the server itself answers.
const BUILT_IN: &[&str] = &[
    "initialize",
    "ping",
    "server/discover",
    "tools/list",
    "tools/call",
    "prompts/list",
    "prompts/get",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "subscriptions/listen",
    "completion/complete",
    "logging/setLevel",
    "tasks/get",
    "tasks/update",
    "tasks/cancel",
];

/// Is among the shared values of a replica that could not open what the others seal.
#[derive(Clone)]
pub(super) struct LacksSharedKey;

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub(crate) tools: Arc<Shelf>,
    pub(super) prompts: Arc<Shelf>,
    pub(super) resources: Arc<Shelf>,
    pub(super) templates: Arc<Shelf>,
    pub(super) methods: Arc<Shelf>,
}

/// The entries of one kind, in the order that they were added.
#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) entries: LinkedHashMap<Arc<str>, Arc<Entry>>,
    /// The unfiltered first page: for older clients, for anonymous callers and for known ones.
    pub(super) first_pages: [OnceLock<Arc<str>>; 3],
}

/// A copy is about to be edited, so it leaves the pages behind.
impl Clone for Shelf {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), first_pages: Default::default() }
    }
}

pub(super) struct Page<'a> {
    pub(super) list: List,
    pub(super) cursor: Option<&'a str>,
    pub(super) size: usize,
    pub(super) cache: Cache,
    pub(super) revision: Revision,
}

impl Shelf {
    pub(super) fn edit(shelf: &mut Arc<Self>) -> &mut LinkedHashMap<Arc<str>, Arc<Entry>> {
        &mut Arc::make_mut(shelf).entries
    }

    /// A cursor names the last item before its page, so it means the same on every replica.
    pub(super) fn page(
        &self,
        page: &Page<'_>,
        shows: impl Fn(&Entry) -> bool,
    ) -> Result<Arc<str>, RpcError> {
        let mut entries = self.entries.values().filter(|entry| shows(entry));
        if let Some(cursor) = page.cursor {
            let last = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
            entries.find(|entry| entry.key.as_bytes() == last).ok_or_else(unknown_cursor)?;
        }
        let listed: Vec<_> = entries.by_ref().take(page.size.max(1)).collect();
        let next =
            entries.next().and(listed.last()).map(|last| BASE64_URL_SAFE_NO_PAD.encode(&last.key));
        let is_tools = page.list == List::Tools;
        let definitions: Vec<_> = listed
            .iter()
            .map(|entry| (&entry.definition, is_tools.then(|| entry.endpoint.schema())))
            .collect();
        Ok(page.list.page(&definitions, next, page.cache, page.revision))
    }
}

pub(super) fn unknown_cursor() -> RpcError {
    RpcError::invalid_params("The cursor is not one that this server gave. List again without it.")
}

impl Catalog {
    pub(super) fn add(&mut self, group: Group, shared: &Extensions) -> Result {
        let baseline: Baseline = shared.get().cloned().unwrap_or_default();
        for (kind, mut draft) in group.into_drafts() {
            draft.gate.merge(&baseline.all);
            if draft.writes {
                draft.gate.merge(&baseline.writing);
            }
            let key = draft.key.clone();
            let (noun, entry) = match kind {
                Kind::Tool => ("tool", draft.into_tool(shared)),
                Kind::Prompt => ("prompt", draft.into_prompt(shared)),
                Kind::Resource => ("resource", draft.into_resource(shared)),
                Kind::Method if BUILT_IN.contains(&&*key) => {
                    ("method", Err(Error::new("the server answers it itself")))
                }
                Kind::Method => ("method", draft.compile(shared)),
            };
            let added = entry.and_then(|entry| self.insert(kind, entry, shared));
            added.map_err(|error| {
                Error::new(format!("the {noun} {key:?} cannot be served: {error:?}"))
            })?;
        }
        self.check_apps()
    }

    fn insert(&mut self, kind: Kind, entry: Entry, shared: &Extensions) -> Result {
        if entry.endpoint.needs.questions && shared.get::<LacksSharedKey>().is_some() {
            return Err(Error::new(
                "it asks questions and the store is shared, so the replicas need one sealing key. Give each the same \
                 SLUICEGATE_SEALING_KEYS (try `openssl rand -hex 32`), or call Server::sealing_keys",
            ));
        }
        if kind != Kind::Tool && entry.endpoint.needs.starts_task {
            return Err(Error::new("only a tool can take Task"));
        }
        if kind == Kind::Method && entry.endpoint.needs.questions {
            return Err(Error::new("only tools, prompts and resources can take Ask"));
        }
        let shelf = match kind {
            Kind::Tool => &mut self.tools,
            Kind::Prompt => &mut self.prompts,
            Kind::Resource if entry.template.is_some() => &mut self.templates,
            Kind::Resource => &mut self.resources,
            Kind::Method => &mut self.methods,
        };
        if shelf.entries.contains_key(&*entry.key) {
            return Err(Error::new(format!(
                "{:?} is already taken; rename one, or give its group a prefix",
                entry.key
            )));
        }
        Shelf::edit(shelf).insert(entry.key.as_str().into(), Arc::new(entry));
        Ok(())
    }

    fn check_apps(&self) -> Result {
        for tool in self.tools.entries.values() {
            let uri =
                tool.definition.get("_meta").and_then(|meta| meta["ui"]["resourceUri"].as_str());
            if let Some(uri) =
                uri.filter(|uri| !self.resource(uri).is_some_and(|(entry, _)| entry.is_app()))
            {
                return Err(Error::new(format!(
                    "the tool {:?} shows {uri}, so add that resource, marked .app()",
                    tool.key
                )));
            }
        }
        Ok(())
    }

    pub(super) fn shelf(&self, list: List) -> &Arc<Shelf> {
        match list {
            List::Tools => &self.tools,
            List::Prompts => &self.prompts,
            List::Resources => &self.resources,
            List::Templates => &self.templates,
        }
    }

    /// The resource at a URI, with its arguments: an exact match, or else the first template that fits.
    pub(super) fn resource(&self, uri: &str) -> Option<(&Arc<Entry>, Value)> {
        // Needless escapes must not carry a URI past a gated entry to an open one that follows it.
        let plain = uri
            .contains('%')
            .then(|| percent_decode_str(uri).decode_utf8_lossy().replace('%', "%25"));
        let spellings = || [uri].into_iter().chain(plain.as_deref());
        let exact = spellings().find_map(|uri| self.resources.entries.get(uri));
        exact.map(|entry| (entry, json!({}))).or_else(|| {
            let mut templates = self.templates.entries.values();
            templates.find_map(|entry| {
                Some((entry, spellings().find_map(|uri| entry.template.as_ref()?.arguments(uri))?))
            })
        })
    }

    pub(super) fn knows_method(&self, method: &str) -> bool {
        BUILT_IN.contains(&method) || self.methods.entries.contains_key(method)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        [&self.tools, &self.prompts, &self.resources, &self.templates, &self.methods]
            .into_iter()
            .flat_map(|shelf| shelf.entries.values())
    }
}
