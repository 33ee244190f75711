//! JSON that is relayed as bytes. Cutting it into members and items must agree with serde_json.
#![no_main]

use bytes::Bytes;
use serde_json::Value;
use sluicegate_wire::{Envelope, RawJson};

/// Builds the value from the cuts alone.
fn reassemble(json: &RawJson) -> Value {
    if let Some(object) = json.object() {
        object.iter().map(|(name, value)| (name, reassemble(value))).collect()
    } else if let Some(items) = json.array() {
        items.iter().map(reassemble).collect()
    } else {
        json.parse().expect("each cut is one value")
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = Bytes::copy_from_slice(input);
    _ = Envelope::read_all(&bytes);
    // serde_json gives members of this name a meaning of its own.
    let is_special = String::from_utf8_lossy(input).contains("serde_json::private");
    let (Ok(json), false) = (RawJson::new(bytes), is_special) else { return };
    if let Ok(value) = json.parse::<Value>() {
        assert_eq!(reassemble(&json), value);
    } else {
        _ = (json.object(), json.array());
    }
});
