//! One immutable set of checked items.

use super::group::{Group, ItemKind};
use crate::auth::ServerGates;
use crate::error::{Error, Result};
use crate::handler::rules::{ItemInfo, Rules};
use crate::handler::{Context, Entry, ItemSpec, compile_prompt, compile_resource, compile_tool};
use hashlink::LinkedHashMap;
use http::Extensions;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sluicegate_wire::{ListKind, StandardMethod};
use std::sync::{Arc, OnceLock};

/// Is among the shared values of a replica that could not open what the others seal.
#[derive(Clone)]
pub(crate) struct NeedsSealingKey;

/// Is among the shared values of a server that has rules for all of its items.
#[derive(Clone)]
pub(crate) struct ServerRules {
    rules: Arc<dyn Rules>,
    /// A pointer, so that a program with no rules links none of the code that applies them.
    apply: fn(&dyn Rules, ItemKind, &mut ItemSpec),
}

impl ServerRules {
    pub(crate) fn new(rules: Arc<dyn Rules>) -> Self {
        let apply = |rules: &dyn Rules, kind: ItemKind, spec: &mut ItemSpec| {
            spec.add_rules(rules.for_item(&spec.info(kind.list())));
        };
        Self { rules, apply }
    }

    pub(crate) fn verify(&self, items: &[ItemInfo]) -> Result {
        self.rules.verify(items)
    }
}

/// Tools, prompts and resources that have been checked and are ready to serve, as a
/// [`Provider`](crate::Provider) returns them. A clone is cheap.
#[derive(Clone, Default)]
pub struct Catalog {
    tools: Arc<Entries>,
    prompts: Arc<Entries>,
    resources: Arc<Entries>,
    templates: Arc<Entries>,
    methods: Arc<Entries>,
    unlisted: Arc<Entries>,
    /// Whether any item has been under rules, so that lists may differ by caller.
    pub(crate) has_rules: bool,
}

/// The entries of one kind, in the order that they were added.
#[derive(Default)]
pub(crate) struct Entries {
    by_key: LinkedHashMap<Arc<str>, Arc<Entry>>,
    /// The first page as JSON: for older clients, for anonymous callers, and for verified ones.
    pub(crate) first_pages: [OnceLock<Arc<str>>; 3],
}

/// A copy is about to be edited, so it leaves the pages behind.
impl Clone for Entries {
    fn clone(&self) -> Self {
        Self { by_key: self.by_key.clone(), first_pages: Default::default() }
    }
}

impl Entries {
    pub(crate) fn get(&self, key: &str) -> Option<&Arc<Entry>> {
        self.by_key.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_key.values()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }
}

/// The resource that a URI names.
pub(crate) struct Found<'a> {
    pub(crate) entry: &'a Arc<Entry>,
    /// The values of the template's variables that its handler takes.
    pub(crate) arguments: Value,
}

impl Catalog {
    /// Checks a group against the server that `context` belongs to. That costs about as much as
    /// starting a server with those items, so keep the catalog if the group does not change.
    ///
    /// # Errors
    ///
    /// For the same mistakes in an item that would stop a server's start.
    pub fn new(group: Group, context: &Context) -> Result<Self> {
        let mut catalog = Self::default();
        catalog.add(group, &context.0.shared)?;
        Ok(catalog)
    }

    /// Like [`new`](Self::new), for items that someone else wrote. Each that cannot be served is
    /// left out, and its error is returned.
    pub fn skipping_invalid(group: Group, context: &Context) -> (Self, Vec<Error>) {
        let mut catalog = Self::default();
        let added =
            group.into_specs().map(|(kind, spec)| catalog.add_one(kind, *spec, &context.0.shared));
        let errors = added.filter_map(Result::err).collect();
        (catalog, errors)
    }

    pub(crate) fn add(&mut self, group: Group, shared: &Extensions) -> Result {
        let mut added = Vec::new();
        for (kind, spec) in group.into_specs() {
            added.push(self.add_one(kind, *spec, shared)?);
        }
        for entry in &added {
            let Some(uri) = entry.app_uri().filter(|_| self.tools.get(&entry.key).is_some()) else {
                continue;
            };
            if !self.resource(uri).is_some_and(|found| found.entry.is_app()) {
                let name = &entry.key;
                return Err(Error::new(format!(
                    "the tool {name:?} shows {uri}, so add that resource, marked .app()"
                )));
            }
        }
        Ok(())
    }

