//! What the load asks for, and what a right reply holds.

use crate::Result;
use crate::client::OLDER;
use base64::prelude::*;
use serde_json::{Value, json};
use std::ops::Range;
use work::{Collection, Order};

pub(crate) const PROGRESS_TOKEN: &str = "steps";
/// How every question is answered.
pub(crate) const SIGNER: &str = "Ada";

pub(crate) struct Job {
    pub(crate) method: &'static str,
    pub(crate) params: Value,
    pub(crate) flow: Flow,
    is_right: Box<dyn Fn(&Value) -> bool>,
}

/// The messages that make up one job.
pub(crate) enum Flow {
    Reply,
    Progress {
        steps: usize,
    },
    Batch {
        calls: usize,
    },
    Question {
        message: String,
    },
    Listing {
        tools: usize,
    },
    Handshake,
    /// A gateway's source is renamed, and then called by its new name.
    Reload,
    /// A new user signs in, and links an account.
    SignIn,
    /// A user's tokens are refreshed, which asks the provider about them again.
    Refresh,
}

impl Job {
    fn new(
        method: &'static str,
        params: Value,
        is_right: impl Fn(&Value) -> bool + 'static,
    ) -> Self {
        Self { method, params, flow: Flow::Reply, is_right: Box::new(is_right) }
    }

    fn tool(name: &str, arguments: Value, is_right: impl Fn(&Value) -> bool + 'static) -> Self {
        Self::new("tools/call", json!({ "name": name, "arguments": arguments }), is_right)
    }

    fn saying(name: &str, arguments: Value, expected: String) -> Self {
        Self::tool(name, arguments, move |reply| !has_failed(reply) && text(reply) == expected)
    }

    pub(crate) fn echo(text: String) -> Self {
        Self::saying("echo", json!({ "text": text }), text)
    }

    /// The echo of a gateway's source `b`.
    pub(crate) fn relayed_echo(text: String) -> Self {
        Self::saying("b_echo", json!({ "text": text }), text)
    }

    pub(crate) fn batch(calls: usize) -> Self {
        Self { flow: Flow::Batch { calls }, ..Self::echo(ascii(32)) }
    }

    pub(crate) fn nested_arguments(items: usize) -> Self {
        let order = Order::sample(items as u32);
        Self::saying("bill", json!({ "order": order }), order.bill())
    }

    /// The mistake is in the last item. A server may report it as either kind of error.
    pub(crate) fn wrong_arguments(items: usize) -> Self {
        let mut order = json!(Order::sample(items as u32));
        order["items"][items - 1]["quantity"] = json!("plenty");
        Self::tool("bill", json!({ "order": order }), |reply| {
            let tool_error = has_failed(reply).then(|| text(reply));
            let complaint = tool_error.or(reply["error"]["message"].as_str()).unwrap_or_default();
            complaint.contains("plenty") || complaint.contains("quantity")
        })
    }

    pub(crate) fn structured_output(items: usize) -> Self {
        let order = json!(Order::sample(items as u32));
        Self::tool("order", json!({ "items": items }), move |reply| {
            reply["result"]["structuredContent"] == order
                && text(reply).parse().is_ok_and(|copy: Value| copy == order)
        })
    }

    pub(crate) fn image(bytes: usize) -> Self {
        let data = BASE64_STANDARD.encode(work::picture(bytes));
        Self::tool("picture", json!({ "bytes": bytes }), move |reply| {
            let image = &reply["result"]["content"][0];
            image["type"] == "image" && image["mimeType"] == "image/png" && image["data"] == data
        })
    }

    pub(crate) fn resource_template(lines: usize) -> Self {
        let (uri, note) = (format!("notes://floodgate/{lines}"), work::note("floodgate", lines));
        Self::new("resources/read", json!({ "uri": uri }), move |reply| {
            let contents = &reply["result"]["contents"][0];
            contents["uri"] == uri && contents["text"] == note
        })
    }

    pub(crate) fn prompt(code: String) -> Self {
        let params = json!({ "name": "review", "arguments": { "code": code } });
        let review = work::review(&code);
        Self::new("prompts/get", params, move |reply| {
            let message = &reply["result"]["messages"][0];
            message["role"] == "user" && message["content"]["text"] == review
        })
    }

