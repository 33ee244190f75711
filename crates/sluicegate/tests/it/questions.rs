//! Asking the client, and the sealed state between rounds.

use crate::servers::Word;
use crate::support::*;
use sluicegate::ask::KeyRing;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

async fn asker(server: &Endpoint) -> Client {
    Client::at(server.clone()).revision(MODERN).answers([]).connect().await.unwrap()
}

/// The params of the second round of `interview`.
async fn second_round(client: &Client) -> Value {
    let mut params = json!({ "name": "interview", "arguments": { "topic": " of all" } });
    params["requestState"] =
        client.request_once("tools/call", params.clone()).await.unwrap()["requestState"].take();
    params["inputResponses"] = json!({ "first": accept("a-private-answer") });
    params
}

fn ring(keys: &[char]) -> KeyRing {
    KeyRing::new(keys.iter().map(|key| key.to_string().repeat(32).into())).unwrap()
}

#[tokio::test]
async fn one_handler_asks_two_questions_in_both_eras_on_both_transports() {
    for way in every_way() {
        let answers = [
            accept("a"),
            accept("b"),
            json!({ "action": "decline" }),
            json!({ "action": "accept", "content": { "word": [5] } }),
        ];
        let client = way.answers(answers).connect().await.unwrap();
        assert_eq!(client.expect_text("interview", json!({})).await, "a b");
        assert_eq!(client.expect_error("interview", json!({})).await, "The user declined.");
        assert_has(client.call("interview", json!({})).await.unwrap_err().message(), "`word`");
    }
}

#[tokio::test]
async fn only_an_object_can_confirm() {
    let confirm = async |ask: Ask| Ok::<_, Error>(ask.confirm("Go on?").await?.to_string());
    let server = endpoint(Server::new("s").tool(Tool::new("t", confirm).read_only()));
    let client = Client::at(server).answers([json!(["accept"])]).connect().await.unwrap();
    assert_has(client.call("t", json!({})).await.unwrap_err().message(), "must be an object");
}

#[tokio::test]
async fn a_client_is_never_asked_what_it_did_not_declare() {
    for way in every_way() {
        let client = way.connect().await.unwrap();
        let error = client.call("interview", json!({})).await.unwrap_err();
        assert_eq!(error.code(), Some(if client.revision() == MODERN { -32021 } else { -32600 }));
        assert_has(error.message(), "elicitation");
    }
}

#[tokio::test]
async fn urls_sampling_and_roots_work_in_both_eras() {
    let tool = Tool::new("t", async |ask: Ask| -> Result<String> {
        let (opened, sampled, roots) = tokio::try_join!(
            ask.url("pay", "Pay", "https://pay.test"),
            ask.sample("s", "Hi"),
            ask.roots("r")
        )?;
        Ok(format!("{opened:?} {} {}", sampled.text(), roots[0].uri))
    });
    let server = endpoint(Server::new("s").tool(tool));
    for era in ERAS {
        let answer = move |method: &str, params: &Value| match method {
            "roots/list" => Some(json!({ "roots": [{ "uri": "file:///a" }] })),
            "sampling/createMessage" => Some(
                json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "hello" } }),
            ),
            _ => (params["elicitationId"].is_string() == (era == LEGACY))
                .then(|| json!({ "action": "accept" })),
        };
        let client =
            Client::at(server.clone()).revision(era).answer_with(answer).connect().await.unwrap();
        assert_eq!(client.expect_text("t", json!({})).await, "Accepted(()) hello file:///a");
    }
}

#[tokio::test]
async fn state_is_encrypted_and_bound_to_its_caller_and_request() {
    use base64::Engine;
    let server = endpoint(interactive().authenticate(Trusting));
    let (ann, params) = (
        asker(&bearing(&server, "ann")).await,
        second_round(&asker(&bearing(&server, "ann.renewed")).await).await,
    );
    let third = ann.request_once("tools/call", params.clone()).await.unwrap();
    assert_eq!(
        third["inputRequests"]["second"]["params"]["message"],
        "And after a-private-answer?"
    );
    let sealed = base64::prelude::BASE64_URL_SAFE_NO_PAD
        .decode(third["requestState"].as_str().unwrap())
        .unwrap();
    assert_eq!(sealed[0], 1, "the format's version comes first");
    assert!(!String::from_utf8_lossy(&sealed).contains("private"));

    let (mut other_arguments, mut tampered) = (params.clone(), params.clone());
    other_arguments["arguments"]["topic"] = json!(" of none");
    tampered["requestState"] = json!(format!("{}AAAA", params["requestState"].as_str().unwrap()));
    for (client, params) in [
        (&ann, other_arguments),
        (&ann, tampered),
        (&asker(&bearing(&server, "bob")).await, params),
    ] {
        assert_has(
            client.request_once("tools/call", params).await.unwrap_err().message(),
            "requestState",
        );
    }
}

