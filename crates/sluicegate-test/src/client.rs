//! One client API for every way in and both eras.

use crate::connect::Manner;
use crate::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::process::Process;
use crate::tools::ToolList;
use crate::transport::{Channel, Transport};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sluicegate::{PromptResult, ResourceResult, Revision, ToolResult};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;

const HEADER_MISMATCH: i32 = -32020;
const MAX_ROUNDS: usize = 100;
const MAX_PAGES: usize = 10_000;
const NOTIFICATIONS_KEPT: usize = 100_000;

/// A connected MCP client. Calls may overlap.
pub struct Client {
    pub(crate) transport: Transport,
    pub(crate) revision: Revision,
    pub(crate) manner: Manner,
    pub(crate) greeting: Value,
    next_id: AtomicU64,
    notifications: Mutex<VecDeque<Value>>,
    /// As last listed, for the headers that some arguments are mirrored in.
    tools: Mutex<Vec<Value>>,
}

impl Client {
    pub(crate) fn new(transport: Transport, revision: Revision, manner: Manner) -> Self {
        let (greeting, notifications, tools) = Default::default();
        Self { transport, revision, manner, greeting, next_id: 1.into(), notifications, tools }
    }

    pub(crate) fn info() -> Value {
        json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The result of `initialize` or `server/discover`.
    pub fn greeting(&self) -> &Value {
        &self.greeting
    }

    /// The spawned server, for raw bytes, signals and its stderr.
    pub fn process(&self) -> Option<&Process> {
        match &self.transport {
            Transport::Process(process) => Some(process),
            Transport::Http(_) => None,
        }
    }

    /// The endpoint with this client's headers and session, for raw requests.
    pub fn endpoint(&self) -> Option<Endpoint> {
        match &self.transport {
            Transport::Process(_) => None,
            Transport::Http(endpoint) => Some(endpoint.clone()),
        }
    }

    /// Calls a tool. A tool error is a result with `is_error`; a rejection is always an `Err`.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<ToolResult> {
        decode(self.call_json(tool, arguments).await?)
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

    /// Like [`call`](Self::call), with the result as the server sent it.
    pub async fn call_json(&self, tool: &str, arguments: Value) -> Result<Value> {
        let params = json!({ "name": tool, "arguments": arguments });
        match self.request("tools/call", params.clone()).await {
            Err(error) if error.code() == Some(HEADER_MISMATCH) => {
                self.tools().await?;
                self.request("tools/call", params).await
            }
            outcome => outcome,
        }
    }

    /// Reads a resource.
    pub async fn read(&self, uri: &str) -> Result<ResourceResult> {
        decode(self.request("resources/read", json!({ "uri": uri })).await?)
    }

    /// Fills in a prompt.
    pub async fn prompt(&self, name: &str, arguments: Value) -> Result<PromptResult> {
        decode(self.request("prompts/get", json!({ "name": name, "arguments": arguments })).await?)
    }

    /// Every tool, from all pages.
    pub async fn tools(&self) -> Result<ToolList> {
        let tools = self.list("tools/list", "tools").await?;
        self.tools.lock().clone_from(&tools);
        Ok(ToolList::new(tools))
    }

    /// The items under `key` from every page of a list method.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let mut page = self.request(method, params.clone()).await?;
            items.extend(decode::<Vec<Value>>(page[key].take())?);
            match page["nextCursor"].take() {
                Value::Null => return Ok(items),
                cursor if cursor == params["cursor"] => break,
                cursor => params["cursor"] = cursor,
            }
        }
        Err(Error::new(ErrorKind::Malformed, format!("{method} never reaches a last page")))
    }

    /// Sends any request, and sees it through its questions and its task to the final result.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value> {
        for _ in 0..MAX_ROUNDS {
            let result = self.request_once(method, params.clone()).await?;
            match result["resultType"].as_str() {
                Some("task") => return self.await_task(&result["taskId"]).await,
                Some("input_required") => {
                    params["inputResponses"] = self.answer_all(&result["inputRequests"])?;
                    params["requestState"] = result["requestState"].clone();
                    params
                        .as_object_mut()
                        .into_iter()
                        .for_each(|params| params.retain(|_, value| !value.is_null()));
                }
                _ => return Ok(result),
            }
        }
        Err(Error::new(
            ErrorKind::Malformed,
            format!("{method} still needs input after {MAX_ROUNDS} rounds"),
        ))
    }

    /// Sends any request, and returns its result even if that is a question or a task.
    pub async fn request_once(&self, method: &str, params: Value) -> Result<Value> {
        Ok(self.exchange(method, params, self.manner.timeout).await?.0)
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: Value) -> Result {
        self.deliver(&json!({ "jsonrpc": "2.0", "method": method, "params": params })).await
    }

    /// The request that this client would send, with its id and `_meta`, for tests that bend it.
    pub fn message(&self, method: &str, mut params: Value) -> Value {
        let id = self.next_id.fetch_add(1, Relaxed);
        let mut meta = Map::new();
        meta.extend((method == "tools/call").then(|| ("progressToken".into(), id.into())));
        if self.revision.is_stateless() {
            let own = [
                ("protocolVersion", json!(self.revision)),
                ("clientInfo", Self::info()),
                ("clientCapabilities", self.manner.capabilities.clone()),
            ];
            meta.extend(own.map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)));
        }
        if let Some(params) = params.as_object_mut().filter(|_| !meta.is_empty()) {
            meta.extend(
                params.get("_meta").and_then(Value::as_object).cloned().into_iter().flatten(),
            );
            params.insert("_meta".into(), meta.into());
        }
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    /// Takes the notifications that came during requests so far, such as progress and logs.
    pub fn notifications(&self) -> Vec<Value> {
        std::mem::take(&mut *self.notifications.lock()).into()
    }

    /// Listens for changes to the lists and to these resources, in the way of the revision in use.
    pub async fn subscribe(&self, uris: &[&str]) -> Result<Subscription<'_>> {
        if self.revision.is_stateless() {
            let filter = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": uris });
            let message = self.message("subscriptions/listen", json!({ "notifications": filter }));
            let mut subscription = Subscription(
                self.transport.send(&message, &Value::Null, self.manner.timeout).await?,
            );
            subscription.next().await?;
            return Ok(subscription);
        }
        for uri in uris {
            self.request("resources/subscribe", json!({ "uri": uri })).await?;
        }
        Ok(Subscription(match &self.transport {
            Transport::Process(process) => {
                Channel::Process { process, id: Value::Null, timeout: self.manner.timeout }
            }
            Transport::Http(endpoint) => {
                Channel::Http { reply: Box::new(endpoint.get().await?), endpoint: endpoint.clone() }
            }
        }))
    }

    /// Ends the session, if the server gave one. A spawned server is stopped, and anything that it
    /// wrote to stdout that is not protocol is an error here rather than a panic.
    pub async fn close(self) -> Result {
        match &self.transport {
            Transport::Http(endpoint) if endpoint.has("mcp-session-id") => {
                endpoint.send(http::Method::DELETE, "").await.map(drop)
            }
            Transport::Http(_) => Ok(()),
            Transport::Process(process) => {
                process.stop().map_or(Ok(()), |stray| Err(Error::stray(&stray)))
            }
        }
    }

    pub(crate) async fn exchange(
        &self,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<(Value, Channel<'_>)> {
        let schema = self
            .tools
            .lock()
            .iter()
            .find(|tool| tool["name"] == params["name"])
            .map(|tool| tool["inputSchema"].clone());
        let mut channel = self
            .transport
            .send(&self.message(method, params), &schema.unwrap_or_default(), timeout)
            .await?;
        loop {
            let mut message = channel.next().await?;
            match (message["method"].as_str(), message.get("id")) {
                (None, _) => {
                    return match Error::in_response(&message) {
                        Some(error) => Err(channel.annotate(error)),
                        None => Ok((
                            message.get_mut("result").map(Value::take).unwrap_or_default(),
                            channel,
                        )),
                    };
                }
                (Some(_), Some(id)) => {
                    self.deliver(
                        &json!({ "jsonrpc": "2.0", "id": id, "result": self.answer(&message)? }),
                    )
                    .await?
                }
                (Some(_), None) => self.observe(message),
            }
        }
    }

    async fn deliver(&self, message: &Value) -> Result {
        match self.transport.send(message, &Value::Null, self.manner.timeout).await? {
            Channel::Http { mut reply, .. } if reply.status >= 300 => {
                let error = Error::in_response(&reply.response().await?);
                Err(reply.annotate(error.unwrap_or_else(|| {
                    Error::new(ErrorKind::Http, "the server refused a message")
                })))
            }
            _ => Ok(()),
        }
    }

    fn observe(&self, notification: Value) {
        self.manner.observer.iter().for_each(|observer| observer(&notification));
        let mut kept = self.notifications.lock();
        if kept.len() == NOTIFICATIONS_KEPT {
            kept.pop_front();
        }
        kept.push_back(notification);
    }

    fn answer(&self, question: &Value) -> Result<Value> {
        let method = question["method"].as_str().unwrap_or_default();
        let scripted = || self.manner.answerer.as_ref()?(method, &question["params"]);
        let answer = if method == "ping" { Some(json!({})) } else { scripted() };
        answer.ok_or_else(|| {
            Error::setup(format!(
                "the server asked {method}, and the client has no answer: {}",
                question["params"]
            ))
        })
    }

    fn answer_all(&self, questions: &Value) -> Result<Value> {
        questions
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, question)| Ok((key.clone(), self.answer(question)?)))
            .collect()
    }

    /// The timeout runs from the task's last change.
    async fn await_task(&self, id: &Value) -> Result<Value> {
        let (mut pause, mut last, mut since) =
            (Duration::from_millis(5), Value::Null, Instant::now());
        while since.elapsed() < self.manner.timeout {
            let mut task = self.request_once("tasks/get", json!({ "taskId": id })).await?;
            match task["status"].as_str().unwrap_or_default() {
                "completed" => return Ok(task["result"].take()),
                "input_required" => {
                    let answers = self.answer_all(&task["inputRequests"])?;
                    self.request_once(
                        "tasks/update",
                        json!({ "taskId": id, "inputResponses": answers }),
                    )
                    .await?;
                }
                "working" => {}
                other => {
                    return Err(Error::in_response(&task).unwrap_or_else(|| {
                        Error::new(ErrorKind::Eof, format!("the task is {other}"))
                    }));
                }
            }
            pause = (pause * 2)
                .min(Duration::from_millis(task["pollIntervalMs"].as_u64().unwrap_or(1_000)));
            if task != last {
                self.observe(
                    json!({ "jsonrpc": "2.0", "method": "notifications/tasks", "params": task }),
                );
                (last, since) = (task, Instant::now());
            }
            tokio::time::sleep(pause).await;
        }
        Err(Error::new(
            ErrorKind::Timeout,
            format!("the task did not change for {:?}", self.manner.timeout),
        ))
    }
}

fn decode<T: DeserializeOwned>(result: Value) -> Result<T> {
    let text = result.to_string();
    serde_json::from_str(&text).map_err(|error| {
        Error::new(ErrorKind::Malformed, format!("the result is not valid ({error}): {text:.400}"))
    })
}

/// A stream of change notifications.
pub struct Subscription<'a>(Channel<'a>);

impl Subscription<'_> {
    /// The next notification.
    pub async fn next(&mut self) -> Result<Value> {
        let message = self.0.next().await?;
        if message.get("method").is_some() {
            return Ok(message);
        }
        Err(self
            .0
            .annotate(Error::in_response(&message).unwrap_or_else(|| {
                Error::new(ErrorKind::Eof, "the server ended the subscription")
            })))
    }
}
