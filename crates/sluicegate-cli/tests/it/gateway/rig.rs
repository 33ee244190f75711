//! Starts gateways and their sources.

pub(super) use crate::support::{
    Endpoint, Folder, PROGRAM, Process, ResponseTemplate, Value, assert_has, json, run, serve,
    sluicegate,
};
pub(super) use sluicegate_client::{Client, Filter, Revision};
use sluicegate_test::MockUpstream;
use sluicegate_test::wiremock::Request;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
pub(super) use std::time::Duration;

pub(super) const NEW: Revision = Revision::V2026_07_28;
pub(super) const OLD: Revision = Revision::V2025_11_25;

/// The command of the fixture. It seems to be of the older era if it never sees the newer one's probe.
pub(super) fn fixture(era: Revision) -> Vec<String> {
    let program = std::env::current_exe().unwrap().display().to_string();
    let own = [&program, "--exact", "gateway::fixture::on_stdio", "--ignored", "--nocapture"];
    let filter = ["sh", "-c", r#"sed -u s,server/discover,unknown, | "$@""#, "sh"];
    let before = if era == OLD { &filter[..] } else { &[] };
    before.iter().chain(&own).map(ToString::to_string).collect()
}

/// A source's table in a TOML file.
pub(super) fn source(name: &str, era: Revision, settings: &str) -> String {
    format!("[sources.{name}]\ncommand = {}\n{settings}\n", json!(fixture(era)))
}

pub(super) struct Gateway {
    pub(super) process: Process,
    pub(super) url: String,
    pub(super) folder: Folder,
}

impl Gateway {
    pub(super) async fn of(toml: &str) -> Self {
        let folder = Folder::with(&[("gateway.toml", toml.as_bytes())]);
        let (process, url) = serve(&mut sluicegate(&["serve", &folder.path("gateway.toml")])).await;
        Self { process, url, folder }
    }

    pub(super) async fn client(&self, era: Revision) -> Client {
        Client::http(&self.url).revision(era).connect().await.unwrap()
    }

    pub(super) fn rewrite(&self, toml: &str) {
        std::fs::write(self.folder.path("next"), toml).unwrap();
        std::fs::rename(self.folder.path("next"), self.folder.path("gateway.toml")).unwrap();
    }

    pub(super) async fn status(&self, source: &str) -> Value {
        let status = self
            .client(NEW)
            .await
            .request("sluicegate/status", json!({}))
            .parse::<Value>()
            .await
            .unwrap();
        status["sources"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == source)
            .unwrap()
            .clone()
    }
}

pub(super) async fn text(client: &Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, arguments).await.unwrap();
    assert!(!result.is_error, "{tool}: {}", result.text());
    result.text()
}

pub(super) async fn tool_names(client: &Client) -> Vec<String> {
    client.tools().await.unwrap().iter().map(|tool| tool.name().to_owned()).collect()
}

#[track_caller]
pub(super) fn eventually(holds: impl AsyncFn() -> bool) -> impl Future<Output = ()> {
    let place = std::panic::Location::caller();
    async move {
        for _ in 0..3000 {
            if holds().await {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the condition at {place} never held");
    }
}

pub(super) fn signal(name: &str, process: impl ToString) {
    let status = std::process::Command::new("sh")
        .args(["-c", r#"kill -s "$0" "$1""#, name, &process.to_string()])
        .status();
    assert!(status.unwrap().success());
}

pub(super) fn is_running(process: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat"))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

pub(super) fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

/// An older server on HTTP, whose sessions are numbered. `answer` gives a request's result as
/// JSON text, or an HTTP status.
pub(super) async fn older_server(
    answer: impl Fn(&Value, &Request) -> Result<String, u16> + Send + Sync + 'static,
) -> MockUpstream {
    let sessions = AtomicU32::new(1);
    MockUpstream::with(move |request: &Request| {
        let Ok(message) = request.body_json::<Value>() else { return ResponseTemplate::new(405) };
        let mut response = ResponseTemplate::new(200);
        let result = match message["method"].as_str().unwrap() {
            "server/discover" => Err(400),
            _ if message["id"].is_null() => Err(202),
            "initialize" => {
                response = response.insert_header("mcp-session-id", sessions.fetch_add(1, Relaxed).to_string());
                let info = json!({ "name": "older", "version": "1" });
                Ok(json!({ "protocolVersion": OLD, "capabilities": { "tools": {}, "resources": {} }, "serverInfo": info }).to_string())
            }
            "resources/list" => Ok(r#"{"resources":[]}"#.into()),
            "resources/templates/list" => Ok(r#"{"resourceTemplates":[]}"#.into()),
            _ => answer(&message, request),
        };
        match result {
            Ok(result) => {
                let body = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, message["id"]);
                response.set_body_raw(body, "application/json")
            }
            Err(status) => ResponseTemplate::new(status),
        }
    })
    .await
}

/// Like [`older_server`], with the one tool `show`, which answers with text.
pub(super) async fn showing(
    show: impl Fn(&Request) -> Result<String, u16> + Send + Sync + 'static,
) -> MockUpstream {
    older_server(move |message, request| match message["method"].as_str() {
        Some("tools/list") => Ok(json!({ "tools": [reading_tool("show")] }).to_string()),
        _ => Ok(json!({ "content": [{ "type": "text", "text": show(request)? }] }).to_string()),
    })
    .await
}

pub(super) fn reading_tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } })
}
