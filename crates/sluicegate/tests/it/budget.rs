//! One caller cannot take what the others need.

use crate::failing_store::{FailingStore, Fate};
use crate::support::*;
use futures_util::future::join_all;
use sluicegate::store::MemoryStore;
use sluicegate_test::wiremock::ResponseTemplate;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tokio::time::sleep;

const MIB: usize = 1 << 20;

/// The same server as a heavy caller and as a light one see it.
fn heavy_and_light(server: Server) -> (Endpoint, Endpoint) {
    let server = endpoint(server.authenticate(Trusting));
    (bearing(&server, "heavy"), bearing(&server, "light"))
}

async fn session_id(caller: &Endpoint) -> String {
    let hello = request(0, "initialize", json!({ "protocolVersion": "2025-11-25" }));
    caller.post(hello).await.unwrap().header("mcp-session-id").unwrap().to_owned()
}

async fn session_of(caller: &Endpoint) -> Endpoint {
    caller.clone().header("mcp-session-id", &session_id(caller).await)
}

async fn start_task(caller: &Endpoint, text: &str, ms: u64) -> (Client, Result<Value, u16>) {
    let client = Client::at(caller.clone()).tasks().connect().await.unwrap();
    let params = json!({ "name": "work", "arguments": { "text": text, "ms": ms } });
    let created = client.request_once("tools/call", params).await;
    let id = created.map(|task| json!({ "taskId": task["taskId"] }));
    (client, id.map_err(|error| error.status().unwrap()))
}

/// Returns its text after a time.
#[tool(read_only, task)]
async fn work(text: String, ms: u64) -> String {
    sleep(Duration::from_millis(ms)).await;
    text
}

#[tokio::test(start_paused = true)]
async fn large_arguments_wait_for_room_or_get_503_and_a_light_caller_is_served() {
    let (heavy, light) = heavy_and_light(plain().limits(|limits| limits.memory = 32 * MIB));
    let nap = async |caller, bytes| {
        post(caller, call(1, "nap", json!({ "ms": 3_000, "text": "a".repeat(bytes) }))).await.0
    };
    let (heavy_statuses, light_status) =
        tokio::join!(join_all((0..40).map(|_| nap(&heavy, MIB))), async {
            sleep(Duration::from_secs(2)).await;
            nap(&light, 20_000).await
        });
    let count = |status| heavy_statuses.iter().filter(|got| **got == status).count();
    assert_eq!((count(200), count(503), light_status), (23, 17, 200));
    assert_eq!(nap(&heavy, MIB).await, 200);
}

#[tokio::test]
async fn a_message_of_too_many_values_is_refused_unparsed() {
    let server = endpoint(plain().limits(|limits| limits.values = 1_000));
    let (status, response) =
        post(&server, request(1, "ping", json!({ "x": vec![0; 1_000] }))).await;
    assert_eq!(status, 400);
    assert_has(&response.to_string(), "limit of 1000 values");
}

#[tokio::test]
async fn upstream_replies_count_while_they_are_held() {
    let upstream =
        MockUpstream::with(ResponseTemplate::new(200).set_body_bytes(vec![b'a'; MIB])).await;
    let read = async |keeps: bool, api: Upstream| -> Result<&str> {
        let mut kept = Vec::new();
        for _ in 0..8 {
            let mut reply = api.get(["page"]).send().await?;
            while reply.chunk().await?.is_some() {}
            kept.extend(keeps.then_some(reply));
        }
        Ok("read")
    };
    let server = Server::new("s")
        .limits(|limits| limits.memory = 8 * MIB)
        .upstream(Origin::new("the API", &upstream.url()).unwrap())
        .tool(Tool::new("t", read).args(["keeps"]));
    let server = endpoint(server);
    for (keeps, status) in [(false, 200), (true, 503)] {
        assert_eq!(post(&server, call(1, "t", json!({ "keeps": keeps }))).await.0, status);
    }
}

