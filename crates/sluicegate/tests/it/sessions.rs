//! The sessions of older clients, and the replay of their streams. Time is paused, so none of it waits.

use crate::support::*;
use proptest::prelude::*;
use sluicegate::store::{Capacity, MemoryStore, contract};
use sluicegate_test::HttpReply;
use tokio::time::sleep;

async fn session(server: &Endpoint) -> Endpoint {
    client_of(server, LEGACY).await.endpoint().unwrap()
}

async fn resume(session: &Endpoint, last: &str) -> HttpReply {
    session.clone().header("last-event-id", last).get().await.unwrap()
}

async fn status(session: &Endpoint) -> u16 {
    post(session, request(1, "ping", json!({}))).await.0
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_keeps_the_contract() {
    let store = MemoryStore::default();
    contract::check(&store, &store.clone()).await;
}

#[tokio::test]
async fn an_unknown_session_gets_404_and_initialize_starts_afresh() {
    let stale = endpoint(interactive()).header("mcp-session-id", "from-before-a-restart");
    assert_eq!(post(&stale, call(1, "echo", json!({ "text": "" }))).await.0, 404);
    assert_eq!(stale.get().await.unwrap().status, 404);
    for greeter in [stale.clone(), stale.clone().header("mcp-protocol-version", "2026-07-28")] {
        let fresh = greeter
            .post(request(2, "initialize", json!({ "protocolVersion": "2025-11-25" })))
            .await
            .unwrap();
        assert_eq!(
            status(
                &stale.clone().header("mcp-session-id", fresh.header("mcp-session-id").unwrap())
            )
            .await,
            200
        );
    }
    assert_eq!(
        client_of(&stale, MODERN).await.expect_text("echo", json!({ "text": "ignored" })).await,
        "ignored"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_lost_fails_its_request_by_its_id() {
    let capacity = Capacity { streams_per_session: 1, ..Capacity::default() };
    let session = session(&endpoint(interactive().store(MemoryStore::new(capacity)))).await;
    let slow = |id| call(id, "count", json!({ "to": 2, "pause_ms": 9_000 }));
    let start = session.post(slow("first")).await.unwrap().event().await.unwrap().unwrap();
    let mut resumed = resume(&session, &start.id.unwrap()).await;
    let _evicting = session.post(slow("second")).await.unwrap();
    let response = resumed.response().await.unwrap();
    assert_eq!((&response["id"], &response["error"]["code"]), (&json!("first"), &json!(-32603)));
}

#[tokio::test]
async fn a_call_that_never_waits_does_not_hold_up_its_own_stream() {
    let (heard, has_heard) = tokio::sync::watch::channel(false);
    let busy = async move |context: Context| {
        context.log(Level::Info, "begun");
        for _ in 0..1_000_000 {
            if *has_heard.borrow() {
                return "heard";
            }
            tokio::task::coop::consume_budget().await;
        }
        "never heard"
    };
    let server = Server::new("s").sessions(true).tool(Tool::new("busy", busy).read_only());
    let session = session(&endpoint(server)).await;
    let mut reply = session.post(call(1, "busy", json!({}))).await.unwrap();
    heard.send(true).unwrap();
    assert_eq!(text_of(&reply.response().await.unwrap()), "heard");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_that_takes_only_json_still_gets_an_answer() {
    let session = session(&endpoint(interactive())).await.header("accept", "application/json");
    let cancelling = async {
        sleep(Duration::from_millis(5)).await;
        session.post(cancel(1)).await.unwrap()
    };
    let ((_, response), _) =
        tokio::join!(post(&session, call(1, "nap", json!({ "ms": 900 }))), cancelling);
    assert_eq!(response["error"]["message"], "The request was cancelled.");
}

#[tokio::test(start_paused = true)]
async fn overlapping_calls_with_one_id_each_get_their_own_answer() {
    let session = session(&endpoint(interactive())).await;
    let ambiguous_cancel = async {
        sleep(Duration::from_millis(5)).await;
        session.post(cancel(1)).await.unwrap().status
    };
    let nap =
        |ms: u32, text: &str| post(&session, call(1, "nap", json!({ "ms": ms, "text": text })));
    let ((_, slow), (_, fast), accepted) =
        tokio::join!(nap(900, "a"), nap(10, "b"), ambiguous_cancel);
    assert_eq!((text_of(&slow), text_of(&fast), accepted), ("a", "b", 202));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_a_delete_stops_only_that_sessions_calls() {
    let server = endpoint(interactive());
    let (watcher, mine, other) =
        (client_of(&server, MODERN).await, session(&server).await, session(&server).await);
    let mut replies = Vec::new();
    for (session, id) in [(&mine, 1), (&mine, 2), (&other, 1)] {
        replies.push(session.post(call(id, "nap", json!({ "ms": 29_000 }))).await.unwrap());
    }
    mine.post(cancel(1)).await.unwrap();
    await_tally(&watcher, "stopped", 1).await;
    mine.send(http::Method::DELETE, "").await.unwrap();
    await_tally(&watcher, "stopped", 2).await;
    assert_eq!(
        (replies[0].message().await.unwrap(), replies[1].message().await.unwrap()),
        (None, None)
    );
    assert_eq!(text_of(&replies[2].response().await.unwrap()), "rested");
}

#[tokio::test]
async fn a_full_store_drops_the_least_recently_used_session() {
    let server = endpoint(
        interactive().store(MemoryStore::new(Capacity { records: 100, ..Capacity::default() })),
    );
    let (busy, idle) = (session(&server).await, session(&server).await);
    for number in 0..10_000 {
        server
            .post(request(1, "initialize", json!({ "protocolVersion": "2025-11-25" })))
            .await
            .unwrap();
        if number % 50 == 0 {
            assert_eq!(status(&busy).await, 200);
        }
    }
    assert_eq!(status(&idle).await, 404);
}

#[tokio::test(start_paused = true)]
async fn a_running_call_or_an_open_stream_is_activity() {
    let server =
        endpoint(interactive().limits(|limits| limits.session_idle = Duration::from_secs(1)));
    let (calling, listening, idle) =
        (session(&server).await, session(&server).await, session(&server).await);
    let _stream = listening.get().await.unwrap();
    assert_eq!(text_of(&post(&calling, call(1, "nap", json!({ "ms": 3_000 }))).await.1), "rested");
    assert_eq!(
        (status(&calling).await, status(&listening).await, status(&idle).await),
        (200, 200, 404)
    );
}

#[tokio::test]
async fn only_2025_11_25_is_primed_and_only_tracked_events_have_ids() {
    let server = endpoint(interactive());
    for (revision, expected) in [
        (LEGACY, &[(true, ""), (true, "progress"), (false, "message"), (true, "result")][..]),
        (Revision::V2025_06_18, &[(true, "progress"), (false, "message"), (true, "result")]),
        (MODERN, &[(false, "progress"), (false, "result")]),
    ] {
        let client = client_of(&server, revision).await;
        let mirrored = client
            .endpoint()
            .unwrap()
            .header("mcp-protocol-version", revision.as_str())
            .header("mcp-method", "tools/call");
        let body =
            client.message("tools/call", json!({ "name": "count", "arguments": { "to": 1 } }));
        let mut reply = mirrored.header("mcp-name", "count").post(body).await.unwrap();
        let mut seen = Vec::new();
        while let Some(event) = reply.event().await.unwrap() {
            let kind = |data: String| {
                ["notifications/progress", "notifications/message", "result"]
                    .into_iter()
                    .find(|kind| data.contains(kind))
            };
            seen.extend(event.data.map(|data| {
                (
                    event.id.is_some(),
                    kind(data).unwrap_or_default().trim_start_matches("notifications/"),
                )
            }));
        }
        assert_eq!(seen, expected, "{revision}");
    }
}

/// Starts a count, reads its first tracked event after the priming one, and disconnects.
async fn interrupted(session: &Endpoint, to: u32) -> String {
    let mut reply =
        session.post(call(1, "count", json!({ "to": to, "pause_ms": 10 }))).await.unwrap();
    reply.event().await.unwrap();
    reply.event().await.unwrap().unwrap().id.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_result_waits_for_its_own_session_and_for_no_other() {
    let server = endpoint(interactive());
    let (mine, other) = (session(&server).await, session(&server).await);
    let last = interrupted(&mine, 3).await;
    interrupted(&mine, 7).await;
    sleep(Duration::from_mins(4)).await;
    assert_eq!(resume(&other, &last).await.status, 410);
    let mut resumed = resume(&mine, &last).await;
    for step in [2, 3] {
        assert_eq!(
            resumed.message().await.unwrap().unwrap()["params"],
            json!({ "progressToken": "p", "progress": step, "total": 3 })
        );
    }
    assert_eq!(text_of(&resumed.message().await.unwrap().unwrap()), "counted to 3");
    assert_eq!(resumed.message().await.unwrap(), None);
    sleep(Duration::from_mins(2)).await;
    assert_eq!(
        (
            resume(&mine, &last).await.status,
            resume(&mine, "nonsense").await.status,
            status(&mine).await
        ),
        (410, 410, 200)
    );
}

#[tokio::test(start_paused = true)]
async fn evicted_events_are_an_error_and_never_a_gap() {
    let small = |capacity| endpoint(interactive().store(MemoryStore::new(capacity)));
    let by_bytes =
        session(&small(Capacity { replay_bytes_per_session: 2_000, ..Capacity::default() })).await;
    let last = interrupted(&by_bytes, 200).await;
    let mut stalled = resume(&by_bytes, &last).await;
    sleep(Duration::from_secs(10)).await;
    assert_eq!(resume(&by_bytes, &last).await.status, 410);
    let failure = stalled.message().await.unwrap().unwrap();
    assert_eq!((&failure["id"], &failure["error"]["code"]), (&json!(1), &json!(-32603)));

    let by_count =
        session(&small(Capacity { streams_per_session: 2, ..Capacity::default() })).await;
    let lasts = [
        interrupted(&by_count, 2).await,
        interrupted(&by_count, 2).await,
        interrupted(&by_count, 2).await,
    ];
    assert_eq!(
        (resume(&by_count, &lasts[0]).await.status, resume(&by_count, &lasts[1]).await.status),
        (410, 200)
    );
}

#[tokio::test(start_paused = true)]
async fn the_get_stream_replays_changes_and_catches_up_when_it_cannot() {
    let client = client_of(&endpoint(interactive()), LEGACY).await;
    let session = client.endpoint().unwrap();
    let start = session.get().await.unwrap().event().await.unwrap().unwrap().id.unwrap();
    client.expect_text("toggle", json!({})).await;
    let mut resumed = resume(&session, &start).await.timeout(Duration::from_hours(1));
    assert_eq!(
        resumed.message().await.unwrap().unwrap()["method"],
        "notifications/tools/list_changed"
    );

    // A resumed reader keeps the stream alive for as long as it likes.
    let much_later = async {
        sleep(Duration::from_mins(20)).await;
        client.expect_text("toggle", json!({})).await;
    };
    assert_eq!(
        tokio::join!(resumed.message(), much_later).0.unwrap().unwrap()["method"],
        "notifications/tools/list_changed"
    );
    drop(resumed);

    sleep(Duration::from_mins(20)).await;
    let mut caught_up = resume(&session, &start).await;
    for list in ["tools", "prompts", "resources"] {
        assert_eq!(
            caught_up.message().await.unwrap().unwrap()["method"],
            format!("notifications/{list}/list_changed")
        );
    }
    let _replacement = session.get().await.unwrap();
    assert_eq!(caught_up.message().await.unwrap(), None, "a replaced stream ends cleanly");
}

#[tokio::test]
async fn a_session_moves_between_instances_that_share_a_store() {
    let store = MemoryStore::default();
    let [one, other] = [(); 2].map(|()| endpoint(interactive().store(store.clone())));
    let greeting =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    let id = one
        .post(request(0, "initialize", greeting))
        .await
        .unwrap()
        .header("mcp-session-id")
        .unwrap()
        .to_owned();
    let [one, other] = [one, other].map(|instance| instance.header("mcp-session-id", &id));
    let mut reply = other.post(call(1, "interview", json!({}))).await.unwrap();
    for word in ["a", "b"] {
        let question = reply.message().await.unwrap().unwrap();
        assert_eq!(
            one.post(json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept(word) }))
                .await
                .unwrap()
                .status,
            202
        );
    }
    assert_eq!(text_of(&reply.response().await.unwrap()), "a b");
}

proptest! {
    #![proptest_config(seeded(96))]

    /// Each cut reads some events, disconnects, and stays away for a time.
    #[test]
    fn no_tracked_event_is_lost_repeated_or_reordered(
        to in 1u32..120,
        pause_ms in 0u32..20,
        cuts in prop::collection::vec((0usize..40, 0u64..600), 0..12),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let tracked = runtime.block_on(async {
            let session = session(&endpoint(interactive())).await;
            let _rival = session.post(call(1, "count", json!({ "to": 200, "pause_ms": 3 }))).await.unwrap();
            let mut reply = session.post(call(1, "count", json!({ "to": to, "pause_ms": pause_ms }))).await.unwrap();
            let (mut last, mut tracked) = (reply.event().await.unwrap().unwrap().id.unwrap(), Vec::<Value>::new());
            for (events, away_ms) in cuts.into_iter().chain([(usize::MAX, 0)]) {
                for _ in 0..events {
                    let Some(event) = reply.event().await.unwrap() else { break };
                    if let (Some(id), Some(data)) = (event.id, event.data) {
                        last = id;
                        tracked.push(serde_json::from_str(&data).unwrap());
                    }
                }
                drop(reply);
                sleep(Duration::from_millis(away_ms)).await;
                reply = resume(&session, &last).await;
            }
            assert_eq!(reply.status, 204, "nothing is left");
            tracked
        });
        let (result, progress) = tracked.split_last().unwrap();
        assert_eq!(text_of(result), format!("counted to {to}"));
        let steps: Vec<_> = progress.iter().map(|event| (event["params"]["progress"].clone(), event["params"]["total"].clone())).collect();
        assert_eq!(steps, Vec::from_iter((1..=to).map(|step| (json!(step), json!(to)))));
    }
}
