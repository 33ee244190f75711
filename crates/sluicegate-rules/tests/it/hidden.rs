//! Hidden fields leave in no form.

use crate::support::*;
use proptest::prelude::*;
use sluicegate::rules::{ItemInfo, Rules};
use sluicegate_rules::RuleSettings;

const RULES: &str = "hidden_fields = ['api_key', 'owner.email']";

fn conceal(text: &str) -> String {
    let rules = RULES.parse::<RuleSettings>().unwrap().build().unwrap();
    rules.for_item(&ItemInfo::default()).conceal_text(text).unwrap_or(text.to_owned())
}

#[test]
fn json_loses_the_fields_and_keeps_the_rest_exactly() {
    for (text, expected) in [
        (
            r#"{"z":1.10,"apiKey":{"a":[1]},"a":12345678901234567890123}"#,
            r#"{"z":1.10,"a":12345678901234567890123}"#,
        ),
        (
            r#"[{"Owner": [{"email":"x","id":1}], "email":"y"}]"#,
            r#"[{"Owner":[{"id":1}],"email":"y"}]"#,
        ),
        (r#"See [this]: {"\u0061pi_key":"x"} and {"API-KEY":2}."#, "See [this]: {} and {}."),
        (r#"{"body":"{\"api_key\":1,\"n\":2}"}"#, r#"{"body":"{\"n\":2}"}"#),
        (r#"{ "about": "an api_key is needed" }"#, r#"{ "about": "an api_key is needed" }"#),
        (r#"owner: {"email":"x","id":1}"#, r#"owner: {"id":1}"#),
        (r#"{"score": NaN, "owner": {"email": "x"}}"#, r#"{"score": NaN, "owner": {}}"#),
        ("Send me an email, please.", "Send me an email, please."),
    ] {
        assert_eq!(conceal(text), expected);
    }
}

#[test]
fn any_other_format_that_names_one_is_withheld() {
    for text in [
        "id,api_key\r\n1,secret",
        "api_key\nsecret",
        "| id | API_KEY |\n|--|--|\n| 1 | secret |",
        "<r><x:apiKey>secret</x:apiKey></r>",
        "<th>api_key</th><td>secret</td>",
        "- api_key: [\"secret\"]",
        "{'api_key': 'secret'}",
        "https://x.test/?a=1&api_key=secret",
        r#"{"a":{"b":1},"api_key":"secret"#,
        r#"{"wrapped":"{\"api_key\":\"secret"#,
        r#"{"file":"id,api_key\n1,secret"}"#,
        &format!("{}{{\"api_key\":\"secret\"}}", "[".repeat(200_000)),
    ] {
        let concealed = conceal(text);
        assert!(concealed.contains("Withheld") && !concealed.contains("secret"), "{text:.80}");
    }
}

#[tokio::test]
async fn results_schemas_and_errors_lose_them() {
    #[derive(serde::Serialize, schemars::JsonSchema)]
    struct Account {
        id: u32,
        api_key: &'static str,
    }
    let account = || Json(Account { id: 1, api_key: "secret" });
    let fail = || Err::<(), _>(Error::new(r#"It answered {"api_key":"secret","code":7}"#));
    let server = Server::new("accounts")
        .tool(Tool::new("account", account).read_only())
        .tool(Tool::new("fail", fail).read_only())
        .resource(Resource::new("file:///account", || br#"{"api_key":"secret"}"#.to_vec()))
        .rules(RULES.parse::<RuleSettings>().unwrap().build().unwrap());
    let client = Client::in_process(server).connect().await.unwrap();
    let result = client.call("account", json!({})).await.unwrap();
    assert_eq!((result.text(), result.json().unwrap()), (r#"{"id":1}"#.into(), json!({ "id": 1 })));
    assert_eq!(
        client.list("tools/list", "tools").await.unwrap()[0]["outputSchema"]["required"],
        json!(["id"])
    );
    assert_eq!(client.expect_error("fail", json!({})).await, r#"It answered {"code":7}"#);
    assert_eq!(
        client.read("file:///account").await.unwrap().contents[0].blob.as_deref(),
        Some("e30=")
    );
}

#[test]
fn no_nesting_wrapping_or_cut_lets_a_value_out() {
    let leaf =
        prop_oneof![Just(json!(1)), Just(json!("[{é\"")), Just(json!({ "api_key": "secret" }))];
    let tree = leaf.prop_recursive(6, 24, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            inner.clone().prop_map(|value| json!({ "a": value, "ApiKey": ["secret"] })),
            inner.clone().prop_map(|value| json!(value.to_string())),
            inner.prop_map(|value| json!(format!("Found [1 of {{2: {value:#} so far"))),
        ]
    });
    let rules =
        RULES.parse::<RuleSettings>().unwrap().build().unwrap().for_item(&ItemInfo::default());
    let cases = (tree, 0.0..1.5);
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let outcome = runner.run(&cases, |(value, share): (Value, f64)| {
        let text = value.to_string();
        let text = &text[..text.floor_char_boundary((text.len() as f64 * share) as usize)];
        let concealed = rules.conceal_text(text).unwrap_or(text.to_owned());
        prop_assert!(!concealed.contains("sec"), "{concealed}");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_blob_loses_them_in_each_form_of_base64() {
    let rules = RULES.parse::<RuleSettings>().unwrap().build().unwrap();
    let rules = rules.for_item(&ItemInfo::default());
    // Each is {"api_key":"???"}, and `e30=` is {}.
    for blob in
        ["eyJhcGlfa2V5IjoiPz8/In0=", "eyJhcGlfa2V5\r\nIjoiPz8/In0=\n", "eyJhcGlfa2V5IjoiPz8_In0"]
    {
        let result = json!({ "contents": [{ "uri": "a:b", "blob": blob }] }).to_string();
        let result = sluicegate::Relayed::parse(&result, sluicegate::Revision::LATEST).unwrap();
        let sluicegate::Output::Relayed(result) =
            rules.conceal(sluicegate::Output::Relayed(result))
        else {
            panic!("it is still relayed")
        };
        assert_has(result.json(), r#""blob":"e30=""#);
    }
}
