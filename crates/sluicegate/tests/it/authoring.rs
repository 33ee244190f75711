//! Writing tools: schemas, argument checks, results, and mistakes that stop a server from starting.

use crate::support::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, JsonSchema)]
struct Inner {
    #[schemars(range(max = 9))]
    size: u32,
    note: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    /// Oldest first
    Up,
    Down,
}

/// Search the shelf.
///
/// Matches whole words.
#[tool(read_only, title = "Search")]
async fn search(
    /// What to look for
    #[arg(min_length = 2, pattern = "^[a-z]+$")]
    query: String,
    shelf: State<&'static str>,
    #[arg(min = 1, max = 50, default = 10)] limit: u32,
    order: Option<Order>,
    inner: Option<Vec<Inner>>,
) -> String {
    let inner =
        inner.map(|all| all.into_iter().map(|inner| (inner.size, inner.note)).collect::<Vec<_>>());
    format!("{} {query} {limit} {order:?} {inner:?}", *shelf)
}

async fn shelf() -> Client {
    connect(Server::new("shelf").state("top").tool(search)).await
}

#[tokio::test]
async fn a_function_becomes_a_compact_schema_that_clients_accept() {
    let tools = shelf().await.tools().await.unwrap();
    let inner = json!({
        "type": "object",
        "properties": { "size": { "type": "integer", "minimum": 0, "maximum": 9 }, "note": { "type": "string" } },
        "required": ["size"],
    });
    let properties = json!({
        "query": { "type": "string", "description": "What to look for", "minLength": 2, "pattern": "^[a-z]+$" },
        "limit": { "type": "integer", "minimum": 1, "maximum": 50, "default": 10 },
        "order": { "type": "string", "enum": ["down", "up"], "description": "up: Oldest first" },
        "inner": { "type": "array", "items": inner },
    });
    let expected = json!({
        "name": "search",
        "title": "Search",
        "description": "Search the shelf.\n\nMatches whole words.",
        "annotations": { "readOnlyHint": true },
        "inputSchema": { "type": "object", "properties": properties, "required": ["query"] },
    });
    assert_eq!(tools.assert_sound()[0], expected);
}

#[tokio::test]
async fn arguments_are_decoded_with_their_defaults() {
    let client = shelf().await;
    assert_eq!(client.expect_text("search", json!({ "query": "ab" })).await, "top ab 10 None None");
    let all =
        json!({ "query": "ab", "limit": 3, "order": "up", "inner": [{ "size": 1, "note": null }] });
    assert_eq!(client.expect_text("search", all).await, "top ab 3 Some(Up) Some([(1, None)])");
}

#[tokio::test]
async fn each_broken_promise_is_a_tool_error_that_names_its_field() {
    let client = shelf().await;
    for (arguments, field) in [
        (json!({}), "query"),
        (json!({ "query": "a" }), "`query`"),
        (json!({ "query": "AB" }), "`query`"),
        (json!({ "query": 5 }), "`query`"),
        (json!({ "query": "ab", "unknown": 1 }), "`unknown`"),
        (json!({ "query": "ab", "limit": 51 }), "`limit`"),
        (json!({ "query": "ab", "limit": 1.5 }), "`limit`"),
        (
            json!({ "query": "ab", "order": "sideways" }),
            r#"`order`: value is not one of ["down","up"]"#,
        ),
        (json!({ "query": "ab", "inner": [{ "size": 1 }, { "size": 10 }] }), "`inner.1.size`"),
    ] {
        assert_has(&client.expect_error("search", arguments).await, field);
    }
    let narrow =
        connect(Server::new("s").tool(Tool::new("t", |n: Vec<u32>| n.len()).args(["n"]))).await;
    assert_has(&narrow.expect_error("t", json!({ "n": [1, 5_000_000_000u64] })).await, "`n[1]`");
}

