//! The files that name sources.

use super::rig::*;
use sluicegate_test::MockUpstream;

#[tokio::test]
async fn a_clients_file_is_read_as_it_was_saved() {
    let (server, command) =
        (showing(|request| Ok(header(request, "x-key").into())).await, fixture(NEW));
    let file = format!(
        r#"{bom}{{ // My servers
          "servers": {{
            "local": {{ "type": "stdio", "command": {program}, "args": {arguments}, "envFile": "${{workspaceFolder}}/.env",
              "env": {{ "A": "${{env:GIVEN}}/${{MISSING:-else}}/${{input:api-key}}" }}, "autoApprove": [], }},
            "remote": {{ "type": "streamable-http", "args": null, "serverUrl": {url:?}, "headers": {{ "X-Key": "${{GIVEN}}" }} }},
            "odd": {{ "command": "false", "args": 7 }},
            "off": {{ "command": "false", "disabled": true }},
            "socket": {{ "type": "ws", "url": "ws://127.0.0.1:1" }},
            "unset": {{ "command": "${{MISSING}}" }}, /* the end */
          }},
        }}"#,
        bom = '\u{feff}',
        program = json!(command[0]),
        arguments = json!(command[1..]),
        url = server.url(),
    );
    let folder = Folder::with(&[
        ("mcp.json", file.replace('\n', "\r\n").as_bytes()),
        (".env", b"B='from file'\r\n"),
    ]);
    let mut command = sluicegate(&["serve", &folder.path("mcp.json")]);
    let (process, url) =
        serve(command.env("GIVEN", "${HOME}").env("SLUICEGATE_INPUT_API_KEY", "key")).await;
    let client = Client::http(&url).connect().await.unwrap();
    for (name, value) in [("A", "${HOME}/else/key"), ("B", "from file"), ("GIVEN", "unset")] {
        assert_eq!(text(&client, "local_env", json!({ "name": name })).await, value);
    }
    assert_eq!(text(&client, "remote_show", json!({})).await, "${HOME}");
    let notes = [
        "local: these keys have no effect here: autoApprove",
        r#"the transport "ws" is not supported"#,
        "odd: it is left out, because invalid type",
        "unset: it is left out, because the variable MISSING is not set",
    ];
    assert_has(&process.stderr(), &notes);
    assert!(!process.stderr().contains("off:"));
}

#[tokio::test]
async fn a_toml_file_mixes_servers_apis_and_documents_and_flags_win() {
    let api = MockUpstream::answering(200, json!({ "level": 3 })).await;
    let get = json!({ "get": { "operationId": "level", "responses": { "200": { "description": "It" } } } });
    let description = json!({ "openapi": "3.0.0", "info": { "title": "Gauge", "version": "1" }, "paths": { "/level": get } });
    let toml = format!(
        "http = 'not an address'\nwritable = true\n{}[sources.gauge]\nopenapi = 'api.json'\nbase_url = {:?}\ncredential_file = ['bearer=token']\n[sources.papers]\ndocuments = ['.']",
        source("s", NEW, "env.TOKEN = { file = 'token' }"),
        api.url(),
    );
    let folder = Folder::with(&[
        ("a.toml", toml.as_bytes()),
        ("api.json", description.to_string().as_bytes()),
        ("token", b"hush\n"),
        ("note.txt", b"High water"),
    ]);
    let (process, url) = serve(&mut sluicegate(&["serve", &folder.path("a.toml")])).await;
    let client = Client::http(&url).connect().await.unwrap();
    eventually(async || tool_names(&client).await.contains(&"gauge_level".into())).await;
    assert_has(&text(&client, "gauge_level", json!({})).await, &[r#""level":3"#]);
    assert_eq!(header(&api.received().await[0], "authorization"), "Bearer hush");
    assert_has(
        &text(&client, "papers_extract", json!({ "path": "note.txt" })).await,
        &["High water"],
    );
    assert_eq!(text(&client, "s_env", json!({ "name": "TOKEN" })).await, "hush");
    text(&client, "s_write", json!({ "milliseconds": 0 })).await;

    std::fs::write(folder.path("token"), "rotated").unwrap();
    signal("HUP", process.id());
    eventually(async || text(&client, "s_env", json!({ "name": "TOKEN" })).await == "rotated")
        .await;
    assert_has(&text(&client, "gauge_level", json!({})).await, &[r#""level":3"#]);
}

#[test]
fn an_error_names_its_line() {
    let source = "[sources.a]\ncommand = ['true']";
    for (toml, error) in [
        (
            format!("\nwritabel = true\n{source}"),
            "line 2, column 1: there is no setting writabel; did you mean writable?",
        ),
        (format!("\nmax_calls = 'many'\n{source}"), "line 2, column 13: invalid type"),
        (format!("\nbearer_token = 'in the open'\n{source}"), "line 2, column 16"),
        (format!("{source}\nper_caller = 1"), "line 3, column 14: invalid type"),
        (
            format!("{source}\nurl = 'https://example.com'"),
            "line 1, column 10: a source needs exactly one of",
        ),
        (format!("{source}\nenv.A = {{ env = 'NOT_SET_ANYWHERE' }}"), "NOT_SET_ANYWHERE"),
        (
            "[sources.a]\ndocuments = ['.']\ntag = []".into(),
            "line 3, column 1: there is no setting tag",
        ),
        ("[sources.a\n".into(), "line 1"),
        (String::new(), "it names no source"),
    ] {
        let folder = Folder::with(&[("a.toml", toml.as_bytes())]);
        let (code, output) = run(&mut sluicegate(&["serve", &folder.path("a.toml")]));
        assert_has(&output, &["a.toml: ", error]);
        assert!(code == 1 && !output.contains("in the open"), "{output}");
    }
}

#[test]
fn the_doctor_tries_every_source() {
    let toml = source("good", NEW, "name = ['echo']") + "[sources.bad]\ncommand = ['false']";
    let folder = Folder::with(&[("a.toml", toml.as_bytes())]);
    let (code, output) = run(&mut sluicegate(&["serve", &folder.path("a.toml"), "--doctor"]));
    assert_has(&output, &["ok   source good: 1 tool", "FAIL source bad: the server exited"]);
    assert_eq!(code, 1);
}

#[test]
fn the_published_schema_is_current_and_accepts_only_what_the_gateway_does() {
    let schema: Value = run(&mut sluicegate(&["serve", "--schema"])).1.parse().unwrap();
    let published: Value =
        include_str!("../../../../../docs/sluicegate.schema.json").parse().unwrap();
    assert!(schema == published, "run: sluicegate serve --schema > docs/sluicegate.schema.json");
    let checker = sluicegate::Checker::new(schema).unwrap();
    let sources = json!({ "a": { "command": ["x"] }, "b": { "url": { "env": "U" } }, "c": { "openapi": "x", "prefix": false }, "d": { "documents": ["x"] } });
    checker
        .conform(json!({ "writable": true, "bearer_token": { "file": "t" }, "sources": sources }))
        .unwrap();
    checker
        .conform(json!({ "sources": { "a": { "command": ["x"], "base_url": "y" } } }))
        .unwrap_err();
}
