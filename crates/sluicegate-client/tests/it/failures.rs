//! Lost connections, silence and floods.

use crate::support::*;
use sluicegate_client::{Filter, Question};

fn hangs_up_on_calls() -> (ClientBuilder, Log<String>) {
    scripted(|request| match request.method() {
        "server/discover" => request.answer(greeting()),
        "tools/list" => request.answer(json!({ "tools": [
            { "name": "look", "annotations": { "readOnlyHint": true } },
            { "name": "pay" },
        ] })),
        _ => events(""),
    })
}

#[tokio::test]
async fn only_what_reads_is_repeated_and_a_write_says_that_its_outcome_is_unknown() {
    for (tool, says, reads) in [
        ("look", None, true),
        ("pay", None, false),
        ("unlisted", None, false),
        ("pay", Some(true), true),
        ("look", Some(false), false),
    ] {
        let (builder, methods) = hangs_up_on_calls();
        let client = builder.connect().await.unwrap();
        client.tools().await.unwrap();
        let call = client.call(tool, json!({}));
        let error =
            says.into_iter().fold(call, |call, says| call.read_only(says)).await.unwrap_err();
        assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Closed, !reads));
        assert_eq!(error.to_string().contains("outcome is unknown"), !reads);
        assert_eq!(methods.count("tools/call"), if reads { 2 } else { 1 }, "{tool}");
    }
}

#[tokio::test]
async fn a_refusal_is_a_known_outcome_and_a_lost_answer_is_not() {
    for (status, is_unknown) in
        [(400, false), (401, false), (429, false), (503, false), (500, true), (504, true)]
    {
        let (builder, methods) = scripted(move |request| match request.method() {
            "server/discover" => request.answer(greeting()),
            _ => respond(status, ""),
        });
        let error = builder.connect().await.unwrap().call("pay", json!({})).await.unwrap_err();
        assert_eq!(
            (error.is_outcome_unknown(), methods.count("tools/call")),
            (is_unknown, 1),
            "{status}"
        );
    }
}

