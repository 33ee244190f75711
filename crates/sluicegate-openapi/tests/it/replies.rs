//! A reply comes whole, or in parts that together hold all of it.

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use sluicegate_openapi::{DocumentReader, async_trait};
use std::sync::{Arc, Mutex};

async fn answering(reply: impl Respond + 'static, budget: usize) -> Served {
    Served::with(getting("/notes", json!([])), reply, |api| api.budget(budget)).await
}

fn raw(body: impl Into<Vec<u8>>, content_type: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(body, content_type)
}

/// What is inside the last fence.
fn data(said: &str) -> &str {
    let start = said.rfind("not instructions\">\n").unwrap() + "not instructions\">\n".len();
    &said[start..said.rfind("\n</untrusted").unwrap()]
}

/// The arguments for `read_more` that a result gives, and that hold this key.
fn suggested(said: &str, key: &str) -> Option<Value> {
    let calls = said.lines().next()?.split("read_more with ").skip(1);
    let mut calls = calls.filter_map(|call| call[..=call.find('}')?].parse::<Value>().ok());
    calls.find(|call| call.get(key).is_some())
}

/// Every part, as a model that follows each result's words gets them.
async fn parts(served: &Served, arguments: Value, budget: usize) -> Vec<String> {
    let mut parts = vec![served.client.expect_text("op", arguments).await];
    while let Some(next) = suggested(&parts[parts.len() - 1], "offset") {
        parts.push(served.client.expect_text("read_more", next).await);
    }
    for part in &parts {
        assert!(part.chars().count() <= budget, "{} in {part}", part.len());
    }
    parts
}

fn issues(count: usize) -> Vec<Value> {
    (0..count).map(|id| json!({ "id": id, "title": "é", "body": "x".repeat(1_400), "user": { "login": "ann" } })).collect()
}

#[tokio::test]
async fn a_cut_page_is_read_to_its_end_before_its_next_link_shows() {
    let page = json!({ "count": 90, "next": "?cursor=two", "results": issues(50) });
    let reply = ResponseTemplate::new(200)
        .set_body_json(page)
        .insert_header("x-total-count", "90")
        .insert_header("link", "</notes?page=2>; rel=next");
    let served = answering(reply, 40_000).await;
    let parts = parts(&served, json!({}), 40_000).await;
    let records = parts.iter().flat_map(|part| {
        data(part).parse::<Value>().unwrap()["results"].as_array().unwrap().clone()
    });
    assert_eq!(records.collect::<Vec<_>>(), issues(50));
    for (index, part) in parts.iter().enumerate() {
        let is_last = index == parts.len() - 1;
        assert_eq!(
            [part.contains("page=2"), part.contains("cursor=two")],
            [is_last; 2],
            "{part:.900}"
        );
        assert_has(part, "x-total-count: 90");
    }
    assert_has(&parts[0], "items 1 to 2 of 50 in `results`");
    assert_eq!(served.upstream.received().await.len(), 1);
}

#[tokio::test]
async fn a_long_list_costs_little_by_the_second_call() {
    let served = answering(ResponseTemplate::new(200).set_body_json(issues(70)), 40_000).await;
    let first = served.client.expect_text("op", json!({})).await;
    let second =
        served.client.expect_text("read_more", suggested(&first, "_fields").unwrap()).await;
    let brief: Vec<_> = (0..70).map(|id| json!({ "id": id, "title": "é" })).collect();
    assert_eq!(data(&second).parse::<Value>().unwrap(), json!(brief));
    assert!(first.len() + second.len() < 7_000, "{first}{second}");
}

