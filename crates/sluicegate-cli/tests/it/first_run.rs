//! `init`, `connect`, `--help`, and what a new operator is told.

use crate::support::*;
use sluicegate_test::wiremock::Request;
use std::process::Command;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/sluicegate.toml");

fn within(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = sluicegate(arguments);
    command.current_dir(folder.path(""));
    command
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let (code, said) = run(command);
    assert_eq!(code, 0, "{said}");
    said
}

fn written(folder: &Folder) -> (String, Value) {
    let text = std::fs::read_to_string(folder.path("sluicegate.toml")).unwrap();
    let settings = toml::from_str(&text).unwrap();
    (text, settings)
}

/// What `connect` prints on stdout, which must be the client's settings and nothing else.
fn settings_for(folder: &Folder, arguments: &[&str]) -> Value {
    let output = within(folder, &[&["connect"], arguments].concat()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    match arguments[0] {
        "codex" => toml::from_str(&text).unwrap(),
        _ => serde_json::from_str(&text).unwrap(),
    }
}

#[test]
fn init_converts_a_clients_file_and_copies_no_secret_from_the_environment() {
    let file = br#"{ "servers": { // as VS Code saves it
        "my files": { "command": "npx", "args": ["-y", "C:\\a \"b\"", "${workspaceFolder}/x", 7],
            "env": { "KEY": "${env:KEY}", "ASKED": "${input:api-key}", "MODE": "fast" } },
        "wiki": { "type": "sse", "url": "https://wiki.example.com/sse", "disabledTools": ["drop"],
            "headers": { "Authorization": "Bearer ${KEY}" }, "timeout": 5 },
        "mixed": { "command": "db", "args": ["--key=${KEY}\nwritable = true"] },
        "off": { "command": "old", "disabled": true },
    } }"#;
    let folder = Folder::with(&[("mcp.json", file)]);
    let said = succeeds(within(&folder, &["init", "mcp.json"]).env("KEY", "hunter2"));
    assert_has(&said, &["with 2 sources", "mixed: it is commented out", "no effect here: timeout"]);
    let (text, settings) = written(&folder);
    assert!(!text.contains("hunter2"));
    assert_has(&text, &["# [sources.mixed]", "# [sources.off]"]);
    let workspace = std::fs::canonicalize(folder.path("")).unwrap().display().to_string();
    let files = json!({
        "command": ["npx", "-y", "C:\\a \"b\"", format!("{workspace}/x"), "7"],
        "env": { "KEY": { "env": "KEY" }, "ASKED": { "env": "SLUICEGATE_INPUT_API_KEY" }, "MODE": "fast" },
    });
    let wiki = json!({ "url": "https://wiki.example.com/sse", "sse": true, "bearer": { "env": "KEY" }, "exclude_name": ["drop"] });
    assert_eq!(
        settings,
        json!({ "writable": false, "sources": { "my files": files, "wiki": wiki } })
    );
    let passed = &settings_for(&folder, &["codex"])["mcp_servers"]["sluicegate"]["env_vars"];
    assert_eq!(*passed, json!(["KEY", "SLUICEGATE_INPUT_API_KEY"]));

    let (code, said) = run(&mut within(&folder, &["init"]));
    assert_eq!((code, written(&folder).0), (1, text), "{said}");
}

#[test]
fn init_reads_the_files_of_codex_and_gemini() {
    let codex = b"model = 'x'\n[mcp_servers.a]\nurl = 'https://a.example.com/mcp'\n\
        bearer_token_env_var = 'A'\nenabled_tools = ['find']\n";
    let folder = Folder::with(&[("config.toml", codex)]);
    std::fs::create_dir(folder.path(".gemini")).unwrap();
    let gemini = r#"{ "mcpServers": { "b": { "command": "b", "env": { "KEY": "$B_KEY" } } } }"#;
    std::fs::write(folder.path(".gemini/settings.json"), gemini).unwrap();
    succeeds(&mut within(&folder, &["init", "config.toml", ".gemini/settings.json"]));
    let sources = json!({
        "a": { "url": "https://a.example.com/mcp", "bearer": { "env": "A" }, "name": ["find"] },
        "b": { "command": ["b"], "env": { "KEY": { "env": "B_KEY" } } },
    });
    assert_eq!(written(&folder).1["sources"], sources);
}

