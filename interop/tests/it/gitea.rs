//! `sluicegate api` in front of a real Gitea, from its own description.

use crate::support::*;
use base64::prelude::*;
use futures_util::StreamExt;
use std::os::unix::process::CommandExt;

const PASSWORD: &str = "only-for-this-test";
const NOBODY: u32 = 65_534;

/// Turns off everything that would reach beyond this machine, and has OAuth tokens rotate soon.
const SETTINGS: &str = "RUN_MODE = prod
[database]\nDB_TYPE = sqlite3
[security]\nINSTALL_LOCK = true
[cron]\nENABLED = false
[cron.update_checker]\nENABLED = false
[picture]\nDISABLE_GRAVATAR = true\nENABLE_FEDERATED_AVATAR = false
[actions]\nENABLED = false
[mirror]\nENABLED = false
[repository]\nDISABLE_MIGRATIONS = true
[oauth2]\nACCESS_TOKEN_EXPIRATION_TIME = 12\nINVALIDATE_REFRESH_TOKENS = true
[server]\nHTTP_ADDR = 127.0.0.1\nOFFLINE_MODE = true\nDISABLE_SSH = true";

pub(crate) struct Gitea(tempfile::TempDir);

impl Gitea {
    /// The program is copied, because the user that it runs as may not reach the build directory.
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // In a process of its own, or another test's child could hold the copy open when it is run.
        let mut copy = Command::new("cp");
        copy.arg(built("../programs/conda/bin/gitea")).arg(folder.path());
        output(copy).await;
        Self(folder)
    }

    /// With the users `one` and `two`, and with the port and URL at which it will serve.
    pub(crate) async fn with_users() -> (Self, u16, String) {
        let (gitea, port) = (Self::new().await, free_port());
        let site = format!("http://127.0.0.1:{port}");
        let settings = format!("{SETTINGS}\nHTTP_PORT = {port}\nROOT_URL = {site}/\n");
        std::fs::write(gitea.0.path().join("app.ini"), settings).unwrap();
        output(gitea.command("migrate")).await;
        for user in ["one", "two"] {
            output(gitea.command(&format!("admin user create --username {user} --password {PASSWORD} --email {user}@example.test --must-change-password=false"))).await;
        }
        (gitea, port, site)
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(self.0.path().join("gitea"));
        command.args(["-c", "app.ini"]).args(line.split(' ')).current_dir(&self.0);
        command
            .envs(["GITEA_WORK_DIR", "HOME"].map(|name| (name, self.0.path())))
            .env("GITEA_CUSTOM", self.0.path());
        // Gitea refuses to run as root.
        if rustix::process::getuid().is_root() {
            for path in [self.0.path(), &self.0.path().join("app.ini")] {
                std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
        }
        command
    }

    pub(crate) async fn token(&self, user: &str, name: &str) -> String {
        output(self.command(&format!(
            "admin user generate-access-token -u {user} -t {name} --scopes all --raw"
        )))
        .await
    }
}

pub(crate) fn operation(tool: &str, name: &str, arguments: Value) -> Value {
    json!({ "name": tool, "arguments": { "name": name, "arguments": arguments } })
}

/// The JSON inside a result's fence.
fn data(result: &Value) -> Value {
    let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"));
    text.lines().find_map(|line| line.parse().ok()).unwrap_or_else(|| panic!("{text}"))
}

