//! Lines of `name: value` as the headers of a valid call.
#![no_main]

use sluicegate_fuzz::{SERVICE, post, send};

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"é","n":7}}}"#;

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let headers = lines.split(|&byte| byte == b'\n').filter_map(|line| {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        Some((name, value[1..].trim_ascii()))
    });
    let head = headers.fold(post(), |head, (name, value)| head.header(name, value));
    let Some(reply) = send(&SERVICE, head, CALL.as_bytes()) else { return };
    let [answer] = &reply.body()[..] else { panic!("one request gets one answer") };
    let is_served = answer["result"]["content"][0]["text"] == "éSome(7)";
    assert_eq!(is_served, reply.status() == 200, "{answer}");
});
