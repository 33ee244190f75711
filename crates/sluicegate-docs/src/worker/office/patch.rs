//! Edits a document's XML before anydoc reads it, so that nothing is lost without a word.

use super::Section;
use crate::worker::page::Gap;
use roxmltree::Node;
use std::collections::HashMap;
use std::ops::Range;

/// Begins a paragraph that stands for a page break. The page's index follows it.
pub(super) const PAGE_BREAK: char = '\u{fdd3}';

/// The edited parts of a package, and what was learned while editing them.
#[derive(Default)]
pub(super) struct Patch {
    pub(super) parts: HashMap<String, String>,
    /// The sheets or slides, still without their bodies. A text document has none.
    pub(super) pages: Vec<Section>,
    /// A text document's headers and footers, and its gaps.
    pub(super) margins: Vec<String>,
    pub(super) gaps: Vec<Gap>,
}

impl Patch {
    pub(super) fn add_margin(&mut self, kind: &str, text: &str) {
        let margin = format!("[{kind}] {}", text.trim());
        if !text.trim().is_empty() && !self.margins.contains(&margin) {
            self.margins.push(margin);
        }
    }
}

/// Replacements to make in one XML text. One that lies within another is ignored.
#[derive(Default)]
pub(super) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub(super) fn replace(&mut self, node: Node<'_, '_>, xml: String) {
        self.0.push((node.range(), xml));
    }

    pub(super) fn insert_before(&mut self, node: Node<'_, '_>, xml: String) {
        self.0.push((node.range().start..node.range().start, xml));
    }

    /// Puts a character on each side of what an element holds.
    pub(super) fn enclose(&mut self, element: Node<'_, '_>, open: char, close: char) {
        let (Some(first), source) = (element.first_child(), element.document().input_text()) else {
            return;
        };
        let end = source[..element.range().end].rfind('<').unwrap_or(first.range().end);
        self.insert_before(first, open.into());
        self.0.push((end..end, close.into()));
    }

    pub(super) fn apply(mut self, xml: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, !range.is_empty()));
        let mut edited = String::with_capacity(xml.len());
        let mut copied = 0;
        for (range, replacement) in self.0 {
            if range.start >= copied {
                edited.extend([&xml[copied..range.start], &replacement]);
                copied = range.end;
            }
        }
        edited + &xml[copied..]
    }
}

/// The attribute that makes a new element part of the same namespace as `node`.
pub(super) fn namespace_of(node: Node<'_, '_>) -> String {
    format!(
        "xmlns=\"{}\"",
        quick_xml::escape::escape(node.tag_name().namespace().unwrap_or_default())
    )
}
