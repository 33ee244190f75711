//! A running server: the parts that every transport shares, and that outlive any snapshot.

use super::observe::Observer;
use super::rate::RateLimiter;
#[cfg(feature = "questions")]
use crate::ask::{KeyRing, Parking, Rounds};
use crate::budget::Budget;
use crate::catalog::{Handle, Snapshot};
use crate::error::Result;
use crate::limits::Limits;
use crate::session::Sessions;
use crate::shutdown::Shutdown;
use crate::signals::SignalRouter;
use crate::store::{MemoryStore, Storage, Store};
use crate::subscriptions::Subscriptions;
use crate::tasks::Tasks;
use crate::time::within;
use serde_json::Value;
use sluicegate_wire::{Definition, ServerInfo};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::TaskTracker;

/// What the builder collects for a [`ServerState`].
#[derive(Default)]
pub(crate) struct ServerSettings {
    pub(crate) info: Definition,
    pub(crate) handle: Handle,
    /// Whether the author took the handle, and so may change the server.
    pub(crate) is_dynamic: bool,
    pub(crate) limits: Limits,
    pub(crate) sessions: Option<bool>,
    pub(crate) store: Option<Arc<dyn Store>>,
    /// The public URL, if the operator gave one. With the name, it tells servers in one store apart.
    pub(crate) stated_url: Option<String>,
    #[cfg(feature = "questions")]
    pub(crate) keys: Option<KeyRing>,
    pub(crate) observer: Option<Box<dyn Observer>>,
}

pub(crate) struct ServerState {
    /// The server's name, version and so on.
    pub(crate) info: Definition,
    pub(crate) server_info: Arc<ServerInfo>,
    pub(crate) limits: Limits,
    pub(crate) handle: Handle,
    /// Whether items or resources can change, so that there is something to subscribe to.
    pub(crate) is_dynamic: bool,
    /// Whether older HTTP clients get a session.
    pub(crate) issues_sessions: bool,
    pub(crate) budget: Budget,
    pub(crate) shutdown: Shutdown,
    pub(crate) signals: Arc<SignalRouter>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) observer: Option<Box<dyn Observer>>,
    #[cfg_attr(not(feature = "clap"), expect(dead_code, reason = "only the doctor asks it"))]
    pub(crate) storage: Storage,
    pub(super) subscriptions: Subscriptions,
    pub(super) tasks: Arc<Tasks>,
    #[cfg(feature = "questions")]
    pub(super) rounds: Arc<Rounds>,
    pub(super) rate: Arc<RateLimiter>,
    /// Keys the digests of credentials that the observer gets.
    pub(super) audit_key: [u8; 32],
    /// Tasks and parked calls. Each lasts beyond its handler, until its result is stored.
    background: TaskTracker,
}

impl ServerState {
    pub(crate) fn new(settings: ServerSettings, snapshot: Snapshot) -> Result<Arc<Self>> {
        let ServerSettings { info, handle, limits, observer, .. } = settings;
        limits.check()?;
        let text = |key| info.get(key).and_then(Value::as_str).unwrap_or_default();
        let server_info = Arc::new(ServerInfo::new(text("name"), text("version")));
        let store = settings.store.unwrap_or_else(|| Arc::new(MemoryStore::default()));
        let identity = [text("name"), settings.stated_url.as_deref().unwrap_or_default()].join(" ");
        let storage = Storage::new(store, identity.trim_end());
        let signals = SignalRouter::new(storage.clone(), limits.stored_bytes());
        handle.start(snapshot, signals.clone())?;

        let snapshot = handle.snapshot();
        let needs = || snapshot.catalog.entries().map(|entry| entry.handler.needs);
        let is_dynamic = settings.is_dynamic
            || !snapshot.providers.is_empty()
            || needs().any(|needs| needs.handle);
        let may_ask = snapshot.policy.links_accounts || needs().any(|needs| needs.questions);
        let issues_sessions = settings.sessions.unwrap_or(is_dynamic || may_ask);
        drop(snapshot);

        let (budget, shutdown, background) =
            (Budget::new(&limits), Shutdown::default(), TaskTracker::new());
        let subscriptions = Subscriptions::new(signals.clone(), &budget, shutdown.stopping.clone());
        let sessions = Sessions::new(
            storage.clone(),
            signals.clone(),
            subscriptions.clone(),
            shutdown.clone(),
            &limits,
        );
        let tasks = Tasks::new(
            storage.clone(),
            signals.clone(),
            server_info.clone(),
            background.clone(),
            &limits,
        );
        let audit_key = crate::secret::random();
        #[cfg(feature = "questions")]
        let audit_key = settings.keys.as_ref().map_or(audit_key, KeyRing::audit_key);
        Ok(Arc::new(Self {
            audit_key,
            #[cfg(feature = "questions")]
            rounds: Arc::new(Rounds {
                keys: settings.keys.unwrap_or_else(KeyRing::random),
                answer_timeout: limits.question_time,
                parking: Arc::new(Parking {
                    storage: storage.clone(),
                    signals: signals.clone(),
                    shutdown: shutdown.clone(),
                    server_info: server_info.clone(),
                    background: background.clone(),
                }),
            }),
            rate: RateLimiter::new(limits.calls_per_minute, storage.clone()),
            sessions: Arc::new(sessions),
            tasks: Arc::new(tasks),
            info,
            server_info,
            limits,
            handle,
            is_dynamic,
            issues_sessions,
            budget,
            shutdown,
            signals,
            observer,
            storage,
            subscriptions,
            background,
        }))
    }

    pub(crate) fn name(&self) -> &str {
        self.info.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// Ends the subscriptions, gives calls and the transport `grace` to finish, and has the calls
    /// that are left answer with an error.
    pub(crate) async fn drain(&self, grace: Duration, transport: impl Future) {
        self.shutdown.stopping.cancel();
        self.background.close();
        let finished = async {
            transport.await;
            self.budget.calls.idle().await;
            self.background.wait().await;
        };
        within(grace, finished).await;
        self.shutdown.aborting.cancel();
    }

    /// After [`drain`](Self::drain), gives stopped tasks a moment to store that, and the log to be written.
    pub(crate) async fn finish(&self) {
        within(Duration::from_millis(250), self.background.wait()).await;
        _ = tokio::task::spawn_blocking(crate::log::Stderr::drain).await;
    }
}
