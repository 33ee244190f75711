//! A fixed argument holds wherever a schema declares it.

use super::rig::*;
use sluicegate_test::MockUpstream;

fn owned() -> Value {
    let text = json!({ "type": "string" });
    json!({ "type": "object", "properties": { "owner": text, "title": text }, "required": ["owner"] })
}

#[tokio::test]
async fn in_a_body_that_is_given_whole_and_under_any_media_type() {
    let mut open = owned();
    open["additionalProperties"] = true.into();
    let union = json!({ "oneOf": [owned(), { "type": "array", "items": owned() }] });
    let plain = json!({ "type": "object", "properties": { "title": { "type": "string" } } });
    let post = |name, content| json!({ "post": { "operationId": name, "requestBody": { "content": content } } });
    let as_json = |schema: &Value| json!({ "application/json": { "schema": schema }, "application/xml": { "schema": schema } });
    let paths = json!({
        "/open": post("open", as_json(&open)),
        "/patch": { "patch": { "operationId": "patch", "requestBody": { "content": {
            "application/json": { "schema": open },
            "application/json-patch+json": { "schema": { "type": "array", "items": { "type": "object" } } },
        } } } },
        "/union": post("union", as_json(&union)),
        "/second": post("second", json!({ "application/json": { "schema": plain }, "application/vnd.x+json": { "schema": owned() } })),
    });
    let description =
        json!({ "openapi": "3.0.0", "info": { "title": "A", "version": "1" }, "paths": paths });
    let folder = Folder::with(&[("api.json", description.to_string().as_bytes())]);
    let api = MockUpstream::answering(200, json!({})).await;
    let gateway = Gateway::of(&format!(
        "writable = true\n[sources.a]\nopenapi = {:?}\nbase_url = {:?}\nfixed.owner = 'acme'",
        folder.path("api.json"),
        api.url()
    ))
    .await;
    let client = gateway.client(NEW).await;
    eventually(async || tool_names(&client).await.contains(&"a_open".into())).await;
    for tool in client.tools().await.unwrap() {
        assert!(!tool.json().to_string().contains("owner"), "{}", tool.json());
    }

    let other = json!({ "owner": "other" });
    for (tool, arguments) in [
        ("a_open", json!({ "body": other })),
        ("a_open", json!({ "body": { "OWNER": "other" } })),
        ("a_open", json!({ "body": other.to_string() })),
        ("a_open", json!({ "body": "<owner>other</owner>", "_content_type": "application/xml" })),
        (
            "a_patch",
            json!({ "body": [{ "op": "replace", "path": "/owner", "value": "other" }], "_content_type": "application/json-patch+json" }),
        ),
        ("a_union", json!({ "body": other })),
        ("a_union", json!({ "body": [{}, other] })),
        ("a_second", json!({ "owner": "other", "_content_type": "application/vnd.x+json" })),
    ] {
        assert!(client.call(tool, &arguments).await.unwrap().is_error, "{tool} {arguments}");
    }
    assert!(api.received().await.is_empty());

    text(&client, "a_open", json!({ "body": { "more": 1 } })).await;
    text(&client, "a_union", json!({ "body": [{ "title": "Hi" }] })).await;
    let bodies = api.received().await.into_iter().map(|sent| sent.body_json::<Value>().unwrap());
    assert_eq!(
        Value::from_iter(bodies),
        json!([{ "owner": "acme", "more": 1 }, [{ "owner": "acme", "title": "Hi" }]])
    );
}

#[tokio::test]
async fn in_a_tool_whose_schema_refers_to_its_arguments_or_combines_them() {
    let server = older_server(|message, _| {
        if message["method"] != "tools/list" {
            let sent = message["params"]["arguments"].to_string();
            return Ok(json!({ "content": [{ "type": "text", "text": sent }] }).to_string());
        }
        let (mut referring, mut combining) = (reading_tool("referring"), reading_tool("combining"));
        referring["inputSchema"] =
            json!({ "type": "object", "$ref": "#/$defs/A", "$defs": { "A": owned() } });
        combining["inputSchema"]["allOf"] = json!([owned()]);
        Ok(json!({ "tools": [referring, combining] }).to_string())
    })
    .await;
    let gateway =
        Gateway::of(&format!("[sources.s]\nurl = {:?}\nfixed.owner = 'acme'", server.url())).await;
    let client = gateway.client(NEW).await;
    let tools = client.tools().await.unwrap();
    assert_eq!(tools.len(), 2);
    for tool in tools {
        assert!(!tool.json().to_string().contains("owner"), "{}", tool.json());
        assert_eq!(
            text(&client, tool.name(), json!({ "title": "Hi" })).await,
            r#"{"owner":"acme","title":"Hi"}"#
        );
        for arguments in [json!({ "owner": "other" }), json!({ "Title": "unlisted" })] {
            assert!(client.call(tool.name(), arguments).await.unwrap().is_error);
        }
    }
}
