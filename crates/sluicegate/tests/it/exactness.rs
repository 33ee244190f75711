//! A handler gets exactly what was sent, or the call is refused with the cause.

use crate::support::*;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

/// Calls a tool with arguments as they are written, and returns its text or its error's.
async fn call_raw(server: &Endpoint, tool: &str, arguments: &str) -> Result<String, String> {
    let message = call(1, tool, json!("ARGUMENTS")).to_string();
    let response = post(server, message.replace("\"ARGUMENTS\"", arguments)).await.1;
    let text = text_of(&response).to_owned();
    if response["result"]["isError"] == true { Err(text) } else { Ok(text) }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "it is only printed")]
struct Retention {
    #[serde(default = "thirty")]
    days: Option<u32>,
    #[serde(default, deserialize_with = "present")]
    owner: Option<Option<String>>,
}

fn thirty() -> Option<u32> {
    Some(30)
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(value).map(Some)
}

#[tokio::test]
async fn null_means_what_it_means_to_serde_and_the_schema_says_so() {
    let tool = Tool::new("keep", |Args(retention): Args<Retention>| format!("{retention:?}"));
    let client = connect(Server::new("s").tool(tool)).await;
    for arguments in [json!({}), json!({ "days": null }), json!({ "owner": null })] {
        let meant: Retention = serde_json::from_value(arguments.clone()).unwrap();
        assert_eq!(client.expect_text("keep", arguments).await, format!("{meant:?}"));
    }
    let listed = &client.tools().await.unwrap()[0]["inputSchema"]["properties"];
    assert_eq!(listed["days"]["type"], json!(["integer", "null"]));
    assert_eq!(listed["owner"]["type"], json!(["string", "null"]));
}

/// Pays.
#[tool]
fn pay(#[arg(min = 0, max = 100)] amount: Decimal) -> String {
    amount.to_string()
}