#[tokio::test]
async fn state_expires_and_opens_on_any_replica_whose_ring_has_its_key() {
    let replica =
        async |keys: &[char]| asker(&endpoint(interactive().sealing_keys(ring(keys)))).await;
    let params = second_round(&replica(&['a']).await).await;
    replica(&['b', 'a']).await.request_once("tools/call", params.clone()).await.unwrap();
    replica(&['b']).await.request_once("tools/call", params).await.unwrap_err();

    let hasty =
        asker(&endpoint(interactive().limits(|limits| limits.question_time = Duration::ZERO)))
            .await;
    assert_has(
        hasty.request_once("tools/call", second_round(&hasty).await).await.unwrap_err().message(),
        "expired",
    );
}

#[tokio::test]
async fn a_changed_question_is_asked_again_and_a_swallowed_error_still_asks() {
    let tool = Tool::new("t", async |ask: Ask, runs: State<AtomicU32>| {
        let files = runs.fetch_add(1, SeqCst).min(1);
        let first_run = ask.memo("run", async { Ok(files) }).await.unwrap_or(99);
        let answer = ask
            .form::<Word>("sure", &format!("Delete {files} files?"))
            .await
            .and_then(Answer::accepted);
        format!("{first_run} {}", answer.map_or("swallowed".into(), |answer| answer.word))
    });
    let client =
        Client::in_process(Server::new("s").state(AtomicU32::new(0)).tool(tool.read_only()));
    let client = client
        .revision(MODERN)
        .answers([accept("about none"), accept("about one")])
        .connect()
        .await
        .unwrap();
    assert_eq!(client.expect_text("t", json!({})).await, "0 about one");
}

#[tokio::test(start_paused = true)]
async fn the_deadline_stands_still_for_an_answer_and_then_runs_again() {
    let tool = Tool::new("t", async |ask: Ask| -> Result {
        ask.roots("r").await?;
        std::future::pending().await
    });
    let server = endpoint(Server::new("s").tool(tool.timeout(Duration::from_secs(2))));
    let session = Client::at(server)
        .revision(LEGACY)
        .answers([])
        .connect()
        .await
        .unwrap()
        .endpoint()
        .unwrap();
    let mut reply = session.post(call(1, "t", json!({}))).await.unwrap();
    let question = reply.message().await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_mins(10)).await;
    let answered = tokio::time::Instant::now();
    session
        .post(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "roots": [] } }))
        .await
        .unwrap();
    assert_has(text_of(&reply.response().await.unwrap()), "deadline");
    assert_eq!(answered.elapsed().as_secs_f32().round(), 2.0);
}

#[tokio::test]
async fn a_form_keeps_to_what_the_clients_revision_can_show() {
    let show = |Args(field): Args<Value>, ask: Ask| async move {
        let schema = json!({ "type": "object", "properties": { "field": field } });
        ask.form_with_schema("form", "Well?", schema).await.map(|_| "answered")
    };
    let server = endpoint(Server::new("s").tool(Tool::new("show", show)));
    let uuid = json!({ "name": "show", "arguments": { "type": "string", "format": "uuid" } });
    let asked = asker(&server).await.request_once("tools/call", uuid).await.unwrap();
    let fields = &asked["inputRequests"]["form"]["params"]["requestedSchema"]["properties"];
    assert_eq!(fields["field"], json!({ "type": "string" }));

    let older = Client::at(server).revision(Revision::V2025_06_18).answers([]);
    let older = older.connect().await.unwrap();
    for (field, why) in [
        (json!({ "type": "array", "items": { "enum": ["a"] } }), "revision cannot show"),
        (json!({ "oneOf": [{ "type": "object" }] }), "must be a struct"),
    ] {
        assert_has(older.call("show", field).await.unwrap_err().message(), why);
    }
}

#[tokio::test]
async fn the_question_of_a_cancelled_call_is_withdrawn() {
    let server = Process::spawn(&mut fixture(&["interactive"])).unwrap();
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    server.send(request(1, "initialize", hello));
    server.send(call(2, "interview", json!({})));
    let sent = async |method| server.receive_where(|sent| sent["method"] == method).await.unwrap();
    let question = sent("elicitation/create").await;
    server.send(cancel(2));
    assert_eq!(sent("notifications/cancelled").await["params"]["requestId"], question["id"]);
}
