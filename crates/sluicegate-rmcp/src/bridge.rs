//! Carries one request to an rmcp handler, and its notifications and questions back.
//!
//! rmcp lets a handler ask through its peer only before revision 2026-07-28, and return questions
//! as a result only from then on. So the peer is told the older revision and the request the newer,
//! and handlers of both styles work for clients of both eras.

use futures_channel::mpsc;
use futures_util::future::Fuse;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientCapabilities,
    ClientJsonRpcMessage, ClientRequest, ContentBlock, GetExtensions, GetMeta, Implementation,
    InitializeRequestParams, ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::{RequestContext, Service, serve_directly};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, from_value};
use sluicegate::prelude::*;
use sluicegate::{Relayed, Revision, RpcError};
use sluicegate_wire::{InputRequest, RawJson, RawObject};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// How many messages a handler may send before it waits for them to be passed on.
const QUEUE_LENGTH: usize = 16;

/// One request for a mounted handler.
pub(crate) struct Request<'a, H> {
    pub(crate) handler: &'a Arc<H>,
    pub(crate) method: &'a str,
    pub(crate) params: Value,
    /// The call that it is made for. Listing at start-up has none.
    pub(crate) context: Option<&'a Context>,
    pub(crate) ask: Option<&'a Ask>,
    pub(crate) meta: Map<String, Value>,
    /// Whether this is the handler's first request after its `initialize`.
    pub(crate) follows_handshake: bool,
}

/// What the handler is told of its client.
pub(crate) fn peer_info(context: Option<&Context>) -> InitializeRequestParams {
    let mut capabilities: ClientCapabilities =
        context.and_then(Context::client_capabilities_as).unwrap_or_default();
    // A task would outlive the handler that knows of it. Mark the tool with `.task()` instead.
    if let Some(extensions) = &mut capabilities.extensions {
        extensions.remove("io.modelcontextprotocol/tasks");
    }
    let info = context.and_then(Context::client_info_as);
    InitializeRequestParams::new(
        capabilities,
        info.unwrap_or_else(|| Implementation::new("unknown", "0")),
    )
    .with_protocol_version(ProtocolVersion::V_2025_11_25)
}

impl<'a, H: ServerHandler> Request<'a, H> {
    /// A request that belongs to no client's call, such as listing at start-up.
    pub(crate) fn new(handler: &'a Arc<H>, method: &'a str, params: Value) -> Self {
        let meta = Map::new();
        Self { handler, method, params, context: None, ask: None, meta, follows_handshake: false }
    }

    /// Calls a tool. A result of plain text is moved, and any other goes by way of JSON.
    pub(crate) async fn call_tool(&self) -> Result<ToolResult> {
        let plain = Mutex::new(None);
        let result = self.send_rounds(|result| match result {
            ServerResult::CallToolResult(result) if is_plain_text(&result) => {
                *plain.lock() = Some(result);
                relayed(RawJson::EMPTY)
            }
            result => to_relayed(result),
        });
        let result = result.await?;
        let Some(plain) = plain.into_inner() else {
            return Ok(serde_json::from_str(result.json())?);
        };
        let texts = plain.content.into_iter().filter_map(|block| match block {
            ContentBlock::Text(block) => Some(Content::text(block.text)),
            _ => None,
        });
        let mut result = ToolResult::new(texts);
        result.is_error = plain.is_error == Some(true);
        Ok(result)
    }

    pub(crate) async fn send(&self) -> Result<Relayed> {
        self.send_rounds(to_relayed).await
    }

    /// Sends it, and again with answers for as long as its result is a set of questions.
    async fn send_rounds(
        &self,
        convert: impl Fn(ServerResult) -> Result<Relayed>,
    ) -> Result<Relayed> {
        let send = async |answers| convert(self.send_round(answers).await?);
        let Some(ask) = self.ask else { return send(RawObject::default()).await };
        let answer = |round, InputRequest { key, method, params }| async move {
            relay(ask, &format!("{round}.{key}"), &method, params.parse()?).await.map(RawJson::from)
        };
        ask.relay_rounds(RawObject::default(), send, answer).await
    }

