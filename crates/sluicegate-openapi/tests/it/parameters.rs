//! Parameters, servers and security, as the specifications describe them.

use crate::support::*;
use sluicegate::upstream::Place;

fn swagger(operation: Value) -> Value {
    json!({ "swagger": "2.0", "paths": { "/notes": operation } })
}

#[tokio::test]
async fn every_style_is_written_as_in_the_specifications_table() {
    let table = [
        ("path", "matrix", false, ";c=x ;c=x,y ;c=B,1,G,2"),
        ("path", "matrix", true, ";c=x ;c=x;c=y ;B=1;G=2"),
        ("path", "label", false, ".x .x,y .B,1,G,2"),
        ("path", "label", true, ".x .x.y .B=1.G=2"),
        ("path", "simple", false, "x x,y B,1,G,2"),
        ("path", "simple", true, "x x,y B=1,G=2"),
        ("query", "form", false, "c=x c=x,y c=B,1,G,2"),
        ("query", "form", true, "c=x c=x&c=y B=1&G=2"),
        ("query", "spaceDelimited", false, "c=x c=x%20y c=B%201%20G%202"),
        ("query", "pipeDelimited", false, "c=x c=x%7Cy c=B%7C1%7CG%7C2"),
        ("query", "deepObject", true, "c=x c%5B0%5D=x&c%5B1%5D=y c%5BB%5D=1&c%5BG%5D=2"),
    ];
    for (place, style, explode, expected) in table {
        let declared =
            json!([{ "in": place, "name": "c", "style": style, "explode": explode, "schema": {} }]);
        let served =
            Served::new(getting(if place == "path" { "/{c}" } else { "/notes" }, declared)).await;
        for (value, expected) in [json!("x"), json!(["x", "y"]), json!({ "B": 1, "G": 2 })]
            .iter()
            .zip(expected.split(' '))
        {
            let url = served.send(json!({ "c": value })).await.url;
            assert_eq!(
                url.query().unwrap_or(&url.path()["/v2/".len()..]),
                expected,
                "{style} {explode}"
            );
        }
    }
}

#[tokio::test]
async fn a_path_argument_that_is_written_as_nothing_is_refused() {
    let served =
        Served::new(getting("/notes/{ids}", json!([parameter("path", "ids", json!({}))]))).await;
    for ids in [json!([""]), json!({}), json!([])] {
        assert_has(&served.client.expect_error("op", json!({ "ids": ids })).await, "empty");
    }
    assert!(served.upstream.received().await.is_empty());
}

#[tokio::test]
async fn content_reserved_characters_and_reserved_headers() {
    let content = |name, media: &str| json!({ "in": "header", "name": name, "content": { media: { "schema": {} } } });
    let served = Served::new(getting(
        "/notes",
        json!([
            content("text", "text/plain"),
            content("json", "application/json"),
            { "in": "query", "name": "to", "allowReserved": true, "schema": {} },
            parameter("header", "none", json!({})),
            parameter("header", "Accept", json!({})),
            parameter("header", "Upgrade", json!({})),
        ]),
    ))
    .await;
    let sent = served
        .send(json!({ "text": "a b", "json": "a b", "none": [], "to": "/a,b%2F%&c=#" }))
        .await;
    assert_eq!(sent.url.query(), Some("to=/a,b%2F%25%26c%3D%23"));
    assert_eq!([&sent.headers["text"], &sent.headers["json"]], ["a b", "\"a b\""]);
    assert!(!sent.headers.contains_key("none"));
    assert_eq!(served.argument_names().await, ["_fields", "json", "none", "text", "to"]);
}

#[tokio::test]
async fn an_operation_overrides_its_path_and_a_reference_its_target() {
    let mut document = document(json!({ "/notes": {
        "$ref": "#/components/pathItems/notes",
        "parameters": [{ "in": "header", "name": "X-MODE", "required": true }, parameter("query", "kept", json!({}))],
    } }));
    let own = json!([{ "$ref": "#/components/parameters/mode", "description": "nearer" }]);
    document["components"] = json!({
        "pathItems": { "notes": { "get": { "operationId": "op", "parameters": own } } },
        "parameters": { "mode": { "in": "header", "name": "x-mode", "description": "further" } },
    });
    let served = Served::new(document).await;
    assert_eq!(served.argument_names().await, ["_fields", "kept", "x-mode"]);
    assert_eq!(served.schema().await["properties"]["x-mode"]["description"], "nearer");
}

#[tokio::test]
async fn swagger_lists_are_joined_everywhere_and_a_body_is_replaced() {
    let list = |place, format| json!({ "in": place, "name": place, "type": "array", "items": { "type": "string" }, "collectionFormat": format });
    let post = json!({ "operationId": "op", "consumes": ["multipart/form-data", "application/json"], "parameters": [list("header", "pipes"), list("formData", "csv")] });
    let sent = Served::new(swagger(json!({ "post": post })))
        .await
        .send(json!({ "header": ["a", "b"], "formData": ["c", "d"] }))
        .await;
    assert_eq!(sent.headers["header"], "a|b");
    assert_has(&String::from_utf8_lossy(&sent.body), "name=\"formData\"\r\n\r\nc,d\r\n");

    let body = |name: &str| json!([{ "in": "body", "name": name, "schema": { "properties": { name: {} } } }]);
    let item = json!({ "parameters": body("old"), "post": { "operationId": "op", "parameters": body("new") } });
    assert_eq!(Served::new(swagger(item)).await.argument_names().await, ["_fields", "new"]);
}

