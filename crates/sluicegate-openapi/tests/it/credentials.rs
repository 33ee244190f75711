//! Where each credential goes, and what the doctor can tell of it.

use crate::support::*;
use sluicegate_openapi::{Finding, Host, Loaded, Settings};

/// Loads the document beside two files, `one` and `two`, that each hold a credential.
async fn load(document: &Value, base_url: &str, settings: Value) -> Result<Loaded> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("api.json", &*document.to_string()), ("one", "first-secret"), ("two", "second-secret")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let settings = settings.to_string().replace('@', &format!("{}/", folder.path().display()));
    let mut settings: Settings = serde_json::from_str(&settings).unwrap();
    settings.openapi = folder.path().join("api.json").display().to_string();
    settings.base_url = Some(base_url.into());
    let mut host = Host::default();
    host.writable = true;
    settings.load(&host).await
}

/// The request that a call with these headers makes, and the notes from start-up.
async fn sent(document: &Value, settings: Value, headers: &[(&str, &str)]) -> (Request, String) {
    let upstream = MockUpstream::with(ResponseTemplate::new(204)).await;
    let api = load(document, &upstream.url(), settings).await.unwrap();
    let mut client = Client::in_process(
        Server::new("test").writable(true).upstream(api.origin).merge(api.tools.group),
    );
    for (name, value) in headers {
        client = client.header(name, value);
    }
    client.connect().await.unwrap().expect_text("op", json!({})).await;
    (upstream.received().await.pop().unwrap(), api.notes.join("\n"))
}

fn two_keys(place: &str) -> Value {
    let key = |name| json!({ "type": "apiKey", "in": place, "name": name });
    let mut document = getting("/ping", json!([]));
    document["security"] = json!([{ "app": [], "key": [] }]);
    document["components"] =
        json!({ "securitySchemes": { "app": key("x-app"), "key": key("token") } });
    document
}

#[tokio::test]
async fn two_keys_each_go_to_their_scheme() {
    let (request, notes) =
        sent(&two_keys("header"), json!({ "credential_file": ["key=@two", "app=@one"] }), &[])
            .await;
    assert_eq!(
        [&request.headers["x-app"], &request.headers["token"]],
        ["first-secret", "second-secret"]
    );
    assert_has(&notes, "one is sent as the whole x-app header");
    assert!(!notes.contains("-secret") && !notes.contains("also needs"), "{notes}");

    let callers = [("x-app", "a"), ("x-token", "t")];
    let (request, _) =
        sent(&two_keys("query"), json!({ "forward_header": ["x-app", "x-token"] }), &callers).await;
    assert_eq!(request.url.query(), Some("x-app=a&token=t"));

    let mixed = json!({ "credential_file": ["@one"], "forward_header": ["authorization"] });
    let (request, _) = sent(&two_keys("header"), mixed, &[("authorization", "Bearer t")]).await;
    assert_eq!([&request.headers["x-app"], &request.headers["token"]], ["first-secret", "t"]);
}

#[tokio::test]
async fn a_missing_or_unplaced_key_is_named_at_start_up() {
    assert_has(
        &sent(&two_keys("header"), json!({ "credential_file": ["@one"] }), &[]).await.1,
        "also needs the scheme key",
    );
    for (files, why) in
        [(json!(["@one", "@two"]), "app, key"), (json!(["ap=@one"]), "no security scheme \"ap\"")]
    {
        let loaded =
            load(&two_keys("header"), "https://notes.test", json!({ "credential_file": files }))
                .await;
        assert_has(&loaded.err().unwrap().to_string(), why);
    }
}

fn bearer(mut document: Value) -> Value {
    document["components"] =
        json!({ "securitySchemes": { "jwt": { "type": "http", "scheme": "bearer" } } });
    document
}

#[tokio::test]
async fn a_custom_forwarded_header_follows_the_scheme_unless_it_is_placed() {
    let (document, caller) = (bearer(getting("/ping", json!([]))), [("x-mine", "t")]);
    let (request, _) = sent(&document, json!({ "forward_header": ["x-mine"] }), &caller).await;
    assert!(
        request.headers["authorization"] == "Bearer t" && !request.headers.contains_key("x-mine")
    );
    let (request, _) =
        sent(&document, json!({ "forward_header": ["header:x-mine=x-mine"] }), &caller).await;
    assert!(request.headers["x-mine"] == "t" && !request.headers.contains_key("authorization"));
    let (request, _) =
        sent(&getting("/ping", json!([])), json!({ "forward_header": ["x-mine"] }), &caller).await;
    assert_eq!(request.headers["x-mine"], "t");
}

#[tokio::test]
async fn a_parameter_that_repeats_the_credential_is_not_asked_of_the_model() {
    let token = json!([{ "in": "query", "name": "token", "required": true, "description": "Authentication token" }]);
    let held = || json!({ "credential_file": ["@one"] });
    let (request, _) = sent(&bearer(getting("/ping", token.clone())), held(), &[]).await;
    assert_eq!(
        (request.url.query(), request.headers["authorization"].as_bytes()),
        (None, &b"Bearer first-secret"[..])
    );
    let (request, _) = sent(&getting("/ping", token.clone()), held(), &[]).await;
    assert_eq!(request.url.query(), Some("token=first-secret"));
    assert_eq!(
        Served::new(getting("/ping", token)).await.argument_names().await,
        ["_fields", "token"]
    );
}

#[tokio::test]
async fn the_doctor_fails_what_it_can_prove_wrong_and_says_what_it_cannot_test() {
    let upstream = MockUpstream::with(|request: &Request| {
        let is_known = request.headers.get("x-key").is_some_and(|key| key == "right");
        match request.url.path() {
            "/v1/user" => ResponseTemplate::new(if is_known { 200 } else { 401 }),
            "/open/user" => ResponseTemplate::new(200),
            "/site/user" => ResponseTemplate::new(200).set_body_raw("<html>", "text/html"),
            _ => ResponseTemplate::new(404),
        }
    })
    .await;
    let key = tempfile::NamedTempFile::new().unwrap();
    for (path, base, secret, expected) in [
        ("/user", "v1", "right", "passed passed"),
        ("/user", "v1", "wrong", "untested failed"),
        ("/user", "v2", "right", "failed untested"),
        ("/user", "site", "right", "failed untested"),
        ("/user", "open", "wrong", "passed untested"),
        ("/{id}", "v1", "right", "untested untested"),
        ("/logout", "v1", "right", "untested untested"),
    ] {
        let mut document = getting(path, json!([]));
        document["paths"][path]["get"]["responses"] =
            json!({ "200": { "content": { "application/json": { "schema": {} } } } });
        std::fs::write(&key, secret).unwrap();
        let settings =
            json!({ "credential_file": [format!("header:x-key={}", key.path().display())] });
        let api = load(&document, &format!("{}/{base}", upstream.url()), settings).await.unwrap();
        let findings = api.doctor.examine().await.unwrap();
        let kinds = findings.iter().map(|(_, finding)| match finding {
            Finding::Passed(_) => "passed",
            Finding::Failed(_) => "failed",
            Finding::Untested(_) => "untested",
        });
        assert_eq!(kinds.collect::<Vec<_>>().join(" "), expected, "{findings:?}");
    }
}
