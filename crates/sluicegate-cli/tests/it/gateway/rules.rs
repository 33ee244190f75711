//! Rules hold for every kind of source, and the audit log and `explain` say why.

use super::rig::*;
use super::rules_rig::*;

const LISTS: &str = "read = ['group:staff']\nwrite = ['group:sre']\nfixed.owner = 'acme'";

async fn names(client: &sluicegate_test::Client) -> String {
    let tools = client.list("tools/list", "tools").await.unwrap();
    Vec::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap())).join(" ")
}

#[tokio::test]
async fn each_caller_is_shown_only_their_own_in_lists_and_in_search() {
    let (systems, papers) = (Systems::start().await, Folder::with(&[("a.txt", b"Weirs")]));
    let of_api = "tools = 'search'\nrules = [{ tag = ['admin'], read = ['group:admin'] }]";
    let documents = format!(
        "[sources.papers]\ndocuments = [{:?}]\nread = []\nrules = [{{ name = ['extract'], read = ['group:staff'], fixed.path = 'a.txt' }}]",
        papers.path("")
    );
    let gateway =
        Gateway::of(&[FRONT, &systems.sources(LISTS, of_api, ""), &documents].concat()).await;
    let (staff, sre, other) = (
        ann(&gateway.url, "staff").await,
        ann(&gateway.url, "sre").await,
        ann(&gateway.url, "").await,
    );
    let helpers = "git_find_operations git_describe_operation";
    assert_eq!(
        names(&staff).await,
        format!("{helpers} git_read git_read_more hub_getRepo hub_getKeys papers_extract")
    );
    assert_eq!(
        names(&sre).await,
        format!("{helpers} git_write git_read_more hub_deleteRepo hub_createIssue")
    );
    assert_eq!(names(&other).await, "");
    assert_has(staff.greeting()["instructions"].as_str().unwrap(), &["Ask the hub."]);
    assert_eq!(other.greeting()["instructions"], Value::Null);

    let found =
        staff.expect_text("git_find_operations", json!({ "query": "repository keys" })).await;
    assert!(
        found.contains("getRepo") && !found.contains("getKeys") && !found.contains("deleteRepo"),
        "{found}"
    );
    assert_eq!(staff.expect_text("git_find_operations", json!({})).await, r#"{"tags":{"repo":2}}"#);
    let described =
        staff.call("git_describe_operation", json!({ "name": "getRepo" })).await.unwrap();
    assert_eq!(described.json::<Value>().unwrap()["inputSchema"]["required"], json!(["repo"]));
    for tool in ["git_describe_operation", "git_read"] {
        assert_eq!(
            staff.call(tool, json!({ "name": "getKeys" })).await.unwrap_err().status(),
            Some(403)
        );
    }
    assert!(!json!(staff.list("tools/list", "tools").await.unwrap()).to_string().contains("owner"));
    assert_has(&staff.expect_text("papers_extract", json!({})).await, &["Weirs"]);

    sre.expect_text(
        "git_write",
        operation("createIssue", json!({ "repo": "site", "title": "Hi" })),
    )
    .await;
    let sent = &systems.api_calls().await[0];
    assert_eq!(sent.url.path(), "/repos/acme/site/issues");
    assert_eq!(sent.body_json::<Value>().unwrap(), json!({ "owner": "acme", "title": "Hi" }));
}

#[tokio::test]
async fn hidden_fields_and_fixed_headers_hold_however_a_reply_is_asked_for() {
    let systems = Systems::start().await;
    let common = "hidden_fields = ['email']\nfixed_header.x-team = { claim = 'sub' }";
    let gateway = Gateway::of(&[FRONT, &systems.sources(common, "", "")].concat()).await;
    let (client, repo) =
        (ann(&gateway.url, "").await, |name| json!({ "owner": "acme", "repo": name }));
    let first = client.expect_text("git_search", json!({})).await;
    let id = first.split("\"reply\":\"").nth(1).unwrap().split('"').next().unwrap();
    let mut seen = vec![
        client.expect_text("git_search", json!({ "_fields": ["email", "id"] })).await,
        client
            .expect_text("git_read_more", json!({ "reply": id, "_fields": ["email", "id"] }))
            .await,
        client.expect_text("git_read_more", json!({ "reply": id, "from_end": true })).await,
        client.expect_error("git_getRepo", repo("broken")).await,
    ];
    assert!(seen.iter().all(|text| text.contains("\"id\":")), "{seen:?}");
    let result = client.call_json("hub_getRepo", repo("site")).await.unwrap();
    assert_eq!(result["structuredContent"], json!({ "team": "ann" }));
    seen.extend([first, result.to_string()]);
    for uri in ["hub://news", "repo://acme/site"] {
        seen.push(client.read(uri).await.unwrap().contents[0].text.clone().unwrap());
    }
    assert!(!seen.concat().contains("hidden@"), "{seen:?}");
    assert!(
        !json!(client.list("tools/list", "tools").await.unwrap()).to_string().contains("email")
    );

    client
        .expect_error("git_getRepo", json!({ "owner": "acme", "repo": "site", "X-Team": "bob" }))
        .await;
    assert!(systems.api_calls().await.iter().all(|request| header(request, "x-team") == "ann"));
}

#[tokio::test]
async fn the_audit_log_has_one_line_for_each_call_with_its_reason() {
    let systems = Systems::start().await;
    let of_api = "tools = 'search'\nforward_header = ['x-token']\noptional_credential = true";
    let sources = systems.sources(&format!("{LISTS}\nconfirm_writes = true"), of_api, "");
    let gateway = Gateway::of(&[FRONT, &sources].concat()).await;
    let delete = operation("deleteRepo", json!({ "repo": "an-argument" }));
    ann(&gateway.url, "staff").await.call("git_write", delete.clone()).await.unwrap_err();
    let sre = sluicegate_test::Client::http(&gateway.url)
        .header("x-user", "bob")
        .header("x-groups", "sre");
    let answers = ["accept", "decline"].map(|action| json!({ "action": action }));
    let sre = sre.header("x-token", "a-forwarded-secret").answers(answers).connect().await.unwrap();
    sre.expect_text("git_write", delete).await;
    sre.expect_error("hub_deleteRepo", json!({ "repo": "an-argument" })).await;
    let twice = Endpoint::new(&gateway.url).unwrap().header("host", "evil.test");
    twice.post(json!({})).await.unwrap();
    gateway.process.terminate();
    gateway.process.exit().await.unwrap();

    let log = gateway.process.stderr();
    assert!(!log.contains("an-argument") && !log.contains("a-forwarded-secret"));
    let lines = log.lines().filter_map(|line| line.parse::<Value>().ok());
    let lines = Vec::from_iter(lines.filter(|line| line["decision"].is_string()));
    let keys =
        ["subject", "source", "decision", "reason", "approval", "upstream_status", "outcome"];
    let brief = Value::from_iter(
        lines.iter().take(3).map(|line| Value::from_iter(keys.map(|key| line[key].clone()))),
    );
    assert_eq!(
        brief,
        json!([
            ["ann", "git", "deny", "write needs one of group:sre", null, null, "rejected"],
            ["bob", "git", "allow", "write lists group:sre", "accepted", 200, "ok"],
            ["bob", "hub", "deny", "the user did not approve it", "declined", null, "tool_error"],
        ])
    );
    assert_eq!(
        [&lines[0]["operation"], &lines[1]["operation"], &lines[2]["item"]],
        ["deleteRepo", "deleteRepo", "hub_deleteRepo"]
    );
    assert_eq!(
        (&lines[1]["address"], lines[1]["credential"].as_str().unwrap().len()),
        (&json!("127.0.0.1"), 16)
    );
    assert!(
        lines[1]["client"].is_string()
            && lines[1]["request_id"].is_string()
            && lines[1]["duration_ms"].is_number()
    );
    assert_eq!(lines.len(), 4, "{log}");
    assert_has(lines[3]["reason"].as_str().unwrap(), &["The host evil.test"]);
}

#[tokio::test]
async fn explain_says_why_and_sends_nothing() {
    let systems = Systems::start().await;
    let common = format!(
        "{LISTS}\nconfirm_writes = true\nrules = [{{ name = ['deleteRepo'], when = 'arguments.repo != \"main\"' }}]"
    );
    let folder =
        Folder::with(&[("a.toml", systems.sources(&common, "tools = 'search'", "").as_bytes())]);
    for source in ["git", "hub"] {
        for (words, expected_code, expected) in [
            (
                "deleteRepo repo=old --group sre",
                0,
                &[
                    "allowed",
                    "write lists group:sre; when of rule 1 is met",
                    r#""owner":"acme""#,
                    "approval   needed",
                ][..],
            ),
            ("deleteRepo repo=main --group sre", 1, &["refused", "when of rule 1 is not met"]),
            ("deleteRepo repo=old --group staff", 1, &["write needs one of group:sre"]),
            ("getRepo repo=old owner=other --group staff", 1, &["owner is fixed"]),
            ("getRepo repo=old --group staff", 0, &["not needed"]),
            ("getRepo repo=old", 1, &["read needs one of group:staff"]),
            ("getRepos --group staff", 1, &["Unknown tool"]),
        ] {
            let words = format!("{source}_{words}");
            let (code, text) =
                run(sluicegate(&["explain", &folder.path("a.toml")]).args(words.split(' ')));
            assert_has(&text, expected);
            assert_eq!(code, expected_code, "{text}");
        }
    }
    assert!(systems.api_calls().await.is_empty() && systems.mcp_calls().await.is_empty());
}

#[tokio::test]
async fn a_rule_that_matches_nothing_stops_the_start_or_the_reload() {
    let (systems, typo) =
        (Systems::start().await, "rules = [{ name = ['deleteRepos'], write = [] }]");
    let documents = format!("[sources.papers]\ndocuments = ['.']\n{typo}");
    for toml in [systems.sources("", typo, ""), systems.sources("", "", typo), documents] {
        let folder = Folder::with(&[("a.toml", toml.as_bytes())]);
        let (code, text) = run(&mut sluicegate(&["serve", &folder.path("a.toml")]));
        assert_has(&text, &["error: the source", "\"deleteRepos\", which matches nothing"]);
        assert_eq!(code, 1);
    }
    let gateway = Gateway::of(&systems.sources("", "", "")).await;
    gateway.rewrite(&systems.sources("", "", typo));
    eventually(async || gateway.process.stderr().contains("nothing was reloaded")).await;
    let client = gateway.client(NEW).await;
    assert!(tool_names(&client).await.contains(&"hub_getRepo".into()));
    gateway.rewrite(&systems.sources("read = []", "", ""));
    eventually(async || tool_names(&client).await.is_empty()).await;
}

#[tokio::test]
async fn api_docs_and_one_server_take_the_rules_as_flags() {
    let (systems, papers) = (Systems::start().await, Folder::with(&[("a.txt", b"Weirs")]));
    let (api, mcp) = (systems.api.url(), systems.mcp.url());
    let description = format!("{api}/openapi.json");
    let flags = [
        "--write",
        "role:sre",
        "--stdio-role",
        "sre",
        "--confirm-writes",
        "--fixed",
        "owner=claim:sub",
    ];
    let rule = ["--rules", r#"{ name = ["createIssue"], write = [] }"#];
    for command in [&["api", &description, "--base-url", &api][..], &["serve", &mcp]] {
        let client =
            || sluicegate_test::Client::spawn(sluicegate(&[command, &flags, &rule].concat()));
        let unasked = client().connect().await.unwrap();
        assert!(!names(&unasked).await.contains("createIssue"));
        assert_has(
            &unasked.expect_error("deleteRepo", json!({ "repo": "a" })).await,
            &["cannot ask"],
        );
        let asked = client().answer_with(|_, params| {
            assert_has(
                params["message"].as_str().unwrap(),
                &["deleteRepo", "\"owner\": \"stdio\"\n\"repo\": \"b\""],
            );
            Some(json!({ "action": "accept" }))
        });
        asked.connect().await.unwrap().expect_text("deleteRepo", json!({ "repo": "b" })).await;
    }
    assert_eq!((systems.api_calls().await.len(), systems.mcp_calls().await.len()), (1, 1));

    let docs = papers.docs(&["--when", "arguments.path.endsWith('.txt')"]).await;
    assert_has(&docs.expect_text("extract", json!({ "path": "a.txt" })).await, &["Weirs"]);
    assert_has(&docs.expect_error("info", json!({ "path": "." })).await, &["rules do not allow"]);
    assert_has(
        &run(&mut sluicegate(&["docs", "--hidden-fields", "email"])).1,
        &["cannot hold for documents"],
    );
}
