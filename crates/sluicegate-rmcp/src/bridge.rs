//! Carries one request to an rmcp handler, and its notifications and questions back.
//!
//! rmcp lets a handler ask through its peer only before revision 2026-07-28, and return questions
//! as a result only from then on. So the peer is told the older revision and the request the newer,
//! and handlers of both styles work for clients of both eras.

use futures_channel::mpsc;
use futures_util::StreamExt;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, Implementation,
    InitializeRequestParams, ProtocolVersion, RequestId, ServerConfig, ServerResult,
};
use rmcp::service::{NotificationContext, RequestContext, Service, serve_directly_with_ct};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::from_value;
use sluicegate::RpcError;
use sluicegate::prelude::*;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

const MAX_ROUNDS: usize = 32;

/// The call that a request is made for. Listing at start-up has none.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) context: &'a Context,
    pub(crate) ask: Option<&'a Ask>,
    /// Whether this is the handler's first request after its `initialize`.
    pub(crate) follows_handshake: bool,
}

struct BothEras<H>(Arc<H>);

impl<H: ServerHandler> Service<RoleServer> for BothEras<H> {
    async fn handle_request(
        &self,
        request: ClientRequest,
        mut context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let is_modern = ServerHandler::supported_protocol_versions(&*self.0)
            .contains(&ProtocolVersion::V_2026_07_28);
        if is_modern && !matches!(request, ClientRequest::InitializeRequest(_)) {
            let capabilities = context.client_capabilities().unwrap_or_default();
            context.meta.set_client_capabilities(capabilities);
            context.meta.set_protocol_version(ProtocolVersion::V_2026_07_28);
        }
        // rmcp only signals a cancellation, and would let the handler run on.
        let cancelled = context.ct.clone();
        let outcome = cancelled
            .run_until_cancelled(Service::handle_request(&*self.0, request, context))
            .await;
        outcome.unwrap_or_else(|| Err(ErrorData::internal_error("The call was cancelled", None)))
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Service::handle_notification(&*self.0, notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        ServerHandler::get_info(&*self.0)
    }
}

pub(crate) fn peer(context: Option<&Context>) -> InitializeRequestParams {
    let mut capabilities = context.map(Context::client_capabilities).unwrap_or_default();
    // A task would outlive the handler that knows of it. Mark the tool with `.task()` instead.
    if let Some(Value::Object(extensions)) = capabilities.get_mut("extensions") {
        extensions.remove("io.modelcontextprotocol/tasks");
    }
    let info = context.and_then(|context| from_value(context.client_info()).ok());
    InitializeRequestParams::new(
        from_value(capabilities).unwrap_or_default(),
        info.unwrap_or_else(|| Implementation::new("unknown", "0")),
    )
    .with_protocol_version(ProtocolVersion::V_2025_11_25)
}

/// Sends a request, and repeats it with answers for as long as its result is a set of questions.
pub(crate) async fn request<H: ServerHandler>(
    handler: &Arc<H>,
    method: &str,
    mut params: Value,
    caller: Option<Caller<'_>>,
) -> Result<Value> {
    for round in 0..MAX_ROUNDS {
        let result = exchange(handler, method, params.clone(), caller, round).await?;
        if result["resultType"] != "input_required" {
            return Ok(result);
        }
        let ask = caller
            .and_then(|caller| caller.ask)
            .explain("The mounted handler asked a question where none can be asked.")?;
        // Its state may differ from run to run, and must stay that of the questions that were shown.
        let result = ask.memo(&format!("round {round}"), async { Ok(result) }).await?;
        let questions = result["inputRequests"].as_object().into_iter().flatten().map(
            async |(key, question)| {
                Ok::<_, Error>((
                    key.clone(),
                    relay(ask, &format!("{round}.{key}"), question).await?,
                ))
            },
        );
        let answers = futures_util::future::join_all(questions)
            .await
            .into_iter()
            .collect::<Result<Value>>()?;
        let carried =
            [("inputResponses", answers), ("requestState", result["requestState"].clone())];
        for (key, value) in carried.into_iter().filter(|(_, value)| !value.is_null()) {
            params[key] = value;
        }
    }
    Err(Error::new(format!("The mounted handler still had questions after {MAX_ROUNDS} rounds.")))
}

async fn relay(ask: &Ask, key: &str, question: &Value) -> Result<Value> {
    let mut params = question["params"].as_object().cloned().unwrap_or_default();
    // These are new each time, and a question must be the same in every round.
    params.retain(|name, _| name != "_meta" && name != "elicitationId");
    ask.raw(key, question["method"].as_str().unwrap_or_default(), params.into()).await
}

async fn exchange<H: ServerHandler>(
    handler: &Arc<H>,
    method: &str,
    mut params: Value,
    caller: Option<Caller<'_>>,
    round: usize,
) -> Result<Value> {
    let (context, ask) =
        (caller.map(|caller| caller.context), caller.and_then(|caller| caller.ask));
    params["_meta"]["progressToken"] = 0.into();
    let ((to_handler, inbox), (outbox, mut from_handler)) = (mpsc::unbounded(), mpsc::channel(16));
    // It travels with a request, so that `on_initialized` has a peer and cannot hold the request up.
    let initialized = (round == 0 && caller.is_some_and(|caller| caller.follows_handshake))
        .then(|| from_value(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })));
    let request = Value::from_iter([("method", method.into()), ("params", params)]);
    // rmcp would try each kind of request in turn, so the commonest is named.
    let request = match method {
        "tools/call" => ClientRequest::CallToolRequest(from_value(request)?),
        _ => from_value(request)?,
    };
    let request = ClientJsonRpcMessage::request(request, RequestId::Number(0));
    for mut message in initialized.transpose()?.into_iter().chain([request]) {
        if let Some(context) = context {
            message.insert_extension(context.clone());
            if let Some(parts) = context.http_request() {
                message.insert_extension(parts.clone());
            }
        }
        to_handler.unbounded_send(message).ok();
    }
    // Dropping this cancels the handler.
    let _service = serve_directly_with_ct(
        BothEras(handler.clone()),
        (outbox, inbox),
        Some(peer(context)),
        CancellationToken::new(),
    );
    let mut questions = 0;
    while let Some(message) = from_handler.next().await {
        let mut message = serde_json::to_value(message)?;
        match (message["method"].as_str(), message.get("id")) {
            (None, _) if message.get("error").is_none() => return Ok(message["result"].take()),
            (None, _) => {
                return Err(Rejection::from_response(&message)
                    .map_or(from_value::<RpcError>(message["error"].take())?.into(), Error::from));
            }
            (Some(method), None) => {
                if let Some(context) = context {
                    pass_on(context, method, &message["params"]);
                }
            }
            (Some(method), Some(id)) => {
                questions += 1;
                let answer = match ask {
                    _ if method == "ping" => Ok(json!({})),
                    Some(ask) => relay(ask, &format!("{round}:{questions}"), &message).await,
                    None => Err(Error::new("There is no client to ask")),
                };
                let response = match answer {
                    Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
                    Err(error) => {
                        json!({ "jsonrpc": "2.0", "id": id, "error": crate::error(error) })
                    }
                };
                to_handler.unbounded_send(from_value(response)?).ok();
            }
        }
    }
    Err(RpcError::new(-32603, "The mounted handler ended without an answer").into())
}

fn pass_on(context: &Context, method: &str, params: &Value) {
    match method {
        "notifications/progress" => {
            context.report(
                params["progress"].as_f64().unwrap_or_default(),
                params["total"].as_f64(),
                params["message"].as_str(),
            );
        }
        "notifications/message" => {
            context.log(from_value(params["level"].clone()).unwrap_or(Level::Info), &params["data"])
        }
        _ => {}
    }
}
