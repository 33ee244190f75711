//! Conditions on arguments, and fixed arguments.

use crate::support::*;

#[tokio::test]
async fn a_condition_judges_what_the_handler_would_get() {
    let rules = r#"
        write = ["anyone"]
        [[rules]]
        name = ["pay"]
        when = 'arguments.amount + 1 <= 101 && !arguments.force && arguments.team in caller.groups'"#;
    let client = client(rules, json!({ "groups": ["red"] })).await;
    let allowed = json!({ "team": "red", "amount": "100", "force": "false" });
    assert_eq!(client.expect_text("pay", allowed).await, "red 100 false");
    for arguments in [
        json!({ "team": "red", "amount": 101, "force": false }),
        json!({ "team": "red", "amount": "101", "force": false }),
        json!({ "team": "red", "amount": 1.01e2, "force": false }),
        json!({ "team": "red", "amount": u64::MAX, "force": false }),
        json!({ "team": "red", "amount": 1 }),
        json!({ "team": "blue", "amount": 1, "force": false }),
    ] {
        assert_has(client.expect_error("pay", arguments).await, "rules do not allow");
    }
}

#[tokio::test]
async fn the_usual_functions_work() {
    let when = r#"has(arguments.team) && size(arguments.team) == 3 && arguments.team.matches("^r")
        && arguments.team.lowerAscii().contains("e") && type(arguments.team) == string
        && caller.roles.exists(role, role.startsWith("a")) && int("1") == dyn(1.0)"#;
    let client = client(&format!("when = {}", json!(when)), json!({ "roles": ["admin"] })).await;
    assert_eq!(client.expect_text("balance", json!({ "team": "rEd" })).await, "rEd");
    client.expect_error("hours", json!({})).await;
}

#[tokio::test]
async fn a_fixed_argument_is_neither_listed_nor_overridden() {
    let rules = "fixed.team = { claim = 'org.team' }";
    let red = client(rules, json!({ "org": { "team": "red" } })).await;
    for (method, key) in [("tools/list", "tools"), ("prompts/list", "prompts")] {
        let listed = json!(red.list(method, key).await.unwrap()).to_string();
        assert!(!listed.contains("team"), "{listed}");
    }
    for arguments in [json!({}), json!({ "team": "red" }), json!({ "team": null })] {
        assert_eq!(red.expect_text("balance", arguments).await, "red");
    }
    for arguments in
        [json!({ "team": "blue" }), json!({ "TEAM": "blue" }), json!({ "team": ["red"] })]
    {
        assert_has(red.expect_error("balance", arguments).await, "the operator sets `team`");
    }
    assert_eq!(
        red.prompt("letter", json!({})).await.unwrap().messages[0].content.as_text(),
        Some("red")
    );
    assert!(red.read("bank://red/page").await.is_ok());
    assert_has(red.read("bank://blue/page").await.unwrap_err(), "the operator sets `team`");
    let reference = json!({ "type": "ref/resource", "uri": "bank://{team}/page" });
    let params = json!({ "ref": reference, "argument": { "name": "team", "value": "" } });
    assert_eq!(
        red.request("completion/complete", params).await.unwrap()["completion"]["values"],
        json!([])
    );

    let teamless = client(rules, json!({})).await;
    assert_eq!(names(&teamless).await, "hours");
    assert_eq!(
        teamless.call("balance", json!({ "team": "red" })).await.unwrap_err().status(),
        Some(403)
    );
}