    /// `answers` holds the params that a later round adds.
    async fn send_round(&self, answers: RawObject) -> Result<ServerResult> {
        let ((to_handler, inbox), (outbox, mut from_handler)) =
            (mpsc::unbounded(), mpsc::channel(QUEUE_LENGTH));
        // It travels with a request, so that `on_initialized` has a peer and cannot hold the request up.
        if self.follows_handshake && answers.is_empty() {
            let mut initialized: ClientJsonRpcMessage =
                from_value(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
            if let ClientJsonRpcMessage::Notification(message) = &mut initialized {
                self.extend(message.notification.extensions_mut());
            }
            _ = to_handler.unbounded_send(initialized);
        }
        // Each request has a peer of its own, so one that a handler keeps can reach no later caller.
        let info = peer_info(self.context);
        let (mut request, capabilities) = (self.typed(answers)?, info.capabilities.clone());
        let service = serve_directly(self.handler.clone(), (outbox, inbox), Some(info));

        let mut context = RequestContext::new(RequestId::Number(0), service.peer().clone());
        std::mem::swap(&mut context.meta, request.get_meta_mut());
        if !self.meta.is_empty() {
            context.meta.extend(from_value(self.meta.clone().into())?);
        }
        context.meta.insert("progressToken".into(), 0.into());
        let versions = ServerHandler::supported_protocol_versions(&**self.handler);
        if versions.contains(&ProtocolVersion::V_2026_07_28) && self.method != "initialize" {
            context.meta.set_client_capabilities(capabilities);
            context.meta.set_protocol_version(ProtocolVersion::V_2026_07_28);
        }
        self.extend(&mut context.extensions);
        let cancellation = context.ct.clone();
        let work = Service::<RoleServer>::handle_request(&**self.handler, request, context);
        let mut running = RunningHandler { work: Box::pin(work.fuse()), cancellation };

        let outcome = tokio::select! {
            biased;
            outcome = &mut running.work => outcome,
            Err(error) = self.serve_peer(&mut from_handler, &to_handler) => return Err(error),
        };
        while let Some(Some(message)) = from_handler.next().now_or_never() {
            self.pass_on(&serde_json::to_value(message)?);
        }
        outcome.map_err(from_rmcp)
    }

    fn typed(&self, answers: RawObject) -> Result<ClientRequest> {
        // The commonest request is made with one copy of its arguments.
        if let ("tools/call", true, Value::String(name), Value::Object(arguments)) =
            (self.method, answers.is_empty(), &self.params["name"], &self.params["arguments"])
        {
            let params = CallToolRequestParams::new(name.clone()).with_arguments(arguments.clone());
            return Ok(ClientRequest::CallToolRequest(CallToolRequest::new(params)));
        }
        let mut params = self.params.clone();
        for (name, value) in answers.iter() {
            params[name] = value.parse()?;
        }
        Ok(from_value(json!({ "method": self.method, "params": params }))?)
    }

    fn extend(&self, extensions: &mut rmcp::model::Extensions) {
        let Some(context) = self.context else { return };
        extensions.insert(context.clone());
        if let Some(parts) = context.http_request() {
            extensions.insert(parts.clone());
        }
    }

    /// Takes what the handler sends through its peer, for as long as the handler runs.
    async fn serve_peer(
        &self,
        from_handler: &mut mpsc::Receiver<ServerJsonRpcMessage>,
        to_handler: &mpsc::UnboundedSender<ClientJsonRpcMessage>,
    ) -> Result<Infallible> {
        let mut questions = 0;
        while let Some(message) = from_handler.next().await {
            let mut message = serde_json::to_value(message)?;
            if message.get("id").is_none() {
                self.pass_on(&message);
                continue;
            }
            questions += 1;
            let params = message["params"].take();
            let answer = match (message["method"].as_str().unwrap_or_default(), self.ask) {
                ("ping", _) => Ok(json!({})),
                (method, Some(ask)) => relay(ask, &format!("0:{questions}"), method, params).await,
                (_, None) => Err(Error::new("There is no client to ask")),
            };
            let response = match answer {
                Ok(result) => json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }),
                Err(error) => {
                    json!({ "jsonrpc": "2.0", "id": message["id"], "error": crate::error(error) })
                }
            };
            _ = to_handler.unbounded_send(from_value(response)?);
        }
        std::future::pending().await
    }

    fn pass_on(&self, notification: &Value) {
        let (Some(context), params) = (self.context, &notification["params"]) else { return };
        match notification["method"].as_str() {
            Some("notifications/progress") => context.report(
                params["progress"].as_f64().unwrap_or_default(),
                params["total"].as_f64(),
                params["message"].as_str(),
            ),
            Some("notifications/message") => {
                let level = from_value(params["level"].clone()).unwrap_or(Level::Info);
                context.log(level, &params["data"]);
            }
            _ => {}
        }
    }
}

/// Dropping it cancels the handler.
struct RunningHandler<F: Future> {
    work: Pin<Box<Fuse<F>>>,
    cancellation: CancellationToken,
}

/// A handler that waits on rmcp's token gets one more turn, in which to tidy up.
impl<F: Future> Drop for RunningHandler<F> {
    fn drop(&mut self) {
        self.cancellation.cancel();
        if !std::thread::panicking() {
            AssertUnwindSafe(self.work.as_mut()).catch_unwind().now_or_never();
        }
    }
}

fn is_plain_text(result: &CallToolResult) -> bool {
    let is_plain = |block: &ContentBlock| matches!(block, ContentBlock::Text(text) if text.meta.is_none() && text.annotations.is_none());
    result.structured_content.is_none()
        && result.meta.is_none()
        && result.content.iter().all(is_plain)
}

fn to_relayed(result: ServerResult) -> Result<Relayed> {
    relayed(serde_json::value::to_raw_value(&result)?.into())
}

fn relayed(json: RawJson) -> Result<Relayed> {
    Relayed::new(json, Revision::LATEST).explain("The mounted handler gave no result.")
}

fn from_rmcp(error: ErrorData) -> Error {
    let mut response = json!({ "error": error });
    match Rejection::from_response(&response) {
        Some(rejection) => rejection.into(),
        None => {
            from_value::<RpcError>(response["error"].take()).map_or_else(Error::from, Error::from)
        }
    }
}

async fn relay(ask: &Ask, key: &str, method: &str, params: Value) -> Result<Value> {
    let mut params: Map<String, Value> = from_value(params).unwrap_or_default();
    // These are new each time, and a question must be the same in every round.
    params.retain(|name, _| name != "_meta" && name != "elicitationId");
    ask.raw(key, method, params.into()).await
}
