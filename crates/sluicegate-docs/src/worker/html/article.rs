//! Asks trafilatura which of a page's texts make up its article.
//!
//! Its own output loses lists, formulas and struck text. So each text gets a tag on the way in, and
//! only the tags that come out are used.

use super::dom::{Node, NodeExt};
use super::style::Stylesheet;
use ego_tree::NodeId;
use std::collections::HashSet;
use trafilatura::dom::Document;
use trafilatura::{HtmlDateMode, Options};

/// The tags are private-use characters, counted from here.
const FIRST_TAG: u32 = 0xf_0000;

/// A longer text is no likelier to be chosen, and trafilatura normalizes each one many times.
const MAX_TEXT_BYTES: usize = 250;

/// With these in the head, trafilatura does not search the whole page for them.
const KNOWN_METADATA: &str = "<meta name=title content=Title><meta name=author content='First Last'>\
    <meta name=publisher content=Site><meta name=keywords content=word>";

/// The chosen text nodes. A thorough search also tries two other methods, at twice the cost.
pub(super) fn texts(body: Node<'_>, stylesheet: &Stylesheet, is_thorough: bool) -> HashSet<NodeId> {
    let document = Document::parse(KNOWN_METADATA);
    let mut copy = TaggedCopy { document, stylesheet, texts: Vec::new() };
    let root = copy.document.body().unwrap_or(copy.document.root());
    copy.add_children(body, root);
    let options = Options::default()
        .with_fallback(is_thorough)
        .with_exclude_comments(true)
        .with_html_date_mode(HtmlDateMode::Disabled);
    let Ok(article) = trafilatura::extract_document(copy.document, &options) else {
        return HashSet::new();
    };
    let tagged = |c: char| copy.texts.get(u32::from(c).checked_sub(FIRST_TAG)? as usize).copied();
    article.content_text.chars().filter_map(tagged).collect()
}

/// What a page shows, in trafilatura's own tree, which spares it a second parse.
struct TaggedCopy<'a> {
    document: Document,
    stylesheet: &'a Stylesheet,
    /// The original of each text, in the order of the tags.
    texts: Vec<NodeId>,
}

impl TaggedCopy<'_> {
    fn add_children(&mut self, node: Node<'_>, parent: NodeId) {
        let mut previous = None;
        let mut pending = String::new();
        for child in node.children() {
            if let Some(text) = child.value().as_text() {
                let words = text.trim();
                if text.starts_with(char::is_whitespace) {
                    pending.push(' ');
                }
                if let Some(tag) = char::from_u32(FIRST_TAG + self.texts.len() as u32)
                    && !words.is_empty()
                {
                    pending += &words[..words.floor_char_boundary(MAX_TEXT_BYTES)];
                    pending.push(tag);
                    pending += if text.ends_with(char::is_whitespace) { " " } else { "" };
                    self.texts.push(child.id());
                }
            } else if self.is_worth_copying(child) {
                self.add_text(parent, previous, &std::mem::take(&mut pending));
                let element = self.document.sub_element(parent, child.tag());
                for name in ["class", "id", "itemprop", "role"] {
                    if let Some(value) = child.attr(name) {
                        self.document.set_attribute(element, name, value);
                    }
                }
                self.add_children(child, element);
                previous = Some(element);
            } else if child.is_block() {
                pending.push(' ');
            }
        }
        self.add_text(parent, previous, &pending);
    }

    /// trafilatura would drop the rest itself, but only after it had copied them several times.
    fn is_worth_copying(&self, node: Node<'_>) -> bool {
        let is_dropped = matches!(
            node.tag(),
            "" | "nav" | "select" | "button" | "img" | "picture" | "input" | "meta" | "link"
        );
        let is_menu = matches!(node.tag(), "ul" | "div" | "section") && has_only_links(node);
        !is_dropped
            && !is_menu
            && (matches!(node.tag(), "br" | "hr" | "td" | "th") || has_text(node))
            && !self.stylesheet.style_of(node).is_hidden()
    }

    fn add_text(&mut self, parent: NodeId, previous: Option<NodeId>, text: &str) {
        match previous {
            _ if text.is_empty() => {}
            Some(element) => self.document.set_tail(element, text),
            None => self.document.set_text(parent, text),
        }
    }
}

fn has_text(node: Node<'_>) -> bool {
    match node.value().as_text() {
        Some(text) => !text.trim_ascii_start().is_empty(),
        None => !node.is_opaque() && node.children().any(has_text),
    }
}

fn has_only_links(node: Node<'_>) -> bool {
    match node.value().as_text() {
        Some(text) => text.trim_ascii_start().is_empty(),
        None => node.tag() == "a" || node.is_opaque() || node.children().all(has_only_links),
    }
}