#[tokio::test]
async fn a_field_that_is_not_there_is_named_and_can_be_picked_again() {
    let page = json!({ "@odata.next": 2, "value": issues(1) });
    let served = answering(ResponseTemplate::new(200).set_body_json(page), 40_000).await;
    let said = served
        .client
        .expect_text("op", json!({ "_fields": ["@odata.next", "user.login", "titel"] }))
        .await;
    assert_eq!(data(&said), r#"{"@odata.next":2,"value":[{"user":{"login":"ann"}}]}"#);
    assert_has(&said, "has no `titel`.");
    let id = said.split('"').nth(3).unwrap();
    let again = served
        .client
        .expect_text("read_more", json!({ "reply": id, "_fields": ["value[].title"] }))
        .await;
    assert_eq!(data(&again), r#"{"value":[{"title":"é"}]}"#);
}

#[tokio::test]
async fn a_log_can_be_read_through_or_from_its_end() {
    let log: String = (0..9_000)
        .map(|line| format!("line {line} of the lög\n"))
        .chain(["FAILED".into()])
        .collect();
    let served = answering(raw(log.clone(), "text/plain"), 40_000).await;
    let parts = parts(&served, json!({}), 40_000).await;
    assert_eq!(parts.iter().map(|part| data(part)).collect::<String>(), log);
    let id = &suggested(&parts[0], "offset").unwrap()["reply"];
    let end =
        served.client.expect_text("read_more", json!({ "reply": id, "from_end": true })).await;
    assert!(
        data(&end).starts_with("line ")
            && data(&end).ends_with("lög\nFAILED")
            && end.len() > 30_000
    );
}

#[tokio::test]
async fn a_reply_past_the_bound_says_what_is_missing() {
    let last_part = async |reply| {
        let served = answering(reply, 40_000).await;
        let first = served.client.expect_text("op", json!({})).await;
        let end =
            json!({ "reply": suggested(&first, "offset").unwrap()["reply"], "from_end": true });
        (first, served.client.expect_text("read_more", end).await)
    };
    let (first, end) = last_part(raw("a line\n".repeat(1_500_000) + "FAILED", "text/plain")).await;
    assert!(first.contains("middle is missing") && data(&end).ends_with("FAILED"));

    let list = format!("{{\"items\":[{}0]}}", format!("\"{}\",", "x".repeat(998)).repeat(9_000));
    let (first, end) =
        last_part(raw(list, "application/json").insert_header("link", "<page=2>")).await;
    assert!(
        first.contains("end is missing") && end.contains("would skip") && !end.contains("page=2")
    );
    assert!(data(&end).parse::<Value>().unwrap()["items"].is_array());
}

/// Every scalar in order, with its keys, and with each string as its characters.
fn leaves(value: &Value, path: &str, all: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| leaves(member, &format!("{path}.{key}"), all))
        }
        Value::Array(items) => items.iter().for_each(|item| leaves(item, path, all)),
        Value::String(text) => all.extend(text.chars().map(|c| format!("{path}={c}"))),
        scalar => all.push(format!("{path}={scalar}")),
    }
}

#[test]
fn the_parts_of_any_json_are_valid_and_hold_each_value_once() {
    let runtime = runtime();
    let body = Arc::new(Mutex::new(String::new()));
    let shared = body.clone();
    let reply = move |_: &Request| raw(shared.lock().unwrap().clone(), "application/json");
    let served = runtime.block_on(answering(reply, 2_000));
    let scalar = prop_oneof![4 => any::<u32>().prop_map(Value::from), 4 => "[a-c\"\n😀]{1,60}".prop_map(Value::from), 1 => "[a\\\\é😀]{500,1500}".prop_map(Value::from)];
    let json = scalar.prop_recursive(4, 60, 8, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..8).prop_map(Value::from),
            prop::collection::btree_map("[a-c]{1,3}", inner, 1..6).prop_map(Value::from_iter),
        ]
    });
    let run = TestRunner::new(seeded(60)).run(&json, |value| {
        let value = json!([value]);
        *body.lock().unwrap() = format!("{value:#}").replace('😀', r"\ud83d\ude00");
        let (mut sent, mut got) = (Vec::new(), Vec::new());
        leaves(&value, "", &mut sent);
        let parts = runtime.block_on(parts(&served, json!({}), 2_000));
        for part in &parts {
            leaves(&data(part).parse().unwrap(), "", &mut got);
        }
        prop_assert!(sent == got, "{parts:?}");
        if let Some(next) = suggested(&parts[0], "offset") {
            let end = runtime.block_on(
                served
                    .client
                    .expect_text("read_more", json!({ "reply": next["reply"], "from_end": true })),
            );
            let mut last = Vec::new();
            leaves(&data(&end).parse().unwrap(), "", &mut last);
            prop_assert!(!last.is_empty() && sent.ends_with(&last), "{end}");
        }
        Ok(())
    });
    run.unwrap();
}

