//! Who is shown what, and who may use it.

use crate::support::*;
use sluicegate_rules::RuleSettings;

#[tokio::test]
async fn callers_are_shown_and_allowed_only_what_the_nearest_rule_gives_them() {
    let rules = r#"
        read = ["role:staff", "group:guests"]
        write = ["role:sre", "subject:bob"]
        rules = [
            { tag = ["money"], read = ["role:finance"] },
            { name = ["bal*"], read = ["role:auditor", "scope:books"] },
        ]"#;
    for (claims, expected) in [
        (json!({}), ""),
        (json!({ "roles": ["staff"] }), "hours"),
        (json!({ "groups": ["guests"] }), "hours"),
        (json!({ "roles": ["sre"] }), "rename"),
        (json!({ "roles": ["finance"] }), ""),
        (json!({ "roles": ["finance", "sre"] }), "pay rename"),
        (json!({ "roles": ["auditor"] }), "balance"),
        (json!({ "scopes": ["books"] }), "balance"),
    ] {
        let client = client(rules, claims.clone()).await;
        assert_eq!(names(&client).await, expected, "{claims}");
        for (tool, arguments) in [
            ("pay", json!({ "team": "red", "amount": 1 })),
            ("balance", json!({ "team": "red" })),
            ("hours", json!({})),
            ("rename", json!({})),
        ] {
            match client.call(tool, arguments).await {
                Ok(result) => {
                    assert!(expected.contains(tool) && !result.is_error, "{claims} {tool}")
                }
                Err(error) => {
                    assert!(!expected.contains(tool), "{claims} {tool}");
                    assert_eq!(error.status(), Some(403));
                }
            }
        }
    }
    let stranger = Client::in_process(bank(rules, &Runs::default())).connect().await.unwrap();
    assert_eq!(stranger.call("hours", json!({})).await.unwrap_err().status(), Some(401));
}

#[tokio::test]
async fn only_a_write_list_makes_a_tool_writable() {
    assert_eq!(names(&client("read = ['anyone']", json!({})).await).await, "balance hours");
    let one = "rules = [{ name = ['rename'], write = ['anyone'] }]";
    assert_eq!(names(&client(one, json!({})).await).await, "balance hours rename");

    let server = bank("read = ['role:staff']", &Runs::default()).writable(true);
    let outsider = Client::in_process(server).identity(ann(json!({}))).connect().await.unwrap();
    assert_eq!(names(&outsider).await, "");
}

#[tokio::test]
async fn a_condition_on_the_caller_also_decides_what_is_listed() {
    let rules = r#"when = 'caller.claims.email.endsWith("@example.com")'"#;
    for (claims, expected) in [
        (json!({ "email": "ann@example.com" }), "balance hours"),
        (json!({ "email": "ann@example.org" }), ""),
        (json!({ "email": 7 }), ""),
        (json!({}), ""),
    ] {
        assert_eq!(names(&client(rules, claims).await).await, expected);
    }
}

#[tokio::test]
async fn a_template_is_held_to_the_rules_of_what_it_could_spell() {
    let rules = "rules = [{ uri = ['bank://vault'], read = ['role:teller'] }]";
    let (teller, other) =
        (client(rules, json!({ "roles": ["teller"] })).await, client(rules, json!({})).await);
    for uri in ["bank://vault", "bank://v%61ult", "bank://red/page"] {
        assert!(teller.read(uri).await.is_ok());
        assert_eq!(other.read(uri).await.unwrap_err().status(), Some(403), "{uri}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_schema_is_not_blamed_on_a_rule() {
    let schema = json!({ "type": "object", "properties": { "city": { "pattern": "(" } } });
    let tool = Tool::new("branch", |_: Args<Value>| "open").input_schema(schema).read_only();
    let server = bank("fixed.city = 'Marlow'", &Runs::default()).tool(tool);
    assert_has(format!("{:?}", server.into_service().err().unwrap()), "its schema is not valid");
}

#[tokio::test]
async fn a_mistake_in_a_rule_stops_the_start() {
    for (rules, expected) in [
        ("rules = [{ name = ['pay', 'pya'], write = [] }]", "\"pya\", which matches nothing"),
        ("rules = [{ tag = ['monye'], read = [] }]", "\"monye\", which matches nothing"),
        ("rules = [{ uri = ['bank://safe'], read = [] }]", "which matches nothing"),
        ("rules = [{ name = ['hours'], write = [] }]", "nothing that writes"),
        ("rules = [{ name = ['hours'], fixed.team = 'red' }]", "which nothing takes"),
        ("confirm = ['payy']", "which matches nothing"),
        ("fixed.taem = 'red'", "which nothing takes"),
        ("fixed_header.x-team = 'red'", "is for an API"),
    ] {
        let error = bank(rules, &Runs::default()).into_service().err().unwrap();
        assert_has(format!("{error:?}"), expected);
    }
    for (rules, expected) in [
        ("read = ['staff']", "write role:NAME"),
        ("when = 'arguments.a =='", "not a valid condition"),
        ("when = 'args.a == 1'", "only caller and arguments"),
        ("when = 'arguments.a.beginsWith(\"x\")'", "no function beginsWith"),
        ("rules = [{ read = ['anyone'] }]", "needs a name"),
        ("hidden_fields = ['*.email']", "dotted path"),
    ] {
        let error = rules.parse::<RuleSettings>().unwrap().build().err().unwrap();
        assert_has(error, expected);
    }
}
