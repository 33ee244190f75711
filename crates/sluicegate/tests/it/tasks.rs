//! Tools that outlive their requests.

use crate::servers::Word;
use crate::support::*;
use sluicegate::store::{Capacity, MemoryStore};
use tokio::time::sleep;

/// Works for a time.
#[tool(task)]
async fn work(minutes: u64, context: Context) -> &'static str {
    context.report(1.0, None, Some("under way"));
    sleep(Duration::from_mins(minutes)).await;
    "worked"
}

async fn tasker(server: &Endpoint) -> Client {
    Client::at(server.clone()).tasks().answers([accept("a"), accept("b")]).connect().await.unwrap()
}

async fn start(client: &Client, minutes: u64) -> Value {
    let created = client
        .request_once("tools/call", json!({ "name": "work", "arguments": { "minutes": minutes } }))
        .await
        .unwrap();
    assert_eq!(created["resultType"], "task");
    json!({ "taskId": created["taskId"] })
}

#[tokio::test(start_paused = true)]
async fn a_task_outlasts_the_call_deadline_and_is_seen_from_another_instance() {
    let store = MemoryStore::default();
    let [one, other] = [(); 2].map(|()| endpoint(Server::new("s").tool(work).store(store.clone())));
    let (task, client) = (start(&tasker(&one).await, 30).await, tasker(&other).await);
    let (cancelled, endless) = (start(&tasker(&one).await, 30).await, start(&client, 600).await);
    let get = async |task: &Value| client.request_once("tasks/get", task.clone()).await;
    sleep(Duration::from_mins(29)).await;
    assert_eq!(get(&task).await.unwrap()["statusMessage"], "under way");
    client.request_once("tasks/cancel", cancelled.clone()).await.unwrap();
    sleep(Duration::from_mins(32)).await;
    assert_eq!(get(&task).await.unwrap()["result"]["content"][0]["text"], "worked");
    assert_eq!(get(&cancelled).await.unwrap()["status"], "cancelled");
    assert_has(get(&endless).await.unwrap()["error"]["message"].as_str().unwrap(), "deadline");
    sleep(Duration::from_hours(1)).await;
    assert_eq!(get(&task).await.unwrap_err().code(), Some(-32602));
}

#[tokio::test]
async fn one_tool_asks_before_and_inside_its_task_and_serves_clients_without_tasks() {
    let tool = Tool::new("t", async |ask: Ask, task: Task| -> Result<String> {
        let before: Word = ask.form("q", "Before?").await?.accepted()?;
        task.start().await?;
        Ok(before.word + &ask.form::<Word>("r", "Inside?").await?.accepted()?.word)
    });
    let server = endpoint(Server::new("s").tool(tool));
    let client = tasker(&server).await;
    assert_eq!(client.expect_text("t", json!({})).await, "ab");
    assert!(
        client
            .notifications()
            .iter()
            .any(|notification| notification["method"] == "notifications/tasks")
    );
    for era in ERAS {
        let client = Client::at(server.clone())
            .revision(era)
            .answers([accept("c"), accept("d")])
            .connect()
            .await
            .unwrap();
        assert_eq!(
            (client.expect_text("t", json!({})).await, client.notifications()),
            ("cd".into(), vec![])
        );
    }
}

#[tokio::test]
async fn a_task_belongs_to_its_caller_and_keeps_its_gate() {
    let server = endpoint(Server::new("s").tool(work().scope("jobs")).authenticate(Trusting));
    let task = start(&tasker(&bearing(&server, "ann.jobs")).await, 9).await;
    let (bob, demoted) =
        (tasker(&bearing(&server, "bob.jobs")).await, tasker(&bearing(&server, "ann")).await);
    let unknown = bob.request_once("tasks/get", json!({ "taskId": "none" })).await.unwrap_err();
    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(bob.request_once(method, task.clone()).await.unwrap_err().rpc(), unknown.rpc());
        assert_eq!(
            demoted.request_once(method, task.clone()).await.unwrap_err().status(),
            Some(403)
        );
    }
    assert_eq!(
        tasker(&bearing(&server, "ann.jobs.more"))
            .await
            .request_once("tasks/get", task)
            .await
            .unwrap()["status"],
        "working"
    );
}

#[tokio::test]
async fn a_full_store_refuses_a_new_task_and_keeps_the_old() {
    let client = tasker(&endpoint(
        Server::new("s")
            .tool(work)
            .store(MemoryStore::new(Capacity { records: 1, ..Capacity::default() })),
    ))
    .await;
    let task = start(&client, 9).await;
    assert_eq!(client.call("work", json!({ "minutes": 9 })).await.unwrap_err().status(), Some(503));
    client.request_once("tasks/get", task).await.unwrap();
}
