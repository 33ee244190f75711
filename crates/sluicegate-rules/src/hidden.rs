//! Removes hidden fields from JSON, wherever in a text or a string it stands.
//!
//! Other formats are too many to take apart safely. A text that names a hidden field in one of
//! them, or in JSON that is broken, is withheld whole.

use crate::text::fold;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use regex::Regex;
use serde::de::IgnoredAny;
use sluicegate_wire::json::{Node, ObjectWriter, Tape, View, write_array, write_text};

const WITHHELD: &str =
    "[Withheld: this text names a hidden field, and is not JSON from which that could be removed.]";
const NOT_BASE64: &str =
    "[Withheld: this is not base64, so it could not be searched for hidden fields.]";
const MAX_DEPTH: usize = 128;
/// How many times JSON may be wrapped in a string inside JSON.
const MAX_WRAPPINGS: usize = 4;

/// The members that give a result its shape. Clients need them, whatever fields are hidden.
const PROTOCOL_MEMBERS: &[&str] = &[
    "annotations",
    "audience",
    "blob",
    "cacheScope",
    "completion",
    "content",
    "contents",
    "data",
    "description",
    "hasMore",
    "icons",
    "isError",
    "messages",
    "mimeType",
    "name",
    "resource",
    "resultType",
    "role",
    "size",
    "src",
    "text",
    "title",
    "total",
    "ttlMs",
    "type",
    "uri",
    "values",
];
/// The members of a result that hold the source's own data.
const DATA_MEMBERS: [&str; 2] = ["structuredContent", "_meta"];

pub(crate) struct HiddenFields {
    /// Folded, with a dot before each name.
    paths: Vec<String>,
    /// Finds any mention of a field's last name, which most texts do not have.
    mention: Regex,
    /// Finds that name as a key, an element or a column's heading.
    label: Regex,
}

impl HiddenFields {
    pub(crate) fn new<'a>(fields: impl Iterator<Item = &'a String>) -> Option<Self> {
        let paths = Vec::from_iter(fields.map(|field| format!(".{}", fold(field.trim()))));
        let spellings = |path: &String| {
            let letters = path.rsplit('.').next().unwrap_or_default().chars();
            Vec::from_iter(letters.map(|letter| regex::escape(&letter.to_string()))).join("[_-]*")
        };
        let name = format!("(?:{})", Vec::from_iter(paths.iter().map(spellings)).join("|"));
        let cell = format!(r#"[ "'*_]*{name}[ "'*_]*"#);
        let labels = [
            format!(r#"(?:^|[^a-z0-9_-]|\\[nrt])[_-]*{name}[\\"'*`_\] \t]*[:=]"#),
            format!(r#"\\?"[_-]*{name}[_-]*\\?"\s*:"#),
            format!(r"<(?:[a-z0-9_.-]+:)?{name}[\s>]|>\s*{name}\s*<"),
            format!(r"(?:^|[,;|\t]){cell}[,;|\t]|[,;|\t]{cell}\r?$|^{cell}\r?\n."),
        ];
        let compile = |pattern: &str| {
            let mut builder = regex::RegexBuilder::new(pattern);
            builder.case_insensitive(true).multi_line(true).size_limit(usize::MAX);
            builder.build().expect("every name is escaped")
        };
        (!paths.is_empty()).then(|| Self {
            mention: compile(&format!(r"{name}|\\u")),
            label: compile(&labels.join("|")),
            paths,
        })
    }

    /// The text without the fields, or `None` if it has none.
    pub(crate) fn in_text(&self, text: &str) -> Option<String> {
        Remover::new(self).text(text)
    }

    /// Like [`in_text`](Self::in_text), for bytes in base64.
    pub(crate) fn in_blob(&self, blob: &str) -> Option<String> {
        // Clients also read it with line breaks, with no padding, and in the alphabet of URLs.
        let plain = blob.replace(['\r', '\n', ' ', '\t'], "").replace('-', "+").replace('_', "/");
        let cleaned = match BASE64_STANDARD_NO_PAD.decode(plain.trim_end_matches('=')) {
            Ok(bytes) => self.in_text(&String::from_utf8_lossy(&bytes))?,
            Err(_) => NOT_BASE64.into(),
        };
        Some(BASE64_STANDARD.encode(cleaned))
    }

    /// Like [`in_text`](Self::in_text), for one JSON value. The error is the text to give instead,
    /// if it cannot be read. `is_result` says that it is a whole MCP result.
    pub(crate) fn in_json(
        &self,
        json: &str,
        is_result: bool,
    ) -> Result<Option<String>, &'static str> {
        if !self.mention.is_match(json) && !json.contains(r#""blob""#) {
            return Ok(None);
        }
        Remover::new(self).json(json, is_result)
    }

    /// Whether a field of this name may be removed somewhere.
    pub(crate) fn may_hide(&self, name: &str) -> bool {
        let name = format!(".{}", fold(name));
        self.paths.iter().any(|path| path.ends_with(&name))
    }

    /// Whether a field of this name is removed everywhere.
    pub(crate) fn always_hides(&self, name: &str) -> bool {
        self.paths.contains(&format!(".{}", fold(name)))
    }
}

/// One pass over one text.
struct Remover<'a> {
    fields: &'a HiddenFields,
    /// The folded names that lead to the value at hand.
    path: String,
    /// For JSON inside prose, the offset in `path` at which it starts. The prose may name its parent.
    fragment_start: Option<usize>,
    wrappings: usize,
    changes: usize,
}

