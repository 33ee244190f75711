//! A built server: what every transport shares.

use super::catalog::Catalog;
use super::group::Group;
use super::handle::Handle;
use super::middleware::Middleware;
use super::observe::Observer;
use super::rate::Rate;
use super::switchboard::Switchboard;
use super::tasks;
#[cfg(feature = "questions")]
use crate::ask::KeyRing;
use crate::auth::Hierarchy;
use crate::call::{AllowList, Caller};
use crate::error::Result;
use crate::handler::{Entry, TaskSupport};
use crate::limits::Limits;
use crate::store::{MemoryStore, Store};
use crate::wait::within;
use crate::wire::{Cache, Definition, Greeting, Revision, RpcError, Signature};
use http::Extensions;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long clients may keep the lists of a server that never changes them.
const LIST_FRESHNESS: Duration = Duration::from_mins(5);

/// What the builder collects for the core.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) info: Definition,
    pub(crate) instructions: Option<String>,
    pub(crate) extensions: Map<String, Value>,
    pub(crate) group: Group,
    pub(crate) handle: Handle,
    pub(crate) is_dynamic: bool,
    pub(crate) shared: Extensions,
    pub(crate) middleware: Vec<Middleware>,
    pub(crate) limits: Limits,
    pub(crate) is_writable: bool,
    pub(crate) hides_gated: bool,
    pub(crate) hierarchy: Hierarchy,
    pub(crate) sessions: Option<bool>,
    pub(crate) store: Option<Arc<dyn Store>>,
    #[cfg(feature = "questions")]
    pub(crate) keys: Option<KeyRing>,
    pub(crate) observer: Option<Box<dyn Observer>>,
}

pub(crate) struct Core {
    pub(crate) limits: Limits,
    pub(crate) signature: Signature,
    pub(crate) handle: Handle,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) switchboard: Arc<Switchboard>,
    pub(crate) allow_list: AllowList,
    /// Whether items or resources can change, so that there is something to subscribe to.
    pub(crate) is_dynamic: bool,
    /// Whether older HTTP clients get a session.
    pub(crate) issues_sessions: bool,
    /// Fires when shutdown begins, and ends the subscriptions.
    pub(crate) stopping: CancellationToken,
    /// Fires when the time to drain is over, and ends the calls.
    pub(crate) aborting: CancellationToken,
    pub(super) calls: TaskTracker,
    /// Each lasts beyond its call, until its result is stored.
    pub(super) tasks: TaskTracker,
    pub(super) subscriptions: TaskTracker,
    pub(crate) shared: Arc<Extensions>,
    pub(super) middleware: Arc<[Middleware]>,
    #[cfg(feature = "questions")]
    pub(super) keys: KeyRing,
    pub(super) rate: Arc<Rate>,
    pub(crate) observer: Option<Box<dyn Observer>>,
    pub(super) is_writable: bool,
    pub(super) hides_gated: bool,
    pub(super) hierarchy: Hierarchy,
    pub(super) list_cache: Cache,
    info: Definition,
    instructions: Option<String>,
    capabilities: Value,
    extensions: Map<String, Value>,
}

