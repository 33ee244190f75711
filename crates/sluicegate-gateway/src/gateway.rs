//! Starts the sources, offers them as one server, and follows changes to the file.

use crate::config::{Config, Source};
use crate::controls::{Controls, in_source};
use crate::host::{Host, Shared, log};
use crate::local::LoadingSource;
use crate::lock::Lock;
use crate::loops;
use crate::remote::{self, RemoteProvider, RemoteSource, UnlistedProvider};
use crate::status::{SourceStatus, State, Status};
use crate::watch::FileWatcher;
use futures_util::future::join_all;
use serde_json::json;
use sluicegate::rules::Requester;
use sluicegate::{Context, Error, Json, ListKind, Method, Result, Server, Stderr};
use sluicegate_openapi::{Finding, Mode, SearchDirectory};
use sluicegate_rules::{Definitions, Pinning};
use sluicegate_wire::ServerDescription;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long the start waits for the sources' instructions, which a client hears only once.
const INSTRUCTIONS_WAIT: Duration = Duration::from_secs(2);
/// How long a reload waits for an API's description, and the doctor for any source.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// Several clients and model APIs refuse a longer list of tools.
const MAX_LISTED: usize = 128;

/// A set of running sources.
pub struct Gateway {
    shared: Arc<Shared>,
    sources: Sources,
    /// The serving settings that the file had at the start.
    serving: toml::Table,
    watcher: Option<FileWatcher>,
    /// What the running server was built from.
    published: Outline,
    reported_clashes: HashSet<String>,
}

type Sources = BTreeMap<String, Running>;

#[derive(Clone)]
enum Running {
    Remote(Arc<RemoteSource>),
    Local(Arc<LoadingSource>),
}

/// What a server must be built again for, while its sources stay the same.
#[derive(PartialEq)]
struct Outline {
    /// By source.
    instructions: Vec<(String, String)>,
    loaded: Vec<String>,
}

impl Gateway {
    /// Starts every source at once, and returns the server that offers them.
    ///
    /// # Errors
    ///
    /// If this gateway was started by itself, the outbound settings are wrong, or a rule matches nothing.
    pub async fn start(config: Config, host: Host) -> Result<(Self, Server)> {
        let mut server = Server::new("sluicegate");
        let shared = Arc::new(Shared {
            host,
            handle: server.handle(),
            id: format!("{:016x}", getrandom::u64()?),
            ancestors: loops::ancestors_of_children(&config.target())?,
            rebuild: Default::default(),
            stopping: Default::default(),
            tasks: Default::default(),
        });
        let watcher =
            config.file.clone().map(|(path, bytes)| FileWatcher::new(path, bytes)).transpose()?;
        let (serving, sources) =
            (config.serving.clone(), start_sources(config, &Sources::new(), &shared)?);
        let deadline =
            Instant::now() + if shared.host.flags.doctor { LONG_WAIT } else { INSTRUCTIONS_WAIT };
        join_all(sources.values().map(|source| source.settle(deadline))).await;
        verify_rules(&sources).await?;
        let published = Outline::of(&sources);
        let server = offer(server, &sources, &published, &shared);
        Ok((
            Self { shared, sources, serving, watcher, published, reported_clashes: HashSet::new() },
            server,
        ))
    }

    /// Keeps the server current until `serving` ends, and then ends every process and session.
    pub async fn run(mut self, serving: impl Future<Output = Result>) -> Result {
        let served = tokio::select! {
            served = serving => served,
            never = self.follow_changes() => match never {},
        };
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        Stderr::drain();
        served
    }

    /// What `--doctor` finds of each source.
    pub async fn examine(&self) -> Result<Vec<(String, Finding)>> {
        let mut findings = Vec::new();
        for (name, source) in &self.sources {
            let status = source.status();
            let finding = match status.state {
                State::Ready => Finding::Passed(status.summary()),
                State::OnDemand => Finding::Untested("it starts only for a caller".into()),
                _ => {
                    Finding::Failed(status.last_error.unwrap_or("it did not start in time".into()))
                }
            };
            findings.push((format!("source {name}"), finding));
            if let Running::Local(source) = source
                && let Some(loaded) = source.loaded()
                && let Some(doctor) = &loaded.doctor
            {
                for (subject, finding) in doctor.examine().await? {
                    findings.push((format!("{subject} of {name}"), finding));
                }
            }
        }
        Ok(findings)
    }

