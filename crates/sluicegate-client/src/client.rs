//! The connected client.

use crate::call::{Call, decode};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::list::List;
use crate::options::Options;
use crate::reconnect::Reconnector;
use crate::request::{Request, member};
use crate::server::ServerInfo;
use crate::subscription::Subscription;
use crate::transport::Target;
use serde_json::json;
use sluicegate_wire::{
    Completion, ListKind, PromptResult, RawJson, RawObject, ResourceResult, Revision, ToolResult,
};
use std::fmt;
use std::sync::Arc;

/// A client of one MCP server. Clones share its connection, which ends with the last of them.
///
/// If the connection is lost, the next call opens another. A call in flight is sent again only if
/// it is known to read; otherwise it fails with [`Error::is_outcome_unknown`].
#[derive(Clone)]
pub struct Client(Arc<Reconnector>);

impl Client {
    pub(crate) async fn connect(target: Target, options: Options) -> Result<Self> {
        Ok(Self(Reconnector::connect(target, options).await?.into()))
    }

    /// What the server said about itself.
    pub fn server(&self) -> ServerInfo {
        self.0.current().server().clone()
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.0.current().server().revision()
    }

    /// The session that an older HTTP server gave.
    pub fn session_id(&self) -> Option<String> {
        Some(self.0.current().transport.session_id()?.to_str().ok()?.to_owned())
    }

    /// The process id of the child.
    pub fn process_id(&self) -> Option<u32> {
        self.0.current().transport.process_id()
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
        self.send(Request::new("resources/read", member("uri", uri), self.0.options.timeout))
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
        self.send(Request::from_json(method, params, self.0.options.timeout))
    }

    /// Like [`request`](Self::request), for a relay that holds the params and `_meta` as members.
    pub fn forward(
        &self,
        method: &'static str,
        params: RawObject,
        meta: &RawObject,
    ) -> Call<RawJson> {
        let mut request = Request::new(method, params, self.0.options.timeout);
        request.add_meta_members(meta);
        self.send(request)
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: impl Into<RawJson>) -> Result {
        let params =
            params.into().object().ok_or_else(|| Error::invalid("params must be an object"))?;
        self.0.connection().await?.notify(method, &params).await
    }

    /// The tools. Over HTTP, one whose `x-mcp-header` marks break the specification is left out.
    pub fn tools(&self) -> List {
        let tools = self.list(ListKind::Tools);
        let mirrors = self.revision().is_stateless() && self.0.current().transport.http().is_some();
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
        List::new(self.0.clone(), kind)
    }

    /// Listens for changes. None that comes after this returns is missed.
    pub async fn subscribe(&self, filter: Filter) -> Result<Subscription> {
        Subscription::open(self.0.clone(), filter).await
    }

    /// Waits until the present connection ends, and says why. Stateless HTTP has none to lose.
    pub async fn disconnected(&self) -> Error {
        self.0.disconnected().await
    }

    /// Fails the calls in flight, in every clone. It then ends the session, or waits until the
    /// child and its descendants are gone. Dropping the last clone does this in the background.
    pub async fn close(&self) -> Result {
        self.0.close().await
    }

    fn named(&self, method: &'static str, name: &str, arguments: RawJson) -> Call<RawJson> {
        let mut params = member("name", name);
        if arguments != RawJson::NULL {
            params.insert("arguments", arguments);
        }
        self.send(Request::new(method, params, self.0.options.timeout))
    }

    fn complete(&self, reference: serde_json::Value, name: &str, start: &str) -> Call<Completion> {
        let params = json!({ "ref": reference, "argument": { "name": name, "value": start } });
        let request = Request::from_json("completion/complete", params, self.0.options.timeout);
        Call::new(self.0.clone(), request, |result| {
            decode(result.get("completion").unwrap_or(result))
        })
    }

    fn send(&self, request: Request) -> Call<RawJson> {
        Call::new(self.0.clone(), request, Ok)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("revision", &self.revision()).finish_non_exhaustive()
    }
}
