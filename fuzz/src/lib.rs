//! A server for the fuzz targets to send requests to. Nothing here opens a socket.

use bytes::Bytes;
use http::request::Builder;
use http_body_util::BodyExt;
use sluicegate::engine::{Body, HttpService};
use sluicegate::prelude::*;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::Runtime;

/// Time is paused, so a stream that waits costs nothing.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().expect("a runtime starts")
});

pub static SERVICE: LazyLock<HttpService> = LazyLock::new(|| service(server()));

#[tool(read_only)]
fn echo(
    #[arg(header = "Text")] text: String,
    #[arg(header = "N", max = 9)] n: Option<u8>,
) -> String {
    format!("{text}{n:?}")
}

#[tool(read_only)]
fn steps(context: Context) {
    (1..=3).for_each(|step| context.progress(step, 3));
}

#[tool(read_only, task)]
async fn roots(ask: Ask) -> Result<usize> {
    Ok(ask.roots("roots").await?.len())
}

#[prompt(complete("words", || vec!["a"]))]
fn say(words: Vec<String>) -> String {
    words.concat()
}

fn server() -> Server {
    let note = Resource::new("note://{id}", |id: u32| id.to_string()).args(["id"]);
    let mut server =
        Server::new("fuzz").tool(echo).tool(steps).tool(roots).prompt(say).resource(note);
    server.handle();
    server
}

pub fn service(server: Server) -> HttpService {
    server.into_service().expect("the server is valid")
}

/// Sends a request, reads a minute's worth of the reply, and holds it to what every reply must be.
pub fn send(
    service: &HttpService,
    head: Builder,
    body: &[u8],
) -> Option<http::Response<Vec<Value>>> {
    let request = head.uri("/mcp").body(Body::Whole(Bytes::copy_from_slice(body))).ok()?;
    let (head, text) = RUNTIME.block_on(async {
        let ((head, mut body), mut text) = (service.handle(request).await.into_parts(), Vec::new());
        let read = async {
            while let Some(Ok(frame)) = body.frame().await {
                text.extend(frame.into_data().unwrap_or_default());
            }
        };
        _ = tokio::time::timeout(Duration::from_mins(1), read).await;
        (head, String::from_utf8(text).expect("a reply is UTF-8"))
    });
    assert!(
        !head.status.is_server_error() && !text.contains("handler panicked"),
        "{head:?} {text}"
    );
    let is_stream =
        head.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream");
    let lines = text
        .lines()
        .filter_map(|line| if is_stream { line.strip_prefix("data: ") } else { Some(line) });
    let messages = lines.filter(|line| !line.is_empty()).map(|json| {
        let message: Value = serde_json::from_str(json).expect("a reply is JSON");
        assert_eq!(message.get(0).unwrap_or(&message)["jsonrpc"], "2.0");
        message
    });
    Some(http::Response::from_parts(head, messages.collect()))
}

pub fn post() -> Builder {
    http::Request::builder().method("POST")
}