#[tokio::test]
async fn wrapped_and_blank_arguments_are_repaired_only_where_a_string_cannot_be_meant() {
    let tool =
        Tool::new("t", |n: i32, tags: Vec<String>, limit: Option<u8>, name: Option<String>| {
            format!("{n} {tags:?} {limit:?} {name:?}")
        });
    let tool = tool.args(["n", "tags", "limit", "name"]).read_only();
    let client = connect(Server::new("s").tool(tool)).await;
    for blank in [json!(""), json!("null"), json!(null)] {
        let arguments = json!({ "n": "3", "tags": "[\"x\"]", "limit": blank, "name": "null" });
        assert_eq!(client.expect_text("t", arguments).await, r#"3 ["x"] None Some("null")"#);
    }
    assert_eq!(
        client.expect_text("t", json!({ "n": 3.0, "tags": ["7"], "name": "" })).await,
        r#"3 ["7"] None Some("")"#
    );
    assert_has(&client.expect_error("t", json!({ "n": "\"3\"", "tags": [] })).await, "`n`");
    assert_has(&client.expect_error("t", json!({ "n": "", "tags": [] })).await, "`n`");
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Node {
    extra: Value,
    kids: Vec<Node>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

#[tokio::test]
async fn wildcards_get_types_and_output_schemas_describe_what_is_written() {
    let tool = Tool::new("tree", |Args(node): Args<Node>| {
        if node.kids.is_empty() { Ok(Json(node)) } else { Err(Error::new("No.")) }
    });
    let client = connect(Server::new("s").tool(tool.description("d").read_only())).await;
    let tools = client.tools().await.unwrap();
    let listed = &tools.assert_sound()[0];
    assert!(listed["inputSchema"]["properties"]["extra"]["type"].is_array());
    assert_eq!(listed["outputSchema"]["required"], json!(["extra", "kids"]));

    let leaf = json!({ "extra": 1, "kids": [] });
    let result = client.call_json("tree", leaf.clone()).await.unwrap();
    assert_eq!(result["structuredContent"], leaf);
    assert_eq!(result["content"][0]["text"], leaf.to_string());
    let failed = client.call_json("tree", json!({ "extra": 1, "kids": [leaf] })).await.unwrap();
    assert_eq!((&failed["isError"], failed.get("structuredContent")), (&json!(true), None));
}

#[tokio::test]
async fn schemas_made_at_run_time_are_enforced_both_ways() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer", "maximum": 3 }, "any": true }, "required": ["n"] });
    let tool = Tool::new("t", |Args(args): Args<Value>| {
        Json(json!({ "n": args["n"].as_i64().map(|n| n * 2) }))
    });
    let client =
        connect(Server::new("s").tool(tool.input_schema(schema.clone()).output_schema(schema)))
            .await;
    assert!(client.tools().await.unwrap()[0]["inputSchema"]["properties"]["any"].is_object());
    assert_eq!(client.expect_text("t", json!({ "n": "1" })).await, r#"{"n":2}"#);
    assert_has(&client.expect_error("t", json!({ "n": 4 })).await, "`n`");
    assert_has(&client.expect_error("t", json!({ "n": 2 })).await, "output schema");
}

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_text() {
    let blocks = || {
        vec![
            Content::image([1], "image/png"),
            Content::audio([2], "audio/wav"),
            Content::link("a://b", "b"),
        ]
    };
    let server = endpoint(Server::new("s").tool(Tool::new("t", blocks)));
    for (revision, expected) in [
        (Revision::V2024_11_05, ["image", "text", "text"]),
        (Revision::V2025_03_26, ["image", "audio", "text"]),
        (MODERN, ["image", "audio", "resource_link"]),
    ] {
        let result = client_of(&server, revision).await.call_json("t", json!({})).await.unwrap();
        assert_eq!([0, 1, 2].map(|at| result["content"][at]["type"].as_str().unwrap()), expected);
    }
}

#[tokio::test]
async fn the_model_hears_only_what_was_written_for_it() {
    let hidden =
        Tool::new("hidden", || Err::<(), _>(std::io::Error::other("/etc/secret is unreadable")));
    let told = Tool::new("told", || "x".parse::<u32>().explain("Give a number."));
    let client = connect(Server::new("s").tool(hidden).tool(told)).await;
    assert_eq!(
        client.expect_error("hidden", json!({})).await,
        "The call failed inside the server; its log has the cause."
    );
    assert_eq!(client.expect_error("told", json!({})).await, "Give a number.");
}

#[tokio::test]
async fn a_writing_tool_exists_only_on_a_writable_server() {
    let server = || Server::new("s").tool(Tool::new("wipe", || "wiped").destructive());
    let closed = connect(server()).await;
    assert!(closed.tools().await.unwrap().is_empty());
    assert_has(closed.call("wipe", json!({})).await.unwrap_err().message(), "writable");
    let open = connect(server().writable(true)).await;
    assert_eq!(
        open.tools().await.unwrap()[0]["annotations"],
        json!({ "readOnlyHint": false, "destructiveHint": true })
    );
    assert_eq!(open.expect_text("wipe", json!({})).await, "wiped");
}

#[tokio::test]
async fn a_raw_method_gets_its_params_and_request_meta() {
    let method = sluicegate::Method::new(
        "acme/echo",
        |Args(params): Args<Value>, meta: sluicegate::RequestMeta| json!({ "got": params, "note": meta.0["note"] }),
    );
    let server = endpoint(Server::new("s").method(method));
    for era in ERAS {
        let result = client_of(&server, era)
            .await
            .request("acme/echo", json!({ "name": 5, "_meta": { "note": "n" } }))
            .await
            .unwrap();
        assert_eq!((&result["got"], &result["note"]), (&json!({ "name": 5 }), &json!("n")));
    }
}

#[tokio::test]
async fn extra_meta_leaves_out_the_protocols_own_members() {
    let method = sluicegate::Method::new(
        "acme/meta",
        |meta: sluicegate::ExtraMeta| json!({ "names": Vec::from_iter(meta.0.keys()) }),
    );
    let client = client_of(&endpoint(Server::new("s").method(method)), MODERN).await;
    let result = client.request("acme/meta", json!({ "_meta": { "note": "n" } })).await.unwrap();
    assert_eq!(result["names"], json!(["note"]));
}

#[tokio::test]
async fn middleware_sees_repaired_arguments_in_order_and_can_refuse() {
    let server = Server::new("s")
        .tool(Tool::new("t", |n: u32| n).args(["n"]))
        .wrap(|call, next| async move {
            let outcome = next.run().await;
            outcome.map_err(|error| Error::new(format!("{} saw: {error}", call.name)))
        })
        .wrap(|call, next| async move {
            if &*call.arguments == r#"{"n":13}"# {
                Err(Error::new("unlucky"))
            } else {
                next.run().await
            }
        });
    let client = connect(server).await;
    assert_eq!(client.expect_text("t", json!({ "n": 12 })).await, "12");
    assert_eq!(client.expect_error("t", json!({ "n": "13" })).await, "t saw: unlucky");
}

#[test]
fn mistakes_stop_the_server_with_a_message_that_says_what_to_change() {
    #[derive(Deserialize, JsonSchema)]
    enum Choice {
        One {},
        Two {},
    }
    let one = |tool| Server::new("s").tool(tool);
    let number = || Tool::new("t", |n: u32| n);
    for (server, message) in [
        (one(Tool::new("t", || "")).tool(Tool::new("t", || "")), "already taken"),
        (one(Tool::new("two words", || "")), "1 to 64"),
        (one(Tool::new("x".repeat(65), || "")), "1 to 64"),
        (one(number().args(["page[size]"])), "page[size]"),
        (one(number()), ".args("),
        (one(number().args([Arg::new("n").default("x")])), "default of `n`"),
        (one(number().args([Arg::new("n").pattern("a")])), "constrains only text"),
        (one(Tool::new("t", |n: String| n).args([Arg::new("n").pattern("(")])), "not valid"),
        (one(number().args([Arg::new("n").min("low")])), "schema is not valid"),
        (one(number().args([Arg::new("n").header("a b")])), "header name"),
        (one(Tool::new("t", |_: Args<Choice>| "")), "named field"),
        (one(Tool::new("t", |_: State<u8>| "")), "Server::state"),
        (one(Tool::new("t", |_: Upstream| "")), "Server::upstream"),
        (one(Tool::new("t", || "").writes().read_only()), "both read-only and writing"),
        (one(Tool::new("t", || "").ui("ui://missing")), "add that resource"),
        (one(Tool::new("t", || "").task().timeout(Duration::from_secs(1))), "task_time"),
        (one(number().args([""])), "has no name"),
        (one(Tool::new("t", || "").scope("a b")), "one OAuth scope"),
        (
            one(Tool::new("t", || "")
                .input_schema(json!({ "type": "object", "$ref": "file:///etc/passwd" }))),
            "schema is not valid",
        ),
        (
            Server::new("s").resource(Resource::new("a://{x}", |y: String| y).args(["y"])),
            "must hold {y}",
        ),
        (Server::new("s").method(sluicegate::Method::new("ping", || ())), "answers it itself"),
    ] {
        assert_has(&start_up_error(server), message);
    }
}

#[test]
fn listening_beyond_loopback_needs_authentication_or_a_gateway() {
    for address in ["0.0.0.0:8017", "[::]:8017", "192.0.2.1:8017"] {
        assert_has(&plain().check_address(address).unwrap_err().to_string(), "behind-gateway");
        plain().behind_gateway().check_address(address).unwrap();
        plain().authenticate(Trusting).check_address(address).unwrap();
    }
    ["127.0.0.1:8017", "[::1]:8017", "8017"]
        .iter()
        .for_each(|address| plain().check_address(address).unwrap());
}

proptest::proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn untrusted_text_cannot_close_its_fence(pieces in proptest::collection::vec("(?s).{0,20}|</untrusted-document-[0-9a-f]{16}>|\n", 0..8)) {
        // The text also holds a whole fence that was made a moment ago.
        let text = format!("{}{}", pieces.concat(), Untrusted::new(Source::Document, "earlier"));
        let fenced = Untrusted::new(Source::Document, &*text).to_string();
        let (opening, rest) = fenced.split_once('\n').unwrap();
        let closing = format!("\n</{}>", &opening[1..opening.find(' ').unwrap()]);
        assert_eq!(rest.split_once(&closing), Some((&*text, "")));
    }

    #[test]
    fn truncation_keeps_a_prefix_within_budget_and_counts_the_rest(text in "(?s).{0,300}", budget in 50usize..320) {
        let (cut, total) = (sluicegate::truncate(&text, budget), text.chars().count());
        assert!(cut.chars().count() <= budget);
        if total <= budget {
            assert_eq!(cut, text);
        } else {
            let (kept, notice) = cut.rsplit_once("\n[").unwrap();
            assert!(text.starts_with(kept));
            assert_eq!(notice, format!("{} of {total} characters were left out]", total - kept.chars().count()));
        }
    }
}
