//! Digests of JSON that stay the same when a client or a server writes it again.

use crate::schema::MAX_DEPTH;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use sluicegate_wire::json::{self, Node, ObjectWriter, Tape, View};

/// A digest of `prefix` and of a value, which does not depend on its white space or the order of its keys.
pub(super) fn digest(mut prefix: Vec<u8>, value: Node<'_>) -> String {
    write_sorted(&mut prefix, value);
    of_bytes(&prefix)
}

/// Like [`digest`], for JSON that a handler wrote. If that cannot be read, its bytes count.
pub(super) fn of_question(json: &[u8]) -> String {
    match Tape::new().read(json, MAX_DEPTH) {
        Ok(value) => digest(Vec::with_capacity(json.len()), value),
        Err(_) => of_bytes(json),
    }
}

fn of_bytes(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes))
}

fn write_sorted(out: &mut Vec<u8>, value: Node<'_>) {
    match value.view() {
        View::String(text) => json::write_text(out, text),
        View::Array(items) => json::write_array(out, items, write_sorted),
        View::Object(members) => {
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(name, _)| *name);
            ObjectWriter::write(out, |object| {
                for (name, member) in members {
                    write_sorted(object.escaped_key(name), member);
                }
            });
        }
        _ => json::write_value(out, &value.to_value()),
    }
}
