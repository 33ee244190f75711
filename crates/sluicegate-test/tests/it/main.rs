//! The test kit itself: its guard, its errors and the rules of `check`.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use sluicegate::auth::BasicClaims;
use sluicegate::prelude::*;
use sluicegate_test::check::{self, Rule};
use sluicegate_test::wiremock::{Request, ResponseTemplate};
use sluicegate_test::{
    Client, ClientBuilder, Endpoint, ErrorKind, Framing, MockUpstream, Revision, ToolList, Wait,
};
use std::process::Command;
use std::time::Duration;

fn fixture(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate-test-fixture"));
    command.args(arguments);
    command
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn broken(fault: &str) -> ClientBuilder {
    Client::spawn(fixture(&["broken", fault])).timeout(Duration::from_secs(2))
}

async fn rules(target: ClientBuilder, tool: &str) -> Vec<Rule> {
    let report = check::run(target, &[(tool.into(), json!({}))]).await.unwrap();
    report.findings.iter().map(|finding| finding.rule).collect()
}

#[tokio::test]
async fn each_rule_has_a_fixture_that_trips_it() {
    use Rule::*;
    let behaviours = [
        StdoutPollution,
        NoExitOnEof,
        OneEra,
        DiesOnMalformed,
        SilentOnMalformed,
        BrokenList,
        BrokenCall,
    ];
    let checks = behaviours
        .map(async |rule| assert_eq!(rules(broken(&rule.to_string()), "sum").await, [rule]));
    futures_util::future::join_all(checks).await;

    let property = |name: &str, schema: Value| json!({ "inputSchema": { "type": "object", "properties": { name: schema } } });
    let lists = [
        (BadName, json!({ "name": "a b" })),
        (BadRoot, json!({ "inputSchema": { "anyOf": [{ "type": "object" }] } })),
        (BadArgumentName, property("$top", json!({ "type": "string" }))),
        (InvalidSchema, property("a", json!({ "$ref": "#/$defs/Gone" }))),
        (BooleanSchema, property("a", json!(true))),
        (ArrayWithoutItems, property("a", json!({ "type": "array" }))),
        (NullUnion, property("a", json!({ "type": ["string", "null"] }))),
        (OddFormat, property("a", json!({ "type": "integer", "format": "uint32" }))),
        (
            LargeInteger,
            json!({ "outputSchema": { "properties": { "userId": { "type": "integer", "format": "int64" } } } }),
        ),
        (UndeclaredWrite, json!({ "name": "delete_user", "annotations": {} })),
        (NoDescription, json!({ "description": "" })),
        (NoAnnotations, json!({ "annotations": {} })),
    ];
    for (rule, changes) in &lists {
        let mut tool = json!({ "name": "sum", "description": "Adds.", "annotations": { "readOnlyHint": true }, "inputSchema": { "type": "object", "properties": {} } });
        tool.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert_eq!(
            Vec::from_iter(ToolList::new(vec![tool]).findings().iter().map(|finding| finding.rule)),
            [*rule]
        );
    }

    let unguarded = MockUpstream::with(|request: &Request| {
        let id = request.body_json::<Value>().unwrap_or_default()["id"].clone();
        let result = json!({ "protocolVersion": "2025-11-25", "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} }, "tools": [], "content": [] });
        ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
    })
    .await;
    assert_eq!(rules(Client::http(&unguarded.url()), "sum").await, [ForeignOrigin, ForeignHost]);
    assert_eq!(behaviours.len() + lists.len() + 2, Rule::ALL.len());
}

#[tokio::test]
async fn a_sound_server_is_clean() {
    assert_eq!(rules(broken("none"), "sum").await, []);
}

#[tokio::test]
async fn failures_are_distinct_and_show_the_evidence() {
    let failure = async |fault| broken(fault).connect().await?.call("sum", json!({})).await;
    let (crash, mute, noisy) =
        tokio::join!(failure("crash"), failure("mute"), failure("stdout-pollution"));
    let [crash, mute, noisy] = [crash, mute, noisy].map(Result::unwrap_err);
    assert_eq!(
        [crash.kind(), mute.kind(), noisy.kind()],
        [ErrorKind::Eof, ErrorKind::Timeout, ErrorKind::Malformed]
    );
    assert_has(&format!("{crash:?}"), "the last words");
    assert_has(&format!("{mute:?}"), "tools/call");
    assert_has(&format!("{noisy:?}"), "Server started!");
}

#[test]
fn a_chatty_server_is_not_blocked_and_plain_tests_can_wait() {
    let client = Client::spawn(fixture(&["broken", "chatty"])).connect().wait().unwrap();
    assert_eq!(client.tools().wait().unwrap().assert_sound().assert_read_only().names(), ["sum"]);
}

#[tokio::test]
async fn overlapping_calls_keep_their_own_results_in_each_framing() {
    for framing in [Framing::Lines, Framing::ContentLength] {
        let client = Client::spawn(fixture(&["plain"])).framing(framing).connect().await.unwrap();
        let calls = (0..50).map(async |number: usize| {
            let text = number.to_string().repeat(number * 500);
            assert_eq!(client.expect_text("echo", json!({ "text": text })).await, text);
        });
        futures_util::future::join_all(calls).await;
    }
}

fn person(subject: &str, role: &str) -> Identity {
    Identity::new(BasicClaims {
        subject: subject.into(),
        roles: vec![role.into()],
        ..BasicClaims::default()
    })
}

fn for_admins() -> Server {
    let whoami = Tool::new("whoami", |caller: Identity| caller.subject().to_owned());
    Server::new("app").require_role("admin").tool(whoami)
}

#[tokio::test]
async fn a_test_can_call_as_anyone_in_this_process() {
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let call = async |identity| {
            let client = Client::in_process(for_admins()).revision(revision).identity(identity);
            client.connect().await?.call("whoami", json!({})).await
        };
        assert_eq!(call(person("ada", "admin")).await.unwrap().text(), "ada");
        assert_eq!(call(person("bob", "guest")).await.unwrap_err().status(), Some(403));
    }
    let spawned = Client::spawn(fixture(&["plain"])).identity(person("ada", "admin"));
    assert_eq!(spawned.connect().await.err().unwrap().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_routers_own_layers_and_routes_run() {
    let router = axum::Router::new()
        .nest_service("/ai", for_admins().into_service().unwrap())
        .route("/other", axum::routing::get(async || "other"))
        .layer(axum::Extension(person("from the layer", "admin")));
    let endpoint = Endpoint::service(router);
    let client = Client::at(endpoint.clone().path("/ai/mcp")).connect().await.unwrap();
    assert_eq!(client.expect_text("whoami", json!({})).await, "from the layer");
    assert_eq!(endpoint.path("/other").get().await.unwrap().text().await.unwrap(), "other");
}

#[tokio::test]
async fn an_integer_that_javascript_would_round_is_a_warning_with_its_place() {
    for (value, is_found) in [
        (json!((1_u64 << 53) - 1), false),
        (json!("9007199254740993"), false),
        (json!(1e300), false),
        (json!((1_u64 << 53) + 1), true),
        (json!(i64::MIN), true),
    ] {
        let content = json!({ "rows": [{ "key": value }] });
        let tool = Tool::new("t", move || ToolResult::structured(&content).unwrap());
        let server = Client::in_process(Server::new("s").tool(tool));
        let report = check::run(server, &[("t".into(), json!({}))]).await.unwrap();
        let finding = report.findings.iter().find(|finding| finding.rule == Rule::LargeInteger);
        assert_eq!(finding.is_some(), is_found, "{value}");
        if let Some(finding) = finding {
            assert_has(&finding.to_string(), &format!("{value} at structuredContent.rows[0].key"));
            assert_has(finding.fix, "as a string");
        }
    }
}

#[tokio::test]
async fn only_an_integer_id_with_no_maximum_makes_an_output_schema_suspect() {
    #[derive(serde::Serialize, schemars::JsonSchema, Default)]
    struct Row {
        id: u64,
        parent_ids: Vec<i64>,
        owner_id: Option<i64>,
        text_id: String,
        bytes: u64,
    }
    let tool = Tool::new("t", || Json(Row::default())).description("Gets.").read_only();
    let client = Client::in_process(Server::new("s").tool(tool)).connect().await.unwrap();
    let findings = client.tools().await.unwrap().assert_sound().findings();
    assert_eq!(findings[0].cause, "t output.id, t output.owner_id, t output.parent_ids");
}

#[cfg(target_os = "linux")]
mod leftovers {
    use super::*;
    use sluicegate_test::Process;

    fn is_running(id: &str) -> bool {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
    }

    #[test]
    fn a_panic_leaves_no_member_of_a_stubborn_family() {
        let process = Process::spawn(&mut fixture(&["broken", "family"])).unwrap();
        let child = |kind| {
            process.stderr_line(kind).wait().unwrap().rsplit(' ').next().unwrap().trim().to_owned()
        };
        let ids = [process.id().to_string(), child("child false"), child("child true")];
        assert!(ids.iter().all(|id| is_running(id)));
        let test = std::thread::spawn(move || panic!("the test of {} fails", { process }.id()));
        assert!(test.join().is_err());
        let are_gone = (0..500).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            !ids.iter().any(|id| is_running(id))
        });
        assert!(are_gone, "{ids:?}");
    }

    /// The cycles run in a process of their own, where no other test opens descriptors.
    #[test]
    fn two_hundred_cycles_leave_nothing() {
        let output = fixture(&["cycles"]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        println!("{report}");
        assert_has(&report, "0 more descriptors, 0 processes");
    }
}
