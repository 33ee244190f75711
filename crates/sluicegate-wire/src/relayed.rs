//! A result that another server wrote, which is passed on as bytes.

use crate::content::Content;
use crate::json::{self, ObjectWriter};
use crate::listing::Cache;
use crate::raw::{RawJson, RawObject};
use crate::revision::Revision;

/// The `result` of another server's response. It is reshaped only for a client of another revision.
#[derive(Clone, Debug)]
pub struct Relayed {
    json: RawJson,
    members: RawObject,
    revision: Revision,
    /// Whether older clients get its structured content under `result`.
    pub(crate) is_wrapped: bool,
}

impl Relayed {
    /// Keeps a result that was written for `revision`, if it is an object.
    pub fn new(result: RawJson, revision: Revision) -> Option<Self> {
        Some(Self { members: result.object()?, json: result, revision, is_wrapped: false })
    }

    /// Like [`new`](Self::new), from text.
    pub fn parse(result: &str, revision: Revision) -> Option<Self> {
        Self::new(RawJson::new(result.to_owned()).ok()?, revision)
    }

    /// The result as it came.
    pub fn json(&self) -> &str {
        self.json.as_str()
    }

    /// Its members.
    pub fn members(&self) -> &RawObject {
        &self.members
    }

    /// The revision that it was written for.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Whether it is a tool's error.
    pub fn is_error(&self) -> bool {
        self.members.parse("isError") == Some(true)
    }

    pub(crate) fn size(&self) -> usize {
        self.json.as_bytes().len()
    }

    /// Adds a block of text to a tool's result.
    pub(crate) fn push_text(&mut self, text: &str) {
        let Some(mut blocks) = self.members.get("content").and_then(RawJson::array) else { return };
        blocks.push(RawJson::checked(json::to_vec(&Content::text(text)).into()));
        self.members.insert("content", RawJson::from_iter(blocks));
        self.json = self.members.clone().into();
    }

    /// Writes it for a client of `revision`.
    pub(crate) fn write(&self, out: &mut Vec<u8>, revision: Revision) {
        let is_same_era = revision.is_stateless() == self.revision.is_stateless();
        let has_every_block = revision >= Revision::V2025_06_18 || revision >= self.revision;
        let is_public = self.members.has_string("cacheScope", "public");
        if is_same_era && has_every_block && !is_public {
            return out.extend_from_slice(self.json.as_bytes());
        }
        let is_for_older_era = !is_same_era && !revision.is_stateless();
        ObjectWriter::write(out, |result| {
            for (name, value) in self.members.iter() {
                match name {
                    "resultType" | "ttlMs" | "cacheScope" if !is_same_era => {}
                    // Who may see it here depends on the caller's rights, which its server never saw.
                    "cacheScope" => result.text("cacheScope", "private"),
                    "structuredContent"
                        if is_for_older_era && (self.is_wrapped || !value.is_object()) =>
                    {
                        ObjectWriter::write(result.key("structuredContent"), |outer| {
                            outer.key("result").extend_from_slice(value.as_bytes());
                        });
                    }
                    "content" if !has_every_block => {
                        result.array("content", value.array().unwrap_or_default(), |out, block| {
                            write_block(out, &block, revision)
                        });
                    }
                    _ => result.escaped_key(name).extend_from_slice(value.as_bytes()),
                }
            }
            if revision.is_stateless() && !is_same_era {
                result.splice(r#""resultType":"complete""#);
                if self.members.get("contents").is_some() {
                    Cache::NONE.write(result, revision);
                }
            }
        });
    }
}

/// Only the kinds of block that an old revision lacks are rewritten.
fn write_block(out: &mut Vec<u8>, block: &RawJson, revision: Revision) {
    let kind = block.object().and_then(|block| block.parse::<String>("type"));
    let is_newer = matches!(kind.as_deref(), Some("audio" | "resource_link"));
    match is_newer.then(|| json::from_slice::<Content>(block.as_bytes())) {
        Some(Ok(content)) => content.write(out, revision),
        _ => out.extend_from_slice(block.as_bytes()),
    }
}
