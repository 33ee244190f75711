//! Request bodies and their schemas, as the specifications describe them.

use crate::support::*;

const MULTIPART: &str = "multipart/form-data";

async fn taking(version: &str, schema: Value, schemas: Value) -> Served {
    let mut document = posting("application/json", json!({ "schema": schema }));
    (document["openapi"], document["components"]) = (json!(version), json!({ "schemas": schemas }));
    Served::new(document).await
}

async fn body_text(document: Value, arguments: Value) -> String {
    String::from_utf8(Served::new(document).await.send(arguments).await.body).unwrap()
}

async fn accepts(served: &Served, arguments: Value) -> bool {
    !served.client.call("op", arguments).await.unwrap().is_error
}

#[tokio::test]
async fn a_form_field_follows_its_encoding() {
    let schema = json!({ "properties": { "a": { "type": "object" } } });
    for (encoding, expected) in [
        (json!({}), "a=%7B%22k%22:%22%2F%22%7D"),
        (json!({ "explode": true, "contentType": "application/json" }), "k=%2F"),
        (json!({ "explode": false, "allowReserved": true }), "a=k,/"),
    ] {
        let form = posting(
            "application/x-www-form-urlencoded",
            json!({ "schema": schema, "encoding": { "a": encoding } }),
        );
        assert_eq!(body_text(form, json!({ "a": { "k": "/" } })).await, expected);
    }
    let parts = posting(
        MULTIPART,
        json!({ "schema": schema, "encoding": { "a": { "style": "deepObject" } } }),
    );
    assert_has(&body_text(parts, json!({ "a": { "k": "/" } })).await, "name=\"a[k]\"\r\n\r\n/\r\n");
}

