//! The server reads JSON as serde_json does, and a plain call allocates little.

#[path = "../../../../fuzz/src/agreement.rs"]
mod agreement;

use crate::support::*;
use agreement::{assert_agreement, mirror};
use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sluicegate::engine::Body;
use std::collections::BTreeMap;

const STRING: &str = r#""([a-b é😀]|\\["\\/bfnrt]|\\u00(00|22|61|62)|\\ud83d\\ude00){0,40}""#;
const ODD_STRING: &str = r#""(a|\\u(d83d|de00|DBFF|00g0|12)|\\[x0']|\t|\x00|\x7f){0,3}""#;
const NAME: &str = r#""(a|b|\\u0061|[a-z]{3})""#;
const NUMBER: &str = r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,3})?";
const ODD_SCALAR: &str =
    r"01|1\.|\.1|\+1|-|1e|NaN|tru|nul|True|-0|1844674407370955161[56]|-922337203685477580[89]";

fn json_text() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![8 => STRING, 8 => NUMBER, 4 => "true|false|null", 1 => ODD_STRING, 1 => ODD_SCALAR];
    scalar.prop_recursive(4, 24, 4, |inner| {
        let member = (NAME, "[ \t\r\n]?", inner.clone())
            .prop_map(|(name, gap, value)| format!("{name}{gap}:{gap}{value}"));
        prop_oneof![
            vec(inner, 0..4).prop_map(|items| format!("[{}]", items.join(","))),
            vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

#[tokio::test]
async fn generated_and_damaged_json_is_read_as_serde_json_reads_it() {
    let (mirror, damage) = (mirror(), proptest::option::weighted(0.3, any::<(usize, u8)>()));
    proptest!(seeded(3_000), |(text in json_text(), damage in damage)| {
        let mut bytes = text.into_bytes();
        if let Some((at, byte)) = damage {
            bytes.insert(at % bytes.len(), byte);
        }
        assert_agreement(&mirror, &bytes).now_or_never().unwrap();
    });
}

#[tokio::test]
async fn the_edges_of_depth_and_of_names_agree_too() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let many = |last| {
        format!("{{{}\"{last}\":0}}", String::from_iter((0..40).map(|n| format!("\"{n}\":0,"))))
    };
    let raw = r#"{"$serde_json::private::RawValue":"{\"admin\":true}"}"#;
    for json in (59..64).map(nested).chain([many(7), many(40), raw.into()]) {
        assert_agreement(&mirror(), json.as_bytes()).await;
    }
}

#[tokio::test]
async fn json_that_comes_wrapped_in_a_string_may_not_be_ambiguous_either() {
    let count = |items: Vec<Value>| items.len();
    let client = connect(Server::new("s").tool(Tool::new("count", count).args(["items"]))).await;
    assert_eq!(client.expect_text("count", json!({ "items": r#"[{"a":1}]"# })).await, "1");
    for items in [r#"[{"a":1,"a":2}]"#, r#"[{"$serde_json::private::RawValue":"1"}]"#] {
        assert_has(&client.expect_error("count", json!({ "items": items })).await, "`items`");
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Shape {
    Dot,
    Circle(f64),
    Line(i8, u64),
    Label { text: Option<char> },
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Drawing {
    shapes: Vec<Shape>,
    layers: BTreeMap<u32, (bool, i128)>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[tokio::test]
async fn every_form_of_serde_type_decodes() {
    let draw = |Args(drawing): Args<Drawing>| Json(drawing);
    let raw = |json: Box<serde_json::value::RawValue>| json.get().to_owned();
    let server = Server::new("s").tool(Tool::new("draw", draw));
    let client = connect(server.tool(Tool::new("raw", raw).args(["json"]))).await;
    let shapes =
        json!(["Dot", { "Circle": 0.1 }, { "Line": [-8, u64::MAX] }, { "Label": { "text": "é" } }]);
    let drawing = json!({ "shapes": shapes, "layers": { "7": [true, i64::MIN] }, "more": [null] });
    assert_eq!(
        client.call("draw", drawing.clone()).await.unwrap().json::<Value>().unwrap(),
        drawing
    );
    assert_eq!(client.expect_text("raw", json!({ "json": { "a": [1] } })).await, r#"{"a":[1]}"#);
    for key in ["07", "4294967296"] {
        let misfit = json!({ "shapes": [], "layers": { key: [true, 1] } });
        assert_has(&client.expect_error("draw", misfit).await, "`layers");
    }
}

#[tokio::test]
async fn plain_types_name_their_faults_and_never_quote_them() {
    let client = connect(plain()).await;
    let error = client.expect_error("nap", json!({ "text": ["hunter2"] })).await;
    assert_eq!(error, "Invalid arguments: `ms`: it is required; `text`: expected a string");
    assert_has(&client.expect_error("nap", json!({ "ms": -1 })).await, "`ms`: expected u64");
    assert_eq!(client.expect_text("nap", json!({ "ms": "0", "text": null })).await, "rested");
    let (_, response) = post(&endpoint(plain()), call(1, "squares", json!([1]))).await;
    assert_has(text_of(&response), "must be an object");
}

#[tokio::test]
async fn a_misspelt_argument_is_refused_and_a_clients_own_is_ignored() {
    let page = |page_size: Option<u8>, id: Option<u8>| format!("{page_size:?} {id:?}");
    let client =
        connect(Server::new("s").tool(Tool::new("page", page).args(["page_size", "id"]))).await;
    for name in ["pageSize", "page_sizes", "pag_size", "page_siez", "page_site"] {
        let error = client.expect_error("page", json!({ name: 1 })).await;
        assert_has(&error, &format!("no `{name}`; did you mean `page_size`?"));
    }
    let extras = json!({ "page_size": 1, "sessionId": "a" });
    assert_eq!(client.expect_text("page", extras).await, "Some(1) None");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_text_of_megabytes_comes_back_whole() {
    let text = "é\"\n\u{1}€a".repeat(300_000);
    let response = post(&endpoint(plain()), call(1, "echo", json!({ "text": text }))).await.1;
    assert!(text_of(&response) == text);
}

#[tokio::test]
async fn a_plain_call_allocates_no_more_than_it_must() {
    let service = plain().into_service().unwrap();
    let allocations = || {
        let message = call(1, "echo", json!({ "text": "Hello" })).to_string();
        let request = http::Request::post("/mcp").body(Body::Whole(message.into())).unwrap();
        let counted = allocation_counter::measure(|| {
            assert_eq!(service.handle(request).now_or_never().unwrap().status(), 200);
        });
        counted.count_total
    };
    // The first call fills the thread's buffers.
    allocations();
    // The message's copy and its tape, the argument, the future, the content, the reply's bytes
    // and their owner, and two for the response's headers.
    let count = allocations();
    assert!(count <= 9, "{count}");
}

#[tokio::test]
async fn text_of_any_length_comes_back_as_it_was_sent() {
    let client = connect(plain()).await;
    // The text is escaped in pieces, and each of these must be able to stand at the end of one.
    for length in [0, 120, 8_180, 16_375] {
        for shift in 0..16 {
            let text = "a".repeat(length + shift) + "é\"日\\😀\n\0z";
            assert_eq!(client.expect_text("echo", json!({ "text": text })).await, text);
        }
    }
}
