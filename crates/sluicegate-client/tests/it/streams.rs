//! Event streams and bytes on pipes, however they are cut.

use crate::support::*;
use sluicegate_client::{Filter, Skipped};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

#[tokio::test]
async fn a_stream_may_use_the_whole_grammar() {
    for end in ["\n", "\r\n", "\r"] {
        let (builder, _) = scripted(move |request| match request.method() {
            "server/discover" => request.answer(greeting()),
            _ => {
                let pretty =
                    format!("{:#}", result(&request.body, text("héllo"))).replace('\n', "\ndata:");
                let stream = format!(
                    "\u{feff}id: 0\ndata:\n\n: ping\n\nevent: other\ndata: x\n\nodd\ndata: {pretty}\n\n"
                );
                events(stream.replace('\n', end))
            }
        });
        assert_eq!(
            builder.connect().await.unwrap().call("t", json!({})).await.unwrap().text(),
            "héllo"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_get_means_no_stream_and_an_outage_is_retried_ever_more_slowly() {
    for (status, tries) in [(405, 1..2), (404, 1..2), (503, 20..40)] {
        let (builder, methods) = scripted(move |request| match request.method() {
            "GET" => respond(status, ""),
            _ => request.answer_as_older(),
        });
        let client = builder.on_notification(|_| {}).connect().await.unwrap();
        sleep(Duration::from_mins(10)).await;
        client.call("t", json!({})).await.unwrap();
        assert!(tries.contains(&methods.count("GET")), "{status}: {}", methods.count("GET"));
        assert_eq!(methods.count("initialize"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_resumed_from_its_last_event_after_the_pause_that_the_server_asked_for() {
    let calls = Log::new();
    let (builder, methods) =
        scripted(move |request| match (request.method(), request.header("last-event-id")) {
            ("tools/call", _) => {
                calls.push(request.body.clone());
                events("id: a\nretry: 700\ndata:\n\nid: cut")
            }
            ("GET", Some("a")) => events("id: b\n\n"),
            ("GET", Some("b")) => {
                events(format!("data: {}\n\n", result(&calls.all()[0], text("resumed"))))
            }
            _ => request.answer_as_older(),
        });
    let (client, start) = (builder.connect().await.unwrap(), tokio::time::Instant::now());
    assert_eq!(client.call("pay", json!({})).await.unwrap().text(), "resumed");
    assert_eq!((start.elapsed().as_millis(), methods.count("tools/call")), (1_400, 1));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_is_lost_is_renewed_and_reports_everything_as_changed() {
    use futures_util::{StreamExt, stream};
    let (builder, methods) = scripted(|request| match request.method() {
        "server/discover" => request.answer(greeting()),
        _ => {
            let first =
                format!("data: {}\n\n", notification("subscriptions/acknowledged", json!({})));
            let later = stream::once(sleep(Duration::from_mins(2))).map(|()| Vec::new());
            event_stream(stream::iter([first.into_bytes()]).chain(later))
        }
    });
    let client = builder.connect().await.unwrap();
    let mut changes = client.subscribe(Filter::tools()).await.unwrap();
    assert_eq!(changes.next().await.unwrap().unwrap().method, "notifications/tools/list_changed");
    assert_eq!(methods.count("subscriptions/listen"), 2);
}

#[tokio::test]
async fn a_banner_is_reported_and_skipped_and_a_character_may_be_split() {
    let skipped = Log::new();
    let log = skipped.clone();
    let report = move |skipped: Skipped<'_>| {
        if let Skipped::Text(text) = skipped {
            log.push(String::from_utf8_lossy(text).into_owned());
        }
    };
    let (client, mut server) = Pipes::connect(MODERN, |builder| builder.on_skipped(report)).await;
    let serve = async {
        let call = server.receive().await;
        let noise = format!("Server started!\r\n\n{{\"id\":{},\"level\":\"info\"}}\n", call["id"]);
        for byte in format!("{noise}{}\r\n", result(&call, text("é🦀"))).bytes() {
            server.output.write_all(&[byte]).await.unwrap();
            tokio::task::yield_now().await;
        }
    };
    let (outcome, ()) = tokio::join!(client.call("t", json!({})), serve);
    assert_eq!(outcome.unwrap().text(), "é🦀");
    assert_eq!(skipped.all(), ["Server started!", r#"{"id":2,"level":"info"}"#]);
}

/// `{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"]}}`, in gzip.
const GZIPPED: &str = "H4sIAAAAAAAAAwXBMQ6AIAwF0Lv8GQx2UNODuBgn6YAxQFqYCHf3vYHXStb6gEFLgEOK4NVBxfrXwAPWay3aJJ6ilko28AUKtPmwezpwz/kDzPNVpUYAAAA=";

#[tokio::test]
async fn only_an_encoding_that_can_be_decoded_is_advertised() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use wiremock::{Mock, MockServer, ResponseTemplate, matchers};
    let server = MockServer::builder().start().await;
    let body = BASE64_STANDARD.decode(GZIPPED).unwrap();
    let compressed = ResponseTemplate::new(200)
        .insert_header("content-encoding", "gzip")
        .set_body_raw(body, "application/json");
    Mock::given(matchers::header("accept-encoding", "gzip"))
        .respond_with(compressed)
        .mount(&server)
        .await;
    assert_eq!(Client::http(&server.uri()).connect().await.unwrap().revision(), MODERN);
}

/// The server accepts one connection, and ends each stream a moment after its response.
#[tokio::test]
async fn calls_that_are_answered_on_streams_share_one_connection() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let (ended, mut has_ended) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        drop(listener);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                let Ok(1..) = socket.read_line(&mut head).await else { return };
            }
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            socket.read_exact(&mut body).await.unwrap();
            let event = format!(
                "data: {}\n\n",
                result(&serde_json::from_slice(&body).unwrap(), greeting())
            );
            let head =
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
            socket
                .write_all(format!("{head}\r\n\r\n{:x}\r\n{event}\r\n", event.len()).as_bytes())
                .await
                .unwrap();
            sleep(Duration::from_millis(10)).await;
            socket.write_all(b"0\r\n\r\n").await.unwrap();
            sleep(Duration::from_millis(100)).await;
            ended.send(()).unwrap();
        }
    });
    let client = Client::http(&url).connect().await.unwrap();
    for _ in 0..2 {
        has_ended.recv().await.unwrap();
        client.request("ping", json!({})).await.unwrap();
    }
}
