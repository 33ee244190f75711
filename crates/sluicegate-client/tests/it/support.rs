//! Scripted servers, on pipes and on HTTP with no socket.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
pub(crate) use sluicegate_client::{
    Client, ClientBuilder, ErrorKind, RawJson, Revision, Value, json,
};
use std::io;
pub(crate) use std::sync::Arc;
pub(crate) use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
pub(crate) use tokio::time::sleep;

pub(crate) const MODERN: Revision = Revision::V2026_07_28;
pub(crate) const OLDER: Revision = Revision::V2025_11_25;
pub(crate) const URL: &str = "http://localhost/mcp";

/// A list that handlers and tests share.
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Log<String> {
    pub(crate) fn count(&self, item: &str) -> usize {
        self.0.lock().iter().filter(|logged| *logged == item).count()
    }
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {:?}", text.to_string());
}

pub(crate) async fn eventually(is_true: impl Fn() -> bool) {
    for _ in 0..2_000 {
        if is_true() {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came true");
}

pub(crate) fn result(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub(crate) fn error(request: &Value, code: i32) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "no" } })
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params })
}

pub(crate) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

/// A result that serves for `server/discover` and for `initialize`.
pub(crate) fn greeting() -> Value {
    json!({ "supportedVersions": [MODERN], "protocolVersion": OLDER, "capabilities": { "tools": {} } })
}

/// The server's ends of two pipes.
pub(crate) struct Pipes {
    input: Lines<BufReader<DuplexStream>>,
    pub(crate) output: DuplexStream,
}

impl Pipes {
    /// Also returns the client's reader and writer.
    pub(crate) fn new() -> (Self, (DuplexStream, DuplexStream)) {
        let ((reader, output), (input, writer)) =
            (tokio::io::duplex(4096), tokio::io::duplex(4096));
        (Self { input: BufReader::new(input).lines(), output }, (reader, writer))
    }

    pub(crate) async fn connect(
        revision: Revision,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> (Client, Self) {
        let (mut server, (reader, writer)) = Self::new();
        let connecting = configure(Client::io(reader, writer).revision(revision)).connect();
        let (client, ()) = tokio::join!(connecting, server.greet());
        (client.unwrap(), server)
    }

    pub(crate) async fn greet(&mut self) {
        let request = self.receive().await;
        self.send(result(&request, greeting())).await;
        if request["method"] == "initialize" {
            assert_eq!(self.receive().await["method"], "notifications/initialized");
        }
    }

    pub(crate) async fn line(&mut self) -> String {
        self.input.next_line().await.unwrap().unwrap()
    }

    pub(crate) async fn receive(&mut self) -> Value {
        self.line().await.parse().unwrap()
    }

    pub(crate) async fn send(&mut self, message: impl ToString) {
        self.output.write_all((message.to_string() + "\n").as_bytes()).await.unwrap();
    }
}

pub(crate) type Response = http::Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>;

pub(crate) struct Request {
    pub(crate) head: http::request::Parts,
    pub(crate) body: Value,
}

impl Request {
    /// The JSON-RPC method, or else the HTTP one.
    pub(crate) fn method(&self) -> &str {
        self.body["method"].as_str().unwrap_or(self.head.method.as_str())
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn answer(&self, value: Value) -> Response {
        respond(200, result(&self.body, value))
    }

    /// What an older server with sessions says to anything that a test does not care about.
    pub(crate) fn answer_as_older(&self) -> Response {
        match self.method() {
            "initialize" => {
                let mut response = self.answer(greeting());
                response.headers_mut().insert("mcp-session-id", "s".parse().unwrap());
                response
            }
            "server/discover" => respond(400, ""),
            "GET" => respond(405, ""),
            _ if self.body["id"].is_null() => respond(202, ""),
            _ => self.answer(text("done")),
        }
    }
}

/// A client whose requests go to `server`, and a log of their methods.
pub(crate) fn scripted(
    server: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (ClientBuilder, Log<String>) {
    let (server, methods) = (Arc::new(server), Log::new());
    let log = methods.clone();
    let builder = Client::http_with(URL, move |request| {
        let (server, log) = (server.clone(), log.clone());
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes());
            let request = Request { head, body: body.unwrap_or_default() };
            log.push(request.method().to_owned());
            io::Result::Ok(server(&request))
        }
    });
    (builder, methods)
}

pub(crate) fn respond(status: u16, body: impl ToString) -> Response {
    let chunks = stream::iter([Ok(Frame::data(body.to_string().into()))]);
    http::Response::builder().status(status).body(StreamBody::new(chunks.boxed())).unwrap()
}

pub(crate) fn event_stream(
    chunks: impl futures_util::Stream<Item = Vec<u8>> + Send + 'static,
) -> Response {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into()))).boxed());
    http::Response::builder()
        .header("content-type", "Text/Event-Stream; charset=utf-8")
        .body(body)
        .unwrap()
}

/// A stream that gives this text a byte at a time, and then ends.
pub(crate) fn events(text: impl Into<String>) -> Response {
    event_stream(stream::iter(text.into().into_bytes()).map(|byte| vec![byte]))
}
