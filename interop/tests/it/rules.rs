//! Rules, approval, pins and the sandbox, with real servers and users in different roles.

use crate::gitea::operation;
use crate::people::Person;
use crate::sign_in::Company;
use crate::support::*;

fn has_user_namespaces() -> bool {
    command("unshare", &["--map-root-user", "--net", "true"]).status().unwrap().success()
}

fn installed(program: &str) -> std::path::PathBuf {
    built("../programs/scripts/node_modules/.bin").join(program)
}

fn call(tool: &str, arguments: Value) -> Value {
    json!({ "name": tool, "arguments": arguments })
}

/// The file server, which `npx` downloads where a sandbox can have a network.
fn files_source(folder: &str, port: u16) -> String {
    if !has_user_namespaces() {
        let program = installed("mcp-server-filesystem");
        return format!("command = [{program:?}, {folder:?}]\nsandbox = {{ read = [{folder:?}] }}");
    }
    format!(
        r#"command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", {folder:?}]
sandbox = {{ read = [{folder:?}], network = ["http://127.0.0.1:{port}"] }}
env = {{ npm_config_registry = "http://127.0.0.1:{port}", npm_config_audit = "false" }}"#
    )
}

#[tokio::test]
async fn a_teams_front_door_gives_each_role_its_own() {
    let ([port, registry_port], shared) =
        ([(); 2].map(|()| free_port()), tempfile::tempdir().unwrap());
    let note = shared.path().join("note.txt");
    std::fs::write(&note, "Lunch is at one.").unwrap();
    let mut registry = script("node", &["registry.ts", &registry_port.to_string()]);
    let _registry = Daemon::start(&mut registry, registry_port).await;
    let (_wiki, wiki) =
        serve(&mut command(built("sluicegate"), &["docs", "--root", ROOT]), ANY_PORT).await;
    let company = Company::start(port, r#"http = "0.0.0.0:8017""#, async |site: &str| {
        format!(
            r#"openapi = "{site}/swagger.v1.json"
read = ["role:staff"]
write = ["role:sre", "role:admin"]
confirm_writes = true
fixed = {{ owner = "acme" }}

[sources.files]
{}

[sources.wiki]
url = "{wiki}"

[sources.papers]
documents = ["{ROOT}/samples"]"#,
            files_source(shared.path().to_str().unwrap(), registry_port)
        )
    })
    .await;
    company.git.post("orgs", json!({ "username": "acme" })).await;
    company.git.post("orgs/acme/repos", json!({ "name": "site" })).await;
    assert_has(
        output(company.sluicegate(&["pin", "sluicegate.toml"])).await,
        "files: tool read_text_file is new",
    );
    let explain = ["explain", "sluicegate.toml", "git_repoDelete", "repo=site", "--role", "sre"];
    assert_has(output(company.sluicegate(&explain)).await, "write lists role:sre");
    let (server, browser) = (company.serve_api(port).await, &company.browser);
    let sre = Person::new("one", "typescript", "modern", &company.url);
    let staff = Person::new("two", "python", "legacy", &company.url);

    for person in [&sre, &staff] {
        for (call, expected) in [
            (operation("git_read", "repoGet", json!({ "repo": "site" })), "acme/site"),
            (
                operation("git_read", "repoGet", json!({ "owner": "two", "repo": "plans-of-two" })),
                "the operator sets `owner`",
            ),
            (call("papers_extract", json!({ "path": "sluice.pdf" })), "Raise the gate"),
            (call("wiki_extract", json!({ "path": "samples/sluice.pdf" })), "Raise the gate"),
            (call("files_read_text_file", json!({ "path": note })), "Lunch is at one."),
        ] {
            assert_has(person.call(browser, &call).await.text, expected);
        }
    }

    let create = |title| {
        operation("git_write", "issueCreateIssue", json!({ "repo": "site", "title": title }))
    };
    let refused = staff.call(browser, &create("From staff")).await;
    assert!(refused.opened.is_empty() && !refused.text.contains("From staff"), "{}", refused.text);
    let approved = sre.call(browser, &create("From the SRE")).await;
    assert_eq!(approved.opened.len(), 1, "{}", approved.text);
    let issues =
        operation("git_read", "issueListIssues", json!({ "repo": "site", "_fields": ["title"] }));
    let issues = staff.call(browser, &issues).await.text;
    assert_has(&issues, "From the SRE");
    assert_eq!(issues.matches("From ").count(), 1, "{issues}");

    assert_has(
        server.stderr_line(r#""approval":"accepted""#).await.unwrap(),
        r#""upstream_status":201"#,
    );
    assert_has(server.stderr(), r#""decision":"deny""#);
    assert!(!server.stderr().contains("From the SRE"));
}

#[tokio::test]
async fn a_node_server_and_a_python_server_work_in_the_sandbox() {
    let folder = tempfile::tempdir().unwrap();
    let [root, work] =
        [folder.path(), &folder.path().join("work")].map(|it| it.display().to_string());
    output(command("git", &["init", "--quiet", &work])).await;
    std::fs::create_dir(format!("{root}/beside")).unwrap();
    std::fs::write(format!("{root}/beside/note"), "private").unwrap();
    // The file server is told that it may use both folders, so only the sandbox stops it.
    let toml = format!(
        r#"writable = true
        [sources.files]
        command = [{:?}, "work", "beside"]
        sandbox = {{ write = ["work"], memory = 512 }}
        [sources.git]
        command = ["python", "-m", "mcp_server_git", "--repository", "work"]
        sandbox = {{ write = ["work"], memory = 512 }}"#,
        installed("mcp-server-filesystem")
    );
    let file = format!("{root}/sluicegate.toml");
    std::fs::write(&file, toml).unwrap();
    let (gateway, url) =
        serve(&mut command(built("sluicegate"), &["serve", &file]), ANY_PORT).await;
    let client = sluicegate_client::Client::http(&url).connect().await.unwrap();
    for (call, expected) in [
        (
            call("files_write_file", json!({ "path": format!("{work}/a"), "content": "a" })),
            "Successfully",
        ),
        (call("git_git_add", json!({ "repo_path": work, "files": ["a"] })), "staged"),
        (call("git_git_commit", json!({ "repo_path": work, "message": "a" })), "committed"),
        (call("files_read_text_file", json!({ "path": format!("{root}/beside/note") })), "EACCES"),
    ] {
        let result = client.request("tools/call", &call).await.unwrap().to_string();
        assert!(result.contains(expected), "{result}\n{}", gateway.stderr());
    }
}
