//! What a server offers, and how it behaves.

use crate::auth::{Identity, ServerGates};
use crate::caller::{ForwardedHeaders, header_name};
use crate::catalog::{
    Catalog, Directory, Group, Handle, Invocation, Middleware, Next, Policy, Provider,
    ServedDirectory, ServerRules, Snapshot,
};
use crate::dispatch::{Observer, ServerSettings, ServerState};
use crate::error::{Error, Result};
use crate::handler::rules::{ApprovalPage, ItemRules, Rules};
use crate::handler::{IntoItem, State};
use crate::limits::Limits;
use crate::store::Store;
use crate::transport::http::HttpSettings;
use http::Extensions;
use serde_json::{Map, Value, json};
use sluicegate_wire::{Icon, Output, PromptResult, ResourceResult, ToolResult};
use std::sync::Arc;

/// An MCP server being put together. Any mistake in it is reported when it starts.
///
/// ```no_run
/// use sluicegate::prelude::*;
///
/// /// Add two numbers.
/// #[tool(read_only)]
/// fn add(a: i64, b: i64) -> i64 {
///     a + b
/// }
///
/// #[tokio::main]
/// async fn main() -> Result {
///     Server::new("calculator").tool(add).serve_stdio().await
/// }
/// ```
#[must_use = "a server does nothing until it is served"]
pub struct Server {
    pub(super) settings: ServerSettings,
    pub(super) http: HttpSettings,
    pub(super) offer: SnapshotParts,
    pub(super) stdio_identity: Option<Identity>,
}

/// What the builder collects for a [`Snapshot`].
#[derive(Default)]
pub(super) struct SnapshotParts {
    items: Group,
    providers: Vec<Arc<dyn Provider>>,
    directory: Option<Arc<dyn Directory>>,
    pub(super) shared: Extensions,
    pub(super) policy: Policy,
    middleware: Vec<Middleware>,
    forwarded: Vec<String>,
    #[cfg(feature = "upstream")]
    upstreams: crate::upstream::UpstreamSettings,
    instructions: Option<String>,
    ruled_instructions: Vec<(Arc<dyn ItemRules>, String)>,
    extensions: Map<String, Value>,
}

/// # How it describes itself
impl Server {
    /// An empty server with this name.
    pub fn new(name: &str) -> Self {
        let server = Self {
            settings: ServerSettings::default(),
            http: HttpSettings::default(),
            offer: SnapshotParts::default(),
            stdio_identity: None,
        };
        server.info("name", name).version("0.0.0")
    }

    /// The version that clients see.
    pub fn version(self, version: &str) -> Self {
        self.info("version", version)
    }

    /// A name for people.
    pub fn title(self, title: &str) -> Self {
        self.info("title", title)
    }

    /// The server's icon.
    pub fn icon(self, icon: impl Into<Icon>) -> Self {
        self.info("icons", json!([icon.into()]))
    }

    /// Sets any member of `serverInfo`, such as `description` or `websiteUrl`.
    pub fn info(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.info.insert(key.to_owned(), value.into());
        self
    }

    /// Guidance for the model on using the server as a whole.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.offer.instructions = Some(instructions.into());
        self
    }

    /// Adds to the instructions, for the callers whom `rules` admit.
    pub fn instructions_under(mut self, rules: Arc<dyn ItemRules>, text: String) -> Self {
        self.offer.ruled_instructions.push((rules, text));
        self
    }

    /// Declares a protocol extension of your own, whose methods are added with [`method`](Self::method).
    pub fn extension(mut self, name: &str, settings: Value) -> Self {
        self.offer.extensions.insert(name.to_owned(), settings);
        self
    }
}

/// # What it offers
impl Server {
    /// Adds a tool.
    pub fn tool<M>(self, tool: impl IntoItem<ToolResult, M>) -> Self {
        self.merge(Group::new().tool(tool))
    }

    /// Adds a prompt.
    pub fn prompt<M>(self, prompt: impl IntoItem<PromptResult, M>) -> Self {
        self.merge(Group::new().prompt(prompt))
    }

    /// Adds a resource or a resource template.
    pub fn resource<M>(self, resource: impl IntoItem<ResourceResult, M>) -> Self {
        self.merge(Group::new().resource(resource))
    }

    /// Adds a raw JSON-RPC method.
    pub fn method<M>(self, method: impl IntoItem<Map<String, Value>, M>) -> Self {
        self.merge(Group::new().method(method))
    }

    /// Adds everything in a group.
    pub fn merge(mut self, group: Group) -> Self {
        self.offer.items = self.offer.items.merge(group);
        self
    }

    /// Adds items that differ by caller, or that live somewhere else.
    pub fn provider(mut self, provider: impl Provider) -> Self {
        self.offer.providers.push(Arc::new(provider));
        self
    }

