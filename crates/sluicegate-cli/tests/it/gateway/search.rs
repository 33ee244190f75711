//! With many tools, one index covers every source.

use super::rig::*;
use sluicegate_test::MockUpstream;

const SEARCH_TOOLS: [&str; 4] = ["find_operations", "describe_operation", "read", "write"];

async fn result(client: &Client, tool: &str, arguments: Value) -> Value {
    text(client, tool, arguments).await.parse().unwrap()
}

async fn found(client: &Client, query: &str) -> Vec<String> {
    let found = result(client, "find_operations", json!({ "query": query })).await;
    let operations = found["operations"].as_array().unwrap().iter();
    operations.map(|operation| operation["name"].as_str().unwrap().to_owned()).collect()
}

async fn refusal(client: &Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, arguments).await.unwrap();
    assert!(result.is_error, "{}", result.text());
    result.text()
}

/// An API with a reading and a writing operation, as a source that is served through search.
async fn gauge(settings: &str) -> (MockUpstream, Folder, String) {
    let api = MockUpstream::answering(200, json!({ "level": 3 })).await;
    let operation =
        |name, summary| json!({ "operationId": name, "summary": summary, "responses": {} });
    let level = json!({ "get": operation("level", "Measure the water level"), "delete": operation("drain", "Drain the water") });
    let description = json!({ "openapi": "3.0.0", "info": { "title": "Gauge", "version": "1" }, "paths": { "/level": level } });
    let folder = Folder::with(&[("api.json", description.to_string().as_bytes())]);
    let (file, url) = (folder.path("api.json"), api.url());
    let toml = format!(
        "[sources.gauge]\nopenapi = {file:?}\nbase_url = {url:?}\ntools = 'search'\n{settings}\n"
    );
    (api, folder, toml)
}

#[tokio::test]
async fn tools_and_operations_are_found_described_and_run_through_one_index() {
    let (api, _folder, gauge) = gauge("").await;
    for era in [NEW, OLD] {
        let gateway = Gateway::of(&format!(
            "tools = 'search'\nwritable = true\n{gauge}{}",
            source("s", OLD, "")
        ))
        .await;
        let client = Client::http(&gateway.url).revision(era);
        let client = client.on_question(async |question| Ok(question.accept(json!({}))));
        let client = client.connect().await.unwrap();
        eventually(async || tool_names(&client).await.len() == 5).await;
        assert_eq!(tool_names(&client).await[..4], SEARCH_TOOLS);
        assert_eq!(found(&client, "measure the water").await[0], "gauge_level");
        assert_eq!(found(&client, "report progress").await[0], "s_work");
        let tags = result(&client, "find_operations", json!({})).await;
        assert_eq!((&tags["tags"]["gauge"], &tags["tags"]["s"]), (&json!(2), &json!(14)));

        let echo = result(&client, "describe_operation", json!({ "name": "s_echo" })).await;
        assert_eq!(
            (&echo["tool"], &echo["inputSchema"]["required"]),
            (&json!("read"), &json!(["text"]))
        );
        let drain = result(&client, "describe_operation", json!({ "name": "gauge_drain" })).await;
        assert_eq!((&drain["name"], &drain["tool"]), (&json!("gauge_drain"), &json!("write")));

        let echo = json!({ "name": "s_echo", "arguments": { "text": "hi" } });
        assert_eq!(text(&client, "read", echo).await, "hi");
        assert_eq!(text(&client, "s_echo", json!({ "text": "direct" })).await, "direct");
        assert_has(
            &text(&client, "read", json!({ "name": "gauge_level" })).await,
            &[r#""level":3"#],
        );
        assert_eq!(text(&client, "write", json!({ "name": "s_ask_and_write" })).await, "true true");
        assert_eq!(text(&client, "s_count", json!({ "name": "asking" })).await, "1");
        for name in ["gauge_drain", "s_ask_and_write", "gauge_write"] {
            assert_has(&refusal(&client, "read", json!({ "name": name })).await, &["Use `write`"]);
        }
    }
    assert!(api.received().await.iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn what_a_caller_would_not_be_listed_is_neither_found_nor_run() {
    let (api, _folder, gauge) = gauge("read = ['role:staff']").await;
    let gateway = Gateway::of(&format!(
        "tools = 'search'\nlog = 'json'\nbehind_gateway = true\nuser_header = 'x-user'\n{gauge}{}",
        source("s", NEW, "")
    ))
    .await;
    let client = Client::http(&gateway.url).header("x-user", "guest").connect().await.unwrap();
    eventually(async || gateway.status("gauge").await["state"] == "ready").await;
    assert_eq!(tool_names(&client).await, SEARCH_TOOLS[..3]);
    assert_eq!(found(&client, "water write").await, [""; 0]);
    let refused = client.call("read", json!({ "name": "gauge_level" })).await.unwrap_err();
    assert_eq!(refused.status(), Some(403));
    assert_has(&gateway.process.stderr_line(r#""deny""#).await.unwrap(), &["gauge", "role:staff"]);
    let hidden = client.call("write", json!({ "name": "s_write" })).await.unwrap_err();
    assert_has(hidden.message(), &["not made this server writable"]);
    for (tool, name) in [
        ("read", "s_write"),
        ("describe_operation", "s_write"),
        ("describe_operation", "gauge_level"),
    ] {
        assert_has(&refusal(&client, tool, json!({ "name": name })).await, &["no operation named"]);
    }
    assert!(api.received().await.is_empty());
}

#[tokio::test]
async fn a_call_through_search_reaches_only_its_own_source_and_gets_its_refusal() {
    let sources = source("keyed", NEW, "forward_header = ['env:TOKEN=x-token']")
        + &source("other", NEW, "per_caller = true")
        + &source("plain", NEW, "");
    let gateway = Gateway::of(&format!("tools = 'search'\n{sources}")).await;
    let client = gateway.client(NEW).await;
    assert_has(
        &text(&client, "read", json!({ "name": "plain_echo", "arguments": { "text": "hi" } }))
            .await,
        &["hi"],
    );
    let refused = client.call("read", json!({ "name": "keyed_pid" })).await.unwrap_err();
    assert_eq!(refused.status(), Some(401));
    assert_eq!(gateway.status("other").await["callers"], 0);
}

#[tokio::test]
async fn search_begins_by_itself_past_128_tools_from_several_sources() {
    let server = older_server(|_, _| {
        let tools = (0..64).map(|number| reading_tool(&format!("t{number}")));
        Ok(json!({ "tools": Vec::from_iter(tools) }).to_string())
    })
    .await;
    for (sources, setting, listed) in [(2, "", 128), (3, "", 3), (3, "tools = 'each'", 192)] {
        let sources =
            (0..sources).map(|number| format!("sources.s{number}.url = {:?}\n", server.url()));
        let gateway = Gateway::of(&format!("{setting}\n{}", String::from_iter(sources))).await;
        assert_eq!(tool_names(&gateway.client(NEW).await).await.len(), listed);
    }
}