#[tokio::test]
async fn from_an_apis_url_to_a_call_through_the_settings_that_connect_prints() {
    let api = MockUpstream::with(|request: &Request| match request.url.path() {
        "/openapi.json" => ResponseTemplate::new(200).set_body_json(json!({
            "openapi": "3.0.0",
            "info": { "title": "Locks API", "version": "1" },
            "paths": { "/level": { "get": { "operationId": "level", "responses": {} } } },
        })),
        "/level" => ResponseTemplate::new(200).set_body_json(json!({ "metres": 4 })),
        _ => ResponseTemplate::new(404),
    })
    .await;
    let folder = Folder::with(&[]);
    succeeds(&mut within(&folder, &["init", &api.url()]));
    let entry = &settings_for(&folder, &["cursor"])["mcpServers"]["sluicegate"];
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    let client = Client::spawn(command).connect().await.unwrap();
    assert_has(&client.expect_text("locks_level", json!({})).await, &[r#""metres":4"#]);
}

#[test]
fn connect_spells_a_url_and_its_token_as_each_client_does() {
    let file = b"http = '0.0.0.0:9000'\nbearer_token = { env = 'T' }\n[sources.a]\ncommand = ['a']";
    let folder = Folder::with(&[("sluicegate.toml", file)]);
    let url = "http://127.0.0.1:9000/mcp";
    let plain = json!({ "Authorization": "Bearer ${SLUICEGATE_TOKEN}" });
    let prefixed = json!({ "Authorization": "Bearer ${env:SLUICEGATE_TOKEN}" });
    let bridge = json!({
        "command": PROGRAM,
        "args": ["serve", url, "--writable", "-H", "Authorization: Bearer ${SLUICEGATE_TOKEN}"],
        "env": { "SLUICEGATE_TOKEN": "FILL_IN" },
    });
    for (client, list, entry) in [
        ("claude", "mcpServers", json!({ "type": "http", "url": url, "headers": plain })),
        ("claude-desktop", "mcpServers", bridge),
        ("VSCode", "servers", json!({ "type": "http", "url": url, "headers": prefixed })),
        ("cursor", "mcpServers", json!({ "url": url, "headers": prefixed })),
        ("gemini", "mcpServers", json!({ "httpUrl": url, "headers": plain })),
        ("codex", "mcp_servers", json!({ "url": url, "bearer_token_env_var": "SLUICEGATE_TOKEN" })),
    ] {
        assert_eq!(settings_for(&folder, &[client]), json!({ list: { "sluicegate": entry } }));
    }
}

#[tokio::test]
async fn the_sample_gateway_says_what_it_serves_and_what_to_do_next() {
    let (process, url) = serve(&mut sluicegate(&["serve", SAMPLE])).await;
    process.stderr_line("sluicegate connect").await.unwrap();
    assert_has(&process.stderr(), &["manual: 4 tools", "the public web is withheld until --fetch"]);
    let said = succeeds(&mut sluicegate(&["call", "samples_extract", "path=sluice.pdf", &url]));
    assert_has(&said, &["--- page 2"]);
}

#[test]
fn help_is_one_screen_and_help_all_has_the_rest() {
    for command in ["serve", "api", "docs"] {
        let short = succeeds(&mut sluicegate(&[command, "--help"]));
        assert!(short.lines().count() < 45 && !short.contains("--max-calls"), "{short}");
        assert_has(&short, &["--http", "--help-all"]);
        let long = succeeds(&mut sluicegate(&[command, "--help-all"]));
        assert!(long.find("--http").unwrap() < long.find("--max-calls").unwrap());
    }
}

#[test]
fn a_common_mistake_in_the_file_is_named_with_its_cure() {
    for (text, cure) in [
        ("http = 8017", "put it in quotes"),
        ("writable = 'true'", "without quotes"),
        ("HTTP = '8017'", "did you mean http?"),
        ("[sources.a]\nDocumnets = ['.']", "did you mean documents?"),
        ("[sources.a]\ncommand = ['a']\n[sources.a.rules]\nname = ['b']", "double brackets"),
        ("[sources.a]\ncommand = ['sh']\ncwd = 'gone'", "in gone, which is not a folder"),
        ("[sources.a]\ncommand = ['a b']", "an item of its own"),
        ("[sources.a]\ncommand = ['a']\nenv.K.file = '~/k'", "full path"),
        ("[source.a]", "[sources.NAME]"),
        ("[mcp_servers.a]", "sluicegate init"),
        ("```toml\nlog = 'json'\n```", "Markdown fence"),
        ("log\u{a0}= 'json'", "no-break space"),
        ("[sources.a]\ndocuments = [“a”]", "straight quotes"),
        ("[sources.a]\ndocuments = [\"C:\\Users\"]", "single quotes"),
        ("[sources.a]\ndocuments = ['~/a']", "full path"),
        ("[sources.a]\ncommand = 'a b'", "write a list"),
        ("[sources.a]\ncommand = ['a']\nargs = ['b']", "put them in the command"),
        ("[sources.a]\ncommand = ['a']\nwritable = true", "at the top of the file"),
        ("[sources.a]\ncommand = ['a']\nenv = { KEY = '${KEY}' }", r#"write { env = "NAME" }"#),
    ] {
        let folder = Folder::with(&[("sluicegate.toml", text.as_bytes())]);
        let (code, said) = run(&mut within(&folder, &["serve", "--doctor"]));
        assert!(code == 1 && said.contains(cure), "{text}: {said}");
    }
}

#[test]
fn a_mistake_in_a_clients_file_is_named_with_its_cure() {
    for (text, cure) in [
        (r#"{ "mcpServers": { "a": { "command": "C:\Users\new" } } }"#, r"as \\"),
        (r#"{ "mcpServers": { "a": { "command": “a” } } }"#, "straight quotes"),
        (r#""mcpServers": {}"#, "in { and }"),
        (r#"{ "mcpServers": { "a": { "Command": "a" } } }"#, "did you mean command?"),
    ] {
        let folder = Folder::with(&[("mcp.json", text.as_bytes())]);
        let (code, said) = run(&mut within(&folder, &["serve", "mcp.json", "--doctor"]));
        assert!(code == 1 && said.contains(cure), "{text}: {said}");
    }
}

#[test]
fn explain_refuses_someone_who_is_not_admitted() {
    let text =
        "sign_in = 'https://id.example.com'\nadmit = ['group:staff']\nsources.a.documents = ['.']";
    let folder = Folder::with(&[("a.toml", text.as_bytes())]);
    let explain = |group| {
        run(&mut within(
            &folder,
            &["explain", "a.toml", "a_extract", "path=a.txt", "--group", group],
        ))
    };
    assert_has(&explain("guests").1, &["refused", "admit"]);
    assert_has(&explain("staff").1, &["allowed"]);
}

#[test]
fn the_settings_page_is_current() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let printed = succeeds(&mut sluicegate(&["settings"]));
    assert_has(
        &printed,
        &["| `max_calls` | integer | The most calls", "| `--max-calls`, `SLUICEGATE_MAX_CALLS` |"],
    );
    assert!(
        printed == std::fs::read_to_string(page).unwrap(),
        "run `sluicegate settings > docs/settings.md`"
    );
}
