//! Which media type a body is sent as, and which is asked for.

use crate::support::*;

fn content_type(request: &Request) -> &str {
    request.headers["content-type"].to_str().unwrap().split("; boundary").next().unwrap()
}

#[tokio::test]
async fn a_patch_goes_as_the_type_that_suits_it() {
    let types =
        ["apply-patch+yaml", "json-patch+json", "merge-patch+json", "strategic-merge-patch+json"];
    let content =
        Value::from_iter(types.map(|name| {
            (format!("application/{name}"), json!({ "schema": { "type": "object" } }))
        }));
    let patch =
        json!({ "operationId": "op", "requestBody": { "required": true, "content": content } });
    let served = Served::new(document(json!({ "/pod": { "patch": patch } }))).await;
    let (object, steps) =
        (json!({ "spec": { "a": null } }), json!([{ "op": "replace", "path": "/a", "value": 1 }]));
    for (body, named, expected) in [
        (&object, None, "strategic-merge-patch+json"),
        (&steps, None, "json-patch+json"),
        (&object, Some("application/merge-patch+json"), "merge-patch+json"),
        (&object, Some("application/apply-patch+yaml"), "apply-patch+yaml"),
    ] {
        let mut arguments = json!({ "body": body });
        if let Some(named) = named {
            arguments["_content_type"] = json!(named);
        }
        let sent = served.send(arguments).await;
        assert_eq!(
            (content_type(&sent), &sent.body_json::<Value>().unwrap()),
            (&*format!("application/{expected}"), body)
        );
    }
    assert_has(&served.schema().await["properties"]["body"].to_string(), "JSON Patch");
    assert_has(
        &served.refusal(json!({ "body": object, "_content_type": "text/csv" })).await,
        "merge-patch+json",
    );
    served.refusal(json!({ "body": object, "_content_type": "application/json-patch+json" })).await;
}

#[tokio::test]
async fn a_file_makes_the_body_multipart() {
    let media = json!({ "schema": { "properties": { "file": { "type": "string", "format": "binary" }, "asset": { "type": "integer" } } } });
    let content = json!({ "application/json": media, "application/x-www-form-urlencoded": media, "multipart/form-data": media });
    let served = Served::new(document(json!({ "/invoices": { "post": { "operationId": "op", "requestBody": { "content": content } } } }))).await;
    assert!(served.schema().await["properties"]["file"]["properties"]["base64"].is_object());
    let upload = served.send(json!({ "file": { "text": "hi" }, "asset": 1 })).await;
    assert_eq!(content_type(&upload), "multipart/form-data");
    assert_has(&String::from_utf8_lossy(&upload.body), "filename=\"file\"");
    assert_eq!(content_type(&served.send(json!({ "asset": 1 })).await), "application/json");
    assert_has(&served.refusal(json!({ "file": { "text": "hi" }, "asset": "x" })).await, "`asset`");
}

#[tokio::test]
async fn an_int_or_string_takes_both_as_they_are() {
    let port = json!({ "type": "string", "format": "int-or-string" });
    let served = Served::new(posting(
        "application/json",
        json!({ "schema": { "properties": { "port": port } } }),
    ))
    .await;
    for port in [json!({ "port": 8080 }), json!({ "port": "http" })] {
        assert_eq!(served.body(port.clone()).await, port);
    }
}

#[tokio::test]
async fn a_versioned_media_type_is_sent() {
    const VERSIONED: &str = "application/vnd.notes.v2+json";
    let header =
        |name, schema| json!({ "in": "header", "name": name, "required": true, "schema": schema });
    let mut fixed = posting("application/json", json!({ "schema": { "properties": { "a": {} } } }));
    fixed["paths"]["/notes"]["parameters"] = json!([
        header("Accept", json!({ "enum": [VERSIONED] })),
        header("Content-Type", json!({ "default": VERSIONED }))
    ]);
    let sent = Served::new(fixed).await.send(json!({ "a": 1 })).await;
    assert_eq!([&sent.headers["accept"], &sent.headers["content-type"]], [VERSIONED; 2]);

    let open =
        Served::new(getting("/notes", json!([header("Accept", json!({ "type": "string" }))])))
            .await;
    assert_eq!(open.send(json!({ "Accept": VERSIONED })).await.headers["accept"], VERSIONED);

    let mut by_reply = getting("/notes", json!([]));
    by_reply["paths"]["/notes"]["get"]["responses"] =
        json!({ "200": { "content": { VERSIONED: {} } } });
    assert_eq!(
        Served::new(by_reply).await.send(json!({})).await.headers["accept"],
        format!("{VERSIONED}, */*;q=0.8")
    );
}
