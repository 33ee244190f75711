//! Lists, names, arguments and results arrive as they were written, and policy sees all of them.

use super::rig::*;
use sluicegate_client::RawJson;

#[tokio::test]
async fn definitions_arguments_and_results_keep_their_bytes() {
    const TOOL: &str = r#"{"zeta":1,"name":"a","inputSchema":{"type":"object","properties":{"z":{},"a":{"maximum":123456789012345678901234567890}}},"outputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}"#;
    const MEMBERS: &str = r#""novel":[1.10],"content":[{"type":"hologram"}],"structuredContent":{"z":9007199254740993,"a":1e2}"#;
    const ARGUMENTS: &str = r#"{"z":0.10000000000000000000001,"a":"","unlisted":null}"#;
    let server = older_server(|message, _| match message["method"].as_str() {
        Some("tools/list") => Ok(format!(r#"{{"tools":[{TOOL}]}}"#)),
        _ => Ok(format!("{{{MEMBERS}}}")),
    })
    .await;
    let gateway = Gateway::of(&format!("sources.s.url = {:?}", server.url())).await;
    for era in [NEW, OLD] {
        let client = gateway.client(era).await;
        assert_eq!(
            client.tools().await.unwrap()[0].json().to_string(),
            TOOL.replace(r#""name":"a""#, r#""name":"s_a""#)
        );
        let result = client.call("s_a", RawJson::new(ARGUMENTS).unwrap()).raw().await.unwrap();
        assert_has(&result.to_string(), &[MEMBERS]);
        let sent = server.received().await.pop().unwrap().body;
        assert_has(
            str::from_utf8(&sent).unwrap(),
            &[&format!(r#""name":"a","arguments":{ARGUMENTS}"#)],
        );
    }
}

#[tokio::test]
async fn every_page_is_served_under_portable_names_and_only_an_odd_tool_is_left_out() {
    let long = "x".repeat(64);
    let names = ["a.b", "a_b", "c:d", &long].map(str::to_owned);
    let listed = names.clone();
    let server = older_server(move |message, _| {
        let page: usize =
            message["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let odd =
            json!({ "name": "odd", "inputSchema": true, "annotations": { "readOnlyHint": true } });
        let result = match (message["method"].as_str(), listed.get(page)) {
            (Some("tools/list"), Some(name)) => {
                json!({ "tools": [reading_tool(name)], "nextCursor": (page + 1).to_string() })
            }
            (Some("tools/list"), None) => json!({ "tools": [odd] }),
            _ => json!({ "content": [{ "type": "text", "text": message["params"]["name"] }] }),
        };
        Ok(result.to_string())
    })
    .await;
    let gateway = Gateway::of(&format!("sources.'my: source'.url = {:?}", server.url())).await;
    let (client, mut called) = (gateway.client(NEW).await, Vec::new());
    for name in tool_names(&client).await {
        assert!(
            name.len() <= 64 && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_'),
            "{name}"
        );
        called.push(text(&client, &name, json!({})).await);
    }
    assert_eq!(called, names);
    gateway.process.stderr_line(r#"_odd" cannot be served"#).await.unwrap();
}

#[tokio::test]
async fn a_clash_stops_nothing_and_a_link_that_no_list_has_still_resolves() {
    let server = older_server(|message, _| match message["method"].as_str() {
        Some("tools/list") => Ok(json!({ "tools": [reading_tool("echo")] }).to_string()),
        _ => Ok(json!({ "contents": [{ "uri": message["params"]["uri"], "text": "Linked" }] })
            .to_string()),
    })
    .await;
    let toml = format!(
        "{}[sources.b]\nurl = {:?}\nprefix = false",
        source("a", NEW, "prefix = false"),
        server.url()
    );
    let gateway = Gateway::of(&toml).await;
    let client = gateway.client(NEW).await;
    assert_eq!(text(&client, "echo", json!({ "text": "first" })).await, "first");
    gateway.process.stderr_line("b: echo is not served, because a has it too").await.unwrap();
    assert_has(&client.read("reports://42").raw().await.unwrap().to_string(), &["Linked"]);
    assert_has(&client.read("notes://7").raw().await.unwrap().to_string(), &["Note 7"]);
    assert!(
        !server
            .received()
            .await
            .iter()
            .any(|request| request.body.windows(6).any(|it| it == b"notes:"))
    );
}

#[tokio::test]
async fn each_call_in_a_batch_is_checked_and_audited_and_read_only_once() {
    let server = older_server(|message, _| match message["method"].as_str() {
        Some("tools/list") => Ok(json!({ "tools": [reading_tool("look"), { "name": "erase", "inputSchema": { "type": "object" } }] }).to_string()),
        _ => Ok(r#"{"content":[]}"#.into()),
    })
    .await;
    let gateway = Gateway::of(&format!("log = 'json'\nsources.s.url = {:?}", server.url())).await;
    let endpoint =
        Endpoint::new(&gateway.url).unwrap().header("mcp-protocol-version", "2025-03-26");
    let call = |id: u32, params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{{params}}}}}"#)
    };
    let batch = format!(
        "[{},{}]",
        call(1, r#""name":"s_look","Name":"erase""#),
        call(2, r#""name":"s_erase""#)
    );
    assert_has(
        &endpoint.post(&batch).await.unwrap().text().await.unwrap(),
        &[r#""content":[]"#, "s_erase writes"],
    );
    let odd = endpoint
        .header("content-type", "text/plain")
        .post(call(3, r#""name":"s_look""#))
        .await
        .unwrap();
    assert_eq!(odd.status, 415);

    let bodies =
        server.received().await.into_iter().map(|request| String::from_utf8(request.body).unwrap());
    let calls = Vec::from_iter(bodies.filter(|body| body.contains("tools/call")));
    assert!(calls.len() == 1 && !calls[0].contains("erase"), "{calls:?}");
    for tool in ["s_look", "s_erase"] {
        gateway.process.stderr_line(&format!(r#""{tool}""#)).await.unwrap();
    }
}

#[tokio::test]
async fn line_breaks_in_a_request_do_not_split_it_on_stdio() {
    let gateway = Gateway::of(&source("s", NEW, "")).await;
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "s_echo", "arguments": { "text": "whole" }, "_meta": { "a": [1] } } });
    let endpoint =
        Endpoint::new(&gateway.url).unwrap().header("mcp-protocol-version", "2025-11-25");
    assert_has(
        &endpoint.post(format!("{call:#}")).await.unwrap().text().await.unwrap(),
        &[r#""text":"whole""#],
    );
}

#[tokio::test]
async fn a_definition_that_repeats_a_key_is_left_out() {
    let server = older_server(|_, _| {
        let odd = r#"{"name":"odd","inputSchema":{"type":"object","title":"a","title":"b"}}"#;
        Ok(format!(r#"{{"tools":[{odd},{}]}}"#, reading_tool("plain")))
    })
    .await;
    let gateway =
        Gateway::of(&format!("writable = true\nsources.s.url = {:?}", server.url())).await;
    assert_eq!(tool_names(&gateway.client(NEW).await).await, ["s_plain"]);
    gateway
        .process
        .stderr_line("odd is left out, because its definition repeats a key")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_clash_between_the_gateways_own_tools_is_named() {
    let gateway = Gateway::of("[sources]\na = { documents = ['.'], prefix = false }\nb = { documents = ['.'], prefix = false }").await;
    gateway.process.stderr_line("b: extract is not served, because a has it too").await.unwrap();
}
