//! A result that another server wrote, which is passed on as bytes.

use crate::content::Content;
use crate::json::{self, Node, ObjectWriter, Tape};
use crate::listing::Cache;
use crate::revision::Revision;
use serde::Deserialize;
use std::sync::Arc;

/// Deeper than any message that was accepted.
const MAX_DEPTH: usize = 1_024;

/// The `result` of another server's response. It is reshaped only for a client of another revision.
#[derive(Clone, Debug)]
pub struct Relayed {
    json: Arc<str>,
    revision: Revision,
    is_error: bool,
    /// Whether older clients get its structured content under `result`.
    pub(crate) is_wrapped: bool,
    /// Whether it says that callers may share it, which only its own server can know.
    is_public: bool,
}

impl Relayed {
    /// Keeps a result that was written for `revision`.
    pub fn new(result: Node<'_>, revision: Revision) -> Self {
        let is_error = result.get("isError").is_some_and(|flag| flag.json() == "true");
        let is_public = result.get("cacheScope").and_then(Node::as_str) == Some("public");
        Self { json: result.json().into(), revision, is_error, is_wrapped: false, is_public }
    }

    /// Like [`new`](Self::new), from text.
    pub fn parse(result: &str, revision: Revision) -> Option<Self> {
        let mut tape = Tape::new();
        let result = tape.read(result.as_bytes(), MAX_DEPTH).ok()?;
        result.is_object().then(|| Self::new(result, revision))
    }

    /// The result as it came.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The revision that it was written for.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Whether it is a tool's error.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Adds a block of text to a tool's result.
    pub(crate) fn push_text(&mut self, text: &str) {
        let mut out = Vec::new();
        self.write_each_member(
            &mut out,
            |result, name, value| {
                if name != "content" {
                    return result.raw(name, &value.json());
                }
                let blocks = value.items().map(Some).chain([None]);
                result.array("content", blocks, |out, block| match block {
                    Some(block) => out.extend_from_slice(block.json().as_bytes()),
                    None => json::write(out, &Content::text(text)),
                });
            },
            |_| {},
        );
        self.json = String::from_utf8_lossy(&out).into();
    }

    /// Writes it for a client of `revision`.
    pub(crate) fn write(&self, out: &mut Vec<u8>, revision: Revision) {
        let is_same_era = revision.is_stateless() == self.revision.is_stateless();
        let has_every_block = revision >= Revision::V2025_06_18 || revision >= self.revision;
        if is_same_era && has_every_block && !self.is_public {
            return out.extend_from_slice(self.json.as_bytes());
        }
        let is_resource = std::cell::Cell::new(false);
        let reshape = |result: &mut ObjectWriter<'_>, name: &str, value: Node<'_>| {
            is_resource.set(is_resource.get() || name == "contents");
            match name {
                "resultType" | "ttlMs" | "cacheScope" if !is_same_era => {}
                // Who may see it here depends on the caller's rights, which its server never saw.
                "cacheScope" => result.text("cacheScope", "private"),
                "structuredContent"
                    if !is_same_era
                        && !revision.is_stateless()
                        && (self.is_wrapped || !value.is_object()) =>
                {
                    let outer = result.key("structuredContent");
                    ObjectWriter::write(outer, |outer| outer.raw("result", &value.json()));
                }
                "content" if !has_every_block => {
                    result.array("content", value.items(), |out, block| {
                        write_block(out, block, revision)
                    });
                }
                _ => result.raw(name, &value.json()),
            }
        };
        self.write_each_member(out, reshape, |result| {
            if revision.is_stateless() && !is_same_era {
                result.splice(r#""resultType":"complete""#);
                if is_resource.get() {
                    Cache::NONE.write(result, revision);
                }
            }
        });
    }

    fn write_each_member(
        &self,
        out: &mut Vec<u8>,
        mut write_member: impl FnMut(&mut ObjectWriter<'_>, &str, Node<'_>),
        finish: impl FnOnce(&mut ObjectWriter<'_>),
    ) {
        let mut tape = Tape::new();
        let members = tape.read(self.json.as_bytes(), MAX_DEPTH).unwrap_or(Node::EMPTY).members();
        ObjectWriter::write(out, |result| {
            for (name, value) in members {
                write_member(result, name, value);
            }
            finish(result);
        });
    }
}

/// Only the kinds of block that an old revision lacks are rewritten.
fn write_block(out: &mut Vec<u8>, block: Node<'_>, revision: Revision) {
    let is_newer =
        matches!(block.get("type").and_then(Node::as_str), Some("audio" | "resource_link"));
    match is_newer.then(|| Content::deserialize(block)) {
        Some(Ok(content)) => content.write(out, revision),
        _ => out.extend_from_slice(block.json().as_bytes()),
    }
}
