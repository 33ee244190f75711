//! `sluicegate api`: its flags, and where credentials go.

use crate::support::*;
use sluicegate_test::Tripwire;

pub(crate) fn description() -> Value {
    let operation = |id| json!({ "operationId": id, "summary": "Notes" });
    json!({
        "openapi": "3.1.0",
        "security": [{ "key": [] }],
        "components": { "securitySchemes": { "key": { "type": "apiKey", "in": "query", "name": "k" } } },
        "paths": { "/notes": { "get": operation("listNotes"), "delete": operation("deleteNotes") } },
    })
}

pub(crate) fn api(
    folder: &Folder,
    upstream: &MockUpstream,
    options: &[&str],
) -> std::process::Command {
    std::fs::write(folder.path("notes.json"), description().to_string()).unwrap();
    sluicegate(
        &[&["api", &folder.path("notes.json"), "--base-url", &upstream.url()], options].concat(),
    )
}

#[tokio::test]
async fn only_reading_operations_exist_until_writable_and_the_key_goes_where_the_scheme_says() {
    let (folder, upstream) =
        (Folder::with(&[("key", b"the-key\r\n")]), MockUpstream::answering(200, json!([])).await);
    let client =
        Client::spawn(api(&folder, &upstream, &["--credential-file", &folder.path("key")]))
            .connect()
            .await
            .unwrap();
    assert_eq!(client.tools().await.unwrap().assert_sound().names(), ["listNotes", "read_more"]);
    client.call("deleteNotes", json!({})).await.unwrap_err();
    client.expect_text("listNotes", json!({})).await;
    assert_eq!(
        Vec::from_iter(upstream.received().await.iter().map(|request| request.url.query())),
        [Some("k=the-key")]
    );
    let client = Client::spawn(api(&folder, &upstream, &["--writable"])).connect().await.unwrap();
    assert_eq!(client.tools().await.unwrap().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fetched_description_cannot_name_where_credentials_go() {
    let (wire, mut description) = (Tripwire::new().unwrap(), description());
    description["servers"] = json!([{ "url": format!("http://{}", wire.address()) }]);
    let site = MockUpstream::answering(200, description).await;
    let (code, said) =
        run(&mut sluicegate(&["api", &site.url(), "--forward-header", "authorization"]));
    assert_eq!((code, wire.connections()), (1, 0));
    assert_has(&said, &["--base-url"]);
}

#[test]
fn a_base_url_that_lacks_the_descriptions_path_gets_a_note() {
    let mut description = description();
    description["servers"] = json!([{ "url": "https://notes.invalid/api/v1" }]);
    let folder = Folder::with(&[("notes.json", description.to_string().as_bytes())]);
    let is_noted = |base| {
        let said = run(&mut sluicegate(&["api", &folder.path("notes.json"), "--base-url", base])).1;
        said.contains("under /api/v1")
    };
    assert!(is_noted("https://notes.invalid") && !is_noted("https://notes.invalid/api/v1/"));
}

#[tokio::test]
async fn the_operator_names_the_server_and_the_log_names_the_operation() {
    let (folder, upstream) = (Folder::with(&[]), MockUpstream::answering(201, json!([])).await);
    let flags = [
        "--writable",
        "--tools",
        "search",
        "--server-name",
        "notes",
        "--instructions",
        "Be brief.",
        "--log",
        "json",
    ];
    let (process, url) = serve(&mut api(&folder, &upstream, &flags)).await;
    let client = Client::http(&url).connect().await.unwrap();
    assert_has(&client.greeting().to_string(), &[r#""name":"notes""#, "Be brief."]);
    client.expect_text("write", json!({ "name": "deleteNotes" })).await;
    assert_has(&process.stderr_line("deleteNotes").await.unwrap(), &["DELETE", "201"]);
}

#[tokio::test]
async fn a_pdf_comes_as_text() {
    let pdf =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/sluice.pdf")).unwrap();
    let upstream =
        MockUpstream::with(ResponseTemplate::new(200).set_body_raw(pdf, "application/pdf")).await;
    let folder = Folder::with(&[]);
    let client = Client::spawn(api(&folder, &upstream, &[])).connect().await.unwrap();
    assert_has(&client.expect_text("listNotes", json!({})).await, &["this is its text", "sluice"]);
}
