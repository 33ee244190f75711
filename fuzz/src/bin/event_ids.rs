//! Any `Last-Event-ID`, in a session that has a stream. A `*` stands for that stream.
#![no_main]

use http_body_util::BodyExt;
use sluicegate::engine::Body;
use sluicegate_fuzz::{RUNTIME, SERVICE, post, send};

const HELLO: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;
const CALL: &str = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"steps","_meta":{"progressToken":1}}}"#;

libfuzzer_sys::fuzz_target!(|last: &str| {
    let greeting = send(&SERVICE, post(), HELLO.as_bytes()).expect("it is valid");
    let session = &greeting.headers()["mcp-session-id"];
    let head = |method| post().method(method).uri("/mcp").header("mcp-session-id", session);
    let call = head("POST").body(Body::Whole(CALL.into())).expect("it is valid");
    let events = RUNTIME.block_on(async { SERVICE.handle(call).await.collect().await });
    let events = events.expect("a body cannot fail").to_bytes();
    let stream =
        str::from_utf8(&events).ok().and_then(|text| text.strip_prefix("id: ")?.split('.').next());
    let last = last.replace('*', stream.expect("a stream opens with an id"));
    if let Some(reply) = send(&SERVICE, head("GET").header("last-event-id", last), b"") {
        assert!([200, 204, 410].contains(&reply.status().as_u16()) && reply.body().len() <= 4);
    }
    send(&SERVICE, head("DELETE"), b"");
});