#[tokio::test]
async fn two_users_work_side_by_side() {
    let (gitea, port, site) = Gitea::with_users().await;
    let (one, two, renewed) = (
        gitea.token("one", "first").await,
        gitea.token("two", "first").await,
        gitea.token("one", "second").await,
    );
    let _daemon = Daemon::start(&mut gitea.command("web"), port).await;
    let description = format!("{site}/swagger.v1.json");
    let (_server, url) = serve(
        &mut command(
            built("sluicegate"),
            &["api", &description, "--forward-header", "authorization", "--writable"],
        ),
        ANY_PORT,
    )
    .await;
    let run = async |token: &str, calls: Value| {
        official(json!({ "sdk": "v2", "url": url, "headers": { "authorization": format!("Bearer {token}") }, "calls": calls })).await["results"].take()
    };
    let in_repo = |tool, name, mut arguments: Value| {
        (arguments["owner"], arguments["repo"]) = (json!("one"), json!("notes"));
        operation(tool, name, arguments)
    };

    let bytes = Vec::from_iter(0..=255u8);
    let results = run(&one, json!([
        operation("write", "createCurrentUserRepo", json!({ "name": "notes", "private": true, "auto_init": true })),
        in_repo("write", "repoCreateFile", json!({ "filepath": "docs/a b.md", "content": BASE64_STANDARD.encode("héllo") })),
        in_repo("read", "repoGetRawFile", json!({ "filepath": "docs/a b.md" })),
        in_repo("write", "issueCreateIssue", json!({ "title": "First" })),
        in_repo("write", "issueCreateIssue", json!({ "title": "Second" })),
        in_repo("write", "issueCreateIssueAttachment", json!({ "index": 1, "attachment": { "filename": "a.zip", "base64": BASE64_STANDARD.encode(&bytes) } })),
        in_repo("read", "issueListIssues", json!({ "limit": 1, "page": 1, "_fields": ["title"] })),
        in_repo("read", "issueListIssues", json!({ "limit": 1, "page": 2, "_fields": ["title"] })),
    ]))
    .await;
    assert_has(&results[2], "héllo");
    assert_has(&results[6], "page=2");
    assert_eq!(
        [data(&results[6]), data(&results[7])],
        [json!([{ "title": "Second" }]), json!([{ "title": "First" }])]
    );
    let direct = sluicegate::egress::Client::builder().allow_origin(&site).build().unwrap();
    let download = direct
        .get(data(&results[5])["browser_download_url"].as_str().unwrap())
        .header("authorization", format!("Bearer {one}"));
    assert_eq!(download.send().await.unwrap().bytes().await.unwrap(), bytes);

    // Gitea hides a private repository behind a 404, and keeps its 403 for what is known to exist.
    let refused = run(
        &two,
        json!([
            in_repo("read", "repoGet", json!({})),
            operation("read", "adminSearchUsers", json!({}))
        ]),
    )
    .await;
    assert_has(&refused[0], "404");
    assert_eq!(
        (&refused[0]["isError"], &refused[1]["error"]["status"]),
        (&json!(true), &json!(403))
    );

    let connect = async |token| {
        Client::http(&url)
            .header("authorization", &format!("Bearer {token}"))
            .connect()
            .await
            .unwrap()
    };
    let callers = [("one", connect(&one).await), ("two", connect(&two).await)];
    let whoami = operation("read", "userGetCurrent", json!({}));
    let calls = futures_util::stream::iter(callers.iter().cycle().take(1_000)).map(
        async |(user, client)| {
            assert_eq!(
                data(&client.request("tools/call", whoami.clone()).await.unwrap())["login"],
                *user
            );
        },
    );
    assert_eq!(calls.buffer_unordered(16).count().await, 1_000);

    let revoke = direct.request(
        http::Method::DELETE,
        format!("{site}/api/v1/users/one/tokens/first").parse().unwrap(),
    );
    let revoke = revoke.header(
        "authorization",
        format!("Basic {}", BASE64_STANDARD.encode(format!("one:{PASSWORD}"))),
    );
    assert_eq!(revoke.send().await.unwrap().status(), 204);
    assert_eq!(
        callers[0].1.request("tools/call", whoami.clone()).await.unwrap_err().status(),
        Some(401)
    );
    for era in ["legacy", "modern"] {
        let report = official(json!({ "sdk": "v2", "era": era, "url": url, "auth": { "tokens": [one, renewed] }, "calls": [whoami] })).await;
        assert_eq!(
            (&report["tokensUsed"], &data(&report["results"][0])["login"]),
            (&json!(2), &json!("one"))
        );
    }
}

