//! A test wrapper of `sluicegate-client` that returns `serde_json::Value`s and adds diagnostics to errors.

use crate::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::process::Process;
use crate::script::{Answerer, Notifications, to_message};
use crate::tools::ToolList;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluicegate::{PromptResult, ResourceResult, Revision, ToolResult};
use sluicegate_client::{Call, Filter, ListKind, RawJson};
use std::time::Duration;

/// A connected MCP client. Calls may overlap.
///
/// Unlike the production client that it wraps, it never connects again or repeats a request, and
/// dropping a call or the client tells the server nothing. A test sees what the server did.
pub struct Client {
    pub(crate) inner: sluicegate_client::Client,
    pub(crate) server: Peer,
    pub(crate) greeting: Value,
    pub(crate) timeout: Duration,
    pub(crate) answerer: Answerer,
    pub(crate) notifications: Notifications,
}

/// The server, as raw probes reach it.
pub(crate) enum Peer {
    Process(Process),
    Http(Endpoint),
}

impl Peer {
    /// Adds the evidence. Stray output is the likeliest cause of any failure, so it comes first.
    pub(crate) async fn explain<T>(
        &self,
        request: &str,
        outcome: sluicegate_client::Result<T>,
    ) -> Result<T> {
        let outcome = outcome.map_err(Error::from);
        match self {
            Self::Process(process) => match process.take_stray().map_or(outcome, Err) {
                Err(error) if error.kind() != ErrorKind::Rpc => Err(process.explain(error).await),
                outcome => outcome,
            },
            Self::Http(_) => outcome.map_err(|error| match error.kind() {
                ErrorKind::Setup | ErrorKind::Http => error,
                ErrorKind::Rpc => error.with_default_status(),
                _ => error.with_evidence(format!("\n--- last messages ---\n-> {request}")),
            }),
        }
    }
}

