//! Writes JSON straight into a buffer.

use serde::Serialize;
use serde_json::Value;
use std::cell::Cell;

/// Writes the members of one object.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    /// Writes an object whose members `write_members` adds.
    #[inline]
    pub fn write(out: &'a mut Vec<u8>, write_members: impl FnOnce(&mut ObjectWriter<'_>)) {
        out.push(b'{');
        let mut object = Self { out, is_empty: true };
        write_members(&mut object);
        object.out.push(b'}');
    }

    /// The members alone, without braces, ready for [`splice`](Self::splice).
    pub fn prepare(write_members: impl FnOnce(&mut ObjectWriter<'_>)) -> String {
        let mut out = Vec::new();
        write_members(&mut ObjectWriter { out: &mut out, is_empty: true });
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    /// Adds members that are already JSON, without their braces.
    #[inline]
    pub fn splice(&mut self, members: &str) {
        if !members.is_empty() {
            self.start_member().extend_from_slice(members.as_bytes());
        }
    }

    /// Starts a member whose name needs no escaping, and returns the buffer for its value.
    #[inline]
    pub fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        let out = self.start_member();
        out.push(b'"');
        out.extend_from_slice(key.as_bytes());
        out.extend_from_slice(b"\":");
        out
    }

    /// Starts a member with any name, and returns the buffer for its value.
    pub fn escaped_key(&mut self, key: &str) -> &mut Vec<u8> {
        let out = self.start_member();
        write_text(out, key);
        out.push(b':');
        out
    }

    /// Adds a member.
    pub fn value(&mut self, key: &'static str, value: &impl Serialize) {
        write(self.key(key), value);
    }

    /// Adds a member if there is a value.
    pub fn optional(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.value(key, &value);
        }
    }

    /// Adds a member whose value is already JSON.
    pub fn raw(&mut self, key: &str, json: &str) {
        self.escaped_key(key).extend_from_slice(json.as_bytes());
    }

    /// Adds a string that may be long.
    #[inline]
    pub fn text(&mut self, key: &'static str, text: &str) {
        write_text(self.key(key), text);
    }

    /// Adds an array, whose items `write_item` writes.
    pub fn array<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        write_item: impl FnMut(&mut Vec<u8>, T),
    ) {
        write_array(self.key(key), items, write_item);
    }

    /// Adds several members.
    pub fn extend<'m>(&mut self, members: impl IntoIterator<Item = (&'m String, &'m Value)>) {
        for (key, value) in members {
            write_value(self.escaped_key(key), value);
        }
    }

    #[inline]
    fn start_member(&mut self) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        self.out
    }
}

/// Writes an array, whose items `write_item` writes.
pub fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(out, item);
    }
    out.push(b']');
}

/// Writes a string that may be long.
pub fn write_text(out: &mut Vec<u8>, text: &str) {
    let is_plain = |byte: u8| byte >= b' ' && byte != b'"' && byte != b'\\';
    match text.len() {
        // Most names and short values need no escape.
        ..128 if text.bytes().fold(true, |all, byte| all & is_plain(byte)) => {
            out.reserve(text.len() + 2);
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
            out.push(b'"');
        }
        ..128 => write(out, &text),
        _ => write_long_text(out, text),
    }
}

/// The SIMD escaper reserves six times what it is given. So it gets the text in pieces, and writes to
/// a buffer that the thread keeps.
fn write_long_text(out: &mut Vec<u8>, mut text: &str) {
    const PIECE_BYTES: usize = 8 << 10;
    thread_local!(static ESCAPED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut escaped = ESCAPED.take();
    out.reserve(text.len() + text.len() / 8);
    out.push(b'"');
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        escaped.clear();
        escape_simd::json::escape_into(piece, &mut escaped);
        out.extend_from_slice(&escaped[1..escaped.len() - 1]);
    }
    out.push(b'"');
    ESCAPED.set(escaped);
}

/// Writes a value, with any long text on the faster path.
pub fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => write_text(out, text),
        Value::Array(items) => write_array(out, items, write_value),
        Value::Object(members) => ObjectWriter::write(out, |object| object.extend(members)),
        scalar => write(out, scalar),
    }
}

/// Writes one of the protocol's own types.
///
/// # Panics
///
/// If the value fails to serialise. Use [`to_raw`](super::to_raw) for an author's type.
pub fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("protocol types always serialise");
}

/// Like [`write()`], into a new buffer.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    write(&mut out, value);
    out
}

/// Puts a message on one line. In valid JSON a raw line break is only ever white space.
pub fn flatten_lines(mut json: &mut [u8]) {
    while let Some(at) = memchr::memchr2(b'\n', b'\r', json) {
        json[at] = b' ';
        json = &mut json[at..];
    }
}