    /// Lists this directory's few tools to a caller who has too many others.
    pub fn directory(mut self, directory: impl Directory) -> Self {
        self.offer.directory = Some(Arc::new(directory));
        self
    }

    /// Shares a value with every handler that takes [`State<T>`].
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.offer.shared.insert(State(Arc::new(value)));
        self
    }

    /// A handle for changing the server while it runs. Taking one turns change notifications on.
    pub fn handle(&mut self) -> Handle {
        self.settings.is_dynamic = true;
        self.settings.handle.clone()
    }
}

/// # How it runs calls
impl Server {
    /// Words one of your own error types for the model, wherever it is among an error's causes. Handlers
    /// can then use `?` on it. The operator's log still gets the original.
    ///
    /// ```
    /// # use sluicegate::prelude::*;
    /// # #[derive(Debug, thiserror::Error)] #[error("no stock of {0}")] struct OutOfStock(String);
    /// let server = Server::new("shop").map_error(|OutOfStock(item)| Error::new(format!("{item} is sold out.")));
    /// ```
    pub fn map_error<E: std::error::Error + 'static>(
        mut self,
        map: impl Fn(&E) -> Error + Send + Sync + 'static,
    ) -> Self {
        self.offer.policy.error_mappers.push(Box::new(move |cause| cause.downcast_ref().map(&map)));
        self
    }

    /// Runs `middleware` around every handler, after its gate. The first added is the outermost.
    ///
    /// ```
    /// # use sluicegate::prelude::*;
    /// let server = Server::new("audited").wrap(|call, next| async move {
    ///     let output = next.run().await;
    ///     eprintln!("{} by {:?}: {}", call.name, call.context.identity(), output.is_ok());
    ///     output
    /// });
    /// ```
    pub fn wrap<F: Future<Output = Result<Output>> + Send + 'static>(
        mut self,
        middleware: impl Fn(Invocation, Next) -> F + Send + Sync + 'static,
    ) -> Self {
        self.offer.middleware.push(Arc::new(move |call, next| Box::pin(middleware(call, next))));
        self
    }

    /// Puts every item under an operator's rules, those of providers and late ones too. A rule that
    /// matches none of the items that the server starts with stops the start, unless it has a provider.
    pub fn rules(mut self, rules: impl Rules) -> Self {
        self.offer.shared.insert(ServerRules::new(Arc::new(rules)));
        self
    }

    /// Has signed-in callers approve calls on this page, if their client cannot ask them.
    pub fn approval_page(mut self, page: impl ApprovalPage) -> Self {
        self.offer.shared.insert::<Arc<dyn ApprovalPage>>(Arc::new(page));
        self
    }

    /// Whether tools that are declared as writing are listed and can be called. By default they are not.
    pub fn writable(mut self, is_writable: bool) -> Self {
        self.offer.policy.is_writable = is_writable;
        self
    }

    /// Changes the bounds on size, number and time.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.settings.limits);
        self
    }

    /// Whether older HTTP clients get a session. By default they do only if a handler takes
    /// [`Ask`](crate::Ask) or the server has a [`Handle`] or a [`Provider`].
    pub fn sessions(mut self, is_on: bool) -> Self {
        self.settings.sessions = Some(is_on);
        self
    }

    /// Keeps sessions, replay logs and tasks in this store rather than in memory.
    pub fn store(self, store: impl Store) -> Self {
        self.shared_store(Arc::new(store))
    }

    /// Like [`store`](Self::store), for one that the program uses elsewhere too.
    pub fn shared_store(mut self, store: Arc<dyn Store>) -> Self {
        self.settings.store = Some(store);
        self
    }

    /// Shows every request to `observer`, for logs, metrics and traces.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.settings.observer = Some(Box::new(observer));
        self
    }

    /// Seals the state between rounds of questions with these keys, which replicas must share.
    #[cfg(feature = "questions")]
    pub fn sealing_keys(mut self, keys: crate::ask::KeyRing) -> Self {
        self.settings.keys = Some(keys);
        self
    }
}

/// # What it may reach
impl Server {
    /// Lets handlers read this header of the caller's through [`Forwarded`](crate::Forwarded).
    pub fn forward(mut self, header: &str) -> Self {
        self.offer.forwarded.push(header.to_owned());
        self
    }

    /// Declares the system that handlers reach through [`Upstream`](crate::Upstream).
    #[cfg(feature = "upstream")]
    pub fn upstream(self, origin: crate::Origin) -> Self {
        self.upstream_as::<()>(origin)
    }

