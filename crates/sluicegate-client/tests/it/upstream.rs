//! An MCP server as the upstream of a tool.

use crate::support::{
    Client, Log, MODERN, OLDER, Revision, URL, assert_has, error, greeting, result, text,
};
use sluicegate::prelude::*;
use sluicegate::upstream::Place;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

/// Calls these tools of the peer in turn.
#[tool]
async fn relay(tools: Vec<String>, peer: Upstream) -> Result<String> {
    let (peer, mut texts) = (peer.mcp().await?, Vec::new());
    for tool in &tools {
        texts.push(peer.call(tool, json!({})).await?.text());
    }
    Ok(texts.join(" "))
}

/// Pays, and tries again if that fails.
#[tool]
async fn insist(peer: Upstream) -> Result<ToolResult> {
    let peer = peer.mcp().await?;
    match peer.call("lost", json!({})).writes().await {
        Err(_) => peer.call("lost", json!({})).writes().await,
        paid => paid,
    }
}

/// The log holds each request's method or tool. An older peer names a session after its token.
async fn peer(revision: Revision) -> (MockServer, Log<String>) {
    let (server, requests) = (MockServer::builder().start().await, Log::<String>::new());
    let log = requests.clone();
    let respond = move |request: &Request| {
        let body: Value = request.body_json().unwrap_or_default();
        let header = |name| request.headers.get(name).map(|value| value.to_str().unwrap());
        let token = header("authorization").unwrap_or_default();
        let subject =
            body["params"]["name"].as_str().or(body["method"].as_str()).unwrap_or("DELETE");
        log.push(subject.to_owned());
        let answer = |value| ResponseTemplate::new(200).set_body_json(result(&body, value));
        match subject {
            _ if token == "Bearer expired" => ResponseTemplate::new(401),
            "server/discover" if revision == OLDER => ResponseTemplate::new(400),
            "server/discover" | "initialize" => {
                answer(greeting()).insert_header("mcp-session-id", token)
            }
            _ if revision == OLDER && header("mcp-session-id") != Some(token) => {
                ResponseTemplate::new(418)
            }
            "tools/list" => {
                let reads = json!({ "readOnlyHint": true });
                answer(
                    json!({ "tools": [{ "name": "look", "annotations": reads }, { "name": "pay" }] }),
                )
            }
            "look" | "pay" => answer(text(token)),
            "refuse" => ResponseTemplate::new(401),
            "lost" => ResponseTemplate::new(504),
            "echo" => {
                let mut failure = error(&body, -32602);
                failure["error"]["message"] = format!("no good: {token}").into();
                ResponseTemplate::new(200).set_body_json(failure)
            }
            _ => ResponseTemplate::new(202),
        }
    };
    Mock::given(matchers::any()).respond_with(respond).mount(&server).await;
    (server, requests)
}

async fn front(origin: Origin) -> Client {
    let service =
        Server::new("front").upstream(origin).tool(relay).tool(insist).into_service().unwrap();
    let builder = Client::http_with(URL, move |request| {
        let service = service.clone();
        async move { std::io::Result::Ok(service.handle(request).await) }
    });
    builder.connect().await.unwrap()
}

async fn forwarding(revision: Revision) -> (Client, MockServer, Log<String>) {
    let (server, log) = peer(revision).await;
    (
        front(Origin::new("the peer", &server.uri()).unwrap().forward("authorization")).await,
        server,
        log,
    )
}

async fn call(
    client: &Client,
    token: &str,
    tools: &[&str],
) -> sluicegate_client::Result<ToolResult> {
    client
        .call("relay", json!({ "tools": tools }))
        .header("authorization", format!("Bearer {token}"))
        .await
}

#[tokio::test]
async fn each_caller_has_their_own_credential_and_session() {
    for revision in [MODERN, OLDER] {
        let (client, _peer, log) = forwarding(revision).await;
        for token in ["ann", "bob"] {
            assert_eq!(
                call(&client, token, &["look"]).await.unwrap().text(),
                format!("Bearer {token}")
            );
        }
        assert_eq!(log.count("server/discover"), 1, "the era is remembered");
        let anonymous = client.call("relay", json!({ "tools": ["look"] })).await.unwrap_err();
        assert_eq!((anonymous.status(), log.count("look")), (Some(401), 2));
    }
}

#[tokio::test]
async fn the_peers_401_becomes_ours_unless_something_was_written() {
    for revision in [MODERN, OLDER] {
        let (client, _peer, _) = forwarding(revision).await;
        assert_eq!(call(&client, "expired", &["look"]).await.unwrap_err().status(), Some(401));
        assert_eq!(
            call(&client, "ann", &["look", "refuse"]).await.unwrap_err().status(),
            Some(401)
        );
        let after_a_write = call(&client, "ann", &["pay", "refuse"]).await.unwrap();
        assert!(after_a_write.is_error);
        assert_has(after_a_write.text(), "do not repeat it");
    }
}

#[tokio::test]
async fn a_refusal_of_the_servers_own_credential_is_not_the_callers_to_cure() {
    let (server, _) = peer(MODERN).await;
    let origin = Origin::new("the peer", &server.uri()).unwrap();
    let client = front(origin.credential(Place::Bearer, Secret::from("expired"))).await;
    assert_has(call(&client, "ann", &["look"]).await.unwrap().text(), "tell the operator");
}

#[tokio::test]
async fn a_write_that_may_have_happened_is_reported_and_not_sent_again() {
    let (client, _peer, log) = forwarding(MODERN).await;
    let outcome = client.call("insist", json!({})).header("authorization", "Bearer ann").await;
    assert_has(outcome.unwrap().text(), "may have been applied");
    assert_eq!(log.all(), ["server/discover", "lost"]);
}

#[tokio::test]
async fn the_peers_error_is_quoted_without_the_credential() {
    let (client, _peer, _) = forwarding(MODERN).await;
    let said = call(&client, "a-long-secret", &["echo"]).await.unwrap().text();
    assert_has(&said, "no good: Bearer [credential]");
    assert!(!said.contains("may have been applied"), "{said}");
}
