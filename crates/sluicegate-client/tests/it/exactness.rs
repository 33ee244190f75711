//! What a relay needs: untouched bytes, and each event given to its own call.

use crate::support::*;
use proptest::prelude::*;
use sluicegate_client::{Event, Level, Notification, Question, RawObject};

const ODD: &str = r#"{"z":12345678901234567890123,"a":1.10,"é":"\u00e9\ud800", "n":[1e999,-0]}"#;

#[tokio::test]
async fn params_results_definitions_and_errors_keep_their_bytes() {
    for revision in [MODERN, OLDER] {
        let (client, mut server) = Pipes::connect(revision, |builder| builder).await;
        let serve = async {
            for outcome in [
                format!(r#""result":{ODD}"#),
                format!(r#""result":{{"tools":[{ODD}]}}"#),
                r#""error":{"message":"m","code":1,"data":12345678901234567890123,"x":0}"#.into(),
            ] {
                let line = server.line().await;
                let id = RawJson::new(line.clone()).unwrap().get("id").unwrap();
                assert!(line.contains("tools/list") || line.contains(ODD), "{line}");
                server.send(format!(r#"{{"jsonrpc":"2.0",{outcome},"id":{id}}}"#)).await;
            }
        };
        let ask = async {
            let odd = RawJson::new(ODD).unwrap();
            assert_eq!(client.call("t", odd.clone()).raw().await.unwrap(), odd);
            assert_eq!(*client.tools().await.unwrap()[0].json(), odd);
            let error = client.call("t", odd).await.unwrap_err();
            assert_has(error.rpc_json().unwrap(), r#""data":12345678901234567890123,"x":0"#);
        };
        tokio::join!(ask, serve);
    }
}

#[tokio::test]
async fn relayed_params_get_this_hops_revision_and_progress_token() {
    let params = json!({ "name": "t", "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2099-01-01",
        "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
        "progressToken": "theirs",
        "traceparent": "kept",
    } });
    for revision in [MODERN, OLDER] {
        let (client, _server) = Pipes::connect(revision, |builder| builder).await;
        let message: Value = client.request("tools/call", &params).to_message().parse().unwrap();
        let meta = &message["params"]["_meta"];
        assert_eq!(
            (&meta["progressToken"], &meta["traceparent"]),
            (&message["id"], &json!("kept"))
        );
        if revision == MODERN {
            assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], MODERN.as_str());
            assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], json!({ "roots": {} }));
        } else {
            assert_eq!(meta.as_object().unwrap().len(), 2);
        }
    }
}