#[tokio::test]
async fn a_bound_holds_for_every_spelling() {
    let server = endpoint(Server::new("s").tool(pay));
    for amount in ["5000", r#""5000""#, r#""5e3""#, "-1", r#""-0.01""#, "100.00000000000000000001"]
    {
        let refusal = call_raw(&server, "pay", &format!(r#"{{"amount":{amount}}}"#)).await;
        assert_has(&refusal.unwrap_err(), "`amount`");
    }
    assert_eq!(call_raw(&server, "pay", r#"{"amount":99.50}"#).await.unwrap(), "99.50");
}

#[test]
fn a_bound_that_cannot_apply_stops_the_start() {
    let (text, list) = (|_: String| (), |_: Vec<String>| ());
    for tool in [
        Tool::new("t", text).args([Arg::new("it").min(1)]),
        Tool::new("t", list).args([Arg::new("it").max_length(3)]),
        Tool::new("t", list).args([Arg::new("it").pattern("a")]),
    ] {
        assert_has(&start_up_error(Server::new("s").tool(tool)), "`it` has ");
    }
}

#[derive(Deserialize, JsonSchema)]
struct Contact {
    #[serde(default)]
    do_not_contact: bool,
}

/// Removes the records with these ids, or all of them.
#[tool(destructive)]
fn purge(ids: Option<Vec<u64>>, contacts: Option<Vec<Contact>>) -> String {
    let spared = contacts.iter().flatten().filter(|contact| contact.do_not_contact).count();
    format!("{ids:?} {spared}")
}

#[tokio::test]
async fn an_unknown_name_or_a_blank_never_widens_a_write() {
    let server = endpoint(Server::new("s").writable(true).tool(purge));
    for era in ERAS {
        let client = client_of(&server, era).await;
        for (arguments, cause) in [
            (json!({ "id": 5 }), "did you mean `ids`? The names are `contacts`, `ids`"),
            (json!({ "filter": [5] }), "there is no `filter`"),
            (json!({ "ids": "" }), "`ids`"),
            (json!({ "ids": "null" }), "`ids`"),
            (json!({ "contacts": [{ "doNotContact": true }] }), "`contacts.0`: there is no"),
        ] {
            assert_has(&client.expect_error("purge", arguments).await, cause);
        }
        let with_a_clients_own = json!({ "ids": [5], "toolCallId": "a" });
        assert_eq!(client.expect_text("purge", with_a_clients_own).await, "Some([5]) 0");
    }
}

#[tokio::test]
async fn a_clients_own_name_is_not_dropped_if_the_model_may_have_meant_it() {
    let tool = Tool::new("end", |_: Option<String>| ()).args(["session_id"]);
    let client = connect(Server::new("s").tool(tool)).await;
    assert_has(&client.expect_error("end", json!({ "sessionId": "a" })).await, "`session_id`");
}

#[tokio::test]
async fn prompts_and_forms_refuse_unknown_names_too() {
    let prompt = Prompt::new("p", |topic: Option<String>| topic.unwrap_or_default());
    let server = interactive().prompt(prompt.args(["topic"]));
    let answer = json!({ "action": "accept", "content": { "word": "a", "wrod": "b" } });
    let client = Client::in_process(server).answers([answer]).connect().await.unwrap();
    assert_has(client.prompt("p", json!({ "topik": "a" })).await.unwrap_err().message(), "`topik`");
    assert_has(client.call("interview", json!({})).await.unwrap_err().message(), "`wrod`");
}

#[tokio::test]
async fn a_number_keeps_its_digits_or_is_refused() {
    let tools = [
        Tool::new("decimal", |n: Decimal| n.to_string()),
        Tool::new("text", |n: String| n),
        Tool::new("wide", |n: i128| n.to_string()),
        Tool::new("float", |n: f64| n.to_string()),
        Tool::new("any", |n: Value| n.to_string()),
    ];
    let add = |server: Server, tool: Tool| server.tool(tool.args(["n"]));
    let server = endpoint(tools.into_iter().fold(Server::new("s"), add));
    let send = async |tool, n| call_raw(&server, tool, &format!(r#"{{"n":{n}}}"#)).await;
    for (tool, n) in [
        ("decimal", "12345678901234567.89"),
        ("text", "2"),
        ("text", "1.10"),
        ("text", "123456789012345678901234567890"),
        ("wide", "123456789012345678901234567890"),
        ("float", "0.1"),
        ("any", "18446744073709551615"),
    ] {
        assert_eq!(send(tool, n).await.as_deref(), Ok(n), "{tool}");
    }
    for (tool, n) in [
        ("decimal", "0.12345678901234567890123456789012"),
        ("float", "9007199254740993"),
        ("float", "1e-999"),
        ("any", "12345678901234567.89"),
        ("any", "18446744073709551617"),
    ] {
        assert_has(&send(tool, n).await.unwrap_err(), "`n`");
    }
}

#[tokio::test]
async fn a_result_that_is_no_number_is_an_error() {
    let client = connect(Server::new("s").tool(Tool::new("t", || Json(vec![f64::NAN])))).await;
    assert!(!client.expect_error("t", json!({})).await.contains("null"));
    let client = connect(Server::new("s").tool(Tool::new("t", || f64::NAN))).await;
    assert_has(&client.expect_error("t", json!({})).await, "no number");
}

#[tokio::test]
async fn middleware_sees_the_defaults_that_the_handler_gets() {
    let tool = Tool::new("t", |force: bool| force.to_string());
    let server = Server::new("s")
        .tool(tool.args([Arg::new("force").default(true)]))
        .wrap(|call, _| async move { Err(Error::new(&*call.arguments)) });
    assert_eq!(connect(server).await.expect_error("t", json!({})).await, r#"{"force":true}"#);
}

#[tokio::test]
async fn a_tagged_enums_error_names_the_field() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "kind", rename_all = "lowercase")]
    #[expect(dead_code, reason = "it is only decoded")]
    enum Shape {
        Circle { radius: u32 },
        Square { side: u32 },
    }
    let client = connect(Server::new("s").tool(Tool::new("t", |_: Shape| ()).args(["s"]))).await;
    assert_has(&client.expect_error("t", json!({ "s": { "kind": "square" } })).await, "side");
    let mixed = json!({ "s": { "kind": "square", "side": 1, "radius": 2 } });
    assert_has(&client.expect_error("t", mixed).await, "there is no `radius`");
}