    /// What the sources offer now, for a gateway that [records that](Host::records_offers). A source
    /// that cannot be listed keeps what `old` says of it, and is among the errors.
    pub async fn pin(&self, old: &Lock) -> (Lock, Vec<Error>) {
        let (mut lock, mut errors) = (Lock::default(), Vec::new());
        let pinned = self.sources.iter().filter(|(_, it)| it.controls().pinning != Pinning::Off);
        let offers = join_all(pinned.map(async |(name, source)| (name, source.offer().await)));
        for (name, offer) in offers.await {
            let offer = offer.unwrap_or_else(|error| {
                errors.push(in_source(name, error));
                old.offer_of(name).cloned()
            });
            if let Some(offer) = offer {
                lock.insert(name, offer);
            }
        }
        (lock, errors)
    }

    /// For `SOURCE_OPERATION`, where an API is served through search: the tool that runs the
    /// operation, and the operation's own name.
    pub fn tool_for_operation<'a>(&self, name: &'a str) -> Option<(String, &'a str)> {
        self.sources.iter().find_map(|(source, running)| {
            let Running::Local(running) = running else { return None };
            let has_prefix = running.settings.has_prefix;
            let prefix =
                if has_prefix { crate::names::prefix(source) + "_" } else { String::new() };
            let operation = name.strip_prefix(&prefix)?;
            let writes = *running.loaded()?.searched.get(operation)?;
            Some((prefix + if writes { "write" } else { "read" }, operation))
        })
    }

    async fn follow_changes(&mut self) -> std::convert::Infallible {
        while !self.shared.handle.is_serving() {
            sleep(Duration::from_millis(10)).await;
        }
        loop {
            self.report_clashes();
            let changed_file = tokio::select! {
                () = self.shared.rebuild.notified() => None,
                Some(path) = async { Some(self.watcher.as_mut()?.changed().await) } => Some(path),
            };
            match changed_file {
                None => self.take_up_late_sources(),
                Some(path) => match self.reload(&path).await {
                    Ok(()) => log("sluicegate", format_args!("reloaded {}", path.display())),
                    Err(error) => {
                        log("sluicegate", format_args!("nothing was reloaded: {error:?}"))
                    }
                },
            }
        }
    }

    async fn reload(&mut self, path: &Path) -> Result {
        let config = Config::read(path)?;
        if config.serving != self.serving {
            log(
                "sluicegate",
                "only sources are reloaded; restart to apply the other settings that changed",
            );
        }
        let (sources, now) = (start_sources(config, &self.sources, &self.shared)?, Instant::now());
        // Calls wait for an MCP server that is starting, but an API has no tools until it is loaded.
        // So one that is in use is not replaced before then.
        for (name, source) in sources.iter().filter(|(_, it)| matches!(it, Running::Local(_))) {
            let is_in_use = self.published.loaded.contains(name);
            source.settle(now + if is_in_use { LONG_WAIT } else { INSTRUCTIONS_WAIT }).await;
        }
        verify_rules(&sources).await?;
        self.publish(sources)
    }

    fn take_up_late_sources(&mut self) {
        if Outline::of(&self.sources) == self.published {
            return;
        }
        let Err(error) = self.publish(self.sources.clone()) else { return };
        for (name, source) in &self.sources {
            if let Running::Local(source) = source
                && source.loaded().is_some()
                && !self.published.loaded.contains(name)
            {
                source.refuse(&error);
            }
        }
    }

    fn publish(&mut self, sources: Sources) -> Result {
        let outline = Outline::of(&sources);
        let server = offer(Server::new("sluicegate"), &sources, &outline, &self.shared);
        self.shared.host.flags.apply(server)?.reload(&self.shared.handle)?;
        (self.sources, self.published) = (sources, outline);
        Ok(())
    }

    fn report_clashes(&mut self) {
        let (mut owners, mut clashes) = (HashMap::new(), HashSet::new());
        for (source, running) in &self.sources {
            for (kind, key) in running.keys() {
                let owner = *owners.entry((kind.member(), key.clone())).or_insert(source);
                if owner != source {
                    clashes.insert(format!(
                        "{source}: {key:.200} is not served, because {owner} has it too"
                    ));
                }
            }
        }
        for clash in clashes.difference(&self.reported_clashes) {
            log("sluicegate", clash);
        }
        self.reported_clashes = clashes;
    }
}