    fn add_one(
        &mut self,
        kind: ItemKind,
        mut spec: ItemSpec,
        shared: &Extensions,
    ) -> Result<Arc<Entry>> {
        if let Some(gates) = shared.get::<ServerGates>() {
            spec.gate.merge(&gates.all);
            if spec.writes {
                spec.gate.merge(&gates.writing);
            }
        }
        if let Some(ServerRules { rules, apply }) = shared.get() {
            apply(&**rules, kind, &mut spec);
        }
        let key = spec.key.clone();
        let (noun, entry) = match kind {
            #[cfg(feature = "questions")]
            _ if let Some((list, _)) = spec.relayed => {
                ("item", crate::handler::compile_relayed(spec, list, shared))
            }
            ItemKind::Tool => ("tool", compile_tool(spec, shared)),
            ItemKind::Prompt => ("prompt", compile_prompt(spec, shared)),
            ItemKind::Resource | ItemKind::Unlisted => ("resource", compile_resource(spec, shared)),
            ItemKind::Method if StandardMethod::parse(&key).is_some() => {
                ("method", Err(Error::new("the server answers it itself")))
            }
            ItemKind::Method => ("method", Entry::compile(spec, shared, false)),
        };
        let added = entry.and_then(|entry| self.insert(kind, entry, shared));
        added.map_err(|error| Error::new(format!("the {noun} {key:?} cannot be served: {error:?}")))
    }

    fn insert(
        &mut self,
        kind: ItemKind,
        mut entry: Entry,
        shared: &Extensions,
    ) -> Result<Arc<Entry>> {
        entry.list_under_rules(kind == ItemKind::Tool)?;
        self.has_rules |= entry.rules.is_some();
        let needs = entry.handler.needs;
        if needs.questions && shared.get::<NeedsSealingKey>().is_some() {
            return Err(Error::new(
                "it asks questions and the store is shared, so the replicas need one sealing key. Give each the same \
                 SLUICEGATE_SEALING_KEYS (try `openssl rand -hex 32`), or call Server::sealing_keys",
            ));
        }
        if kind != ItemKind::Tool && needs.controls_task_start {
            return Err(Error::new("only a tool can take Task"));
        }
        if kind == ItemKind::Method && needs.questions {
            return Err(Error::new("only tools, prompts and resources can take Ask"));
        }
        let is_template =
            entry.template.is_some() || matches!(entry.relayed, Some((ListKind::Templates, _)));
        let entries = match kind {
            ItemKind::Tool => &mut self.tools,
            ItemKind::Prompt => &mut self.prompts,
            ItemKind::Resource if is_template => &mut self.templates,
            ItemKind::Resource => &mut self.resources,
            ItemKind::Method => &mut self.methods,
            ItemKind::Unlisted => &mut self.unlisted,
        };
        if entries.get(&entry.key).is_some() {
            let key = &entry.key;
            return Err(Error::new(format!(
                "{key:?} is already taken; rename one, or give its group a prefix"
            )));
        }
        let entry = Arc::new(entry);
        Arc::make_mut(entries).by_key.insert(entry.key.as_str().into(), entry.clone());
        Ok(entry)
    }

    /// Removes the item with this key from a list, or with `None` from the raw methods.
    pub(super) fn remove(&mut self, list: Option<ListKind>, key: &str) -> bool {
        let entries = match list {
            Some(ListKind::Tools) => &mut self.tools,
            Some(ListKind::Prompts) => &mut self.prompts,
            Some(ListKind::Resources) => &mut self.resources,
            Some(ListKind::Templates) => &mut self.templates,
            None => &mut self.methods,
        };
        entries.get(key).is_some() && Arc::make_mut(entries).by_key.remove(key).is_some()
    }

    pub(crate) fn list(&self, kind: ListKind) -> &Arc<Entries> {
        match kind {
            ListKind::Tools => &self.tools,
            ListKind::Prompts => &self.prompts,
            ListKind::Resources => &self.resources,
            ListKind::Templates => &self.templates,
        }
    }

    pub(crate) fn method(&self, name: &str) -> Option<&Arc<Entry>> {
        self.methods.get(name)
    }

    /// The resource with exactly this URI, or else the first template that fits, or else the
    /// relay of unlisted URIs.
    pub(crate) fn resource(&self, uri: &str) -> Option<Found<'_>> {
        // Needless escapes must not carry a URI past a gated entry to an open one that follows it.
        let plain = uri
            .contains('%')
            .then(|| percent_decode_str(uri).decode_utf8_lossy().replace('%', "%25"));
        let spellings = || [uri].into_iter().chain(plain.as_deref());
        let whole = |entry| Found { entry, arguments: Value::Object(Default::default()) };
        if let Some(entry) = spellings().find_map(|uri| self.resources.get(uri)) {
            return Some(whole(entry));
        }
        let templated = self.templates.iter().find_map(|entry| {
            let mut arguments =
                spellings().find_map(|uri| entry.template.as_ref()?.arguments(uri))?;
            if let Some(taken) = entry.handler.schema().tree()["properties"]
                .as_object()
                .filter(|all| !all.is_empty())
            {
                arguments.retain(|name, _| taken.contains_key(name));
            }
            Some(Found { entry, arguments: arguments.into() })
        });
        templated.or_else(|| self.unlisted.iter().next().map(whole))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        [&self.tools, &self.prompts, &self.resources, &self.templates, &self.methods]
            .into_iter()
            .flat_map(|entries| entries.iter())
    }
}