#[tokio::test]
async fn a_relay_can_hold_an_older_servers_question_and_answer_it_later() {
    let (client, mut server) = Pipes::connect(OLDER, |builder| builder).await;
    let mut exchange = client.call("t", json!({})).exchange();
    let ask = async {
        let call = server.receive().await;
        server
            .send(format!(
                r#"{{"jsonrpc":"2.0","id":9007199254740993,"method":"roots/list","params":{ODD}}}"#
            ))
            .await;
        call
    };
    let (event, call) = tokio::join!(exchange.next(), ask);
    let Ok(Event::Question(question, responder)) = event else { panic!("a question was due") };
    assert_eq!(question.params.to_string(), ODD);
    responder.respond(Ok(question.params)).await.unwrap();
    assert_eq!(
        server.line().await,
        format!(r#"{{"jsonrpc":"2.0","id":9007199254740993,"result":{ODD}}}"#)
    );
    server.send(result(&call, json!({}))).await;
    assert!(matches!(exchange.next().await, Ok(Event::Result(_))));
}

#[tokio::test]
async fn on_a_shared_channel_no_call_is_shown_anothers_log_or_question() {
    for is_exclusive in [false, true] {
        let heard = Log::new();
        let listener = |name: &'static str| {
            let heard = heard.clone();
            move |log: &Notification| {
                heard.push(format!("{name} {}", log.params.get("data").unwrap()))
            }
        };
        let answerer =
            |name: &'static str| move |_: Question| async move { Ok(json!(name).into()) };
        let general = |builder: ClientBuilder| {
            builder.on_notification(listener("nobody")).on_question(answerer("nobody"))
        };
        let (client, mut server) = Pipes::connect(OLDER, general).await;
        let call = |name| {
            let call = client
                .call(name, json!({}))
                .on_notification(listener(name))
                .on_question(answerer(name));
            if is_exclusive { call.exclusive() } else { call }
        };
        let serve = async {
            let mut waiting = if is_exclusive {
                vec![]
            } else {
                vec![server.receive().await, server.receive().await]
            };
            for _ in 0..2 {
                let call = match waiting.pop() {
                    Some(call) => call,
                    None => server.receive().await,
                };
                server
                    .send(notification(
                        "message",
                        json!({ "level": Level::Info, "data": call["params"]["name"] }),
                    ))
                    .await;
                server.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "roots/list" })).await;
                let answer = server.receive().await;
                server.send(result(&call, text(answer["result"].as_str().unwrap()))).await;
            }
        };
        let (ann, bob, ()) = tokio::join!(biased; call("ann"), call("bob"), serve);
        let answers = [ann.unwrap().text(), bob.unwrap().text()];
        if is_exclusive {
            assert_eq!(answers, ["ann", "bob"]);
            assert_eq!(heard.all(), [r#"ann "ann""#, r#"bob "bob""#]);
        } else {
            assert_eq!(answers, ["ann", "nobody"]);
            assert_eq!(heard.all(), [r#"nobody "bob""#, r#"ann "ann""#]);
        }
    }
}

async fn answers_in_this_order(order: Vec<usize>) {
    let (client, mut server) = Pipes::connect(MODERN, |builder| builder).await;
    let calls = (0..order.len()).map(async |number| {
        let heard = Log::new();
        let log = heard.clone();
        let call = client
            .call("t", json!({ "number": number }))
            .on_progress(move |report| log.push(report.progress));
        assert_eq!(call.await.unwrap().text(), number.to_string());
        assert_eq!(heard.all(), [number as f64]);
    });
    let serve = async {
        let mut requests = Vec::new();
        for _ in &order {
            requests.push(server.receive().await);
        }
        for request in order.iter().map(|&index| &requests[index]["params"]) {
            let params = json!({ "progressToken": request["_meta"]["progressToken"], "progress": request["arguments"]["number"] });
            server.send(notification("progress", params)).await;
        }
        for request in order.iter().rev().map(|&index| &requests[index]) {
            server
                .send(result(request, text(&request["params"]["arguments"]["number"].to_string())))
                .await;
        }
    };
    tokio::join!(futures_util::future::join_all(calls), serve);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(20), ..ProptestConfig::default() })]

    /// There are more calls than the writer's queue holds.
    #[test]
    fn calls_get_their_own_results_and_progress_in_any_order(order in Just(Vec::from_iter(0..400)).prop_shuffle()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(answers_in_this_order(order));
    }

    #[test]
    fn changing_one_member_leaves_the_others_as_they_were(name in ".*", value in ".*", digits in "[1-9][0-9]{0,40}") {
        let mut object: RawObject = RawJson::new(format!(r#"{{"\u0000z":{digits},"\u0000a":{ODD}}}"#)).unwrap().object().unwrap();
        object.insert(name.clone(), json!(value));
        let expected = format!(r#"{{"\u0000z":{digits},"\u0000a":{ODD},{}:{}}}"#, json!(name), json!(value));
        prop_assert_eq!(RawJson::from(object).to_string(), expected);
    }
}

#[tokio::test]
async fn a_calls_headers_go_with_its_answers_and_its_cancellation() {
    use futures_util::{StreamExt, stream};
    let seen = Log::new();
    let log = seen.clone();
    let (builder, _) = scripted(move |request| {
        log.push(format!(
            "{} {}",
            request.method(),
            request.header("x-caller").unwrap_or("nobody")
        ));
        let question =
            format!("data: {}\n\n", json!({ "jsonrpc": "2.0", "id": 1, "method": "roots/list" }));
        match request.method() {
            "tools/call" => {
                event_stream(stream::iter([question.into_bytes()]).chain(stream::pending()))
            }
            "POST" => respond(202, ""),
            _ => request.answer_as_older(),
        }
    });
    let client = builder.connect().await.unwrap();
    tokio::select! {
        outcome = client.call("t", json!({})).header("x-caller", "ann") => panic!("it ended: {outcome:?}"),
        () = eventually(|| seen.count("POST ann") == 1) => {}
    }
    eventually(|| seen.count("notifications/cancelled ann") == 1).await;
}

#[tokio::test]
async fn only_the_results_own_type_counts_however_it_is_written() {
    let (client, mut server) = Pipes::connect(MODERN, |builder| builder).await;
    let serve = async {
        for result in [
            r#"{"x":{"resultType":"complete"},"resultType" : "input_required","requestState":"a"}"#,
            r#"{"resultType":"complete","x":{"resultType":"task"}}"#,
        ] {
            let id = server.receive().await["id"].take();
            server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)).await;
        }
    };
    let (outcome, ()) = tokio::join!(client.call("t", json!({})).raw(), serve);
    assert_has(outcome.unwrap(), "task");
}