#[tokio::test]
async fn names_in_other_scripts_give_way_to_the_method_and_path() {
    let get =
        json!({ "operationId": "获取_1", "parameters": [parameter("query", "名字", json!({}))] });
    let tools = Served::new(document(json!({ "/notes": { "get": get } })))
        .await
        .client
        .tools()
        .await
        .unwrap();
    let tool = tools.assert_sound().named("get_notes").unwrap().to_string();
    ["获取_1", "\"query_", "名字"].iter().for_each(|part| assert_has(&tool, part));
}

#[test]
fn what_cannot_be_sent_to_the_base_url_is_skipped_with_its_reason() {
    let at = |url| json!({ "servers": [{ "url": url }], "get": {} });
    let mut document = document(json!({
        "/home": at("/elsewhere/"),
        "/uploads": at("https://uploads.test"),
        "/with-body": { "get": { "requestBody": { "required": true } }, "query": {} },
    }));
    document["openapi"] = json!("3.1.0");
    let tools = api(document.clone()).build().unwrap();
    assert_eq!((tools.served, tools.skipped.len()), (1, 3));
    ["https://uploads.test", "needs a body", "query at"]
        .iter()
        .for_each(|why| assert_has(&tools.skipped.concat(), why));
    assert_eq!(api(document).only(Filter::Path("/uploads".into())).build().unwrap().served, 1);
}

#[tokio::test]
async fn a_fetched_description_vouches_for_any_server_on_its_own_origin() {
    let vouched = async |document| {
        let site = MockUpstream::answering(200, document).await;
        let client =
            sluicegate::egress::ClientBuilder::default().allow_origin(site.url()).build().unwrap();
        let base = Description::fetch(&client, &site.url()).await.unwrap().vouched_base_url();
        base.map(|url| url.path().to_owned())
    };
    let servers = json!([{ "url": "https://far.test" }, { "url": "/v{n}", "variables": { "n": { "default": 2 } } }]);
    assert_eq!(
        vouched(json!({ "openapi": "3.0.3", "paths": {}, "servers": servers })).await.unwrap(),
        "/v2"
    );
    let over =
        |scheme| json!({ "swagger": "2.0", "paths": {}, "basePath": "/v1", "schemes": [scheme] });
    assert_eq!(vouched(over("http")).await.unwrap(), "/v1");
    assert_eq!(vouched(over("https")).await, None);
}

#[test]
fn the_credential_goes_where_the_operations_want_it() {
    let mut document = document(json!({ "/notes": { "get": { "security": [{ "key": [] }] } } }));
    document["security"] = json!([{ "oauth": [] }]);
    let key = json!({ "type": "apiKey", "in": "header", "name": "X-Key" });
    document["components"] =
        json!({ "securitySchemes": { "oauth": { "type": "oauth2" }, "key": key } });
    let document = document.to_string();
    assert_eq!(
        read(&document).unwrap().credential_place(None).unwrap(),
        Place::Header("X-Key".into())
    );
    let named_as_a_keyword = read(&document.replace("\"key\"", "\"example\"")).unwrap();
    assert_eq!(
        named_as_a_keyword.credential_place(Some("example")).unwrap(),
        Place::Header("X-Key".into())
    );
}

#[tokio::test]
async fn styles_and_odd_names_reach_the_wire_and_bad_arguments_do_not() {
    let integers = json!({ "type": "array", "items": { "type": "integer" } });
    let served = Served::new(getting("/notes", json!([
        { "in": "query", "name": "f", "style": "deepObject", "schema": { "type": "object" } },
        { "in": "query", "name": "ids", "explode": false, "schema": integers },
        { "in": "query", "name": "sort", "required": true, "schema": { "type": "string", "enum": ["up"], "nullable": false } },
        parameter("query", "each", integers.clone()),
        parameter("query", "page[size]", json!({ "type": "integer", "minimum": 0, "exclusiveMinimum": true })),
        parameter("query", "absent", json!({ "type": "string" })),
        parameter("header", "X-Mode", json!({ "type": "string" })),
    ])))
    .await;
    served.client.tools().await.unwrap().assert_sound();
    let bad = [
        (json!({}), "sort"),
        (json!({ "sort": "down" }), "sort"),
        (json!({ "sort": "up", "ids": ["x"] }), "ids"),
        (json!({ "sort": "up", "page_size": 0 }), "page_size"),
    ];
    for (arguments, field) in bad {
        assert_has(&served.client.expect_error("op", arguments).await, field);
    }
    assert!(served.upstream.received().await.is_empty());
    let sent = served.send(json!({ "f": { "a": 1 }, "ids": [1, 2], "sort": "up", "each": [3, 4], "page_size": 5, "X-Mode": "m" })).await;
    let mut pairs =
        Vec::from_iter(sent.url.query_pairs().map(|(name, value)| format!("{name}={value}")));
    pairs.sort();
    assert_eq!(pairs, ["each=3", "each=4", "f[a]=1", "ids=1,2", "page[size]=5", "sort=up"]);
    assert_eq!(sent.headers["x-mode"], "m");
}
