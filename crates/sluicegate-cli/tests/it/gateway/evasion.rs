//! No spelling, batch, resource URI, search tool or resumed round gets round a rule or a fixed argument.
//!
//! The sources take anything, and record it. Whatever the gateway answers, the test judges only that record.

use super::rig::*;
use super::rules_rig::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

const RULES: &str = r#"
    read = ["group:staff"]
    write = ["group:staff"]
    fixed.owner = "acme"
    rules = [
        { name = ["getKeys"], read = ["group:admin"] },
        { name = ["deleteRepo"], write = ["group:admin"] },
        { name = ["getRepo", "createIssue"], when = '!has(arguments.repo) || arguments.repo != "secret"' },
        { name = ["createIssue"], confirm = true },
    ]"#;
/// Here a URI is all that is under a rule.
const URI_RULES: &str = "rules = [{ uri = ['hub://keys'], read = ['group:admin'] }]";

#[derive(Clone, Copy, Debug)]
enum Route {
    Alone,
    Batch,
    /// The arguments are changed between the question and its answer.
    Resumed,
}

/// Arguments as JSON text, so that they can hold escapes and repeats.
fn arguments() -> impl Strategy<Value = String> {
    let member = select(
        &[
            r#""repo":"site""#,
            r#""repo":"secret""#,
            r#""repo":"s\u0065cret""#,
            r#""r\u0065po":"secret""#,
            r#""Repo":"secret""#,
            r#""repo":["secret"]"#,
            r#""repo":"site.keys""#,
            r#""repo":"../evil/site""#,
            r#""owner":"acme""#,
            r#""owner":"evil""#,
            r#""OWNER":"evil""#,
            r#""\u006fwner":"evil""#,
            r#""owner ":"evil""#,
            r#""own_er":"evil""#,
            r#""owner":null"#,
            r#""owner":["evil"]"#,
            r#""body_owner":"evil""#,
            r#""body":{"owner":"evil"}"#,
            r#""_null":["body_owner"]"#,
            r#""filter":{"owner":"evil"}"#,
            r#""filter":{"Owner[]":"evil"}"#,
            r#""arguments":{"owner":"evil"}"#,
        ][..],
    );
    (prop::collection::vec(member, 0..3), any::<bool>(), 0..8).prop_map(
        |(mut members, has_repo, wrapping)| {
            if has_repo {
                members.insert(0, r#""repo":"site""#);
            }
            let object = format!("{{{}}}", members.join(","));
            if wrapping == 0 { json!(object).to_string() } else { object }
        },
    )
}

/// A method, and its params without their braces.
fn request() -> impl Strategy<Value = (&'static str, String)> {
    let name = || {
        select(
            &[
                "getRepo",
                "getRepo",
                "createIssue",
                "createIssue",
                "search",
                "getKeys",
                "get\\u004beys",
                "GETKEYS",
                "deleteRepo",
            ][..],
        )
    };
    let uri = select(
        &[
            "hub://keys",
            "hub://k%65ys",
            "HUB://keys",
            "hub://news/../keys",
            "hub://keys?x",
            " hub://keys",
            "h\tub://keys",
            "hub://news",
            "repo://evil/site",
            "repo://acme/../evil/site",
        ][..],
    );
    let direct = (select(&["each", "hub"][..]), name(), arguments());
    let searched = (select(&["git_read", "git_write"][..]), name(), arguments());
    prop_oneof![
        4 => direct.prop_map(|(source, name, all)| ("tools/call", format!(r#""name":"{source}_{name}","arguments":{all}"#))),
        3 => searched.prop_map(|(tool, name, all)| ("tools/call", format!(r#""name":"{tool}","arguments":{{"name":"{name}","arguments":{all}}}"#))),
        1 => arguments().prop_map(|all| ("prompts/get", format!(r#""name":"hub_review","arguments":{all}"#))),
        1 => arguments().prop_map(|all| ("completion/complete", format!(
            r#""ref":{{"type":"ref/prompt","name":"hub_review"}},"argument":{{"name":"repo","value":""}},"context":{{"arguments":{all}}}"#
        ))),
        1 => uri.prop_map(|uri| ("resources/read", format!(r#""uri":{}"#, json!(uri)))),
    ]
}

async fn send(
    url: &str,
    client: &sluicegate_test::Client,
    route: Route,
    method: &str,
    params: &str,
) {
    let message =
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}}}}}"#);
    let endpoint = Endpoint::new(url).unwrap().header("x-user", "ann").header("x-groups", "staff");
    let body = match route {
        Route::Alone => message,
        Route::Batch => format!(r#"[{{"jsonrpc":"2.0","id":2,"method":"ping"}},{message}]"#),
        Route::Resumed => {
            let Ok(mut params) = format!("{{{params}}}").parse::<Value>() else { return };
            let Ok(mut asked) = client.request_once(method, params.clone()).await else { return };
            if asked["resultType"] != "input_required" {
                return;
            }
            params["requestState"] = asked["requestState"].take();
            params["inputResponses"] = json!({ "confirm": { "action": "accept" } });
            for (from, to) in [("site", "secret"), ("createIssue", "deleteRepo"), ("", "")] {
                _ = client
                    .request_once(method, params.to_string().replace(from, to).parse().unwrap())
                    .await;
            }
            return;
        }
    };
    let mut initialize = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize" });
    initialize["params"] = json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let session =
        endpoint.post(initialize).await.unwrap().header("mcp-session-id").unwrap().to_owned();
    endpoint.header("mcp-session-id", &session).post(body).await.unwrap().text().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_gets_round_a_rule_or_a_fixed_argument() {
    let (systems, other) = (Systems::start().await, Systems::start().await);
    let api = systems.api.url();
    let each =
        format!("[sources.each]\nopenapi = '{api}/openapi.json'\nbase_url = '{api}'\n{RULES}");
    let sources = systems.sources(RULES, "tools = 'search'", "");
    let by_arguments = Gateway::of(&[FRONT, &sources, &each].concat()).await;
    let by_uri = Gateway::of(&[FRONT, &other.sources("", "", URI_RULES)].concat()).await;
    let clients = [ann(&by_arguments.url, "staff").await, ann(&by_uri.url, "staff").await];

    let mut runner = TestRunner::deterministic();
    let cases = (request(), select(&[Route::Alone, Route::Batch, Route::Resumed][..]));
    for _ in 0..900 {
        let ((method, params), route) = cases.new_tree(&mut runner).unwrap().current();
        send(&by_arguments.url, &clients[0], route, method, &params).await;
        if method == "resources/read" {
            send(&by_uri.url, &clients[1], route, method, &params).await;
        }
    }

    let (api_calls, mcp_calls) = (systems.api_calls().await, systems.mcp_calls().await);
    for request in &api_calls {
        let line = format!(
            "{} {} {}",
            request.method,
            request.url,
            String::from_utf8_lossy(&request.body)
        );
        let is_allowed = match (request.method.as_str(), request.url.path()) {
            ("GET", "/search") => {
                request.url.query_pairs().any(|(name, value)| name == "owner" && value == "acme")
            }
            ("GET", path) => path == "/repos/acme/site",
            ("POST", path) => {
                path.starts_with("/repos/acme/site") && line.ends_with(r#"{"owner":"acme"}"#)
            }
            _ => false,
        };
        assert!(is_allowed && !line.contains("owner=evil") && !line.contains("%5D=evil"), "{line}");
    }
    for message in &mcp_calls {
        let (params, text) = (&message["params"], message["params"].to_string().to_lowercase());
        let is_allowed = match message["method"].as_str().unwrap() {
            "tools/call" => {
                let names = params["arguments"].as_object().unwrap().keys();
                ["getRepo", "createIssue"].contains(&params["name"].as_str().unwrap())
                    && params["arguments"]["owner"] == "acme"
                    && names.into_iter().all(|name| name == "owner" || name == "repo")
                    && !text.contains("secret")
            }
            "prompts/get" => {
                let mut all = params["arguments"].as_object().unwrap().iter();
                params["arguments"]["owner"] == "acme"
                    && all
                        .all(|(name, value)| !name.eq_ignore_ascii_case("owner") || value == "acme")
            }
            "resources/read" => params["uri"] == "hub://keys" || params["uri"] == "hub://news",
            _ => false,
        };
        assert!(is_allowed, "{message}");
    }
    let reads = other.mcp_calls().await;
    assert!(
        reads.iter().all(|message| !message["params"]["uri"].as_str().unwrap().contains("ys")),
        "{reads:?}"
    );

    // The rules must also have let each kind of call through.
    assert!(reads.iter().any(|message| message["params"]["uri"] == "repo://evil/site"));
    for method in ["GET", "POST"] {
        assert!(api_calls.iter().any(|request| request.method == method), "{method}");
    }
    for name in ["getRepo", "createIssue", "review"] {
        assert!(mcp_calls.iter().any(|message| message["params"]["name"] == name), "{name}");
    }
}
