//! The connected client.

use crate::call::{Call, decode};
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::handshake;
use crate::list::List;
use crate::options::Options;
use crate::request::{Request, member};
use crate::server::ServerInfo;
use crate::subscription::{Filter, Subscription};
use crate::transport::Target;
use parking_lot::Mutex;
use serde_json::json;
use sluicegate_wire::{
    Completion, ListKind, PromptResult, RawJson, RawObject, ResourceResult, Revision, ToolResult,
};
use std::fmt;
use std::sync::Arc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A client of one MCP server. Clones share its connection, which ends with the last of them.
///
/// If the connection is lost, the next call opens another. A call in flight is sent again only if
/// it is known to read; otherwise it fails with [`Error::is_outcome_unknown`].
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    target: Target,
    options: Arc<Options>,
    connection: Mutex<Arc<Connection>>,
    /// Held while connecting again. It keeps the last failure, for the calls that waited for it.
    reconnecting: tokio::sync::Mutex<Option<(Instant, Error)>>,
    closed: CancellationToken,
}

impl Client {
    pub(crate) async fn connect(target: Target, options: Options) -> Result<Self> {
        let options = Arc::new(options);
        let connection =
            Box::pin(handshake::connect(&target, &options, options.known_server.as_ref())).await?;
        Ok(Self(Arc::new(Shared {
            target,
            options,
            connection: connection.into(),
            reconnecting: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
        })))
    }

    /// What the server said about itself.
    pub fn server(&self) -> ServerInfo {
        self.current().server().clone()
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.current().server().revision()
    }

    /// The session that an older HTTP server gave.
    pub fn session_id(&self) -> Option<String> {
        Some(self.current().transport.session_id()?.to_str().ok()?.to_owned())
    }

    /// The process id of the child.
    pub fn process_id(&self) -> Option<u32> {
        self.current().transport.process_id()
    }

    /// Calls a tool. A tool's own failure is an `Ok` result with `is_error`.
    ///
    /// The arguments are a [`json!`] value, which takes any `Serialize` type, or [`RawJson`].
    pub fn call(&self, tool: &str, arguments: impl Into<RawJson>) -> Call<ToolResult> {
        self.named("tools/call", tool, arguments.into()).parse()
    }

    /// Fills in a prompt.
    pub fn prompt(&self, name: &str, arguments: impl Into<RawJson>) -> Call<PromptResult> {
        self.named("prompts/get", name, arguments.into()).parse()
    }

    /// Reads a resource.
    pub fn read(&self, uri: &str) -> Call<ResourceResult> {
        self.send(Request::new("resources/read", member("uri", uri), self.options().timeout))
            .parse()
    }

    /// Suggests values for an argument of a prompt, given how it starts.
    pub fn complete_prompt(&self, prompt: &str, argument: &str, start: &str) -> Call<Completion> {
        self.complete(json!({ "type": "ref/prompt", "name": prompt }), argument, start)
    }

    /// Suggests values for a variable of a resource template, given how it starts.
    pub fn complete_template(
        &self,
        template: &str,
        variable: &str,
        start: &str,
    ) -> Call<Completion> {
        self.complete(json!({ "type": "ref/resource", "uri": template }), variable, start)
    }

    /// Sends any request. Its params and its result pass untouched, except for the members of
    /// `_meta` that describe this hop: the revision and the progress token are the client's own.
    pub fn request(&self, method: &str, params: impl Into<RawJson>) -> Call<RawJson> {
        self.send(Request::from_json(method, params, self.options().timeout))
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: impl Into<RawJson>) -> Result {
        let params =
            params.into().object().ok_or_else(|| Error::invalid("params must be an object"))?;
        self.connection().await?.notify(method, &params).await
    }

    /// The tools. Over HTTP, one whose `x-mcp-header` marks break the specification is left out.
    pub fn tools(&self) -> List {
        let tools = self.list(ListKind::Tools);
        let mirrors = self.revision().is_stateless() && self.current().transport.http().is_some();
        if mirrors { tools.without_bad_headers() } else { tools }
    }

