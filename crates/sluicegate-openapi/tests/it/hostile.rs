//! Small descriptions that stand for huge ones.

use crate::support::*;

#[test]
fn yaml_that_multiplies_is_refused() {
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a, ".repeat(1_000));
    let keys = format!("a: {}x{}", "{? ".repeat(60), " : 1}".repeat(60));
    for (text, why) in [(aliases, "budget"), (keys, "put it in quotes")] {
        let error = read(&format!("openapi: 3.0.3\npaths: {{}}\n{text}")).err().unwrap();
        assert_has(&error.to_string(), why);
    }
}

#[test]
fn a_server_variable_is_not_a_template() {
    let variables = (10..60)
        .map(|n| (format!("v{n}"), json!({ "default": format!("{{v{}}}", n + 1).repeat(2) })));
    let mut document = document(json!({}));
    document["servers"] = json!([{ "url": "/{v10}", "variables": Value::from_iter(variables) }]);
    assert_eq!(Description::from_value(document).unwrap().stated_base_url(), "/{v11}{v11}");
}

#[test]
fn references_that_multiply_past_any_real_api_are_refused() {
    let mut document =
        document((0..2_000).map(|n| (format!("/{n}"), json!({ "$ref": "#/x-item" }))).collect());
    document["x-item"] = json!({ "get": { "tags": ["x"], "description": "x".repeat(1 << 20) } });
    assert_has(&api(document).build().err().unwrap().to_string(), "multiply");
}

#[tokio::test]
async fn wide_schemas_that_refer_to_each_other_are_still_served() {
    let wide = |next: u32| {
        let field = |n| (format!("f{n}"), json!({ "$ref": format!("#/x-levels/{next}") }));
        json!({ "properties": Value::from_iter((0..300).map(field)) })
    };
    let mut document = posting("application/json", json!({ "schema": wide(0) }));
    document["x-levels"] = (1..=8).map(|next| wide(next % 8)).collect();
    let sent = Served::new(document).await.send(json!({ "f1": { "f2": {} } })).await;
    assert_eq!(sent.body, br#"{"f1":{"f2":{}}}"#);
}

#[test]
fn a_dangling_reference_names_its_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let paths = json!({ "/a": { "$ref": "broken.json" }, "/b": { "$ref": "sound.json#/absent" } });
    for (name, text) in [
        ("api.json", &*document(paths).to_string()),
        ("broken.json", "{\"a\""),
        ("sound.json", "{}"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let origin = Origin::new("Notes", "https://notes.test").unwrap();
    let tools = Api::new(Description::read(folder.path().join("api.json")).unwrap(), &origin)
        .build()
        .unwrap();
    assert_has(&tools.skipped[0], "broken.json, which cannot be used: it is not valid JSON");
    assert_has(&tools.skipped[1], "sound.json#/absent, which is missing");
}

#[tokio::test]
async fn cycles_blow_ups_and_long_names_stay_small() {
    let refer = |name: String| json!({ "$ref": format!("#/components/schemas/{name}") });
    let mut schemas = json!({ "L20": { "type": "object", "properties": { "kids": { "type": "array", "items": refer("L20".into()) } } } });
    for level in 0..20 {
        let next = refer(format!("L{}", level + 1));
        schemas[format!("L{level}")] =
            json!({ "type": "object", "properties": { "a": next, "b": next } });
    }
    let operation = |end: &str| json!({ "post": { "operationId": "x".repeat(60) + end, "requestBody": { "content": { "application/json": { "schema": refer("L0".into()) } } } } });
    let mut document = document(json!({ "/a": operation("a"), "/b": operation("b") }));
    document["components"] = json!({ "schemas": schemas });
    let tools = Served::new(document).await.client.tools().await.unwrap();
    assert_eq!(tools.assert_sound().assert_smaller_than(30_000).len(), 4);
    assert!(tools.names().iter().all(|name| name.len() <= 48));
}
