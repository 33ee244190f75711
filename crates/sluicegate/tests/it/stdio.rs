//! Framing, concurrency, and the start and end of a stdio process.

use crate::support::*;
use proptest::prelude::*;

fn spawn(mode: &str, framing: Framing) -> Process {
    Process::spawn_framed(&mut fixture(&[mode]), framing).unwrap()
}

fn ping(id: u32) -> Value {
    request(id, "ping", json!({}))
}

#[tokio::test]
async fn lines_survive_a_bom_crlf_blanks_garbage_and_excess() {
    let server = spawn("tight", Framing::Lines);
    let padding = "x".repeat(300_000);
    let id_first =
        format!(r#"{{"jsonrpc":"2.0","id":2,"method":"ping","params":{{"a":"{padding}"}}}}"#);
    let id_last = format!(
        r#"{{"method":"ping","params":{{"id":9,"a":"{padding}"}},"jsonrpc":"2.0","id":3}}"#
    );
    server.send_raw(format!("\u{feff}{}\r\n\r\n  \noops\n{id_first}\n{id_last}\n", ping(1)));
    server.send_raw(b"\xff\xfe\n".to_vec());
    server.send_raw(ping(4).to_string());
    server.close_stdin();
    for expected in [
        (Some(1), None),
        (None, Some(-32700)),
        (Some(2), Some(-32600)),
        (Some(3), Some(-32600)),
        (None, Some(-32700)),
        (Some(4), None),
    ] {
        let response = server.receive().await.unwrap();
        assert_eq!(
            (response["id"].as_i64(), response["error"]["code"].as_i64()),
            expected,
            "{response}"
        );
    }
    assert!(server.exit().await.unwrap().success());
}

#[tokio::test]
async fn content_length_is_detected_byte_by_byte_and_answered_in_kind() {
    let server = spawn("plain", Framing::ContentLength);
    for byte in
        Framing::ContentLength.wrap(call(1, "echo", json!({ "text": "é" })).to_string().as_bytes())
    {
        server.send_raw([byte]);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(text_of(&server.receive().await.unwrap()), "é");
    let pretty = format!("{:#}", ping(2));
    server.send_raw(format!(
        "content-type: application/json\r\nCONTENT-LENGTH:{}\r\n\r\n{pretty}",
        pretty.len()
    ));
    assert_eq!(server.receive().await.unwrap()["id"], 2);
}

#[tokio::test]
async fn content_length_framing_reads_on_after_each_kind_of_error() {
    let server = spawn("tight", Framing::ContentLength);
    let oversized = Framing::ContentLength
        .wrap(call(7, "echo", json!({ "text": "x".repeat(200_000) })).to_string().as_bytes());
    for (bad, words) in [
        (b"Content-Length: many\r\n\r\n".to_vec(), "not a number"),
        (b"Content-Length: 99999999999\r\n\r\n".to_vec(), "limit"),
        (b"Content-Type: x\r\n\r\n".to_vec(), "no Content-Length"),
        (format!("{}\n", ping(5)).into(), "every message needs it"),
        (Framing::ContentLength.wrap(b"oops"), "not valid JSON"),
        (oversized, "limit of 20000 bytes"),
    ] {
        server.send_raw(bad);
        server.send(ping(1));
        assert_has(server.receive().await.unwrap()["error"]["message"].as_str().unwrap(), words);
        assert_eq!(
            server.receive().await.unwrap(),
            json!({ "jsonrpc": "2.0", "id": 1, "result": {} })
        );
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_text_comes_back_however_the_stream_is_cut(
        texts in prop::collection::vec("(?s).{0,400}", 1..6),
        piece in 1usize..300,
        framing in prop::sample::select(&[Framing::Lines, Framing::ContentLength]),
    ) {
        let server = spawn("plain", framing);
        let frames = texts.iter().enumerate().flat_map(|(id, text)| framing.wrap(call(id, "echo", json!({ "text": text })).to_string().as_bytes()));
        Vec::from_iter(frames).chunks(piece).for_each(|piece| server.send_raw(piece));
        for (id, text) in texts.iter().enumerate() {
            assert_eq!(text_of(&server.receive_where(|response| response["id"] == id).wait().unwrap()), text);
        }
    }
}

#[tokio::test]
async fn a_slow_call_delays_no_other_even_if_it_blocks_its_thread() {
    let (server, folder) = (spawn("plain", Framing::Lines), tempfile::tempdir().unwrap());
    let latch = folder.path().join("latch");
    server.send(call(1, "nap", json!({ "ms": 600_000 })));
    server.send(call(2, "grind", json!({})));
    server.send(call(3, "hog", json!({ "until": latch })));
    server.send(call(4, "hog", json!({ "until": latch })));
    server.send(cancel(4));
    server.send(ping(5));
    assert_eq!(server.receive().await.unwrap()["id"], 5);
    std::fs::write(latch, "").unwrap();
    assert_eq!(server.receive().await.unwrap()["id"], 3);
    [1, 2].into_iter().for_each(|id| server.send(cancel(id)));
    server.close_stdin();
    assert_eq!(
        server.receive().await.unwrap_err().kind(),
        ErrorKind::Eof,
        "a cancelled call gets no answer"
    );
}

#[tokio::test]
async fn a_cancel_matches_exactly_then_loosely_and_never_guesses() {
    let client = Client::spawn(fixture(&["plain"])).connect().await.unwrap();
    let server = client.process().unwrap();
    let nap = |id: Value, ms: u32, text: &str| {
        server.send(call(id, "nap", json!({ "ms": ms, "text": text })))
    };
    nap(json!(700), 600_000, "loose");
    nap(json!(800), 300, "number");
    nap(json!("800"), 600_000, "exact");
    nap(json!(900), 300, "twin");
    nap(json!(900), 300, "twin");
    server.send(call(1000, "grind", json!({})));
    await_tally(&client, "started", 6).await;
    [json!("700"), json!("800"), json!(900), json!(1000)]
        .into_iter()
        .for_each(|id| server.send(cancel(id)));
    await_tally(&client, "stopped", 3).await;
    for (id, expected) in [(800, "number"), (900, "twin"), (900, "twin")] {
        assert_eq!(
            text_of(&server.receive_where(|response| response["id"] == id).await.unwrap()),
            expected
        );
    }
}

#[tokio::test]
async fn prints_and_children_cannot_touch_the_stream() {
    let server = spawn("plain", Framing::Lines);
    server.send(call(1, "noisy", json!({})));
    assert_eq!(text_of(&server.receive().await.unwrap()), "exit status: 0");
    server.send(ping(2));
    assert_eq!(server.receive().await.unwrap()["id"], 2);
    server.stderr_line("hi from println").await.unwrap();
    server.stderr_line("hi from a child").await.unwrap();
}

#[tokio::test]
async fn large_replies_stay_whole_beside_a_cancel() {
    let server = spawn("plain", Framing::Lines);
    server.send(call(1, "repeat", json!({ "times": 1_700_000 })));
    server.send(call(2, "count", json!({ "to": 50, "pause_ms": 1 })));
    server.send(cancel(2));
    server.send(call(3, "repeat", json!({ "times": 1_700_000 })));
    for id in [1, 3] {
        assert_eq!(
            text_of(&server.receive_where(|response| response["id"] == id).await.unwrap()).len(),
            5_100_000
        );
    }
}

#[test]
fn a_client_that_writes_everything_before_it_reads_is_not_deadlocked() {
    use std::io::Write;
    use std::process::Stdio;
    let mut server =
        fixture(&["plain"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    (0..20).for_each(|id| {
        writeln!(stdin, "{}", call(id, "echo", json!({ "text": "x".repeat(100_000) }))).unwrap()
    });
    drop(stdin);
    assert_eq!(
        server.wait_with_output().unwrap().stdout.iter().filter(|&&byte| byte == b'\n').count(),
        20
    );
}

#[tokio::test]
async fn end_of_input_answers_what_is_in_flight_and_stops_what_is_endless() {
    let server = spawn("hasty", Framing::Lines);
    server.send(call(1, "nap", json!({ "ms": 50 })));
    server.send(call(2, "nap", json!({ "ms": 600_000 })));
    server.send(call(3, "grind", json!({ "stubborn": true })));
    server.close_stdin();
    assert_eq!(text_of(&server.receive().await.unwrap()), "rested");
    for _ in [2, 3] {
        assert_has(
            server.receive().await.unwrap()["error"]["message"].as_str().unwrap(),
            "shut down",
        );
    }
    assert!(server.exit().await.unwrap().success());
}

#[tokio::test]
async fn sigterm_ends_the_process_with_stdin_open_and_a_thread_stuck() {
    let client =
        Client::spawn(fixture(&["plain"])).timeout(Duration::from_secs(8)).connect().await.unwrap();
    let server = client.process().unwrap();
    server.send(call("stuck", "grind", json!({ "stubborn": true })));
    await_tally(&client, "started", 1).await;
    server.terminate();
    assert!(server.exit().await.unwrap().success());
}

#[tokio::test]
async fn a_deadline_is_answered() {
    let client = Client::spawn(fixture(&["tight"])).connect().await.unwrap();
    assert_has(&client.expect_error("grind", json!({})).await, "deadline");
    await_tally(&client, "stopped", 1).await;
}

#[tokio::test]
async fn a_subscription_that_the_server_ends_is_cancelled_by_name() {
    let client = Client::spawn(fixture(&["interactive"])).revision(MODERN).connect().await.unwrap();
    let server = client.process().unwrap();
    let listen = client.message("subscriptions/listen", json!({ "notifications": {} }));
    server.send(&listen);
    server.receive().await.unwrap();
    server.close_stdin();
    let last = server.receive().await.unwrap();
    assert_eq!(last["method"], "notifications/cancelled");
    assert_eq!(last["params"]["requestId"], listen["id"]);
}

#[tokio::test]
async fn a_notification_gets_no_answer_even_if_it_is_malformed() {
    let server = spawn("plain", Framing::Lines);
    server.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": [1] }));
    server.send(ping(1));
    assert_eq!(server.receive().await.unwrap()["id"], 1);
}