#[tokio::test(start_paused = true)]
async fn endless_tasks_leave_room_for_another_caller() {
    let (heavy, light) = heavy_and_light(plain().tool(work).limits(|limits| limits.calls = 16));
    let mut accepted = 0;
    for _ in 0..20 {
        accepted += usize::from(start_task(&heavy, "", 60_000).await.1.is_ok());
    }
    assert_eq!(accepted, 14);
    start_task(&light, "", 60_000).await.1.unwrap();
}

#[tokio::test]
async fn a_flood_of_sessions_evicts_only_its_senders_own() {
    let (heavy, light) = heavy_and_light(interactive().limits(|limits| limits.memory = 64 << 10));
    let (lights, heavys_first) = (session_of(&light).await, session_of(&heavy).await);
    for _ in 0..200 {
        session_id(&heavy).await;
    }
    let ping = async |session| post(session, request(1, "ping", json!({}))).await.0;
    assert_eq!((ping(&lights).await, ping(&heavys_first).await), (200, 404));
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_hung_up_gives_its_place_back() {
    let (heavy, light) = heavy_and_light(interactive().limits(|limits| limits.subscriptions = 8));
    let listen = async |caller| session_of(caller).await.get().await.unwrap().status;
    for _ in 0..7 {
        assert_eq!(listen(&heavy).await, 200);
    }
    assert_eq!((listen(&heavy).await, listen(&light).await), (503, 200));
    sleep(Duration::from_secs(11)).await;
    assert_eq!(listen(&heavy).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_kept_while_another_caller_fills_the_store() {
    let (heavy, light) =
        heavy_and_light(plain().tool(work).limits(|limits| limits.memory = 16 * MIB));
    let (client, task) = start_task(&light, "kept", 6_000).await;
    for bytes in [[MIB; 8], [50_000; 8], [1; 8]].concat() {
        _ = start_task(&heavy, &"x".repeat(bytes), 0).await;
    }
    sleep(Duration::from_secs(7)).await;
    let ended = client.request_once("tasks/get", task.unwrap()).await.unwrap();
    assert_eq!(ended["result"]["content"][0]["text"], "kept");
}

#[tokio::test(start_paused = true)]
async fn an_acknowledged_cancellation_reaches_a_replica_that_was_cut_off() {
    let (shared, is_cut_off) = (MemoryStore::default(), Arc::new(AtomicBool::new(false)));
    let flag = is_cut_off.clone();
    let flaky =
        FailingStore::new(
            &shared,
            move || if flag.load(SeqCst) { Fate::Refused } else { Fate::Works },
        );
    let replica = |store| endpoint(plain().sessions(true).store(store));
    let (one, other) =
        (replica(flaky.deaf_in_outages()), replica(FailingStore::new(&shared, || Fate::Works)));
    let (client, id) = (client_of(&one, MODERN).await, session_id(&one).await);
    let session = one.header("mcp-session-id", &id);
    let napping = session.post(call("n", "nap", json!({ "ms": 200_000 }))).await.unwrap();
    is_cut_off.store(true, SeqCst);
    let through_other = other.header("mcp-session-id", &id);
    assert_eq!(through_other.post(cancel("n")).await.unwrap().status, 202);
    sleep(Duration::from_mins(1)).await;
    is_cut_off.store(false, SeqCst);
    await_tally(&client, "stopped", 1).await;
    drop(napping);
}

#[tokio::test]
async fn two_servers_on_one_store_share_no_session() {
    let store = MemoryStore::default();
    let [mail, bank] = ["mail", "bank"]
        .map(|name| endpoint(Server::new(name).sessions(true).store(store.clone())));
    let id = session_id(&mail).await;
    for (server, status) in [(mail, 200), (bank, 404)] {
        let session = server.header("mcp-session-id", &id);
        assert_eq!(post(&session, request(1, "ping", json!({}))).await.0, status);
    }
}