/// A source whose settings have not changed goes on running.
fn start_sources(config: Config, running: &Sources, shared: &Arc<Shared>) -> Result<Sources> {
    for note in &config.notes {
        log("sluicegate", note);
    }
    let mut sources = Sources::new();
    for (name, settings) in &config.sources {
        let (controls, old) = (Controls::of(name, &config, &shared.host)?, running.get(name));
        let is_same = old.is_some_and(|old| *old.controls() == controls);
        let source = match (settings.clone(), old) {
            (Source::Mcp(mut new), old) => {
                for fixed in controls.rules.iter().flat_map(|rules| &rules.settings().fixed_header)
                {
                    new.fix_header(fixed).map_err(|error| in_source(name, error))?;
                }
                Running::Remote(match old {
                    Some(Running::Remote(old)) if is_same && *new == *old.settings() => old.clone(),
                    Some(Running::Remote(old)) => {
                        RemoteSource::start(name, *new, controls, shared, Some(old))?
                    }
                    _ => RemoteSource::start(name, *new, controls, shared, None)?,
                })
            }
            (Source::Local(new), Some(Running::Local(old))) if is_same && *new == old.settings => {
                Running::Local(old.clone())
            }
            (Source::Local(new), _) => {
                Running::Local(LoadingSource::start(name, *new, controls, shared))
            }
        };
        sources.insert(name.clone(), source);
    }
    Ok(sources)
}

/// Fails for a rule or a filter that matches nothing. A source that is away is checked when it comes.
async fn verify_rules(sources: &Sources) -> Result {
    let deadline = Instant::now() + LONG_WAIT;
    for (name, source) in sources {
        let mismatch = match source {
            Running::Remote(remote) if !source.controls().is_selective() => {
                remote.listing().and_then(|listing| listing.mismatch.clone())
            }
            _ if !source.controls().is_selective() => None,
            Running::Remote(source) if source.settings().differs_by_caller() => None,
            Running::Remote(source) => {
                source.list_for_operator(deadline).await.ok().and_then(|it| it.mismatch.clone())
            }
            Running::Local(source) => {
                source.settle(deadline).await;
                source.mismatch()
            }
        };
        if let Some(why) = mismatch {
            return Err(in_source(name, format_args!("{why}")));
        }
    }
    Ok(())
}

fn offer(mut server: Server, sources: &Sources, outline: &Outline, shared: &Shared) -> Server {
    let names = Vec::from_iter(sources.keys());
    for source in sources.values() {
        server = match source {
            Running::Local(source) => source.add_to(server),
            Running::Remote(source) => {
                let headers = source.settings().forwards.iter().map(|forward| &*forward.header);
                headers
                    .fold(server, Server::forward)
                    .provider(RemoteProvider::new(source.clone(), &names))
            }
        };
    }
    let mut for_all = Vec::new();
    for (name, text) in &outline.instructions {
        match &sources[name].controls().rules {
            Some(rules) => {
                server = server.instructions_under(rules.apply_to_source(), text.clone())
            }
            None => for_all.push(&**text),
        }
    }
    if !for_all.is_empty() {
        server = server.instructions(for_all.join("\n\n"));
    }
    if let Some(directory) = directory(sources, &shared.host) {
        server = server.directory(directory);
    }
    let unlisted =
        UnlistedProvider::new(remotes(sources).map(|(_, source)| source.clone()).collect());
    let (id, sources) = (shared.id.clone(), sources.clone());
    // A source that has tasks or apps may start after a client has asked.
    server
        .provider(unlisted)
        .extension(ServerDescription::TASKS, json!({}))
        .extension(remote::APPS, remote::apps_settings())
        .extension(loops::EXTENSION, json!({ "id": id }))
        .method(Method::new(Status::METHOD, move |context: Context| {
            Json(status(&sources, &id, &context))
        }))
}