    /// The prompts.
    pub fn prompts(&self) -> List {
        self.list(ListKind::Prompts)
    }

    /// The resources.
    pub fn resources(&self) -> List {
        self.list(ListKind::Resources)
    }

    /// The resource templates.
    pub fn templates(&self) -> List {
        self.list(ListKind::Templates)
    }

    /// Any list, with nothing left out.
    pub fn list(&self, kind: ListKind) -> List {
        self.list_for(kind, None)
    }

    /// Listens for changes. None that comes after this returns is missed.
    pub async fn subscribe(&self, filter: Filter) -> Result<Subscription> {
        Subscription::open(self.clone(), filter).await
    }

    /// Waits until the present connection ends, and says why. Stateless HTTP has none to lose.
    pub async fn disconnected(&self) -> Error {
        let connection = self.current();
        connection.stop.cancelled().await;
        connection.failure().unwrap_or_else(closed)
    }

    /// Fails the calls in flight, in every clone. It then ends the session, or waits until the
    /// child and its descendants are gone. Dropping the last clone does this in the background.
    pub async fn close(&self) -> Result {
        self.0.closed.cancel();
        let _no_new_connection = self.0.reconnecting.lock().await;
        self.current().close().await
    }

    fn named(&self, method: &'static str, name: &str, arguments: RawJson) -> Call<RawJson> {
        let mut params = member("name", name);
        if arguments != RawJson::NULL {
            params.insert("arguments", arguments);
        }
        self.send(Request::new(method, params, self.options().timeout))
    }

    fn complete(&self, reference: serde_json::Value, name: &str, start: &str) -> Call<Completion> {
        let params = json!({ "ref": reference, "argument": { "name": name, "value": start } });
        let request = Request::from_json("completion/complete", params, self.options().timeout);
        Call::new(self.clone(), request, |result| {
            decode(result.get("completion").unwrap_or(result))
        })
    }

    pub(crate) fn send(&self, request: Request) -> Call<RawJson> {
        Call::new(self.clone(), request, Ok)
    }

    /// With the headers and capabilities of `call`, if the list is needed for one.
    pub(crate) fn list_for(&self, kind: ListKind, call: Option<&Request>) -> List {
        let request = match call {
            Some(call) => call.follow_up(kind.method(), RawObject::default()),
            None => Request::new(kind.method(), RawObject::default(), self.options().timeout),
        };
        List::new(self.clone(), kind, request)
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    /// The latest connection, which may have ended.
    pub(crate) fn current(&self) -> Arc<Connection> {
        self.0.connection.lock().clone()
    }

    /// A live connection.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>> {
        let connection = self.current();
        match connection.failure() {
            None => Ok(connection),
            Some(failure) if !self.options().reconnects => Err(failure),
            Some(_) => Box::pin(self.reconnect()).await,
        }
    }

    /// However many calls find the connection gone, the server is started once.
    async fn reconnect(&self) -> Result<Arc<Connection>> {
        let (shared, asked_at) = (&self.0, Instant::now());
        let mut last_failure = shared.reconnecting.lock().await;
        let connection = self.current();
        if connection.failure().is_none() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(error.clone());
        }
        let connecting = shared.closed.run_until_cancelled(handshake::connect(
            &shared.target,
            &shared.options,
            None,
        ));
        let outcome = connecting.await.unwrap_or_else(|| Err(closed()));
        match &outcome {
            Ok(connection) => *shared.connection.lock() = connection.clone(),
            Err(error) => *last_failure = Some((Instant::now(), error.clone())),
        }
        outcome
    }
}

fn closed() -> Error {
    Error::closed("the client was closed")
}

impl Drop for Shared {
    fn drop(&mut self) {
        let connection = self.connection.get_mut();
        let closing = connection.close();
        if self.options.cleans_up && connection.transport.session_id().is_some() {
            connection.spawn(closing);
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("revision", &self.revision()).finish_non_exhaustive()
    }
}
