//! Sources whose tools run in this process: REST APIs and documents.

use crate::backoff::Backoff;
use crate::config::{LocalKind, LocalSource};
use crate::controls::{Controls, describe_unpinned};
use crate::host::{Shared, log};
use crate::names;
use crate::status::{SourceStatus, State};
use parking_lot::Mutex;
use sluicegate::{
    CallerKey, Catalog, Context, Error, Group, Origin, Provider, Result, Server, async_trait,
};
use sluicegate_openapi::{Doctor, Operations, SearchDirectory};
use sluicegate_rules::{Definitions, UnmatchedRule};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::DropGuard;

/// It is loaded in the background, since a description at a URL may be slow or away.
pub(crate) struct LoadingSource {
    pub(crate) settings: LocalSource,
    pub(crate) controls: Controls,
    view: watch::Sender<View>,
    _stop: DropGuard,
}

#[derive(Clone)]
struct View {
    status: SourceStatus,
    loaded: Option<Arc<Loaded>>,
    /// Which of the operator's rules matched nothing, at the last attempt.
    mismatch: Option<String>,
}

#[derive(Default)]
pub(crate) struct Loaded {
    name: String,
    origin: Option<Origin>,
    pub(crate) doctor: Option<Doctor>,
    pub(crate) offer: Option<Definitions>,
    /// The operations that are reached through search, each with whether it writes.
    pub(crate) searched: HashMap<String, bool>,
    searchable: Option<Operations>,
    pub(crate) tool_names: Vec<String>,
    /// How many tools it offers, and how many more `--writable` would.
    tools: usize,
    hidden: usize,
    /// The uncompiled tools. The first request takes them to build `catalog`, which needs a `Context`.
    group: Mutex<Group>,
    catalog: OnceLock<Catalog>,
}

impl LoadingSource {
    pub(crate) fn start(
        name: &str,
        settings: LocalSource,
        controls: Controls,
        shared: &Arc<Shared>,
    ) -> Arc<Self> {
        let status = SourceStatus { name: name.to_owned(), ..SourceStatus::default() };
        let (view, stop) = (
            watch::Sender::new(View { status, loaded: None, mismatch: None }),
            shared.stopping.child_token(),
        );
        let loading =
            keep_loading(settings.clone(), controls.clone(), shared.clone(), view.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(loading));
        Arc::new(Self { settings, controls, view, _stop: stop.drop_guard() })
    }

    /// Waits until the first attempt to load has ended, or the deadline.
    pub(crate) async fn settle(&self, deadline: Instant) {
        let mut view = self.view.subscribe();
        _ = timeout_at(deadline, view.wait_for(|view| view.status.state != State::Starting)).await;
    }

    pub(crate) fn status(&self) -> SourceStatus {
        self.view.borrow().status.clone()
    }

    pub(crate) fn loaded(&self) -> Option<Arc<Loaded>> {
        self.view.borrow().loaded.clone()
    }

    pub(crate) fn mismatch(&self) -> Option<String> {
        self.view.borrow().mismatch.clone()
    }

    /// Gives up on a source that the server will not take.
    pub(crate) fn refuse(&self, error: &Error) {
        self.view.send_modify(|view| view.fail(error));
    }

    /// Adds the operations of an API that has no tool for each.
    pub(crate) fn add_to_index(&self, directory: SearchDirectory) -> SearchDirectory {
        let Some(loaded) = self.loaded() else { return directory };
        let Some(operations) = loaded.searchable.clone() else { return directory };
        let prefix = self.settings.has_prefix.then(|| names::prefix(&loaded.name));
        directory.api(&loaded.name, prefix.as_deref(), operations)
    }

    /// Adds its tools and its origin, if it has been loaded.
    pub(crate) fn add_to(&self, mut server: Server) -> Server {
        let Some(loaded) = self.loaded() else { return server };
        if let Some(origin) = &loaded.origin {
            server = server.upstream(origin.clone());
        }
        server.provider(LocalProvider(loaded))
    }
}

