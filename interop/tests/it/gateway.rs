//! `sluicegate serve`, between official clients and real servers.

use crate::gitea::{Gitea, operation};
use crate::support::*;

/// The gateway, with the installed Node programs on its `PATH`.
fn gateway(arguments: &[&str]) -> Command {
    let mut gateway = command(built("sluicegate"), &[&["serve", "--writable"], arguments].concat());
    let programs = built("../programs/scripts/node_modules/.bin");
    gateway.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    gateway
}

#[tokio::test]
async fn the_suite_passes_through_the_gateway() {
    let (_fixture, behind) =
        serve(&mut command(built("sluicegate-conformance"), &[]), ANY_PORT).await;
    let (_gateway, url) = serve(&mut gateway(&[&behind]), ANY_PORT).await;
    crate::conformance::pass_the_suite(&url).await;
}

#[tokio::test]
async fn an_older_servers_question_is_answered_through_another_replica() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let _valkey = Daemon::valkey(&folder, port, "").await;
    let replica = async || {
        let store = format!("redis://127.0.0.1:{port}");
        let mut replica =
            gateway(&["--store", &store, "--http", ANY_PORT, "--", "mcp-server-everything"]);
        replica.env("SLUICEGATE_SEALING_KEYS", "a-key-that-the-replicas-of-this-test-share");
        let process = Process::spawn(&mut replica).unwrap();
        let client = sluicegate_client::Client::http(&process.url().await.unwrap());
        (client.capability("elicitation", json!({})).connect().await.unwrap(), process)
    };
    let ((first, _first), (second, _second)) = (replica().await, replica().await);
    let mut params = json!({ "name": "trigger-elicitation-request", "arguments": {} });
    let asked = first.request("tools/call", &params).first_result().await.unwrap();
    // A form's fields are shown in the order in which they were written.
    let place = |field: &str| asked.to_string().find(&format!("\"{field}\":{{")).unwrap();
    assert!(place("name") < place("check"));
    params["requestState"] = asked.parse::<Value>().unwrap()["requestState"].take();
    params["inputResponses"] =
        json!({ "elicitation": { "action": "accept", "content": { "name": "Ada" } } });
    assert_has(second.request("tools/call", &params).await.unwrap(), "Name: Ada");
}

/// It asks for roots as it starts, when the gateway has no client to ask.
#[tokio::test]
async fn the_filesystem_server_starts_on_stdio_and_gets_its_clients_roots() {
    let folder = tempfile::tempdir().unwrap();
    let (root, programs) =
        (folder.path().display(), built("../programs/scripts/node_modules/.bin"));
    let server = programs.join("mcp-server-filesystem").display().to_string();
    for revision in [sluicegate::Revision::V2025_11_25, sluicegate::Revision::V2026_07_28] {
        let gateway =
            sluicegate_client::Command::new(built("sluicegate")).args(["serve", "--", &server]);
        let roots = json!({ "roots": [{ "uri": format!("file://{root}") }] });
        let client = sluicegate_client::Client::command(gateway)
            .revision(revision)
            .capability("roots", json!({}));
        let client = client
            .on_question(move |_| std::future::ready(Ok((&roots).into())))
            .connect()
            .await
            .unwrap();
        // The server takes up its roots in the background, and says nothing when it has.
        let mut allowed = String::new();
        for _ in 0..100 {
            allowed = client.call("list_allowed_directories", json!({})).await.unwrap().text();
            if allowed.contains(&root.to_string()) {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        assert_has(allowed, &root.to_string());
    }
}

#[tokio::test]
async fn official_clients_work_with_five_systems_at_one_address() {
    let (gitea, port, site) = Gitea::with_users().await;
    let token = gitea.token("one", "first").await;
    let _daemon = Daemon::start(&mut gitea.command("web"), port).await;
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path().join("work").display().to_string();
    output(command("git", &["init", "--quiet", &work])).await;
    let file = folder.path().join("sluicegate.toml");
    let toml = format!(
        r#"[sources]
        gitea = {{ openapi = "{site}/swagger.v1.json", forward_header = ["authorization"] }}
        papers.documents = ["{ROOT}/samples"]
        files.command = ["mcp-server-filesystem", "work"]
        demo.command = ["mcp-server-everything"]
        git.command = ["mcp-server-git", "--repository", "work"]"#
    );
    std::fs::write(&file, toml).unwrap();
    let (_gateway, url) = serve(&mut gateway(&[file.to_str().unwrap()]), ANY_PORT).await;
    let mut status = command(built("sluicegate"), &["status", &url]);
    for _ in 0..300 {
        if status.output().unwrap().status.success() {
            break;
        }
        sleep(Duration::from_millis(200)).await;
    }
    println!("{}", output(status).await);

    for (sdk, era) in [
        ("v2", "modern"),
        ("v2", "legacy"),
        ("v1", "legacy"),
        ("python", "modern"),
        ("python", "legacy"),
    ] {
        let name = format!("{sdk}-{era}");
        let call = |tool: &str, arguments: Value| json!({ "name": tool, "arguments": arguments });
        let steps = [
            (
                operation("gitea_write", "createCurrentUserRepo", json!({ "name": name })),
                format!("one/{name}"),
            ),
            (call("papers_extract", json!({ "path": "sluice.pdf" })), "luice".into()),
            (
                call(
                    "files_write_file",
                    json!({ "path": format!("{work}/{name}"), "content": "héllo" }),
                ),
                name.clone(),
            ),
            (
                call("files_read_text_file", json!({ "path": format!("{work}/{name}") })),
                "héllo".into(),
            ),
            (call("git_git_add", json!({ "repo_path": work, "files": [name] })), "staged".into()),
            (
                call("git_git_commit", json!({ "repo_path": work, "message": name })),
                "committed".into(),
            ),
            (
                call("demo_get-structured-content", json!({ "location": "Chicago" })),
                "structuredContent".into(),
            ),
            (call("demo_trigger-elicitation-request", json!({})), "Name: Ada".into()),
            (call("demo_simulate-research-query", json!({ "topic": "weirs" })), "weirs".into()),
        ];
        let report = official(json!({
            "sdk": sdk, "era": era, "url": url, "answers": [{ "name": "Ada" }],
            "headers": { "authorization": format!("Bearer {token}") },
            "calls": Vec::from_iter(steps.iter().map(|(call, _)| call)),
        }))
        .await;
        for (position, (_, expected)) in steps.iter().enumerate() {
            let result = &report["results"][position];
            assert!(result["content"].is_array() && result["isError"] != true, "{name}: {result}");
            assert_has(result, expected);
        }
        assert_eq!(
            output(command("git", &["-C", &work, "show", "--format=%s", "--name-only"])).await,
            format!("{name}\n\n{name}")
        );
    }
}
