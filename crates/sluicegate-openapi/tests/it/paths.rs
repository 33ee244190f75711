//! No argument carries a request to another operation.

use crate::support::*;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

async fn with_parameter(path: &str, mut parameter: Value, adjust: fn(Api) -> Api) -> Served {
    parameter["in"] = json!("path");
    Served::with(getting(path, json!([parameter])), ResponseTemplate::new(204), adjust).await
}

#[tokio::test]
async fn a_plain_parameter_takes_no_slash_and_no_dots() {
    let notes = Served::new(getting("/notes/{id}", json!([]))).await;
    for id in ["..", ".", "", "a/../b", "a/b", "a\\b", &"x".repeat(9_000)] {
        assert_has(&notes.refusal(json!({ "id": id })).await, "`id`");
    }
    assert_eq!(notes.send(json!({ "id": "a b?c#" })).await.url.path(), "/v2/notes/a%20b%3Fc%23");
    let listed =
        Served::new(getting("/notes/{id}", json!([parameter("path", "id", json!({}))]))).await;
    assert_has(&listed.refusal(json!({ "id": ["a", "b/c"] })).await, "slash");
}

#[tokio::test]
async fn the_description_says_which_parameters_hold_slashes() {
    for (path, parameter, expected) in [
        ("/contents/{filepath}", json!({ "name": "filepath" }), "/contents/a/b"),
        ("/{name}/x", json!({ "name": "name", "allowReserved": true }), "/a/b/x"),
        ("/{+name}", json!({ "name": "name" }), "/a/b"),
        ("/{name}", json!({ "name": "name", "schema": { "pattern": "^a/[^/]+$" } }), "/a/b"),
        ("/branches/{branch}", json!({ "name": "branch" }), "/branches/a%2Fb"),
        (
            "/projects/{id}/x",
            json!({ "name": "id", "description": "The ID or URL-encoded path" }),
            "/projects/a%2Fb/x",
        ),
        (
            "/files/{file_path}",
            json!({ "name": "file_path", "description": "URL encoded" }),
            "/files/a%2Fb",
        ),
    ] {
        let name = parameter["name"].as_str().unwrap().to_owned();
        let sent =
            with_parameter(path, parameter, |api| api).await.send(json!({ name: "a/b" })).await;
        assert_eq!(sent.url.path(), format!("/v2{expected}"));
    }
    for unmarked in [
        json!({ "name": "name", "schema": { "pattern": "^[^/]+$|b" } }),
        json!({ "name": "name", "description": "A path parameter" }),
    ] {
        assert_has(
            &with_parameter("/{name}", unmarked, |api| api)
                .await
                .refusal(json!({ "name": "a/b" }))
                .await,
            "slash",
        );
    }
}

#[tokio::test]
async fn the_operator_can_allow_slashes() {
    let key = || json!({ "name": "key" });
    let kept = with_parameter("/{key}", key(), |api| api.keep_slashes("op.key")).await;
    assert_eq!(kept.send(json!({ "key": "a/b c/" })).await.url.path(), "/v2/a/b%20c/");
    let encoded = with_parameter("/{key}", key(), |api| api.encode_slashes("k*")).await;
    assert_eq!(encoded.send(json!({ "key": "a/b" })).await.url.path(), "/v2/a%2Fb");
    let error = api(getting("/{key}", json!([]))).keep_slashes("other.key").build().err().unwrap();
    assert_has(&error.to_string(), "other.key");
}

async fn people() -> Served {
    let hidden = json!({ "get": { "tags": ["payroll"] } });
    let mut document = getting("/people/{path}", json!([]));
    document["paths"]["/people/{name}/salary"] = hidden.clone();
    document["paths"]["/people/export/"] = hidden;
    document["paths"]["/people/me"] = json!({ "get": { "operationId": "getMe" } });
    document["paths"]["/people/{name}/promote"] = json!({ "post": {} });
    document["paths"]["/{kind}/{id}"] = json!({ "get": {} });
    let adjust = |api: Api| api.except(Filter::Tag("payroll".into())).keep_slashes("op.path");
    Served::with(document, ResponseTemplate::new(204), adjust).await
}

#[tokio::test]
async fn a_path_that_would_reach_another_operation_is_refused() {
    let people = people().await;
    for path in [
        "x/salary",
        "x/SALARY/",
        "x\\salary",
        "x%2Fsalary",
        "x/y/salary",
        "x/salary.json",
        "export",
        "Export;v=1",
    ] {
        let error = people.refusal(json!({ "path": path })).await;
        assert_has(&error, "does not offer");
        assert!(!error.contains("salary"), "{error}");
    }
    assert_has(&people.refusal(json!({ "path": "me" })).await, "getMe");
    for path in ["salary", "exports", "mel", "v1.2"] {
        assert_eq!(
            people.send(json!({ "path": path })).await.url.path(),
            format!("/v2/people/{path}")
        );
    }
}

#[test]
fn whatever_is_sent_matches_no_excluded_route() {
    let runtime = runtime();
    let people = runtime.block_on(people());
    let pieces = prop::sample::select(vec![
        "/", "\\", "%2F", "x", "salary", "Salary", "export", ".", "..", "?", "#",
    ]);
    let run = TestRunner::new(seeded(400)).run(&prop::collection::vec(pieces, 1..5), |pieces| {
        runtime.block_on(people.client.call("op", json!({ "path": pieces.concat() }))).unwrap();
        Ok(())
    });
    run.unwrap();
    let sent = runtime.block_on(people.upstream.received());
    assert!(sent.len() > 50, "{}", sent.len());
    for request in sent {
        let path = percent_decode_str(request.url.path()).decode_utf8_lossy().to_lowercase();
        let segments: Vec<_> =
            path.split(['/', '\\']).filter(|segment| !segment.is_empty()).collect();
        let is_excluded =
            matches!(segments[..], ["v2", "people", "export"] | ["v2", "people", _, "salary"]);
        assert!(
            segments.starts_with(&["v2", "people"]) && segments.len() > 2 && !is_excluded,
            "{path}"
        );
    }
}