impl Client {
    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.inner.revision()
    }

    /// The result of `initialize` or `server/discover`.
    pub fn greeting(&self) -> &Value {
        &self.greeting
    }

    /// The spawned server, for raw bytes, signals and its stderr.
    pub fn process(&self) -> Option<&Process> {
        match &self.server {
            Peer::Process(process) => Some(process),
            Peer::Http(_) => None,
        }
    }

    /// The endpoint with this client's headers and session, for raw requests.
    pub fn endpoint(&self) -> Option<Endpoint> {
        let Peer::Http(endpoint) = &self.server else { return None };
        let mut endpoint = endpoint.clone();
        if !self.revision().is_stateless() {
            endpoint = endpoint.header("mcp-protocol-version", self.revision().as_str());
        }
        if let Some(session) = self.inner.session_id() {
            endpoint = endpoint.header("mcp-session-id", &session);
        }
        Some(endpoint)
    }

    /// Calls a tool. A tool error is a result with `is_error`; a rejection is always an `Err`.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<ToolResult> {
        decode(&self.call_raw(tool, arguments).await?)
    }

    /// The text of a call that must succeed. It panics otherwise.
    pub async fn expect_text(&self, tool: &str, arguments: Value) -> String {
        self.expect(tool, arguments, false).await
    }

    /// The text of a call that must end in a tool error. It panics otherwise.
    pub async fn expect_error(&self, tool: &str, arguments: Value) -> String {
        self.expect(tool, arguments, true).await
    }

    async fn expect(&self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.call(tool, arguments).await;
        let result = result.unwrap_or_else(|error| panic!("{tool} was not served: {error}"));
        let outcome = if result.is_error { "failed" } else { "succeeded" };
        assert!(result.is_error == is_error, "{tool} {outcome}: {}", result.text());
        result.text()
    }

    /// Like [`call`](Self::call), with the whole result as JSON.
    pub async fn call_json(&self, tool: &str, arguments: Value) -> Result<Value> {
        decode(&self.call_raw(tool, arguments).await?)
    }

    /// Like [`call`](Self::call), with the arguments and the result as exact bytes.
    pub async fn call_raw(&self, tool: &str, arguments: impl Into<RawJson>) -> Result<RawJson> {
        let outcome = self.prepare(self.inner.call(tool, arguments).raw()).await;
        self.conclude(&format!("tools/call {tool}"), outcome).await
    }

    /// Reads a resource.
    pub async fn read(&self, uri: &str) -> Result<ResourceResult> {
        self.request_as("resources/read", json!({ "uri": uri })).await
    }

    /// Fills in a prompt.
    pub async fn prompt(&self, name: &str, arguments: Value) -> Result<PromptResult> {
        self.request_as("prompts/get", json!({ "name": name, "arguments": arguments })).await
    }

    /// Every tool, from all pages.
    pub async fn tools(&self) -> Result<ToolList> {
        self.list("tools/list", "tools").await.map(ToolList::new)
    }

    /// The items under `key` from every page of one of the protocol's four list methods.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>> {
        let kind =
            ListKind::ALL.into_iter().find(|kind| (kind.method(), kind.member()) == (method, key));
        let kind = kind.ok_or_else(|| Error::setup(format!("{method} is not a list of {key}")))?;
        let items = self.server.explain(method, self.inner.list(kind).await).await?;
        items.iter().map(|item| decode(item.json())).collect()
    }

    /// Sends any request, and sees it through its questions and its task to the final result.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value> {
        self.request_as(method, params).await
    }

    async fn request_as<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        let outcome = self.prepare(self.inner.request(method, params)).await;
        decode(&self.conclude(method, outcome).await?)
    }

    /// Sends any request, and returns its result even if that is a question or a task.
    pub async fn request_once(&self, method: &str, params: Value) -> Result<Value> {
        let outcome = self.prepare(self.inner.request(method, params)).first_result().await;
        decode(&self.conclude(method, outcome).await?)
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: Value) -> Result {
        self.server.explain(method, self.inner.notify(method, params).await).await
    }

    /// The request that this client would send, with its id and `_meta`, for tests that bend it.
    pub fn message(&self, method: &str, mut params: Value) -> Value {
        let message = self.inner.request(method, json!({})).to_message();
        let mut message: Value = message.parse().expect("the client writes valid JSON");
        if let (Some(params), Value::Object(mut meta)) =
            (params.as_object_mut(), message["params"]["_meta"].take())
        {
            meta.extend(
                params.get("_meta").and_then(Value::as_object).cloned().unwrap_or_default(),
            );
            params.insert("_meta".into(), meta.into());
        }
        message["params"] = params;
        message
    }

    /// Takes the notifications that came during requests so far, such as progress and logs.
    pub fn notifications(&self) -> Vec<Value> {
        self.notifications.take()
    }

    /// Listens for changes to the lists and to these resources, in the way of the revision in use.
    pub async fn subscribe(&self, uris: &[&str]) -> Result<Subscription<'_>> {
        let filter = uris.iter().copied().fold(Filter::lists(), Filter::resource);
        let changes =
            self.server.explain("a subscription", self.inner.subscribe(filter).await).await?;
        Ok(Subscription { client: self, changes })
    }

    /// Ends the session, if the server gave one. A spawned server is stopped, and anything that it
    /// wrote to stdout that is not protocol is an error here rather than a panic.
    pub async fn close(self) -> Result {
        self.inner.close().await?;
        match self.process().and_then(Process::stop) {
            Some(stray) => Err(Error::stray(&stray)),
            None => Ok(()),
        }
    }

    fn prepare(&self, call: Call<RawJson>) -> Call<RawJson> {
        let (answerer, notifications) = (self.answerer.clone(), self.notifications.clone());
        call.timeout(self.timeout)
            .on_question(move |question| answerer.answer(&question))
            .on_notification(move |notification| notifications.add(notification))
    }

    async fn conclude(
        &self,
        request: &str,
        outcome: sluicegate_client::Result<RawJson>,
    ) -> Result<RawJson> {
        let result = self.server.explain(request, outcome).await?;
        match (Error::late_rejection(&result), &self.server) {
            (Some(error), Peer::Http(_)) => Err(error.with_default_status()),
            (Some(error), Peer::Process(_)) => Err(error),
            (None, _) => Ok(result),
        }
    }
}

fn decode<T: DeserializeOwned>(result: &RawJson) -> Result<T> {
    result.parse().map_err(|error| {
        let message = format!("the result is not valid ({error}): {}", excerpt(result.as_bytes()));
        Error::new(ErrorKind::Malformed, message)
    })
}

/// A stream of change notifications.
pub struct Subscription<'a> {
    client: &'a Client,
    changes: sluicegate_client::Subscription,
}

impl Subscription<'_> {
    /// The next notification.
    pub async fn next(&mut self) -> Result<Value> {
        let timeout = self.client.timeout;
        let next = tokio::time::timeout(timeout, self.changes.next()).await;
        let next = next.map_err(|_| Error::timeout(timeout, "a change"))?;
        match self.client.server.explain("a subscription", next).await? {
            Some(change) => Ok(to_message(&change)),
            None => Err(Error::new(ErrorKind::Eof, "the server ended the subscription")),
        }
    }
}