    pub(crate) fn tool_error(words: String) -> Self {
        Self::tool("fail", json!({ "text": words }), move |reply| {
            has_failed(reply) && text(reply) == words
        })
    }

    pub(crate) fn progress(steps: usize) -> Self {
        let mut job = Self::saying("progress", json!({ "steps": steps }), "done".into());
        job.params["_meta"] = json!({ "progressToken": PROGRESS_TOKEN });
        Self { flow: Flow::Progress { steps }, ..job }
    }

    pub(crate) fn question(message: String) -> Self {
        let job = Self::saying("sign", json!({ "text": message }), SIGNER.into());
        Self { flow: Flow::Question { message }, ..job }
    }

    /// The upstream's text comes inside JSON, and from an API inside a fence as well.
    pub(crate) fn forward(bytes: usize) -> Self {
        let expected = ascii(bytes);
        Self::tool("forward", json!({ "bytes": bytes }), move |reply| {
            !has_failed(reply) && text(reply).contains(&expected)
        })
    }

    /// A call to the middle one of this many tools.
    pub(crate) fn search(tools: usize) -> Self {
        let collection = Collection(tools / 2);
        let arguments = json!({ "query": "brass valves", "limit": 10, "exact": true });
        Self::saying(&collection.name(), arguments, collection.search("brass valves", 10, true))
    }

    /// A search through a gateway for the tool of one collection.
    pub(crate) fn find_tool() -> Self {
        Self::tool("find_operations", json!({ "query": "search collection 42" }), |reply| {
            let best = &reply["result"]["structuredContent"]["operations"][0]["name"];
            best.as_str().is_some_and(|name| name.ends_with(&Collection(42).name()))
        })
    }

    /// For a flow that needs no particular request.
    pub(crate) fn of_flow(flow: Flow) -> Self {
        Self { flow, ..Self::search(0) }
    }

    pub(crate) fn search_documents(word: &'static str, count: usize) -> Self {
        Self::tool("search", json!({ "path": ".", "pattern": word }), move |reply| {
            !has_failed(reply) && text(reply).contains(&format!("{count:05}.txt"))
        })
    }

    pub(crate) fn listing(tools: usize) -> Self {
        let is_whole = |tool: &Value| {
            tool["description"].is_string() && tool["inputSchema"]["type"] == "object"
        };
        let job = Self::new("tools/list", json!({}), move |page| {
            page["result"]["tools"].as_array().is_some_and(|tools| tools.iter().all(is_whole))
        });
        Self { flow: Flow::Listing { tools }, ..job }
    }

    pub(crate) fn handshake() -> Self {
        let job = Self::new("initialize", json!({}), |reply| {
            let greeting = &reply["result"];
            greeting["protocolVersion"] == OLDER && greeting["capabilities"]["tools"].is_object()
        });
        Self { flow: Flow::Handshake, ..job }
    }

    /// There must be one right reply for each id, in any order.
    pub(crate) fn check(&self, replies: &[Value], ids: Range<u64>) -> Result {
        if let Some(reply) = replies.iter().find(|reply| !(self.is_right)(reply)) {
            return Err(wrong("reply", reply));
        }
        let mut answered = Vec::from_iter(replies.iter().map(|reply| reply["id"].as_u64()));
        answered.sort_unstable();
        if answered.iter().copied().eq(ids.clone().map(Some)) {
            return Ok(());
        }
        Err(format!("the requests {ids:?} got replies to {answered:?}").into())
    }
}

pub(crate) fn wrong(what: &str, message: &Value) -> crate::Error {
    format!("a wrong {what}: {:.300}", message.to_string()).into()
}

fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_default()
}

fn has_failed(reply: &Value) -> bool {
    reply["result"]["isError"] == true
}

/// Text that JSON need not escape.
pub(crate) fn ascii(bytes: usize) -> String {
    let words = "plain words ";
    let mut text = words.repeat(bytes.div_ceil(words.len()));
    text.truncate(bytes);
    text
}

/// Text with escapes and several scripts.
pub(crate) fn mixed(bytes: usize) -> String {
    let line = "A line of plain words, then \"quotes\", naïve 日本語 and a\ttab.\n";
    line.repeat(bytes / line.len())
}
