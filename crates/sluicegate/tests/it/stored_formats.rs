//! What a server built at commit aa05b98 stored and sealed, read by this one.
//!
//! Its clock was set a century ahead, so that nothing in `version_1.json` has expired.

use crate::support::*;
use sluicegate::ask::KeyRing;
use sluicegate::store::{Bus, MemoryStore, Records, Table};

async fn upgraded() -> (Endpoint, MemoryStore, Value) {
    let saved: Value = include_str!("version_1.json").parse().unwrap();
    let store = MemoryStore::default();
    for (table, saved) in [
        (Table::SESSIONS, &saved["session"]),
        (Table::TASKS, &saved["tasks"]["completed"]),
        (Table::TASKS, &saved["tasks"]["failed"]),
    ] {
        store
            .create(table, saved["id"].as_str().unwrap(), bytes_of(&saved["record"]), None)
            .await
            .unwrap();
    }
    let roots = Tool::new("roots", async |ask: Ask| -> Result<String> {
        let drawn = ask.memo("drawn", async { Ok(0) }).await?;
        let (first, second) = (ask.roots("first").await?, ask.roots("second").await?);
        Ok(format!("{drawn} {} {}", first[0].uri, second[0].uri))
    });
    let mut server = Server::new("released")
        .store(store.clone())
        .authenticate(Trusting)
        .sealing_keys(KeyRing::new(["k".repeat(32).into()]).unwrap())
        .tool(roots.read_only())
        .tool(Tool::new("who", |context: Context| {
            format!("{} {}", context.revision(), context.client_info()["name"])
        }))
        .tool(Tool::new("work", || ()).task());
    server.handle();
    (endpoint(server), store, saved)
}

fn bytes_of(text: &Value) -> bytes::Bytes {
    text.as_str().unwrap().to_owned().into()
}

#[tokio::test]
async fn a_session_keeps_its_owner_its_client_and_its_subscriptions() {
    let (server, store, saved) = upgraded().await;
    let session = server.header("mcp-session-id", saved["session"]["id"].as_str().unwrap());
    let (ann, bob) = (bearing(&session, "ann.work"), bearing(&session, "bob.work"));
    assert_eq!(text_of(&post(&ann, call(1, "who", json!({}))).await.1), "2025-06-18 \"old\"");
    assert_eq!(post(&bob, call(1, "who", json!({}))).await.0, 404);

    let mut stream = ann.get().await.unwrap();
    for message in saved["bus"].as_array().unwrap() {
        store.publish(bytes_of(message)).await.unwrap();
    }
    assert_eq!(stream.message().await.unwrap().unwrap()["params"]["uri"], "test://watched");
}

#[tokio::test]
async fn a_task_keeps_its_end_and_its_gate() {
    let (server, _, saved) = upgraded().await;
    let get = async |token, task: &str| {
        let client = Client::at(bearing(&server, token)).tasks().connect().await.unwrap();
        client.request_once("tasks/get", json!({ "taskId": saved["tasks"][task]["id"] })).await
    };
    assert_eq!(
        get("ann.work", "completed").await.unwrap()["result"]["content"][0]["text"],
        "worked"
    );
    assert_eq!(get("ann.work", "failed").await.unwrap()["error"]["code"], 7);
    assert_eq!(get("ann", "completed").await.unwrap_err().status(), Some(403));
}

#[tokio::test]
async fn sealed_state_keeps_its_answers_and_its_memos() {
    let (server, _, saved) = upgraded().await;
    let client = Client::at(bearing(&server, "ann.work")).answers([]).connect().await.unwrap();
    let round = json!({
        "name": "roots",
        "requestState": saved["requestState"],
        "inputResponses": { "second": { "roots": [{ "uri": "file:///two" }] } },
    });
    let result = client.request_once("tools/call", round).await.unwrap();
    assert_eq!(result["content"][0]["text"], "7 file:///one file:///two");
}
