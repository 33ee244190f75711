//! An upstream that is itself an MCP server.

use super::attached::AttachedCredentials;
use super::extractor::Upstream;
use super::reply::{Reply, conceal};
use super::request::Destination;
use super::status::{credential_refusal, quoted, refusal};
use crate::call::Effect;
use crate::error::{Error, Result};
use crate::rejection::Rejection;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::json;
use sluicegate_client::{self as client, Client, Definition, ErrorKind, RawJson};
use sluicegate_wire::{PromptResult, ResourceResult, RpcError, ToolResult, codes};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

impl<Tag> Upstream<Tag> {
    /// Connects to the origin as an MCP server, for this call alone. The origin's URL is its endpoint.
    ///
    /// ```
    /// # use sluicegate::prelude::*;
    /// /// Search the wiki.
    /// #[tool(read_only)]
    /// async fn search(query: String, wiki: Upstream) -> Result<ToolResult> {
    ///     wiki.mcp().await?.call("search", json!({ "query": query })).await
    /// }
    /// ```
    pub async fn mcp(&self) -> Result<McpUpstream> {
        let destination = self.destination.clone();
        // Each caller's credential goes on each request, and callers never share a session.
        let route = destination.clone();
        let mut builder = Client::http_with(destination.base_url()?.as_str(), move |request| {
            send(route.clone(), request)
        });
        let known = &destination.client.mcp_server;
        if let Some(server) = known.lock().clone() {
            builder = builder.known_server(server);
        }
        let client = match builder.connect().await {
            Ok(client) => client,
            Err(error) => return Err(explain(&destination, error).await),
        };
        // Tenants' hosts may differ in their era.
        if destination.tenant_url.is_none() {
            *known.lock() = Some(client.server());
        }
        Ok(McpUpstream { destination, client, tools: Arc::default() })
    }
}

/// An MCP server that a tool acts on, from [`Upstream::mcp`].
///
/// AttachedCredentials, refusals and writes are handled as for any upstream.
#[derive(Clone)]
pub struct McpUpstream {
    destination: Destination,
    client: Client,
    tools: Arc<OnceCell<Vec<Definition>>>,
}

impl McpUpstream {
    /// Calls a tool. That counts as a write, unless the server lists the tool as read-only.
    pub fn call(&self, tool: &str, arguments: impl Into<RawJson>) -> McpCall {
        McpCall {
            server: self.clone(),
            tool: tool.to_owned(),
            arguments: arguments.into(),
            is_read_only: None,
        }
    }

    /// The server's tools.
    pub async fn tools(&self) -> Result<&[Definition]> {
        let tools = self.tools.get_or_try_init(|| self.run(self.client.tools())).await?;
        Ok(tools)
    }

    /// Reads a resource.
    pub async fn read(&self, uri: &str) -> Result<ResourceResult> {
        self.run(self.client.read(uri)).await
    }

    /// Fills in a prompt.
    pub async fn prompt(&self, name: &str, arguments: impl Into<RawJson>) -> Result<PromptResult> {
        self.run(self.client.prompt(name, arguments)).await
    }

    async fn run<T>(&self, request: impl IntoFuture<Output = client::Result<T>>) -> Result<T> {
        match request.await {
            Ok(result) => Ok(result),
            Err(error) => Err(explain(&self.destination, error).await),
        }
    }
}

/// A call to an upstream's tool, which is sent when it is awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct McpCall {
    server: McpUpstream,
    tool: String,
    arguments: RawJson,
    is_read_only: Option<bool>,
}

impl McpCall {
    /// Says that it changes nothing, which also saves asking for the list of tools.
    pub fn read_only(self) -> Self {
        Self { is_read_only: Some(true), ..self }
    }

    /// Counts it as a write, whatever the server says.
    pub fn writes(self) -> Self {
        Self { is_read_only: Some(false), ..self }
    }

    async fn send(self) -> Result<ToolResult> {
        let Self { server, tool, arguments, is_read_only } = self;
        let is_read_only = match is_read_only {
            Some(stated) => stated,
            None => server
                .tools()
                .await?
                .iter()
                .any(|listed| listed.name() == tool && listed.is_read_only()),
        };
        let destination = &server.destination;
        let mut write = None;
        if !is_read_only {
            let mut fingerprint = DefaultHasher::new();
            (destination.base_url()?, &tool, arguments.as_bytes()).hash(&mut fingerprint);
            write = Some(destination.context.begin_write(Some(fingerprint.finish())).await?);
        }
        let outcome = server.client.call(&tool, arguments).read_only(is_read_only).await;
        let rejected = outcome.as_ref().ok().and_then(late_rejection);
        if let Some(write) = write {
            write.settle(if rejected.is_some() { Effect::None } else { effect_of(&outcome) });
        }
        if let Some(status) = rejected
            && let Some(error) = rejection(destination, status).await
        {
            return Err(error);
        }
        server.run(std::future::ready(outcome)).await
    }
}

