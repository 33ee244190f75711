//! Sources whose tools run in this process: REST APIs and documents.

use crate::backoff::Backoff;
use crate::config::{LocalKind, LocalSource};
use crate::host::{Shared, log};
use crate::names;
use crate::status::{SourceStatus, State};
use parking_lot::Mutex;
use sluicegate::{
    CallerKey, Catalog, Context, Error, Group, Origin, Provider, Result, Server, async_trait,
};
use sluicegate_openapi::Doctor;
use std::sync::{Arc, OnceLock};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::DropGuard;

/// It is loaded in the background, since a description at a URL may be slow or away.
pub(crate) struct LoadingSource {
    pub(crate) settings: LocalSource,
    view: watch::Sender<View>,
    _stop: DropGuard,
}

#[derive(Clone)]
struct View {
    status: SourceStatus,
    loaded: Option<Arc<Loaded>>,
}

pub(crate) struct Loaded {
    name: String,
    origin: Option<Origin>,
    pub(crate) doctor: Option<Doctor>,
    /// Until the first request, which brings the context that checks it.
    group: Mutex<Group>,
    catalog: OnceLock<Catalog>,
}

impl LoadingSource {
    pub(crate) fn start(name: &str, settings: LocalSource, shared: &Arc<Shared>) -> Arc<Self> {
        let status = SourceStatus { name: name.to_owned(), ..SourceStatus::default() };
        let (view, stop) =
            (watch::Sender::new(View { status, loaded: None }), shared.stopping.child_token());
        let loading = keep_loading(settings.clone(), shared.clone(), view.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(loading));
        Arc::new(Self { settings, view, _stop: stop.drop_guard() })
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

    /// Gives up on a source that the server will not take.
    pub(crate) fn refuse(&self, error: &Error) {
        self.view.send_modify(|view| view.fail(error));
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
        self.status.state = State::Down;
        self.status.failures += 1;
        self.status.last_error = Some(error.to_string());
    }
}

async fn keep_loading(settings: LocalSource, shared: Arc<Shared>, view: watch::Sender<View>) {
    let (mut backoff, name) = (Backoff::default(), view.borrow().status.name.clone());
    loop {
        match load(&name, &settings, &shared).await {
            Ok((loaded, tools, hidden)) => {
                view.send_modify(|view| {
                    view.status =
                        SourceStatus { state: State::Ready, tools, hidden, ..view.status.clone() };
                    view.loaded = Some(loaded.into());
                });
                return shared.rebuild.notify_one();
            }
            Err(error) => view.send_modify(|view| view.fail(&error)),
        }
        sleep(backoff.after_failure(false)).await;
    }
}

/// Also returns how many tools it offers, and how many are hidden.
async fn load(name: &str, source: &LocalSource, shared: &Shared) -> Result<(Loaded, usize, usize)> {
    let (group, origin, doctor, tools, hidden) = match &source.kind {
        LocalKind::Api(settings) => {
            let mut settings = settings.clone();
            // Two descriptions may have one title, and origins are told apart by name.
            settings.server_name.get_or_insert_with(|| name.to_owned());
            let api = settings.load(&shared.host.api).await?;
            for note in &api.notes {
                log(name, note);
            }
            (
                api.tools.group,
                Some(api.origin),
                Some(api.doctor),
                api.tools.served,
                api.tools.withheld,
            )
        }
        #[cfg(feature = "docs")]
        LocalKind::Documents(settings) => {
            let settings = match source.sets("budget") {
                true => settings.clone(),
                false => settings.clone().budget(shared.host.api.budget),
            };
            let group = settings.build()?.tools();
            let tools = group.tool_count();
            (group, None, None, tools, 0)
        }
    };
    let group = if source.has_prefix { group.prefix(&names::prefix(name)) } else { group };
    let loaded = Loaded {
        name: name.to_owned(),
        origin,
        doctor,
        group: group.into(),
        catalog: OnceLock::new(),
    };
    Ok((loaded, tools, hidden))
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