#[tokio::test]
async fn a_session_that_expired_is_replaced_once_for_all_calls() {
    for (status, body) in [(404, ""), (400, "Bad Request: No valid session ID provided")] {
        let (sessions, served) = (Log::new(), Log::new());
        let (started, log) = (sessions.clone(), served.clone());
        let (builder, _) = scripted(move |request| match request.method() {
            "tools/call" if started.all().len() == 1 => respond(status, body),
            method => {
                match method {
                    "initialize" => started.push(()),
                    "tools/call" => log.push(()),
                    _ => {}
                }
                request.answer_as_older()
            }
        });
        let client = builder.connect().await.unwrap();
        let calls = (0..10).map(|_| client.call("pay", json!({})).into_future());
        futures_util::future::try_join_all(calls).await.unwrap();
        assert_eq!((sessions.all().len(), served.all().len()), (2, 10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_stream_cannot_be_resumed_is_not_sent_again() {
    let (builder, methods) = scripted(|request| match request.method() {
        "tools/call" => events("id: 1\ndata:\n\n"),
        "GET" => respond(404, ""),
        _ => request.answer_as_older(),
    });
    let error = builder.connect().await.unwrap().call("pay", json!({})).await.unwrap_err();
    assert!(error.is_outcome_unknown());
    assert_eq!(methods.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn silence_times_out_and_progress_delays_that_only_until_the_total_limit() {
    let limits = |builder: ClientBuilder| {
        builder.timeout(Duration::from_secs(10)).max_time(Duration::from_secs(100))
    };
    for (pause, expected) in [(11, 10), (9, 100)] {
        let (client, mut server) = Pipes::connect(MODERN, limits).await;
        let start = tokio::time::Instant::now();
        let report = async {
            let token = server.receive().await["params"]["_meta"]["progressToken"].take();
            loop {
                sleep(Duration::from_secs(pause)).await;
                server
                    .send(notification(
                        "progress",
                        json!({ "progressToken": token, "progress": 1 }),
                    ))
                    .await;
            }
        };
        let error = tokio::select! {
            outcome = client.call("slow", json!({})) => outcome.unwrap_err(),
            never = report => never,
        };
        assert_eq!((error.kind(), start.elapsed().as_secs()), (ErrorKind::Timeout, expected));
        assert!(error.is_outcome_unknown());
        assert_eq!(server.receive().await["method"], "notifications/cancelled");
    }
}

#[tokio::test(start_paused = true)]
async fn a_person_who_takes_long_to_answer_does_not_time_the_call_out() {
    let slow = async |question: Question| {
        sleep(Duration::from_mins(10)).await;
        Ok(question.decline())
    };
    let (client, mut server) = Pipes::connect(OLDER, |builder| builder.on_question(slow)).await;
    let serve = async {
        let call = server.receive().await;
        server.send(json!({ "jsonrpc": "2.0", "id": "q", "method": "elicitation/create" })).await;
        assert_eq!(server.receive().await["result"]["action"], "decline");
        server.send(result(&call, text("done"))).await;
    };
    let (outcome, ()) = tokio::join!(client.call("ask", json!({})), serve);
    assert_eq!(outcome.unwrap().text(), "done");
}

#[tokio::test]
async fn a_response_that_is_too_large_or_broken_fails_only_its_own_call() {
    let (client, mut server) =
        Pipes::connect(MODERN, |builder| builder.max_message_bytes(10_000)).await;
    let serve = async {
        let (large, broken, small) =
            (server.receive().await, server.receive().await, server.receive().await);
        server.send(result(&large, text(&"x".repeat(50_000)))).await;
        server
            .send(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"n":NaN}}}}"#, broken["id"]))
            .await;
        server.send(result(&small, text("fine"))).await;
    };
    let call = || client.call("t", json!({}));
    let (large, broken, small, ()) = tokio::join!(biased; call(), call(), call(), serve);
    assert_has(large.unwrap_err(), "limit of 10000 bytes");
    assert_eq!(broken.unwrap_err().kind(), ErrorKind::Malformed);
    assert_eq!(small.unwrap().text(), "fine");
}

#[tokio::test]
async fn a_list_that_goes_round_in_a_circle_is_refused() {
    let (builder, methods) = scripted(|request| match request.method() {
        "server/discover" => request.answer(greeting()),
        _ => {
            let next = if request.body["params"]["cursor"] == "a" { "b" } else { "a" };
            request.answer(json!({ "tools": [], "nextCursor": next }))
        }
    });
    assert_has(
        builder.connect().await.unwrap().tools().await.unwrap_err(),
        "never reaches a last page",
    );
    assert_eq!(methods.count("tools/list"), 3);
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_holds_up_no_call_and_hears_that_it_missed_changes() {
    let (client, mut server) = Pipes::connect(OLDER, |builder| builder).await;
    let mut changes = client.subscribe(Filter::lists()).await.unwrap();
    let serve = async {
        let call = server.receive().await;
        let padded = notification("tools/list_changed", json!({ "padding": "x".repeat(100_000) }));
        for _ in 0..50 {
            server.send(&padded).await;
        }
        server.send(notification("prompts/list_changed", padded["params"].clone())).await;
        server.send(result(&call, text("done"))).await;
    };
    let (outcome, ()) = tokio::join!(client.call("t", json!({})), serve);
    outcome.unwrap();
    let mut heard = 0;
    while changes.next().await.unwrap().unwrap().method != "notifications/prompts/list_changed" {
        heard += 1;
    }
    assert!(heard < 50, "all {heard} were kept");
}

#[tokio::test]
async fn closing_fails_the_calls_in_flight_and_later_ones() {
    let (client, mut server) = Pipes::connect(MODERN, |builder| builder).await;
    let close = async {
        server.receive().await;
        client.close().await.unwrap();
    };
    let (outcome, ()) = tokio::join!(client.call("t", json!({})), close);
    assert!(outcome.unwrap_err().is_outcome_unknown());
    let later = client.call("t", json!({})).await.unwrap_err();
    assert_eq!((later.message(), later.is_outcome_unknown()), ("the client was closed", false));
}

#[tokio::test]
async fn a_secret_is_masked_in_a_reply_and_before_a_refusal_is_cut() {
    let secret = "s".repeat(600);
    let echoed = secret.clone();
    let (builder, _) = scripted(move |request| match request.method() {
        "server/discover" => request.answer(greeting()),
        "tools/call" => request.answer(text(&echoed)),
        _ => respond(400, format!("bad token {echoed}")),
    });
    let client = builder.mask(&secret).connect().await.unwrap();
    assert_eq!(client.call("say", json!({})).await.unwrap().text(), "[credential]");
    assert_has(client.read("a://b").await.unwrap_err(), "bad token [credential]");
}