impl IntoFuture for McpCall {
    type Output = Result<ToolResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

fn effect_of(outcome: &client::Result<ToolResult>) -> Effect {
    match outcome {
        Ok(result) if result.is_error => Effect::Attempted,
        Ok(_) => Effect::Applied,
        Err(error) if error.is_outcome_unknown() => Effect::Unknown,
        // Any other JSON-RPC error may have come after the tool began.
        Err(error) => match error.rpc() {
            Some(rpc)
                if rejected_status(rpc).is_some()
                    || error.status().is_some_and(|status| status < 500) =>
            {
                Effect::None
            }
            Some(rpc) if !matches!(rpc.code, codes::INVALID_PARAMS | codes::UNKNOWN_METHOD) => {
                Effect::Attempted
            }
            _ => Effect::None,
        },
    }
}

/// A Sluicegate server whose status has already gone out puts its 401 or 403 in the result.
fn late_rejection(result: &ToolResult) -> Option<StatusCode> {
    rejected_status(&serde_json::from_value(result.meta.get("sluicegate/error")?.clone()).ok()?)
}

fn rejected_status(error: &RpcError) -> Option<StatusCode> {
    Some(Rejection::from_response(&json!({ "error": error }))?.status())
}

async fn rejection(destination: &Destination, status: StatusCode) -> Option<Error> {
    let origin = &destination.client.origin;
    match AttachedCredentials::gather(origin, &destination.context).await {
        Ok(credentials) => credential_refusal(origin, status, credentials.holder(), ""),
        Err(error) => Some(error),
    }
}

/// Words the client's failure for a model.
async fn explain(destination: &Destination, error: client::Error) -> Error {
    // These were worded when they happened, by `send` or by the guard.
    if error.kind() == ErrorKind::Connect {
        return error.into();
    }
    // The server may have changed its era.
    *destination.client.mcp_server.lock() = None;
    if let Some(status) = error.rpc().and_then(rejected_status)
        && let Some(rejection) = rejection(destination, status).await
    {
        return rejection;
    }
    let origin = &destination.client.origin;
    let secrets = AttachedCredentials::gather(origin, &destination.context)
        .await
        .map(|credentials| credentials.secrets());
    let conceal = |text: String| conceal(text, secrets.as_deref().unwrap_or_default());
    // Only a JSON-RPC error is meant for a reader. Other messages quote a page that was cut short.
    let name = &origin.name;
    let message = match (error.rpc(), error.status(), error.kind()) {
        (Some(rpc), ..) => format!(
            "{name} answered with error {}.{}",
            rpc.code,
            quoted(conceal(rpc.message.clone()))
        ),
        (None, Some(status), _) => format!("{name} answered {status}."),
        (None, None, ErrorKind::Timeout) => format!("{name} did not answer in time."),
        (None, None, ErrorKind::Unanswered) => {
            format!("{name} needs an answer from the user, which this tool cannot get.")
        }
        (None, None, _) => format!("{name} gave no answer that this server could read."),
    };
    Error::new(message).because(conceal(format!("{error:?}")))
}

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>>>>;

/// Sends one of the client's HTTP requests, with the call's credentials.
async fn send(
    destination: Destination,
    request: http::Request<Full<Bytes>>,
) -> client::Result<http::Response<Body>> {
    let Destination { client: upstream, context, .. } = &destination;
    let (head, body) = request.into_parts();
    let Ok(body) = body.collect().await.map(|body| body.to_bytes());
    let url: sluicegate_egress::Url =
        head.uri.to_string().parse().map_err(client::Error::not_served)?;
    let attempt = async |credentials: &AttachedCredentials<'_>| {
        // The client bounds each wait, and the call's deadline bounds them all.
        let request =
            upstream.client.request(head.method.clone(), url.clone()).stream(Duration::MAX);
        let request = credentials.apply(request.body(body.clone()), head.headers.clone());
        let response = request.map_err(client::Error::not_served)?.send().await?;
        let reply = Reply::receive(
            response.into(),
            upstream.clone(),
            context.clone(),
            credentials.secrets(),
        );
        reply.await.map_err(client::Error::lost)
    };
    let mut credentials = AttachedCredentials::gather(&upstream.origin, context)
        .await
        .map_err(client::Error::not_served)?;
    let mut reply = attempt(&credentials).await?;
    // After a 303, the request was served and the status is another page's.
    let is_direct = |reply: &Reply| !reply.saw_other() && !reply.left_origin();
    if reply.status() == StatusCode::UNAUTHORIZED
        && is_direct(&reply)
        && credentials.renew().await.map_err(client::Error::not_served)?
    {
        reply = attempt(&credentials).await?;
    }
    if matches!(reply.status().as_u16(), 401 | 403 | 429) && is_direct(&reply) {
        return Err(client::Error::not_served(
            refusal(reply, &upstream.origin, credentials.holder()).await,
        ));
    }
    if reply.saw_other() {
        return Err(client::Error::lost("it redirected a request to a page"));
    }
    let (status, headers) = (reply.status(), reply.headers().clone());
    let chunks = stream::try_unfold(reply, async |mut reply| {
        Ok(reply.chunk().await?.map(|chunk| (Frame::data(chunk), reply)))
    });
    let mut response = http::Response::new(StreamBody::new(chunks.boxed()));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}