impl<'a> Remover<'a> {
    fn new(fields: &'a HiddenFields) -> Self {
        Self { fields, path: String::new(), fragment_start: None, wrappings: 0, changes: 0 }
    }

    fn text(&mut self, text: &str) -> Option<String> {
        if !self.fields.mention.is_match(text) {
            return None;
        }
        let outer_fragment = self.fragment_start;
        self.wrappings += 1;
        let cleaned = self.clean_text(text).unwrap_or_else(|notice| Some(notice.into()));
        self.wrappings -= 1;
        self.fragment_start = outer_fragment;
        cleaned
    }

    fn clean_text(&mut self, text: &str) -> Result<Option<String>, &'static str> {
        if self.wrappings > MAX_WRAPPINGS {
            return Err(WITHHELD);
        }
        let (mut cleaned, mut prose, mut rest) = (String::new(), String::new(), text);
        let mut has_changed = false;
        while !rest.is_empty() {
            let (before, json, after) = split_at_json(rest);
            if json.len() < text.trim().len() {
                self.fragment_start = Some(self.path.len());
            }
            let rewritten = if json.is_empty() { None } else { self.json(json, false)? };
            has_changed |= rewritten.is_some();
            cleaned.extend([before, rewritten.as_deref().unwrap_or(json)]);
            prose.extend([before, if json.is_empty() { "" } else { "0" }]);
            rest = after;
        }
        if self.fields.label.is_match(&prose) {
            return Err(WITHHELD);
        }
        Ok(has_changed.then_some(cleaned))
    }

    fn json(&mut self, json: &str, is_result: bool) -> Result<Option<String>, &'static str> {
        let (mut tape, mut out, before) = (Tape::new(), Vec::new(), self.changes);
        let value = tape.read(json.as_bytes(), MAX_DEPTH).map_err(|_| WITHHELD)?;
        self.write(&mut out, value, is_result);
        Ok((self.changes > before).then(|| String::from_utf8_lossy(&out).into_owned()))
    }

    fn write(&mut self, out: &mut Vec<u8>, value: Node<'_>, is_protocol: bool) {
        match value.view() {
            View::String(text) => {
                let cleaned = self.text(text);
                self.write_string(out, text, cleaned);
            }
            View::Array(items) => {
                write_array(out, items, |out, item| self.write(out, item, is_protocol))
            }
            View::Object(members) => ObjectWriter::write(out, |object| {
                for (name, member) in members {
                    self.write_member(object, name, member, is_protocol);
                }
            }),
            _ => out.extend_from_slice(value.json().as_bytes()),
        }
    }

    fn write_member(
        &mut self,
        object: &mut ObjectWriter<'_>,
        name: &str,
        value: Node<'_>,
        is_protocol: bool,
    ) {
        if is_protocol && let ("blob", Some(blob)) = (name, value.as_str()) {
            return self.write_string(object.escaped_key(name), blob, self.fields.in_blob(blob));
        }
        if is_protocol && (PROTOCOL_MEMBERS.contains(&name) || DATA_MEMBERS.contains(&name)) {
            return self.write(object.escaped_key(name), value, !DATA_MEMBERS.contains(&name));
        }
        let length = self.path.len();
        self.path.extend([".", &fold(name)]);
        let in_fragment = self.fragment_start.map(|start| &self.path[start..]);
        let is_hidden = |path: &String| {
            self.path.ends_with(path) || in_fragment.is_some_and(|tail| path.ends_with(tail))
        };
        if self.fields.paths.iter().any(is_hidden) {
            self.changes += 1;
        } else {
            self.write(object.escaped_key(name), value, false);
        }
        self.path.truncate(length);
    }

    fn write_string(&mut self, out: &mut Vec<u8>, text: &str, cleaned: Option<String>) {
        self.changes += usize::from(cleaned.is_some());
        write_text(out, cleaned.as_deref().unwrap_or(text));
    }
}

/// What comes before the first whole JSON object or array, that value, and what follows it.
fn split_at_json(text: &str) -> (&str, &str, &str) {
    let mut start = 0;
    while let Some(offset) = text[start..].find(['{', '[']) {
        start += offset;
        let rest = &text[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let Some(Err(error)) = values.next() else {
            let (json, after) = rest.split_at(values.byte_offset());
            return (&text[..start], json, after);
        };
        // Going on from the fault, rather than from the next bracket, keeps this linear.
        let lines = rest.split_inclusive('\n').take(error.line().saturating_sub(1));
        let fault = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        start += rest.floor_char_boundary(fault).max(1);
    }
    (text, "", "")
}