    /// Declares one of several upstreams, which handlers take as `Upstream<Tag>`. `Tag` is any
    /// type of yours, such as `struct Mail;`.
    #[cfg(feature = "upstream")]
    pub fn upstream_as<Tag: 'static>(mut self, origin: crate::Origin) -> Self {
        self.offer.upstreams.origins.push((std::any::TypeId::of::<Tag>(), origin));
        self
    }

    /// Changes the settings of handlers' outbound requests: allowed origins, CAs, a proxy, limits.
    /// An OAuth issuer takes its own, with `Issuer::through`.
    #[cfg(feature = "upstream")]
    pub fn egress(
        mut self,
        change: impl FnOnce(crate::egress::ClientBuilder) -> crate::egress::ClientBuilder,
    ) -> Self {
        self.offer.upstreams.egress = change(self.offer.upstreams.egress);
        self
    }
}

impl Server {
    /// Checks the server, and makes the state that its transport serves.
    pub(crate) fn build(mut self) -> Result<(Arc<ServerState>, HttpSettings)> {
        if self.http.sign_in_scopes.is_empty()
            && let Some(gates) = self.offer.shared.get::<ServerGates>()
        {
            self.http.sign_in_scopes.clone_from(&gates.all.scopes);
        }
        #[cfg(feature = "questions")]
        if self.settings.keys.is_none()
            && self.settings.store.as_ref().is_some_and(|store| store.is_shared())
        {
            self.offer.shared.insert(crate::catalog::NeedsSealingKey);
        }
        if self.http.verifier.is_some() {
            self.offer.shared.insert(VerifiesTokens);
        }
        let snapshot = self.offer.into_snapshot(&self.settings.handle)?;
        Ok((ServerState::new(self.settings, snapshot)?, self.http))
    }

    /// Replaces all that the running server behind `handle` offers with what this one does: its items,
    /// providers, state, upstreams, middleware, gates and instructions. Calls in flight finish as they
    /// began, and subscribers are told.
    ///
    /// The running server keeps its name, listener, verifier, limits, store, observer and approval page.
    ///
    /// # Errors
    ///
    /// For any mistake that would stop a start. Nothing has changed then.
    pub fn reload(mut self, handle: &Handle) -> Result {
        let running = handle.snapshot().shared.clone();
        if let Some(marker) = running.get::<crate::catalog::NeedsSealingKey>() {
            self.offer.shared.insert(marker.clone());
        }
        if let Some(marker) = running.get::<VerifiesTokens>() {
            self.offer.shared.insert(marker.clone());
        }
        if let Some(page) = running.get::<Arc<dyn ApprovalPage>>() {
            self.offer.shared.get_or_insert(page.clone());
        }
        handle.swap(self.offer.into_snapshot(handle)?)
    }
}

/// Is among the shared values of a server that has a verifier.
#[derive(Clone)]
struct VerifiesTokens;

impl SnapshotParts {
    fn into_snapshot(self, handle: &Handle) -> Result<Snapshot> {
        let Self { mut shared, mut policy, .. } = self;
        let credentials = self.forwarded.iter().map(header_name).collect::<Result<_>>()?;
        shared.insert(ForwardedHeaders { credentials, passed: Vec::new() });
        #[cfg(feature = "upstream")]
        {
            policy.links_accounts = self.upstreams.may_ask();
            self.upstreams.build_into(&mut shared)?;
        }
        handle.share(&mut shared);
        let forwarded: ForwardedHeaders = shared.get().cloned().unwrap_or_default();
        if shared.get::<VerifiesTokens>().is_some()
            && forwarded.all().any(|name| name == http::header::AUTHORIZATION)
        {
            return Err(Error::new(
                "this server verifies Authorization, so it may not forward it: a token issued for one server must not \
                 reach another. Use token exchange, or forward another header",
            ));
        }
        shared.insert(policy.scopes.clone());
        if let Some(rules) = shared.get::<ServerRules>().filter(|_| self.providers.is_empty()) {
            rules.verify(&self.items.items())?;
        }
        let mut catalog = Catalog::default();
        catalog.add(self.items, &shared)?;
        let hidden = catalog.entries().filter(|entry| entry.needs_writable()).count();
        if hidden > 0 && !policy.is_writable {
            crate::log::announce(format_args!(
                "Tools that write are hidden ({hidden}). Server::writable or --writable shows them."
            ));
        }
        policy.middleware = self.middleware.into();
        Ok(Snapshot {
            catalog,
            providers: self.providers,
            directory: self.directory.map(|it| ServedDirectory::new(it, &shared)).transpose()?,
            shared: Arc::new(shared),
            forwarded,
            policy: Arc::new(policy),
            instructions: self.instructions.map(Into::into),
            ruled_instructions: self.ruled_instructions,
            extensions: Arc::new(self.extensions),
        })
    }
}
