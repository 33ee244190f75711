//! A value arrives exactly as it was given, or the caller is told.

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

/// A server whose arguments are given as text, which a `Value` would round.
struct Exact {
    endpoint: Endpoint,
    upstream: MockUpstream,
    mode: Mode,
}

impl Exact {
    async fn new(kind: &str, mode: Mode) -> Self {
        let schema = json!({ "type": kind });
        let parameters =
            ["path", "query", "header"].map(|place| parameter(place, place, schema.clone()));
        let body = json!({ "properties": { "list": { "type": "array", "items": schema } } });
        let put = json!({ "operationId": "op", "parameters": parameters, "requestBody": { "content": { "application/json": { "schema": body } } } });
        let upstream = MockUpstream::with(ResponseTemplate::new(204)).await;
        let origin = Origin::new("Notes", &upstream.url()).unwrap();
        let description =
            Description::from_value(document(json!({ "/{path}": { "put": put } }))).unwrap();
        let tools = Api::new(description, &origin).writable(true).mode(mode).build().unwrap();
        let server = Server::new("test").writable(true).upstream(origin).merge(tools.group);
        Self { endpoint: Endpoint::in_process(server.into_service().unwrap()), upstream, mode }
    }

    async fn assert_sends(&self, given: &str, text: &str, in_json: &str) {
        let arguments =
            format!(r#"{{"path":{given},"query":{given},"header":{given},"list":[{given}]}}"#);
        let params = match self.mode {
            Mode::Each => format!(r#"{{"name":"op","arguments":{arguments}}}"#),
            Mode::Search => {
                format!(r#"{{"name":"write","arguments":{{"name":"op","arguments":{arguments}}}}}"#)
            }
        };
        let message =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let response = self.endpoint.post(message).await.unwrap().response().await.unwrap();
        assert_has(&response.to_string(), "204 No Content");
        let sent = self.upstream.received().await.pop().unwrap();
        assert_eq!(
            [&sent.url.path()[1..], &sent.url.query().unwrap()["query=".len()..]],
            [text; 2]
        );
        assert_eq!(sent.headers["header"], text);
        assert_eq!(String::from_utf8_lossy(&sent.body), format!(r#"{{"list":[{in_json}]}}"#));
    }
}

#[tokio::test]
async fn digits_reach_every_place_as_they_were_given() {
    for mode in [Mode::Each, Mode::Search] {
        for (kind, given, text) in [
            ("integer", "2.1e7", "21000000"),
            ("integer", "40702810000000012345", "40702810000000012345"),
            ("integer", r#""40702810000000012345""#, "40702810000000012345"),
            ("number", r#""1712345678.000200""#, "1712345678.000200"),
        ] {
            Exact::new(kind, mode).await.assert_sends(given, text, text).await;
        }
        Exact::new("string", mode).await.assert_sends("1.10", "1.10", r#""1.10""#).await;
    }
}

#[test]
fn any_number_keeps_its_digits() {
    let runtime = runtime();
    let exact = runtime.block_on(Exact::new("number", Mode::Search));
    let run = TestRunner::new(seeded(100)).run(
        &r"-?[1-9][0-9]{0,24}(\.[0-9]{1,20})?(e-?[1-9])?".boxed(),
        |digits| {
            runtime.block_on(exact.assert_sends(&digits, &digits, &digits));
            Ok(())
        },
    );
    run.unwrap();
}

async fn patching(media_type: &str) -> Served {
    let properties = json!({
        "note": { "type": "string", "nullable": true },
        "state": { "oneOf": [{ "enum": ["new"] }, { "enum": [null] }] },
        "owner": { "type": "string" },
        "size": { "type": "integer" },
        "lid": { "properties": { "a.b": { "type": "string" }, "id": { "type": "integer", "readOnly": true } } },
    });
    let body = json!({ "content": { media_type: { "schema": { "properties": properties } } } });
    let filter = parameter("query", "only", json!({ "type": "integer" }));
    Served::new(document(json!({ "/bin": { "patch": { "operationId": "op", "parameters": [filter], "requestBody": body } } }))).await
}

#[tokio::test]
async fn null_is_shown_where_it_is_allowed_and_named_where_it_is_not_sent() {
    let served = patching("application/json").await;
    let listed = &served.schema().await["properties"];
    assert_eq!(listed["state"], json!({ "type": "string", "enum": ["new"], "nullable": true }));
    assert_eq!(
        (&listed["note"]["nullable"], &listed["owner"]["nullable"]),
        (&json!(true), &Value::Null)
    );

    let nulls = json!({ "note": null, "state": null, "owner": null, "lid": { "a.b": null } });
    let said = served.client.expect_text("op", nulls.clone()).await;
    for part in ["Not sent", "`owner`", "`lid.a.b`", "_null"] {
        assert_has(&said, part);
    }
    assert_eq!(served.body(nulls.clone()).await, json!({ "note": null, "state": null, "lid": {} }));
    let mut insisting = nulls.clone();
    insisting["_null"] = json!(["owner", "lid.a.b"]);
    assert_eq!(served.body(insisting).await, nulls);
    assert_eq!(served.body(json!({ "_null": ["owner"] })).await, json!({ "owner": null }));
    for wrong in [json!({ "_null": ["only"] }), json!({ "_null": ["owner"], "owner": "a" })] {
        assert_has(&served.refusal(wrong).await, "_null");
    }
    assert_eq!(patching("application/merge-patch+json").await.body(nulls.clone()).await, nulls);
}

#[tokio::test]
async fn a_write_loses_no_blank_and_no_unknown_name() {
    let served = patching("application/json").await;
    for (arguments, named) in [
        (json!({ "only": "" }), "`only`"),
        (json!({ "only": null }), "`only`"),
        (json!({ "size": "" }), "`size`"),
        (json!({ "ownr": "a" }), "`owner`"),
        (json!({ "lid": { "colour": "red" } }), "`colour`"),
        (json!({ "lid": r#"{"colour":"red"}"# }), "`colour`"),
    ] {
        assert_has(&served.refusal(arguments).await, named);
    }
    assert_eq!(served.body(json!({ "lid": { "id": 1 } })).await, json!({ "lid": { "id": 1 } }));
}

#[tokio::test]
async fn a_value_is_checked_at_any_depth_and_keeps_its_order() {
    let mut document = posting("application/json", json!({ "schema": schema_ref("Part") }));
    let properties = json!({ "parts": { "type": "array", "items": schema_ref("Part") }, "count": { "type": "integer" }, "sort": { "type": "object" } });
    document["components"] = json!({ "schemas": { "Part": { "properties": properties } } });
    let served = Served::new(document).await;
    let nested = |leaf: Value| (0..14).fold(leaf, |inner, _| json!({ "parts": [inner] }));
    assert_eq!(served.body(nested(json!({ "count": "7" }))).await, nested(json!({ "count": 7 })));
    assert_has(&served.refusal(nested(json!({ "count": "x" }))).await, "integer");
    assert_eq!(
        served.send(json!({ "sort": r#"{"z":1,"a":-1}"# })).await.body,
        br#"{"sort":{"z":1,"a":-1}}"#
    );
}

#[tokio::test]
async fn a_discriminators_subtypes_are_shown_and_sent() {
    let subtype = |own: Value| json!({ "allOf": [schema_ref("Pay"), own] });
    let schemas = json!({
        "Pay": {
            "required": ["kind"],
            "properties": { "kind": { "type": "string" } },
            "discriminator": { "propertyName": "kind", "mapping": { "card": "#/components/schemas/Card" } },
        },
        "Card": subtype(json!({ "required": ["last4"], "properties": { "last4": { "type": "string" } } })),
        "Bank": subtype(json!({ "properties": { "branch": { "type": "string" } } })),
    });
    for is_nested in [false, true] {
        let wrap = |inner: Value| if is_nested { json!({ "pay": inner }) } else { inner };
        let schema = if is_nested {
            json!({ "properties": wrap(schema_ref("Pay")) })
        } else {
            schema_ref("Pay")
        };
        let mut document = posting("application/json", json!({ "schema": schema }));
        document["components"] = json!({ "schemas": schemas });
        let served = Served::new(document).await;
        for shown in ["(when kind is card)", "(when kind is Bank)", "card, Bank"] {
            assert_has(&served.schema().await.to_string(), shown);
        }
        for pay in
            [json!({ "kind": "card", "last4": "0042" }), json!({ "kind": "Bank", "branch": "b" })]
        {
            assert_eq!(served.body(wrap(pay.clone())).await, wrap(pay));
        }
        assert_has(&served.refusal(wrap(json!({ "kind": "card" }))).await, "last4");
        assert_has(&served.refusal(wrap(json!({ "kind": "Bank", "last4": "1" }))).await, "last4");
    }
}

#[tokio::test]
async fn a_cookie_in_the_cookie_style_is_exploded_and_not_escaped() {
    let mut document = getting(
        "/notes",
        json!([{ "in": "cookie", "name": "c", "style": "cookie", "schema": {} }]),
    );
    document["openapi"] = json!("3.2.0");
    let served = Served::new(document).await;
    assert_eq!(
        served.send(json!({ "c": ["a%2C/b", "d=e"] })).await.headers["cookie"],
        "c=a%2C/b; c=d=e"
    );
    assert_has(&served.refusal(json!({ "c": "a; session=b" })).await, "`;`");
}

#[tokio::test]
async fn an_item_that_holds_its_lists_delimiter_is_refused() {
    let served = Served::new(getting(
        "/notes",
        json!([{ "in": "query", "name": "q", "style": "pipeDelimited", "schema": {} }]),
    ))
    .await;
    assert_has(&served.refusal(json!({ "q": ["a|b", "c"] })).await, "joined");
}

#[tokio::test]
async fn an_empty_list_that_cannot_be_written_is_not_lost_in_silence() {
    let schema = json!({ "properties": { "tags": { "type": "array" } } });
    let mut document = posting("application/x-www-form-urlencoded", json!({ "schema": schema }));
    document["paths"]["/notes"]["parameters"] =
        json!([parameter("query", "ids", json!({ "type": "array" }))]);
    let served = Served::new(document).await;
    assert_has(
        &served.client.expect_text("op", json!({ "tags": [] })).await,
        "none was sent for `tags`",
    );
    assert_has(&served.refusal(json!({ "ids": [] })).await, "`ids`");
}

#[tokio::test]
async fn a_name_goes_to_the_field_that_is_spelt_that_way() {
    let schema = json!({ "properties": { "a/b": {}, "a_b": {} } });
    let served = Served::new(posting("application/json", json!({ "schema": schema }))).await;
    assert_eq!(
        served.body(json!({ "a_b": 1, "body_a_b": 2 })).await,
        json!({ "a_b": 1, "a/b": 2 })
    );
}
