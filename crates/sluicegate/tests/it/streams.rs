//! Progress, logs, keep-alives and subscriptions.

use crate::support::*;
use tokio::time::Instant;

fn with_method<'a>(notifications: &'a [Value], method: &'a str) -> impl Iterator<Item = &'a Value> {
    notifications
        .iter()
        .filter(move |notification| notification["method"] == method)
        .map(|notification| &notification["params"])
}

#[tokio::test]
async fn progress_comes_in_order_and_logs_only_at_the_level_asked_for() {
    for way in every_way() {
        let client = way.connect().await.unwrap();
        for (level, logs) in [("info", 3), ("error", 0)] {
            let mut params = json!({ "name": "count", "arguments": { "to": 3, "pause_ms": 1 } });
            if client.revision() == MODERN {
                params["_meta"] = json!({ "io.modelcontextprotocol/logLevel": level });
            } else {
                client.request("logging/setLevel", json!({ "level": level })).await.unwrap();
            }
            client.request("tools/call", params).await.unwrap();
            let heard = client.notifications();
            assert!(
                with_method(&heard, "notifications/progress")
                    .map(|params| &params["progress"])
                    .eq(&[json!(1), json!(2), json!(3)])
            );
            assert_eq!(with_method(&heard, "notifications/message").count(), logs);
        }
    }
}

#[tokio::test]
async fn subscribers_hear_only_of_what_they_asked_for() {
    for way in every_way() {
        let client = way.connect().await.unwrap();
        let mut changes = client.subscribe(&["test://watched"]).await.unwrap();
        for uri in ["test://other", "test://watched"] {
            client.expect_text("touch", json!({ "uri": uri })).await;
        }
        assert_eq!(changes.next().await.unwrap()["params"]["uri"], "test://watched");
        client.expect_text("toggle", json!({})).await;
        assert_eq!(changes.next().await.unwrap()["method"], "notifications/tools/list_changed");
        assert_eq!(client.expect_text("extra", json!({ "text": "new" })).await, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_holds_its_headers_and_then_keeps_alive() {
    let (server, start) = (endpoint(plain()), Instant::now());
    assert!(!server.post(call(1, "nap", json!({ "ms": 4_000 }))).await.unwrap().is_stream());
    let mut reply = server.post(call(2, "nap", json!({ "ms": 40_000 }))).await.unwrap();
    assert_eq!(reply.header("x-accel-buffering"), Some("no"));
    for second in [9, 24, 39] {
        assert_eq!(
            (reply.event().await.unwrap(), start.elapsed().as_secs()),
            (Some(Default::default()), second)
        );
    }
    assert_eq!(text_of(&reply.response().await.unwrap()), "rested");
    assert_eq!(reply.event().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stalls_holds_up_nothing_and_keeps_little() {
    let (done, finished) = tokio::sync::watch::channel(false);
    let flood = Tool::new("flood", async move |context: Context| {
        for step in 1..=50_000 {
            context.progress(step, 50_000);
            tokio::task::yield_now().await;
        }
        done.send_replace(true);
    });
    let mut reply =
        endpoint(Server::new("s").tool(flood)).post(call(1, "flood", json!({}))).await.unwrap();
    finished.clone().wait_for(|is_done| *is_done).await.unwrap();
    let body = reply.text().await.unwrap();
    assert!(body.len() < 2 << 20, "{} bytes were kept", body.len());
    assert_has(&body, r#""progress":50000"#);
    assert_has(&body, r#""result""#);
}

#[tokio::test]
async fn a_subscriber_that_falls_behind_is_told_that_everything_changed() {
    let mut server = interactive();
    let (handle, client) = (server.handle(), connect(server).await);
    let mut changes = client.subscribe(&["test://watched"]).await.unwrap();
    handle.resource_updated("test://watched").await.unwrap();
    for _ in 0..1_000 {
        handle.resource_updated("test://other").await.unwrap();
    }
    while changes.next().await.unwrap()["params"]["uri"] != "test://watched" {}
}