#[tokio::test]
async fn slashes_work_where_they_belong_and_a_long_list_costs_little() {
    let (gitea, port, site) = Gitea::with_users().await;
    let token = format!("token {}", gitea.token("one", "first").await);
    let _daemon = Daemon::start(&mut gitea.command("web"), port).await;
    let description = format!("{site}/swagger.v1.json");
    let api = |token: &str, flags: &[&str]| {
        let mut api =
            command(built("sluicegate"), &["api", &description, "--credential-env", "TOKEN"]);
        api.args(flags).env("TOKEN", token);
        api
    };
    let flags =
        ["--writable", "--exclude-path", "*/collaborators", "--exclude-name", "issueSearchIssues"];
    let client =
        Client::spawn(api(&token, &flags)).timeout(Duration::from_mins(1)).connect().await.unwrap();
    let in_repo = |name: &str, mut arguments: Value| {
        (arguments["owner"], arguments["repo"]) = (json!("one"), json!("notes"));
        json!({ "name": name, "arguments": arguments })
    };
    let write = async |name, arguments| client.expect_text("write", in_repo(name, arguments)).await;
    let read = async |name, arguments| client.expect_text("read", in_repo(name, arguments)).await;

    let repo = json!({ "name": "createCurrentUserRepo", "arguments": { "name": "notes", "auto_init": true } });
    client.expect_text("write", repo).await;
    write("repoCreateBranch", json!({ "new_branch_name": "fix/a/b" })).await;
    let file = json!({ "filepath": "x/y/z.md", "branch": "fix/a/b", "content": BASE64_STANDARD.encode("deep") });
    write("repoCreateFile", file).await;
    write("repoCreateTag", json!({ "tag_name": "v/1", "target": "fix/a/b" })).await;
    assert_has(read("repoGetBranch", json!({ "branch": "fix/a/b" })).await, r#""name":"fix/a/b""#);
    assert_has(read("repoGetTag", json!({ "tag": "v/1" })).await, r#""name":"v/1""#);
    assert_has(
        read("repoGetRawFile", json!({ "filepath": "x/y/z.md", "ref": "fix/a/b" })).await,
        "deep",
    );
    assert_has(
        read("repoCompareDiff", json!({ "basehead": "main...fix/a/b" })).await,
        r#""total_commits":1"#,
    );
    assert_has(write("repoDeleteBranch", json!({ "branch": "fix/a/b" })).await, "204");
    for (owner, repo) in
        [("one", "notes/collaborators"), ("one/notes", "collaborators"), ("issues", "search")]
    {
        let call = json!({ "name": "repoGet", "arguments": { "owner": owner, "repo": repo } });
        assert_has(client.expect_error("read", call).await, "Invalid arguments");
    }
    let refusal = client
        .expect_error("write", in_repo("repoDeleteBranch", json!({ "branch": "main" })))
        .await;
    assert_has(refusal, "default branch");

    for number in 1..=70 {
        write(
            "issueCreateIssue",
            json!({ "title": format!("Issue {number}"), "body": "Some words." }),
        )
        .await;
    }
    let first = read("issueListIssues", json!({ "limit": 50 })).await;
    let advice = first.split_once("read_more with ").unwrap().1;
    let advice: Value = advice[..=advice.find('}').unwrap()].parse().unwrap();
    let brief = client.expect_text("read_more", advice.clone()).await;
    assert!(!first.contains("page=2") && brief.contains("page=2"), "{first}{brief}");
    let rest =
        read("issueListIssues", json!({ "limit": 50, "page": 2, "_fields": advice["_fields"] }))
            .await;
    assert_eq!((brief.clone() + &rest).matches(r#""title":"Issue "#).count(), 70);
    println!(
        "70 issues: {} characters for a preview, and {} in brief",
        first.len(),
        brief.len() + rest.len()
    );
    assert!(first.len() < 6_000 && brief.len() + rest.len() < 6_000);

    assert_has(output(api(&token, &["--doctor"])).await, "ok   credential");
    for (mut wrong, failure) in [
        (api("token wrong", &["--doctor"]), "FAIL credential"),
        (api(&token, &["--doctor", "--base-url", &format!("{site}/api/v2")]), "FAIL base URL"),
    ] {
        let outcome = wrong.output().unwrap();
        assert_has(String::from_utf8_lossy(&outcome.stdout), failure);
        assert_eq!(outcome.status.code(), Some(1));
    }
}
