//! The builder that an author starts from: what the server offers, and how it behaves.

mod access;
mod serve;

pub use serve::Bound;

use crate::auth::{Baseline, Identity};
use crate::call::{AllowList, State, header_name};
use crate::error::Result;
use crate::handler::IntoItem;
use crate::limits::Limits;
use crate::server::{self, Core, Group, Handle, Invocation, Next, Observer};
use crate::store::Store;
use crate::wire::{Icon, Output, PromptResult, ResourceResult, ToolResult};
use serde_json::{Map, Value, json};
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
    core: server::Settings,
    http: crate::http::Settings,
    #[cfg(feature = "upstream")]
    outbound: crate::upstream::Wanted,
    forwarded: Vec<String>,
    stdio_identity: Option<Identity>,
}

impl Server {
    /// An empty server with this name.
    pub fn new(name: &str) -> Self {
        let server = Self {
            core: Default::default(),
            http: Default::default(),
            #[cfg(feature = "upstream")]
            outbound: Default::default(),
            forwarded: Vec::new(),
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
        self.core.info.insert(key.to_owned(), value.into());
        self
    }

    /// Guidance for the model on using the server as a whole.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.core.instructions = Some(instructions.into());
        self
    }

    /// Declares a protocol extension of your own, whose methods are added with [`method`](Self::method).
    pub fn extension(mut self, name: &str, settings: Value) -> Self {
        self.core.extensions.insert(name.to_owned(), settings);
        self
    }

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
        self.core.group = self.core.group.merge(group);
        self
    }

    /// Shares a value with every handler that takes [`State<T>`].
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.core.shared.insert(State(Arc::new(value)));
        self
    }

    /// A handle for changing the server while it runs. Taking one turns change notifications on.
    pub fn handle(&mut self) -> Handle {
        self.core.is_dynamic = true;
        self.core.handle.clone()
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
        self.core.middleware.push(Box::new(move |call, next| Box::pin(middleware(call, next))));
        self
    }

    /// Whether tools that are declared as writing exist. They do not by default.
    pub fn writable(mut self, is_writable: bool) -> Self {
        self.core.is_writable = is_writable;
        self
    }

    /// Changes the bounds on size, number and time.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.core.limits);
        self
    }

    /// Whether older HTTP clients get a session. By default they do only if a handler takes
    /// [`Ask`](crate::Ask) or the server has a [`Handle`].
    pub fn sessions(mut self, is_on: bool) -> Self {
        self.core.sessions = Some(is_on);
        self
    }

    /// Keeps sessions, replay logs and tasks in this store rather than in memory.
    pub fn store(mut self, store: impl Store) -> Self {
        self.core.store = Some(Arc::new(store));
        self
    }

    /// Shows every request to `observer`, for logs, metrics and traces.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.core.observer = Some(Box::new(observer));
        self
    }

    /// Seals the state between rounds of questions with these keys, which replicas must share.
    #[cfg(feature = "questions")]
    pub fn sealing_keys(mut self, keys: crate::ask::KeyRing) -> Self {
        self.core.keys = Some(keys);
        self
    }

    /// Lets handlers read this header of the caller's through [`Forwarded`](crate::Forwarded).
    pub fn forward(mut self, header: &str) -> Self {
        self.forwarded.push(header.to_owned());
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
        self.outbound.origins.push((std::any::TypeId::of::<Tag>(), origin));
        self
    }

    /// Changes the settings of handlers' outbound requests: allowed origins, CAs, a proxy, limits.
    /// An OAuth issuer takes its own, with `Issuer::through`.
    #[cfg(feature = "upstream")]
    pub fn egress(
        mut self,
        change: impl FnOnce(crate::egress::ClientBuilder) -> crate::egress::ClientBuilder,
    ) -> Self {
        self.outbound.egress = change(self.outbound.egress);
        self
    }

    pub(crate) fn build(mut self) -> Result<(Arc<Core>, crate::http::Settings)> {
        let credentials = self.forwarded.iter().map(header_name).collect::<Result<_>>()?;
        self.core.shared.insert(AllowList { credentials, passed: Vec::new() });
        #[cfg(feature = "upstream")]
        self.outbound.connect(&mut self.core.shared)?;
        if self.http.sign_in_scopes.is_empty()
            && let Some(baseline) = self.core.shared.get::<Baseline>()
        {
            self.http.sign_in_scopes.clone_from(&baseline.all.scopes);
        }
        Ok((Core::new(self.core)?, self.http))
    }
}
