//! Writes JSON straight into a buffer.

use serde::Serialize;
use serde_json::Value;

/// Writes the members of one object straight into a buffer.
pub(crate) struct Object<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> Object<'a> {
    pub(crate) fn write(out: &'a mut Vec<u8>, members: impl FnOnce(&mut Object<'_>)) {
        out.push(b'{');
        let mut object = Self { out, is_empty: true };
        members(&mut object);
        object.out.push(b'}');
    }

    /// Adds members that are already JSON, without their braces.
    pub(crate) fn splice(&mut self, members: &str) {
        if !members.is_empty() {
            self.next().extend_from_slice(members.as_bytes());
        }
    }

    /// Starts a member, and returns the buffer for its value.
    pub(crate) fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        let out = self.next();
        out.push(b'"');
        out.extend_from_slice(key.as_bytes());
        out.extend_from_slice(b"\":");
        out
    }

    pub(crate) fn value(&mut self, key: &'static str, value: &impl Serialize) {
        write(self.key(key), value);
    }

    pub(crate) fn optional(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.value(key, &value);
        }
    }

    /// Adds a string that may be long.
    pub(crate) fn text(&mut self, key: &'static str, text: &str) {
        write_text(self.key(key), text);
    }

    pub(crate) fn array<T>(
        &mut self,
        key: &'static str,
        items: &[T],
        each: impl FnMut(&mut Vec<u8>, &T),
    ) {
        array(self.key(key), items, each);
    }

    pub(crate) fn extend<'m>(
        &mut self,
        members: impl IntoIterator<Item = (&'m String, &'m Value)>,
    ) {
        for (key, value) in members {
            let out = self.next();
            write_text(out, key);
            out.push(b':');
            write_value(out, value);
        }
    }

    fn next(&mut self) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        self.out
    }
}

pub(crate) fn array<T>(out: &mut Vec<u8>, items: &[T], mut each: impl FnMut(&mut Vec<u8>, &T)) {
    out.push(b'[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        each(out, item);
    }
    out.push(b']');
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    // The SIMD routine wants room for six times its input, which only long text repays.
    if text.len() < 128 { write(out, &text) } else { escape_simd::json::escape_into(text, out) }
}

/// As [`write`] would, with any long text on the faster path.
pub(crate) fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => write_text(out, text),
        Value::Array(items) => array(out, items, write_value),
        Value::Object(members) => Object::write(out, |object| object.extend(members)),
        scalar => write(out, scalar),
    }
}

/// For this crate's own types, whose serialisation cannot fail.
pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("protocol types always serialise");
}

pub(crate) fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    write(&mut out, value);
    out
}

/// The members of an object, ready for [`Object::splice`].
pub(crate) fn members(object: &Value) -> String {
    let json = object.to_string();
    json[1..json.len() - 1].to_owned()
}

/// Puts a message on one line. In valid JSON a raw line break is only ever white space.
pub(crate) fn flatten_lines(mut json: &mut [u8]) {
    while let Some(at) = memchr::memchr2(b'\n', b'\r', json) {
        json[at] = b' ';
        json = &mut json[at..];
    }
}