impl View {
    fn fail(&mut self, error: &Error) {
        log(&self.status.name, format_args!("{error:?}"));
        self.loaded = None;
        self.mismatch = UnmatchedRule::is_cause_of(error).then(|| error.to_string());
        self.status.state = State::Down;
        self.status.failures += 1;
        self.status.last_error = Some(error.to_string());
    }
}

async fn keep_loading(
    settings: LocalSource,
    controls: Controls,
    shared: Arc<Shared>,
    view: watch::Sender<View>,
) {
    let (mut backoff, name) = (Backoff::default(), view.borrow().status.name.clone());
    loop {
        match load(&name, &settings, &controls, &shared).await {
            Ok(loaded) => {
                let Loaded { tools, hidden, .. } = loaded;
                view.send_modify(|view| {
                    view.status =
                        SourceStatus { state: State::Ready, tools, hidden, ..view.status.clone() };
                    (view.loaded, view.mismatch) = (Some(loaded.into()), None);
                });
                return shared.rebuild.notify_one();
            }
            Err(error) => view.send_modify(|view| view.fail(&error)),
        }
        sleep(backoff.after_failure(false)).await;
    }
}

async fn load(
    name: &str,
    source: &LocalSource,
    controls: &Controls,
    shared: &Shared,
) -> Result<Loaded> {
    let mut loaded = Loaded { name: name.to_owned(), ..Loaded::default() };
    let group = match &source.kind {
        LocalKind::Api(settings) => {
            let (mut settings, mut host) = (settings.clone(), shared.host.api.clone());
            // Two descriptions may have one title, and origins are told apart by name.
            settings.server_name.get_or_insert_with(|| name.to_owned());
            (host.rules, host.pinning) = (controls.rules.clone(), controls.pinning.clone());
            let api = settings.load(&host).await?;
            for note in api.notes.iter().chain(&describe_unpinned(&api.tools.unpinned)) {
                log(name, note);
            }
            if api.tools.mode == sluicegate_openapi::Mode::Search {
                loaded.searched = api.tools.operations;
            }
            loaded.searchable = api.tools.searchable;
            (loaded.origin, loaded.doctor) = (Some(api.origin), Some(api.doctor));
            (loaded.tools, loaded.hidden) = (api.tools.served, api.tools.withheld);
            loaded.offer = api.tools.offer.filter(|_| shared.host.records_offers);
            api.tools.group
        }
        #[cfg(feature = "docs")]
        LocalKind::Documents(settings) => {
            let settings = match source.sets("budget") {
                true => settings.clone(),
                false => settings.clone().budget(shared.host.api.budget),
            };
            let reach = settings.reach();
            let group = settings.build()?.tools();
            loaded.tools = group.tool_names().count();
            log(name, format_args!("{} tools that read {reach}", loaded.tools));
            match &controls.rules {
                Some(rules) => rules.apply_to_documents(group)?,
                None => group,
            }
        }
    };
    let group = if source.has_prefix { group.prefix(&names::prefix(name)) } else { group };
    loaded.tool_names = group.tool_names().map(str::to_owned).collect();
    Ok(Loaded { group: group.source(name).into(), ..loaded })
}

struct LocalProvider(Arc<Loaded>);

#[async_trait]
impl Provider for LocalProvider {
    async fn catalog(&self, context: &Context) -> Result<Catalog> {
        let compile = || {
            let (catalog, skipped) =
                Catalog::skipping_invalid(std::mem::take(&mut self.0.group.lock()), context);
            for error in skipped {
                log(&self.0.name, error);
            }
            catalog
        };
        Ok(self.0.catalog.get_or_init(compile).clone())
    }

    fn cached(&self, _: CallerKey) -> Option<Catalog> {
        self.0.catalog.get().cloned()
    }
}
