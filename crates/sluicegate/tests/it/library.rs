//! Resources, prompts, completion, groups and apps.

use crate::support::*;
use sluicegate::Cache;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
enum Tone {
    Formal,
    Friendly,
    Blunt,
}

/// A note.
#[resource("notes://{id}{?lines}", mime_type = "text/markdown", cache = Cache::public(Duration::from_secs(9)), complete("id", ids))]
fn note(id: u32, lines: Option<u8>) -> Option<String> {
    (id < 10).then(|| format!("note {id} {lines:?}"))
}

fn ids(typed: Partial) -> Vec<String> {
    (0..150).map(|number| format!("{}{}{number}", typed.arguments.len(), typed.value)).collect()
}

/// A letter.
#[prompt(icon = "https://example.com/letter.png")]
fn letter(
    /// Who gets it
    to: String,
    tone: Option<Tone>,
    #[arg(default = 1)] copies: u8,
) -> String {
    format!("{to} {tone:?} {copies}")
}

fn server() -> Server {
    let file = Resource::new(
        "files://{name}/{+path}{?near}",
        |name: String, path: String, _near: Option<String>| format!("{name} {path}"),
    );
    Server::new("s")
        .resource(note)
        .resource(file.args(["name", "path", "near"]))
        .resource(Resource::new("raw://bytes", || vec![1u8, 2]))
        .prompt(letter)
}

#[tokio::test]
async fn templates_give_typed_and_decoded_arguments() {
    let client = connect(server()).await;
    let read =
        client.request("resources/read", json!({ "uri": "notes://7?lines=2" })).await.unwrap();
    assert_eq!(
        read["contents"],
        json!([{ "uri": "notes://7?lines=2", "mimeType": "text/markdown", "text": "note 7 Some(2)" }])
    );
    assert_eq!((&read["ttlMs"], &read["cacheScope"]), (&json!(9_000), &json!("public")));
    assert_eq!(
        client.read("files://a%20b/c/d%C3%A9").await.unwrap().contents[0].text.as_deref(),
        Some("a b c/dé")
    );
    assert_eq!(client.read("raw://bytes").await.unwrap().contents[0].blob.as_deref(), Some("AQI="));
    assert_has(client.read("notes://7?other=x").await.unwrap_err().message(), "not found");
    assert_has(client.read("notes://seven").await.unwrap_err().message(), "`id`");
    assert_eq!(
        client.list("resources/templates/list", "resourceTemplates").await.unwrap()[0]["name"],
        "note"
    );
}

#[tokio::test]
async fn a_missing_resource_has_the_code_of_its_era_and_so_has_a_path_that_climbs() {
    for (era, code) in [(LEGACY, -32002), (MODERN, -32602)] {
        let client = client_of(&endpoint(server()), era).await;
        for uri in [
            "notes://11",
            "other://1",
            "files://a/../b",
            "files://a/%2E%2E%2Fb",
            "files://%2Fetc/b",
            "files://a/b%00.txt",
            "files://a/b?near=../c",
        ] {
            let error = client.read(uri).await.unwrap_err();
            assert_eq!(
                (error.code(), &error.rpc().unwrap().data.as_ref().unwrap()["uri"]),
                (Some(code), &json!(uri))
            );
        }
    }
}

#[tokio::test]
async fn prompts_list_their_arguments_and_convert_them_from_strings() {
    let client = connect(server()).await;
    let listed = &client.list("prompts/list", "prompts").await.unwrap()[0];
    assert_eq!(
        listed["arguments"][0],
        json!({ "name": "to", "description": "Who gets it", "required": true })
    );
    assert_eq!(listed["icons"], json!([{ "src": "https://example.com/letter.png" }]));
    let filled = client
        .prompt("letter", json!({ "to": "12", "tone": "Blunt", "copies": "3" }))
        .await
        .unwrap();
    assert_eq!(filled.messages, [PromptMessage::user("12 Some(Blunt) 3")]);
    assert_eq!(client.prompt("letter", json!({})).await.unwrap_err().code(), Some(-32602));
}

#[tokio::test]
async fn completion_comes_from_a_handler_or_from_an_enum() {
    let client = connect(server()).await;
    let complete = async |reference: Value, name: &str, value: &str| {
        let params = json!({ "ref": reference, "argument": { "name": name, "value": value }, "context": { "arguments": { "lines": "1" } } });
        client.request("completion/complete", params).await.unwrap()["completion"].take()
    };
    let tones = complete(json!({ "type": "ref/prompt", "name": "letter" }), "tone", "f").await;
    assert_eq!(tones, json!({ "values": ["Formal", "Friendly"], "total": 2, "hasMore": false }));
    let many =
        complete(json!({ "type": "ref/resource", "uri": "notes://{id}{?lines}" }), "id", "x").await;
    assert_eq!(
        [&many["values"][99], &many["values"][100], &many["total"], &many["hasMore"]],
        [&json!("1x99"), &json!(null), &json!(150), &json!(true)]
    );
}

#[tokio::test]
async fn groups_nest_under_prefixes() {
    let inner = || Group::new().tool(Tool::new("t", || "inner")).prompt(letter);
    let client = connect(
        Server::new("s").merge(inner()).merge(Group::new().merge(inner().prefix("b")).prefix("a")),
    )
    .await;
    assert_eq!(client.tools().await.unwrap().names(), ["t", "a_b_t"]);
    assert_eq!(client.expect_text("a_b_t", json!({})).await, "inner");
    assert_eq!(client.prompt("a_b_letter", json!({ "to": "x" })).await.unwrap().messages.len(), 1);
}

#[tokio::test]
async fn items_come_and_go_while_the_server_runs_and_a_bad_group_changes_nothing() {
    let mut server = Server::new("s");
    let handle = server.handle();
    handle.add(Group::new().tool(Tool::new("early", || ""))).unwrap();
    let client = connect(server).await;
    let mut changes = client.subscribe(&[]).await.unwrap();
    handle.add(Group::new().prompt(letter).tool(Tool::new("early", || ""))).unwrap_err();
    assert!(client.list("prompts/list", "prompts").await.unwrap().is_empty());

    handle.add(Group::new().resource(note)).unwrap();
    assert_eq!(changes.next().await.unwrap()["method"], "notifications/resources/list_changed");
    client.read("notes://1").await.unwrap();
    assert!(handle.remove_tool("early") && !handle.remove_tool("early"));
    assert_eq!(changes.next().await.unwrap()["method"], "notifications/tools/list_changed");
    assert!(client.tools().await.unwrap().is_empty());
}

#[tokio::test]
async fn an_app_is_declared_linked_and_read_with_its_policy() {
    let policy = json!({ "csp": { "connectDomains": ["https://tiles.example.com"] } });
    let app = Resource::new("ui://map", || "<!doctype html>").app().meta("ui", policy.clone());
    let client = connect(
        Server::new("s").resource(app).tool(Tool::new("pan", || "").ui("ui://map").app_only()),
    )
    .await;
    assert!(
        client.greeting()["capabilities"]["extensions"]["io.modelcontextprotocol/ui"].is_object()
    );
    assert_eq!(
        client.tools().await.unwrap()[0]["_meta"]["ui"],
        json!({ "resourceUri": "ui://map", "visibility": ["app"] })
    );
    let contents = &client.read("ui://map").await.unwrap().contents[0];
    assert_eq!(
        (contents.mime_type.as_deref(), &contents.meta["ui"]),
        (Some("text/html;profile=mcp-app"), &policy)
    );
}
