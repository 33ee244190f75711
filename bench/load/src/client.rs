//! A lean MCP client, so that the load can keep a server busy.

use crate::Result;
use crate::server::Server;
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use serde_json::{Value, json};

pub(crate) const STATELESS: &str = "2026-07-28";
pub(crate) const OLDER: &str = "2025-11-25";
/// The last revision with batches.
pub(crate) const BATCHING: &str = "2025-03-26";

const SESSION: &str = "mcp-session-id";

/// A request that can be sent many times, each with its own id.
pub(crate) struct Call {
    pub(crate) headers: HeaderMap,
    after_id: String,
}

impl Call {
    pub(crate) fn new(method: &str, mut params: Value, revision: &str) -> Result<Self> {
        let mut headers = headers(revision)?;
        if revision == STATELESS {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = json!(STATELESS);
            meta["io.modelcontextprotocol/clientInfo"] = identity();
            meta["io.modelcontextprotocol/clientCapabilities"] = capabilities();
            headers.insert("mcp-method", method.parse()?);
            if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
                headers.insert("mcp-name", name.parse()?);
            }
        }
        Ok(Self { headers, after_id: format!(r#""method":"{method}","params":{params}}}"#) })
    }

    /// Without an id, it is a notification.
    pub(crate) fn line(&self, id: Option<u64>) -> String {
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        [r#"{"jsonrpc":"2.0","#, &id, &self.after_id, "\n"].concat()
    }
}

fn headers(revision: &str) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert("accept", "application/json, text/event-stream".parse()?);
    headers.insert("content-type", "application/json".parse()?);
    headers.insert("mcp-protocol-version", revision.parse()?);
    Ok(headers)
}

fn identity() -> Value {
    json!({ "name": "load", "version": "1" })
}

fn capabilities() -> Value {
    json!({ "elicitation": { "form": {} } })
}

pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    path: &'static str,
    /// `Host`, and the session and credential if there are any.
    pub(crate) headers: HeaderMap,
}

impl Connection {
    pub(crate) async fn open(server: &Server) -> Result<Self> {
        let Server { port, path, .. } = *server;
        let stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (sender, driver) = handshake(hyper_util::rt::TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        let host = (http::header::HOST, format!("127.0.0.1:{port}").parse()?);
        let bearer = server.bearer.clone().map(|bearer| (http::header::AUTHORIZATION, bearer));
        Ok(Self { sender, path, headers: [host].into_iter().chain(bearer).collect() })
    }

    /// Opens a session, and returns the messages in the reply to `initialize`.
    pub(crate) async fn initialize(&mut self) -> Result<Vec<Value>> {
        self.headers.remove(SESSION);
        let params = json!({ "protocolVersion": OLDER, "capabilities": capabilities(), "clientInfo": identity() });
        let reply = self.send(&Call::new("initialize", params, OLDER)?, Some(0)).await?;
        self.headers.insert(SESSION, reply.headers().get(SESSION).ok_or("no session")?.clone());
        let greeting = messages(reply).await?;
        let initialized = Call::new("notifications/initialized", json!({}), OLDER)?;
        self.tell(Method::POST, initialized.line(None)).await?;
        Ok(greeting)
    }

    pub(crate) async fn send(
        &mut self,
        call: &Call,
        id: Option<u64>,
    ) -> Result<Response<Incoming>> {
        self.request(Method::POST, call.headers.clone(), call.line(id)).await
    }

    /// Sends what has no reply within a session: a notification, an answer or its end.
    pub(crate) async fn tell(&mut self, method: Method, body: String) -> Result {
        let reply = self.request(method, headers(OLDER)?, body).await?;
        let (status, said) = (reply.status(), messages(reply).await?);
        if status.is_success() { Ok(()) } else { Err(format!("{status}: {said:?}").into()) }
    }

    pub(crate) async fn request(
        &mut self,
        method: Method,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response<Incoming>> {
        headers.extend(self.headers.clone());
        let mut request = Request::builder().method(method).uri(self.path).body(body.into())?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

/// The messages in a JSON or SSE reply.
pub(crate) async fn messages(reply: Response<Incoming>) -> Result<Vec<Value>> {
    parse(&reply.into_body().collect().await?.to_bytes())
}

/// The message after which a stream waits for the client.
pub(crate) async fn question(stream: &mut Incoming) -> Result<Value> {
    let mut events = Vec::new();
    while let Some(frame) = stream.frame().await {
        events.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if events.ends_with(b"\n\n")
            && let Some(message) = parse(&events)?.pop()
        {
            return Ok(message);
        }
    }
    Err(format!("no question: {:.300}", String::from_utf8_lossy(&events)).into())
}

fn parse(body: &[u8]) -> Result<Vec<Value>> {
    let mut messages = Vec::new();
    for line in str::from_utf8(body)?.lines() {
        let json = line.trim_start_matches("data:").trim_start();
        match json.bytes().next() {
            Some(b'{') => messages.push(json.parse()?),
            Some(b'[') => messages.extend(serde_json::from_str::<Vec<Value>>(json)?),
            _ => {}
        }
    }
    Ok(messages)
}
