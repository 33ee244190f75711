//! Bytes as text. The first line is their `Content-Type`.
#![no_main]

use sluicegate::egress::text::decode;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (header, bytes) = input.split_at(input.iter().position(|&it| it == b'\n').unwrap_or(0));
    let content_type = str::from_utf8(header).ok();
    let text = decode(bytes, content_type).text;
    // A byte-order mark outweighs all else, so any text that is saved with one reads the same again.
    assert_eq!(decode(format!("\u{feff}{text}").as_bytes(), content_type).text, text);
});