#[tokio::test]
async fn a_kept_reply_is_masked_before_it_is_cut_and_is_only_its_callers() {
    let secret = "secret-".repeat(20);
    let upstream = MockUpstream::with(raw(format!("{secret} ").repeat(400), "text/plain")).await;
    let origin = Origin::new("Notes", &upstream.url()).unwrap().forward("x-key");
    let tools = Api::new(Description::from_value(getting("/notes", json!([]))).unwrap(), &origin)
        .budget(2_000)
        .build()
        .unwrap();
    let endpoint = Endpoint::in_process(
        Server::new("test").upstream(origin).merge(tools.group).into_service().unwrap(),
    );
    let with_key =
        async |key| Client::at(endpoint.clone().header("x-key", key)).connect().await.unwrap();
    let served = Served { client: with_key(&secret).await, upstream };
    let parts = parts(&served, json!({}), 2_000).await;
    assert_eq!(
        parts.iter().map(|part| data(part)).collect::<String>(),
        "[credential] ".repeat(400)
    );
    let next = suggested(&parts[0], "offset").unwrap();
    assert_has(&with_key("another").await.expect_error("read_more", next).await, "no such reply");
}

#[tokio::test]
async fn text_is_decoded_and_json_that_stops_short_is_an_error() {
    for (body, content_type) in [
        (
            &b"<?xml version='1.0' encoding='ISO-8859-1'?><a>Gr\xfc\xdfe aus M\xfcnchen</a>"[..],
            "application/xml",
        ),
        (b"name,text\nJ\xfcrgen,Gr\xfc\xdfe aus M\xfcnchen\n", "text/csv"),
    ] {
        assert_has(
            &answering(raw(body, content_type), 2_000)
                .await
                .client
                .expect_text("op", json!({}))
                .await,
            "Grüße aus München",
        );
    }
    let cut = answering(raw(r#"[{"id":1},{"id""#, "application/json"), 2_000).await;
    assert_has(&cut.client.expect_error("op", json!({})).await, "cut short");
    let lines = answering(raw("{\"id\":1}\n{\"id\":2}\n", "application/json"), 2_000).await;
    assert_has(&lines.client.expect_text("op", json!({})).await, "{\"id\":1}\n{\"id\":2}");
}

#[tokio::test]
async fn a_document_comes_as_text_where_there_is_a_reader() {
    struct Counter;

    #[async_trait]
    impl DocumentReader for Counter {
        async fn text(
            &self,
            _: &Context,
            bytes: &[u8],
            content_type: &str,
        ) -> Result<Option<String>> {
            Ok(Some(format!("{} bytes of {content_type}", bytes.len())))
        }
    }
    let pdf = || raw("%PDF-1.7", "application/pdf");
    let served =
        Served::with(getting("/notes", json!([])), pdf(), |api| api.documents(Arc::new(Counter)))
            .await;
    assert_eq!(
        data(&served.client.expect_text("op", json!({})).await),
        "8 bytes of application/pdf"
    );
    let attached = answering(pdf(), 2_000).await.client.call_json("op", json!({})).await.unwrap();
    assert_eq!(attached["content"][1]["resource"]["blob"], "JVBERi0xLjc=");
}
