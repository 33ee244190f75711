//! Our client, against servers on the official TypeScript, Python and Rust SDKs.

use crate::support::{Process, Value, assert_has, built, json, script};
use futures_util::future::try_join_all;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, InputRequiredResult, ListToolsResult,
    PaginatedRequestParams, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServiceExt};
use sluicegate_client::{Client, ClientBuilder, Command, Filter, Question, Revision};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MODERN: Revision = Revision::V2026_07_28;
const OLDER: Revision = Revision::V2025_11_25;

fn command(program: &str, arguments: &[&str]) -> ClientBuilder {
    Client::command(Command::new(program).args(arguments).current_dir(built("../programs/scripts")))
}

async fn listening(program: &str, arguments: &[&str]) -> (Process, String) {
    let process = Process::spawn(&mut script(program, arguments)).unwrap();
    let url = process.url().await.unwrap();
    (process, url)
}

/// Lists, and makes calls that overlap, are large and report progress. Then answers a question.
async fn works(server: ClientBuilder, revision: Revision, can_ask: bool) {
    let answer = async |question: Question| Ok(question.accept(json!({ "name": "Ada" })));
    let client = server.on_question(answer).connect().await.unwrap();
    assert_eq!(client.revision(), revision);
    let tools = client.tools().await.unwrap();
    assert_eq!(Vec::from_iter(tools.iter().map(|tool| tool.name())), ["echo", "greet"]);

    let texts =
        Vec::from_iter((0..16).map(|number| format!("{number} é🦀\"\n").repeat(1 << number)));
    let reports = Arc::new(AtomicUsize::new(0));
    let calls = texts.iter().map(|text| {
        let reports = reports.clone();
        let call = client.call("echo", json!({ "text": text }));
        call.on_progress(move |_| _ = reports.fetch_add(1, Relaxed)).into_future()
    });
    let results = try_join_all(calls).await.unwrap();
    assert!(results.iter().map(|result| result.text()).eq(texts));
    assert_eq!(reports.load(Relaxed), 16);

    if can_ask {
        assert_eq!(client.call("greet", json!({})).await.unwrap().text(), "Ada");
    }
    client.close().await.unwrap();
}

#[tokio::test]
async fn typescript_1() {
    works(command("node", &["server.ts", "v1", "stdio"]), OLDER, true).await;
    let (_server, url) = listening("node", &["server.ts", "v1", "http"]).await;
    for path in ["mcp", "sse"] {
        works(Client::http(&format!("{url}/{path}")), OLDER, true).await;
    }
}

#[tokio::test]
async fn typescript_2() {
    let stdio = || command("node", &["server.ts", "v2", "stdio"]);
    works(stdio(), MODERN, true).await;
    works(stdio().revision(OLDER), OLDER, true).await;
    let (_server, url) = listening("node", &["server.ts", "v2", "http"]).await;
    works(Client::http(&url), MODERN, true).await;
    // It gives older clients no session, so it has no way to ask them.
    works(Client::http(&url).revision(OLDER), OLDER, false).await;
}

#[tokio::test]
async fn python() {
    let stdio = || command("python", &["server.py", "stdio"]);
    works(stdio().revision(MODERN), MODERN, true).await;
    works(stdio().revision(OLDER), OLDER, true).await;
    let (_server, url) = listening("python", &["server.py", "mcp"]).await;
    works(Client::http(&format!("{url}/mcp")), MODERN, true).await;
    works(Client::http(&format!("{url}/mcp")).revision(OLDER), OLDER, true).await;
    let (_server, url) = listening("python", &["server.py", "sse"]).await;
    works(Client::http(&format!("{url}/sse")), OLDER, true).await;
}

#[derive(Clone)]
struct Rmcp;

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

impl rmcp::ServerHandler for Rmcp {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(typed(json!({ "tools": {} })))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |name| typed(json!({ "name": name, "inputSchema": { "type": "object" } }));
        Ok(ListToolsResult::with_all_items(vec![tool("echo"), tool("greet")]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let question =
            json!({ "message": "Who?", "requestedSchema": { "type": "object", "properties": {} } });
        let is_older =
            context.protocol_version().is_some_and(|version| version.as_str() == OLDER.as_str());
        let text = if call.name == "echo" {
            let progress =
                json!({ "progressToken": context.meta.get_progress_token(), "progress": 1 });
            context.peer.notify_progress(typed(progress)).await.unwrap();
            json!(call.arguments)["text"].take()
        } else if is_older {
            json!(context.peer.create_elicitation(typed(question)).await.unwrap())["content"]["name"].take()
        } else if let Some(answers) = call.input_responses {
            json!(answers)["who"]["content"]["name"].take()
        } else {
            let questions =
                json!({ "who": { "method": "elicitation/create", "params": question } });
            return Ok(InputRequiredResult::from_input_requests(typed(questions)).into());
        };
        Ok(rmcp::model::CallToolResult::success(vec![typed(
            json!({ "type": "text", "text": text }),
        )])
        .into())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rust() {
    let pipes = || {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        tokio::spawn(async { Rmcp.serve(theirs).await.unwrap().waiting().await });
        let (reader, writer) = tokio::io::split(ours);
        Client::io(reader, writer)
    };
    works(pipes(), MODERN, true).await;
    works(pipes().revision(OLDER), OLDER, true).await;

    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(|| Ok(Rmcp), sessions, StreamableHttpServerConfig::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route_service("/mcp", service)).into_future(),
    );
    works(Client::http(&url), MODERN, true).await;
    works(Client::http(&url).revision(OLDER), OLDER, true).await;
}

/// The reference server has what the others lack: older tasks, completion and subscriptions.
#[tokio::test]
async fn everything() {
    let client = command("node", &["node_modules/.bin/mcp-server-everything", "stdio"])
        .connect()
        .await
        .unwrap();
    client.tools().await.unwrap();
    let report =
        client.call("simulate-research-query", json!({ "topic": "sluices" })).await.unwrap();
    assert!(!report.is_error);
    assert_has(report.text(), "sluices");
    let departments =
        client.complete_prompt("completable-prompt", "department", "E").await.unwrap();
    assert_eq!(departments.values, ["Engineering"]);

    let uri = client.resources().await.unwrap()[0].uri().unwrap();
    assert!(client.read(&uri).await.unwrap().contents[0].text.is_some());
    let mut changes = client.subscribe(Filter::default().resource(&uri)).await.unwrap();
    client.call("toggle-subscriber-updates", json!({})).await.unwrap();
    assert_eq!(changes.next().await.unwrap().unwrap().params.get("uri"), Some(json!(uri).into()));
    client.close().await.unwrap();
}
