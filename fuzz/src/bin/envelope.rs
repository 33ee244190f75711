//! Any bytes as a message, under the headers that it calls for.
#![no_main]

use serde_json::Value;
use sluicegate_fuzz::{SERVICE, post, send};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let message: Value = serde_json::from_slice(body).unwrap_or_default();
    let params = &message["params"];
    let mirrored = [
        ("mcp-protocol-version", &params["_meta"]["io.modelcontextprotocol/protocolVersion"]),
        ("mcp-method", &message["method"]),
        ("mcp-name", params.get("name").or(params.get("uri")).unwrap_or(&params["taskId"])),
    ];
    let mirrored = mirrored.iter().filter_map(|(name, value)| Some((*name, value.as_str()?)));
    let head = mirrored.fold(post(), |head, (name, value)| head.header(name, value));
    let Some(reply) = send(&SERVICE, head, body) else { return };
    if message["method"].is_string() && message["id"].is_i64() {
        assert!(reply.status() != 202, "a request got no answer");
    }
});