/// One source alone is listed as it lists itself, unless the operator asks for search.
fn directory(sources: &Sources, host: &Host) -> Option<SearchDirectory> {
    let max_listed = match host.tools {
        Some(Mode::Search) => 0,
        None if sources.len() > 1 => MAX_LISTED,
        Some(Mode::Each) | None => return None,
    };
    let mut directory = SearchDirectory::past(max_listed, host.api.budget);
    for source in sources.values() {
        if let Running::Local(source) = source {
            directory = source.add_to_index(directory);
        }
    }
    Some(directory)
}

fn status(sources: &Sources, id: &str, context: &Context) -> Status {
    let mut gateways =
        Vec::from_iter(remotes(sources).flat_map(|(_, source)| source.gateways_behind()));
    gateways.push(id.to_owned());
    let caller = Requester::of(context).unrecorded();
    let shown = |source: &Running| {
        let mut status = source.status();
        // An error may quote the source, which this caller may not use.
        if source.controls().rules.as_ref().is_some_and(|rules| rules.admit_to_any(caller).is_err())
        {
            status.last_error = status.last_error.map(|_| "see the gateway's log".into());
        }
        status
    };
    Status { sources: sources.values().map(shown).collect(), gateways }
}

fn remotes(sources: &Sources) -> impl Iterator<Item = (&String, &Arc<RemoteSource>)> {
    sources.iter().filter_map(|(name, source)| match source {
        Running::Remote(source) => Some((name, source)),
        Running::Local(_) => None,
    })
}

impl Running {
    async fn settle(&self, deadline: Instant) {
        match self {
            Self::Remote(source) => source.settle(deadline).await,
            Self::Local(source) => source.settle(deadline).await,
        }
    }

    /// The kind and the name or URI of each item that it offers to all callers.
    fn keys(&self) -> Vec<(ListKind, String)> {
        match self {
            Self::Remote(source) => {
                source.listing().iter().flat_map(|listing| listing.keys()).collect()
            }
            Self::Local(source) => {
                let names =
                    source.loaded().map(|loaded| loaded.tool_names.clone()).unwrap_or_default();
                names.into_iter().map(|name| (ListKind::Tools, name)).collect()
            }
        }
    }

    fn controls(&self) -> &Controls {
        match self {
            Self::Remote(source) => source.controls(),
            Self::Local(source) => &source.controls,
        }
    }

    /// `None` for a source whose tools are the gateway's own.
    async fn offer(&self) -> Result<Option<Definitions>> {
        let deadline = Instant::now() + LONG_WAIT;
        match self {
            Self::Remote(source) => Ok(source.list_for_operator(deadline).await?.offer.clone()),
            Self::Local(source) => {
                source.settle(deadline).await;
                let why = source.status().last_error.unwrap_or("it did not load in time".into());
                Ok(source.loaded().ok_or_else(|| Error::new(why))?.offer.clone())
            }
        }
    }

    fn status(&self) -> SourceStatus {
        match self {
            Self::Remote(source) => source.status(),
            Self::Local(source) => source.status(),
        }
    }
}

impl Outline {
    fn of(sources: &Sources) -> Self {
        let (mut parts, mut loaded) = (Vec::new(), Vec::new());
        for (name, source) in sources {
            let (instructions, has_prefix) = match source {
                Running::Remote(source) => (source.instructions(), source.settings().has_prefix),
                Running::Local(source) => {
                    loaded.extend(source.loaded().map(|_| name.clone()));
                    (source.settings.instructions(), source.settings.has_prefix)
                }
            };
            let Some(mut text) = instructions else { continue };
            if has_prefix {
                let prefix = crate::names::prefix(name);
                text = format!("For the tools whose names begin with {prefix}_:\n{text}");
            }
            parts.push((name.clone(), text));
        }
        Self { instructions: parts, loaded }
    }
}
