//! Clients that bend the protocol, on both transports.

use crate::support::*;

/// Sends raw text to the plain fixture, over stdio or HTTP.
enum Raw {
    Stdio(Process),
    Http(Endpoint),
}

impl Raw {
    fn both() -> [Self; 2] {
        [
            Self::Stdio(Process::spawn(&mut fixture(&["plain"])).unwrap()),
            Self::Http(endpoint(plain())),
        ]
    }

    async fn ask(&self, message: impl ToString) -> Value {
        match self {
            Self::Http(endpoint) => post(endpoint, message).await.1,
            Self::Stdio(process) => {
                process.send(message);
                process.receive_where(|message| message.get("method").is_none()).await.unwrap()
            }
        }
    }
}

#[tokio::test]
async fn ids_come_back_with_their_type() {
    for way in Raw::both() {
        for (sent, returned) in [
            (r#""7""#, json!("7")),
            ("0", json!(0)),
            ("-3", json!(-3)),
            ("7.0", json!(7)),
            ("18446744073709551615", json!(u64::MAX)),
        ] {
            let response =
                way.ask(format!(r#"{{"jsonrpc":"2.0","id":{sent},"method":"ping"}}"#)).await;
            assert_eq!(response, json!({ "jsonrpc": "2.0", "id": returned, "result": {} }));
        }
        for id in [json!(null), json!(1.5), json!({}), json!("x".repeat(600))] {
            let response = way.ask(request(id, "ping", json!({}))).await;
            assert_eq!((&response["error"]["code"], response.get("id")), (&json!(-32600), None));
        }
    }
}

#[tokio::test]
async fn empty_params_are_absent_and_other_shapes_get_an_error_with_the_id() {
    for way in Raw::both() {
        for params in [json!(null), json!([]), json!({ "_meta": null, "cursor": null })] {
            assert!(way.ask(request(1, "tools/list", params)).await["result"]["tools"].is_array());
        }
        for params in [json!(5), json!([1]), json!("x"), json!({ "_meta": 5 })] {
            let response = way.ask(request(2, "tools/list", params)).await;
            assert_eq!((&response["id"], &response["error"]["code"]), (&json!(2), &json!(-32600)));
        }
        for arguments in [json!(null), json!([]), json!("{}")] {
            assert_eq!(text_of(&way.ask(call(3, "squares", arguments)).await), "[1,4,9]");
        }
    }
}

#[tokio::test]
async fn bad_messages_get_a_clear_error_and_their_id_where_it_can_be_found() {
    let deep = format!(
        r#"{{"jsonrpc":"2.0","method":"ping","params":{{"a":{}1{}}},"id":4}}"#,
        "[".repeat(100),
        "]".repeat(100)
    );
    for way in Raw::both() {
        for (message, id, code, words) in [
            ("oops", None, -32700, "not valid JSON"),
            (r#"{"jsonrpc":"2.0","id":1,"method":"ping",}"#, Some(1), -32700, "not valid JSON"),
            (r#"{"id":2,"method":"ping"}"#, Some(2), -32600, "jsonrpc"),
            (r#"{"jsonrpc":"2.0","id":3}"#, Some(3), -32600, "method"),
            (&deep, Some(4), -32600, "64 levels"),
            (
                r#"{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"echo","name":"boom"}}"#,
                Some(5),
                -32600,
                "duplicate",
            ),
            (r#"{"jsonrpc":"2.0","id":6,"method":"nothing"}"#, Some(6), -32601, "nothing"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call"}"#, Some(7), -32602, "`name`"),
            (r#"{"jsonrpc":"2.0","id":8,"method":"\ud83d"}"#, Some(8), -32700, "whole character"),
            (
                r#"{"jsonrpc":"2.0","id":9,"method":"ping","params":{"n":1e999}}"#,
                Some(9),
                -32700,
                "range",
            ),
            ("[]", None, -32600, "batch"),
        ] {
            let response = way.ask(message).await;
            assert_eq!(
                (response["id"].as_i64(), &response["error"]["code"]),
                (id, &json!(code)),
                "{message}"
            );
            assert_has(response["error"]["message"].as_str().unwrap(), words);
        }
        // Brackets inside a string are not nesting.
        let brackets = "\\\"[{".repeat(200);
        assert_eq!(
            text_of(
                &way.ask(format!("\u{feff}{}", call(8, "echo", json!({ "text": brackets })))).await
            ),
            brackets
        );
    }
}

#[tokio::test]
async fn a_panic_gets_one_answer_that_gives_nothing_away() {
    for way in Raw::both() {
        for later in [false, true] {
            let response = way.ask(call(1, "boom", json!({ "later": later }))).await;
            assert_eq!(response["error"]["code"], -32603);
            assert!(!response.to_string().contains("secret"));
            assert_eq!(way.ask(request(2, "ping", json!({}))).await["id"], 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_stops_the_handler_and_answers() {
    let client =
        Client::in_process(plain()).timeout(Duration::from_hours(1)).connect().await.unwrap();
    assert_has(&client.expect_error("nap", json!({ "ms": 301_000 })).await, "deadline of 300s");
    await_tally(&client, "stopped", 1).await;
    assert_eq!(client.expect_text("nap", json!({ "ms": 299_000 })).await, "rested");
}

#[tokio::test]
async fn a_probe_does_not_fix_the_era_and_initialized_is_not_awaited() {
    let probe = Client::spawn(fixture(&["plain"])).revision(MODERN).connect().await.unwrap();
    let process = probe.process().unwrap();
    process.send(request("i", "initialize", json!({ "protocolVersion": "2025-06-18" })));
    assert_eq!(process.receive().await.unwrap()["result"]["protocolVersion"], "2025-06-18");
    process.send(request("l", "tools/list", json!({})));
    assert_eq!(process.receive().await.unwrap()["result"].get("resultType"), None);
    assert_eq!(probe.request("tools/list", json!({})).await.unwrap()["resultType"], "complete");
}

#[tokio::test]
async fn every_revision_is_served_and_an_unknown_one_is_negotiated_or_refused() {
    let server = endpoint(plain());
    for revision in Revision::ALL {
        let client = client_of(&server, revision).await;
        assert_eq!(
            (client.revision(), &*client.expect_text("echo", json!({ "text": "hi" })).await),
            (revision, "hi")
        );
    }
    let (_, response) =
        post(&server, request(1, "initialize", json!({ "protocolVersion": "2099-01-01" }))).await;
    assert_eq!(response["result"]["protocolVersion"], "2025-11-25");
    let (status, response) =
        post(&server.header("mcp-protocol-version", "2099-01-01"), request(2, "ping", json!({})))
            .await;
    assert_eq!(
        (status, &response["error"]["code"], &response["error"]["data"]["supported"][0]),
        (400, &json!(-32022), &json!("2026-07-28"))
    );
}

#[tokio::test]
async fn results_are_shaped_by_revision() {
    for way in [Client::in_process(plain()), Client::spawn(fixture(&["plain"]))] {
        let old = way.revision(Revision::V2025_06_18).connect().await.unwrap();
        let list = old.request("tools/list", json!({})).await.unwrap();
        assert_eq!(Vec::from_iter(list.as_object().unwrap().keys()), ["tools"]);
        assert_eq!(
            old.tools().await.unwrap().named("squares").unwrap()["outputSchema"]["properties"]["result"]
                ["type"],
            "array"
        );
        let expected = json!({ "content": [{ "type": "text", "text": "[1,4,9]" }], "structuredContent": { "result": [1, 4, 9] } });
        assert_eq!(old.call_json("squares", json!({})).await.unwrap(), expected);
    }
    for way in [Client::in_process(plain()), Client::spawn(fixture(&["plain"]))] {
        let new = way.revision(MODERN).connect().await.unwrap();
        let list = new.request("tools/list", json!({})).await.unwrap();
        assert_eq!(
            [&list["resultType"], &list["ttlMs"], &list["cacheScope"]],
            [&json!("complete"), &json!(300_000), &json!("public")]
        );
        assert_eq!(
            new.tools().await.unwrap().named("squares").unwrap()["outputSchema"]["type"],
            "array"
        );
        assert_eq!(
            new.call_json("squares", json!({})).await.unwrap()["structuredContent"],
            json!([1, 4, 9])
        );
    }
}

#[tokio::test]
async fn a_list_is_one_page_unless_it_is_very_long() {
    let names: Vec<_> = (0..150).rev().map(|number| format!("t{number}")).collect();
    let server =
        || names.iter().fold(Server::new("s"), |server, name| server.tool(Tool::new(name, || "")));
    let whole = connect(server()).await;
    let page = whole.request("tools/list", json!({})).await.unwrap();
    assert_eq!((page["tools"].as_array().unwrap().len(), page.get("nextCursor")), (150, None));
    assert_eq!(
        whole.request("tools/list", json!({ "cursor": "nonsense" })).await.unwrap_err().code(),
        Some(-32602)
    );

    let paged = connect(server().limits(|limits| limits.page = 50)).await;
    assert_eq!(
        paged.request("tools/list", json!({})).await.unwrap()["tools"].as_array().unwrap().len(),
        50
    );
    assert_eq!(paged.tools().await.unwrap().names(), names);
}

#[tokio::test]
async fn a_batch_runs_concurrently_and_a_rejection_hides_nothing() {
    for way in Raw::both() {
        let slow = call(1, "nap", json!({ "ms": 200 }));
        let batch = json!([
            slow,
            call(2, "tally", json!({})),
            cancel(99),
            call(3, "refuse", json!({ "status": 401 })),
            5
        ]);
        let responses = way.ask(batch).await;
        assert_eq!(responses.as_array().unwrap().len(), 4);
        assert_eq!(text_of(&responses[0]), "rested");
        assert_eq!(
            serde_json::from_str::<Value>(text_of(&responses[1])).unwrap(),
            json!({ "started": 1, "finished": 0, "stopped": 0 })
        );
        assert_eq!(Rejection::from_response(&responses[2]).unwrap().upstream(), "the vault");
        assert_eq!(responses[3]["error"]["code"], -32600);
        assert_has(
            way.ask(json!(vec![request(1, "ping", json!({})); 101])).await["error"]["message"]
                .as_str()
                .unwrap(),
            "100",
        );
    }
    let server = endpoint(plain());
    assert_eq!(server.post(json!([cancel(1), cancel(2)])).await.unwrap().status, 202);
    assert_eq!(
        post(
            &server,
            json!([
                call(1, "refuse", json!({ "status": 403 })),
                call(2, "refuse", json!({ "status": 401 }))
            ])
        )
        .await
        .0,
        403
    );
}

#[tokio::test]
async fn later_revisions_refuse_a_batch() {
    for way in every_way() {
        let client = way.connect().await.unwrap();
        let batch = json!([client.message("tools/list", json!({}))]);
        let response = match client.endpoint() {
            Some(endpoint) => {
                post(
                    &endpoint
                        .header("mcp-protocol-version", client.revision().as_str())
                        .header("mcp-method", "tools/list"),
                    batch,
                )
                .await
                .1
            }
            None => {
                client.process().unwrap().send(batch);
                client.process().unwrap().receive().await.unwrap()
            }
        };
        assert_has(response["error"]["message"].as_str().unwrap(), "has no batches");
    }
}

#[tokio::test]
async fn mirrored_headers_must_match_the_body() {
    let tool = Tool::new("t", |region: String, shard: Option<u32>| format!("{region} {shard:?}"));
    let server =
        endpoint(Server::new("s").tool(
            tool.args([Arg::new("region").header("Region"), Arg::new("shard").header("Shard")]),
        ));
    let client = client_of(&server, MODERN).await;
    assert_eq!(
        client.expect_text("t", json!({ "region": " é ", "shard": 4 })).await,
        " é  Some(4)"
    );

    let body = client
        .message("tools/call", json!({ "name": "t", "arguments": { "region": "eu", "shard": 4 } }));
    let headers = [
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "t"),
        ("mcp-param-region", "eu"),
        ("mcp-param-shard", "4.0"),
    ];
    let right = headers.iter().fold(server, |server, (name, value)| server.header(name, value));
    assert_eq!(post(&right, &body).await.0, 200);
    for (name, _) in headers {
        for wrong in [right.clone().without(name), right.clone().header(name, "2025-11-25")] {
            let (status, response) = post(&wrong, &body).await;
            assert_eq!(
                (status, &response["error"]["code"], &response["id"]),
                (400, &json!(-32020), &body["id"]),
                "{name}"
            );
        }
    }
}

#[tokio::test]
async fn a_broken_meta_is_invalid_params() {
    let key = |name| format!("io.modelcontextprotocol/{name}");
    for way in Raw::both() {
        for meta in [json!({ key("clientCapabilities"): {} }), json!({ key("logLevel"): "loud" })] {
            let response = way.ask(request(1, "tools/list", json!({ "_meta": meta }))).await;
            assert_eq!((&response["id"], &response["error"]["code"]), (&json!(1), &json!(-32602)));
        }
    }
}

#[tokio::test]
async fn a_reserved_code_reaches_only_older_clients() {
    let fail = || Err::<(), _>(sluicegate::RpcError::new(-32042, "Open this page"));
    // Wording a protocol error must not turn it into a tool error.
    let server = endpoint(Server::new("s").tool(Tool::new("fail", move || fail().explain("No."))));
    for (era, code) in [(LEGACY, -32042), (MODERN, -32603)] {
        let error = client_of(&server, era).await.call("fail", json!({})).await.unwrap_err();
        assert_eq!(error.code(), Some(code));
    }
}