impl Core {
    pub(crate) fn new(mut settings: Settings) -> Result<Arc<Self>> {
        let store = settings.store.unwrap_or_else(|| Arc::new(MemoryStore::default()));
        settings.limits.check()?;
        #[cfg(feature = "questions")]
        if store.is_shared() && settings.keys.is_none() {
            settings.shared.insert(super::catalog::LacksSharedKey);
        }
        let switchboard = Switchboard::new(store.clone());
        settings.shared.insert(settings.handle.clone());
        let shared = Arc::new(settings.shared);
        settings.handle.start(settings.group, &shared, switchboard.clone())?;

        let catalog = Arc::clone(&settings.handle.catalog());
        let any = |test: fn(&Entry) -> bool| catalog.entries().any(|entry| test(entry));
        let is_dynamic = settings.is_dynamic || any(|entry| entry.endpoint.needs.changes);
        if any(|entry| entry.task != TaskSupport::None) {
            settings.extensions.entry(tasks::EXTENSION).or_insert(json!({}));
        }
        if any(Entry::is_app) {
            settings
                .extensions
                .entry("io.modelcontextprotocol/ui")
                .or_insert(json!({ "mimeTypes": [Entry::APP_MIME_TYPE] }));
        }
        let asks = any(|entry| entry.endpoint.needs.questions);
        let hidden = catalog.tools.entries.values().filter(|tool| tool.writes).count();
        if hidden > 0 && !settings.is_writable {
            crate::log::announce(format_args!(
                "Tools that write are hidden ({hidden}). Server::writable or --writable shows them."
            ));
        }
        let text = |key| settings.info.get(key).and_then(Value::as_str).unwrap_or_default();
        Ok(Arc::new(Self {
            signature: Signature::new(text("name"), text("version")),
            capabilities: capabilities(&catalog, is_dynamic),
            list_cache: Cache::public(if is_dynamic { Duration::ZERO } else { LIST_FRESHNESS })
                .private_if(settings.hides_gated),
            issues_sessions: settings.sessions.unwrap_or(is_dynamic || asks),
            allow_list: shared.get().cloned().unwrap_or_default(),
            #[cfg(feature = "questions")]
            keys: settings.keys.unwrap_or_else(KeyRing::random),
            middleware: settings.middleware.into(),
            rate: Rate::new(settings.limits.calls_per_minute, &store),
            observer: settings.observer,
            limits: settings.limits,
            handle: settings.handle,
            is_writable: settings.is_writable,
            hides_gated: settings.hides_gated,
            hierarchy: settings.hierarchy,
            info: settings.info,
            instructions: settings.instructions,
            extensions: settings.extensions,
            stopping: CancellationToken::new(),
            aborting: CancellationToken::new(),
            calls: TaskTracker::new(),
            tasks: TaskTracker::new(),
            subscriptions: TaskTracker::new(),
            store,
            switchboard,
            is_dynamic,
            shared,
        }))
    }

    pub(crate) fn has_gates(&self) -> bool {
        self.handle.catalog().entries().any(|entry| !entry.gate.is_open())
    }

    pub(crate) fn name(&self) -> &str {
        self.info.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// The result of `initialize` or `server/discover`. `can_notify` is false for an older client
    /// with no session, which has no stream to hear of changes on.
    pub(crate) fn greeting(
        &self,
        revision: Revision,
        can_notify: bool,
        caller: &Caller,
    ) -> Arc<str> {
        let mut capabilities = self.capabilities.clone();
        if !can_notify {
            capabilities
                .as_object_mut()
                .into_iter()
                .flat_map(Map::values_mut)
                .for_each(|flags| *flags = json!({}));
        }
        let mut extensions = self.extensions.clone();
        extensions.retain(|name, _| revision.is_stateless() || name != tasks::EXTENSION);
        if !extensions.is_empty() {
            capabilities["extensions"] = extensions.into();
        }
        let (info, instructions) = (self.info.clone(), self.instructions.clone());
        let cache = self.list_cache.private_if(caller.identity().is_some());
        Greeting { info, capabilities, instructions, cache }.members(revision)
    }

    /// Whether the server declared this capability. It answers only the methods of those it did.
    pub(super) fn offers(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }

    pub(super) fn admit(&self, entry: &Entry, caller: &Caller) -> Result<(), RpcError> {
        if entry.gate.is_open() {
            Ok(())
        } else {
            entry.gate.admit(caller.identity(), &self.hierarchy)
        }
    }

    /// Ends the subscriptions, gives calls and the transport `grace` to finish, and has the calls
    /// that are left answer with an error.
    pub(crate) async fn drain(&self, grace: Duration, transport: impl Future) {
        self.stopping.cancel();
        self.calls.close();
        self.tasks.close();
        within(grace, async {
            (transport.await, self.calls.wait().await, self.tasks.wait().await)
        })
        .await;
        self.aborting.cancel();
    }
}

fn capabilities(catalog: &Catalog, is_dynamic: bool) -> Value {
    let changes = if is_dynamic { json!({ "listChanged": true }) } else { json!({}) };
    let mut capabilities = json!({ "tools": changes, "logging": {} });
    let (has_prompts, has_templates) =
        (!catalog.prompts.entries.is_empty(), !catalog.templates.entries.is_empty());
    if is_dynamic || has_prompts {
        capabilities["prompts"] = changes;
    }
    if is_dynamic {
        capabilities["resources"] = json!({ "listChanged": true, "subscribe": true });
    } else if has_templates || !catalog.resources.entries.is_empty() {
        capabilities["resources"] = json!({});
    }
    if is_dynamic || has_prompts || has_templates {
        capabilities["completions"] = json!({});
    }
    capabilities
}
