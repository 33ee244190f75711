//! The test kit itself: its guard, its errors and the rules of `check`.

use crate::support::*;
use sluicegate_test::ToolList;
use sluicegate_test::check::{self, Rule};
use sluicegate_test::wiremock::{Request, ResponseTemplate};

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

#[cfg(target_os = "linux")]
mod leftovers {
    use super::*;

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