#[tokio::test]
async fn the_schema_says_which_parts_are_files() {
    let properties = json!({
        "marked": { "type": "string", "format": "binary" },
        "typed": { "contentMediaType": "image/png" },
        "blank": { "type": "array", "items": {} },
        "record": { "type": "object" },
    });
    let mut document = posting(MULTIPART, json!({ "schema": { "properties": properties } }));
    document["openapi"] = json!("3.1.0");
    assert_has(
        &body_text(document.clone(), json!({ "blank": ["a"] })).await,
        "\"blank\"\r\n\r\na\r\n",
    );
    let file = json!({ "text": "hi" });
    let sent = body_text(
        document,
        json!({ "marked": file, "typed": file, "blank": [file], "record": { "filename": "a" } }),
    )
    .await;
    assert_eq!(sent.matches("application/octet-stream\r\n\r\nhi\r\n").count(), 3, "{sent}");
    assert_has(&sent, "application/json\r\n\r\n{\"filename\":\"a\"}");

    let in_json = posting("application/json", json!({ "schema": { "properties": properties } }));
    assert_eq!(body_text(in_json, json!({ "marked": "raw" })).await, r#"{"marked":"raw"}"#);
}

#[tokio::test]
async fn the_plainest_media_type_is_sent_and_never_a_wildcard() {
    for (offers, body, expected) in [
        (
            json!({ "application/hal+json": {}, "application/json": {} }),
            json!({}),
            "application/json",
        ),
        (json!({ "*/*": {}, "text/csv": {} }), json!("a"), "text/csv"),
        (json!({ "text/*": {} }), json!("a"), "text/plain"),
        (json!({ "image/*": {} }), json!({ "text": "a", "filename": "a.png" }), "image/png"),
    ] {
        let post = json!({ "operationId": "op", "requestBody": { "content": offers } });
        let sent = Served::new(document(json!({ "/notes": { "post": post } })))
            .await
            .send(json!({ "body": body }))
            .await;
        assert_eq!(sent.headers["content-type"], expected);
    }
}

#[tokio::test]
async fn an_optional_body_is_left_out_or_complete() {
    let serve = async |is_required: Value, schema: &Value| {
        let mut document = posting("application/json", json!({ "schema": schema }));
        document["paths"]["/notes"]["post"]["requestBody"]["required"] = is_required;
        Served::new(document).await
    };
    let record = json!({ "required": ["a"], "properties": { "a": {}, "b": {} } });
    let optional = serve(json!(false), &record).await;
    assert!(optional.send(json!({})).await.body.is_empty());
    assert_has(&optional.client.expect_error("op", json!({ "b": 1 })).await, "`a` is required");
    assert_eq!(serve(Value::Null, &record).await.schema().await["required"], json!(["a"]));

    let free = serve(json!(true), &json!({ "type": "object", "properties": {} })).await;
    assert_eq!(free.send(json!({ "body": { "any": 1 } })).await.body, br#"{"any":1}"#);
    assert_eq!(free.send(json!({})).await.body, b"{}");
}

#[tokio::test]
async fn keywords_beside_a_reference_count_from_version_3_1() {
    let schemas = json!({ "Short": { "$ref": "#/components/schemas/Text", "maxLength": 1 }, "Text": { "type": "string" } });
    let schema = json!({ "properties": { "a": { "$ref": "#/components/schemas/Short" } } });
    for (version, is_accepted) in [("3.0.3", true), ("3.1.0", false)] {
        let served = taking(version, schema.clone(), schemas.clone()).await;
        assert_eq!(accepts(&served, json!({ "a": "long" })).await, is_accepted);
    }
}

#[tokio::test]
async fn every_part_of_an_all_of_speaks_of_a_property() {
    let schemas = json!({ "Id": { "type": "integer", "readOnly": true } });
    let first = json!({ "required": ["id", "at", "secret"], "properties": { "at": {}, "secret": { "writeOnly": true }, "never": false } });
    let second = json!({ "properties": { "id": { "allOf": [{ "$ref": "#/components/schemas/Id" }] }, "at": { "readOnly": true }, "secret": { "type": "string" } } });
    let served = taking("3.1.0", json!({ "allOf": [first, second] }), schemas).await;
    assert_eq!(served.argument_names().await, ["_fields", "secret"]);
    assert_eq!(served.schema().await["properties"]["secret"]["type"], "string");
}

#[tokio::test]
async fn valid_values_arrive_unchanged_and_others_are_refused() {
    let (string, integer) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    for (schema, valid, invalid) in [
        (json!({ "nullable": true, "anyOf": [string] }), json!(null), json!([1])),
        (json!({ "x-nullable": true, "oneOf": [string, integer] }), json!(null), json!([1])),
        (
            json!({ "type": "array", "prefixItems": [integer], "items": string }),
            json!([1, "a"]),
            json!(1),
        ),
        (
            json!({ "type": "object", "patternProperties": { "^n": integer }, "additionalProperties": string }),
            json!({ "n": 1 }),
            json!(1),
        ),
        (json!({ "type": "array", "uniqueItems": true }), json!([1, 2]), json!([1, 1])),
        (json!({ "type": "integer", "multipleOf": 5 }), json!(10), json!(11)),
        (json!({ "type": "object", "minProperties": 1 }), json!({ "n": 1 }), json!({})),
    ] {
        let served = taking("3.1.0", json!({ "properties": { "a": schema } }), json!({})).await;
        assert_eq!(
            served.send(json!({ "a": valid })).await.body_json::<Value>().unwrap(),
            json!({ "a": valid })
        );
        assert!(!accepts(&served, json!({ "a": invalid })).await, "{schema}");
    }
}

#[tokio::test]
async fn same_named_values_keep_their_places() {
    let (string, body) = (
        json!({ "type": "string" }),
        |schema| json!({ "content": { "application/json": { "schema": schema } } }),
    );
    let put = json!({ "operationId": "op", "parameters": [parameter("path", "id", string.clone())], "requestBody": body(json!({ "type": "object", "properties": { "id": string } })) });
    let sent = Served::new(document(json!({ "/notes/{id}": { "put": put } })))
        .await
        .send(json!({ "id": "1", "body_id": "2" }))
        .await;
    assert_eq!(
        (sent.url.path(), sent.body_json::<Value>().unwrap()),
        ("/v2/notes/1", json!({ "id": "2" }))
    );

    let post = json!({ "operationId": "op", "parameters": [parameter("query", "body", string.clone())], "requestBody": body(json!({ "type": "array", "items": string })) });
    let sent = Served::new(document(json!({ "/notes": { "post": post } })))
        .await
        .send(json!({ "body": "q", "request_body": ["a"] }))
        .await;
    assert_eq!((sent.url.query(), &sent.body[..]), (Some("body=q"), &br#"["a"]"#[..]));
}

#[tokio::test]
async fn forms_and_uploads_are_sent_as_curl_would() {
    let schema = json!({ "type": "object", "properties": { "metadata": { "type": "object" } } });
    let form = posting(
        "application/x-www-form-urlencoded",
        json!({ "schema": schema, "encoding": { "metadata": { "style": "deepObject" } } }),
    );
    let sent = Served::new(form).await.send(json!({ "metadata": { "k": "v" } })).await;
    assert_eq!(String::from_utf8_lossy(&sent.body), "metadata%5Bk%5D=v");

    let (binary, file) = (
        json!({ "type": "string", "format": "binary" }),
        json!({ "base64": "AAH/", "filename": "a.bin" }),
    );
    let sent = Served::new(posting("application/octet-stream", json!({ "schema": binary })))
        .await
        .send(json!({ "body": file }))
        .await;
    assert_eq!(sent.body, [0, 1, 255]);
    let multipart = posting(
        "multipart/form-data",
        json!({ "schema": { "type": "object", "properties": { "file": binary } } }),
    );
    let sent = Served::new(multipart).await.send(json!({ "file": file })).await;
    let part = "name=\"file\"; filename=\"a.bin\"\r\nContent-Type: application/octet-stream\r\n\r\n\0\x01\u{fffd}\r\n--";
    assert_has(&String::from_utf8_lossy(&sent.body), part);
}
