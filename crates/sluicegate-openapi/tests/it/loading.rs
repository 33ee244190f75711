//! Reading and fetching descriptions.

use crate::support::*;
use sluicegate_openapi::{Host, Settings};

#[test]
fn odd_documents_load_and_references_stay_beside_them() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("api")).unwrap();
    let save = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), format!("\u{feff}{}", text.replace('\n', "\r\n")))
            .unwrap()
    };
    save("outside.yaml", "{ in: query, name: a, type: string }");
    save("api/beside.yaml", "{ in: query, name: a, type: string, enum: [] }");
    let operation = |path, file| {
        format!(
            "  /{path}:\n    get:\n      parameters: [{{ $ref: '{file}' }}]\n      responses:\n        200: {{ description: fine }}\n"
        )
    };
    save(
        "api/MAIN.YAML",
        &format!(
            "swagger: 2.0\npaths:\n{}{}",
            operation("a", "beside.yaml"),
            operation("b", "../outside.yaml")
        ),
    );
    let origin = Origin::new("Notes", "https://notes.test").unwrap();
    let tools = Api::new(Description::read(folder.path().join("api/MAIN.YAML")).unwrap(), &origin)
        .build()
        .unwrap();
    assert_eq!((tools.served, tools.skipped.len()), (1, 1), "{:?}", tools.skipped);
    assert_has(&tools.skipped[0], "outside.yaml");
}

#[tokio::test]
async fn numbers_in_a_description_mean_what_was_written() {
    let served = Served::yaml(
        "openapi: 3.0.3
paths:
  /n:
    get:
      operationId: op
      parameters:
        - {name: seed, in: query, schema: {type: integer, minimum: -9223372036854776000, maximum: 1e999}}
        - {name: day, in: query, schema: {type: string, default: 1.10, enum: [2024-01-05, 1.10, 007, 1e3, 0x1F, NO, True]}}
        - {name: level, in: query, schema: {type: integer, enum: ['1', 002]}}
",
    )
    .await;
    let listed = &served.schema().await["properties"];
    assert_eq!(
        listed["day"]["enum"],
        json!(["2024-01-05", "1.10", "007", "1e3", "0x1F", "NO", "True"])
    );
    assert_eq!(
        (&listed["day"]["default"], &listed["level"]["enum"]),
        (&json!("1.10"), &json!([1, 2]))
    );
    let sent = served.send(json!({ "seed": i64::MIN, "day": "007", "level": 2 })).await;
    assert_eq!(sent.url.query(), Some("seed=-9223372036854775808&day=007&level=2"));
    assert_has(&served.refusal(json!({ "day": "1.1" })).await, "day");

    let json = r#"{"openapi":"3.0.3","paths":{"/n":{"get":{"operationId":"op","parameters":[
        {"name":"v","in":"query","schema":{"type":"string","enum":[1.10],"maximum":1e999}}]}}}}"#;
    assert_eq!(Served::yaml(json).await.schema().await["properties"]["v"]["enum"], json!(["1.10"]));
}

async fn load(settings: Value) -> Result<sluicegate_openapi::Loaded> {
    serde_json::from_value::<Settings>(settings)?.load(&Host::default()).await
}

#[tokio::test]
async fn a_redirected_description_starts_from_where_it_ends() {
    let site = MockUpstream::with(|request: &Request| match request.url.path() {
        "/old/api.json" => ResponseTemplate::new(302).insert_header("location", "/new/api.json"),
        "/new/api.json" => ResponseTemplate::new(200).set_body_json(
            json!({ "openapi": "3.0.3", "servers": [{ "url": "v3" }], "paths": { "/a": { "$ref": "a.json" } } }),
        ),
        "/new/a.json" => ResponseTemplate::new(200).set_body_json(json!({ "get": { "operationId": "op" } })),
        _ => ResponseTemplate::new(204),
    })
    .await;
    let api = load(json!({ "openapi": format!("{}/old/api.json", site.url()) })).await.unwrap();
    connect(Server::new("test").upstream(api.origin).merge(api.tools.group))
        .await
        .expect_text("op", json!({}))
        .await;
    assert_eq!(site.received().await.pop().unwrap().url.path(), "/new/v3/a");

    let elsewhere = ResponseTemplate::new(302)
        .insert_header("location", format!("{}/new/api.json", site.url()));
    let first = MockUpstream::with(elsewhere).await;
    let client =
        sluicegate::egress::Client::builder().allow_origin(first.url()).allow_origin(site.url());
    let description = Description::fetch(&client.build().unwrap(), &first.url()).await.unwrap();
    assert_eq!(description.vouched_base_url(), None);
}

#[tokio::test]
async fn a_description_behind_a_login_gets_the_credential_only_at_the_apis_origin() {
    let site = MockUpstream::with(|request: &Request| match request.headers.get("authorization") {
        Some(value) if value == "Bearer the-key" => {
            ResponseTemplate::new(200).set_body_json(getting("/a", json!([])))
        }
        _ => ResponseTemplate::new(401),
    })
    .await;
    let key = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key, "the-key\n").unwrap();
    let at = |base: String| {
        load(json!({ "openapi": site.url(), "base_url": base, "credential_file": [key.path()] }))
    };

    let other = MockUpstream::answering(200, json!({})).await;
    assert_has(&at(other.url()).await.err().unwrap().to_string(), "--description-credential-env");
    assert!(
        site.received().await.iter().all(|request| !request.headers.contains_key("authorization"))
    );
    assert_eq!(at(format!("{}/v1", site.url())).await.unwrap().tools.served, 1);
}

#[test]
fn a_misspelt_setting_is_refused() {
    let error =
        serde_json::from_value::<Settings>(json!({ "exclude_tags": ["admin"] })).unwrap_err();
    assert_has(&error.to_string(), "exclude_tags");
}
