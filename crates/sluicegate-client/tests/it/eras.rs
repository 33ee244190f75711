//! Finding out which era and transport a server speaks.

use crate::support::*;
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;

#[tokio::test]
async fn only_a_plain_4xx_to_the_probe_means_an_older_server() {
    for status in [400, 404, 405, 406, 415, 422, 401, 403, 429, 500, 502, 503] {
        let (builder, methods) = scripted(move |request| match request.method() {
            "server/discover" => respond(status, "no"),
            _ => request.answer_as_older(),
        });
        let outcome = builder.connect().await;
        if matches!(status, 401 | 403 | 429 | 500..) {
            assert_eq!(outcome.unwrap_err().status(), Some(status));
            assert_eq!(methods.all(), ["server/discover"]);
        } else {
            assert_eq!(outcome.unwrap().revision(), OLDER, "{status}");
        }
    }
}

#[tokio::test]
async fn a_stateless_error_is_believed() {
    for (supported, falls_back) in [("2099-01-01", false), ("2025-11-25", true)] {
        let (builder, methods) = scripted(move |request| match request.method() {
            "server/discover" => {
                let mut refusal = error(&request.body, -32022);
                refusal["error"]["data"] = json!({ "supported": [supported] });
                respond(400, refusal)
            }
            _ => request.answer_as_older(),
        });
        assert_eq!(builder.connect().await.is_ok(), falls_back);
        assert_eq!(methods.count("initialize"), usize::from(falls_back));
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_server_on_stdio_may_refuse_ignore_exit_or_hang_on_the_probe() {
    for (reaction, expected_starts) in [("refuse", 1), ("ignore", 1), ("exit", 2), ("hang", 2)] {
        let starts = Log::new();
        let log = starts.clone();
        let builder = Client::io_with(move || {
            let (mut server, streams) = Pipes::new();
            let is_first = log.all().is_empty();
            log.push(());
            tokio::spawn(async move {
                if is_first {
                    let probe = server.receive().await;
                    match reaction {
                        "refuse" => server.send(error(&probe, -32602)).await,
                        "exit" => return,
                        "hang" => std::future::pending().await,
                        _ => {}
                    }
                }
                server.greet().await;
                std::future::pending::<()>().await;
            });
            async { Ok(streams) }
        });
        assert_eq!(builder.connect().await.unwrap().revision(), OLDER);
        assert_eq!(starts.all().len(), expected_starts, "{reaction}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateless_server_that_is_slow_to_start_is_not_taken_for_an_older_one() {
    let (mut server, (reader, writer)) = Pipes::new();
    let serve = async {
        sleep(Duration::from_secs(20)).await;
        for _ in 0..3 {
            let request = server.receive().await;
            let is_known = request["method"] == "server/discover";
            server
                .send(if is_known { result(&request, greeting()) } else { error(&request, -32601) })
                .await;
        }
    };
    let (client, ()) = tokio::join!(Client::io(reader, writer).connect(), serve);
    assert_eq!(client.unwrap().revision(), MODERN);
}

fn two_endpoints(endpoint: &'static str) -> ClientBuilder {
    let (sender, receiver) = mpsc::unbounded_channel();
    let receiver = Mutex::new(Some(receiver));
    let (builder, _) = scripted(move |request| match (request.method(), request.head.uri.path()) {
        ("GET", _) => {
            let mut receiver = receiver.lock().take().unwrap();
            let first =
                stream::iter([format!("event: endpoint\ndata: {endpoint}\n\n").into_bytes()]);
            event_stream(first.chain(stream::poll_fn(move |context| receiver.poll_recv(context))))
        }
        (method, "/messages") => {
            let answer = if method == "initialize" {
                json!({ "protocolVersion": "2024-11-05" })
            } else {
                text("hi")
            };
            if !request.body["id"].is_null() {
                sender
                    .send(
                        format!("event: message\ndata: {}\n\n", result(&request.body, answer))
                            .into(),
                    )
                    .unwrap();
            }
            respond(202, "Accepted")
        }
        _ => respond(405, ""),
    });
    builder
}

#[tokio::test]
async fn the_two_endpoint_transport_is_found_and_kept_to_its_origin() {
    let client = two_endpoints("/messages?session=1").connect().await.unwrap();
    assert_eq!(client.revision(), Revision::V2024_11_05);
    assert_eq!(client.call("t", json!({})).await.unwrap().text(), "hi");
    let elsewhere = two_endpoints("https://elsewhere.test/messages").connect().await;
    assert_has(elsewhere.unwrap_err(), "another origin");
}

#[tokio::test]
async fn a_known_server_needs_no_handshake() {
    let server = || scripted(|request| request.answer(greeting()));
    let first = server().0.connect().await.unwrap();
    let (builder, methods) = server();
    builder
        .known_server(first.server())
        .connect()
        .await
        .unwrap()
        .request("ping", json!({}))
        .await
        .unwrap();
    assert_eq!(methods.all(), ["ping"]);
}
