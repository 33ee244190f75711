//! Parses HTML into a tree of bounded depth, and answers the common questions about its nodes.

use ego_tree::iter::Edge;
use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, expanded_name, local_name, ns};
use memchr::{memchr, memchr_iter};
use regex::{Captures, Regex};
use scraper::{Html, HtmlTreeSink};
use sluicegate::egress::Url;
use std::borrow::Cow;
use std::sync::LazyLock;

/// Browsers flatten anything deeper.
const MAX_DEPTH: usize = 512;
const PIECE_BYTES: usize = 8 << 10;

pub(super) type Node<'a> = ego_tree::NodeRef<'a, scraper::Node>;

pub(super) fn parse(source: &str) -> Result<Html, String> {
    let too_deep = || {
        format!("The page is too complex: its elements nest deeper than the limit of {MAX_DEPTH}.")
    };
    let source = expand_xml_tags(source);
    let mut options = ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), options);
    // Parsing takes time in the square of the depth, so the open elements are counted on the way.
    let mut rest = &*source;
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(piece_length(rest));
        let nodes_before = parser.tokenizer.sink.sink.0.borrow().tree.nodes().len();
        parser.process(piece.into());
        let tree = &parser.tokenizer.sink.sink.0.borrow().tree;
        if tree.root().last_children().count() > MAX_DEPTH {
            return Err(too_deep());
        }
        let has_new_tag = piece.starts_with("<script") && tree.nodes().len() > nodes_before;
        if has_new_tag && tree.nodes().next_back().is_some_and(is_unread_script) {
            rest = without_script(rest);
        }
    }
    let html = parser.finish();
    let mut depth = 0;
    for edge in html.tree.root().traverse() {
        match edge {
            Edge::Open(_) if depth > MAX_DEPTH => return Err(too_deep()),
            Edge::Open(_) => depth += 1,
            Edge::Close(_) => depth -= 1,
        }
    }
    Ok(html)
}

/// A script's opening tag is a piece of its own, so that the parser's state after it is known.
fn piece_length(source: &str) -> usize {
    let piece = &source.as_bytes()[..source.floor_char_boundary(PIECE_BYTES)];
    match memchr_iter(b'<', piece).find(|&at| piece[at..].starts_with(b"<script")) {
        Some(0) => memchr(b'>', piece).map_or(piece.len(), |end| end + 1),
        Some(start) => start,
        None => piece.len(),
    }
}

/// Only a formula's script is read. In SVG a script is parsed as markup.
fn is_unread_script(node: Node<'_>) -> bool {
    node.value()
        .as_element()
        .is_some_and(|element| element.name.expanded() == expanded_name!(html "script"))
        && !node.attr("type").is_some_and(|kind| kind.starts_with("math/tex"))
}

/// Passes over code, which is much of a typical page, as far as it surely belongs to the script.
fn without_script(source: &str) -> &str {
    let bytes = source.as_bytes();
    let may_end = |&at: &usize| {
        let after = &bytes[at + 1..];
        after.starts_with(b"!--")
            || after.get(..7).is_some_and(|it| it.eq_ignore_ascii_case(b"/script"))
    };
    &source[memchr_iter(b'<', bytes).find(may_end).unwrap_or(0)..]
}

/// In XHTML `<title/>` is a whole element, but an HTML parser would put the rest of the page in it.
fn expand_xml_tags(source: &str) -> Cow<'_, str> {
    static EMPTY_ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:<([a-z][a-z0-9]*))([ \t\r\n][^<>]*)?/>").expect("the pattern is valid")
    });
    let opening = &source[..source.floor_char_boundary(1024)];
    let is_xml = opening.starts_with("<?xml") || opening.contains("xmlns:epub");
    if !is_xml {
        return source.into();
    }
    EMPTY_ELEMENT.replace_all(source, |tag: &Captures<'_>| match &tag[1] {
        "br" => "<br>".to_owned(),
        name => format!("<{name}{}></{name}>", tag.get(2).map_or("", |it| it.as_str())),
    })
}

/// A link's target in full, fit to stand in Markdown. `None` if it leads nowhere else.
pub(super) fn resolve(base: Option<&Url>, target: &str) -> Option<String> {
    let target = target.trim();
    let scheme = target.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
    if target.is_empty() || target.starts_with('#') || matches!(&*scheme, "javascript" | "data") {
        return None;
    }
    let target =
        base.and_then(|base| base.join(target).ok()).map_or(target.to_owned(), String::from);
    Some(if target.contains(char::is_whitespace) {
        target.replace(char::is_whitespace, "%20")
    } else {
        target
    })
}

pub(super) trait NodeExt<'a>: Copy {
    /// Empty if it is not an element.
    fn tag(self) -> &'a str;
    fn attr(self, name: &str) -> Option<&'a str>;
    fn text(self) -> String;

    fn classes(self) -> impl Iterator<Item = &'a str> {
        self.attr("class").unwrap_or_default().split_ascii_whitespace()
    }

    fn heading_level(self) -> Option<usize> {
        match self.tag().as_bytes() {
            [b'h', digit @ b'1'..=b'6'] => Some(usize::from(digit - b'0')),
            _ => None,
        }
    }

    /// Whether a browser starts a new line for it.
    fn is_block(self) -> bool {
        matches!(
            self.tag(),
            "address"
                | "article"
                | "aside"
                | "blockquote"
                | "body"
                | "caption"
                | "center"
                | "dd"
                | "details"
                | "dialog"
                | "div"
                | "dl"
                | "dt"
                | "fieldset"
                | "figcaption"
                | "figure"
                | "footer"
                | "form"
                | "h1"
                | "h2"
                | "h3"
                | "h4"
                | "h5"
                | "h6"
                | "header"
                | "hgroup"
                | "hr"
                | "legend"
                | "li"
                | "main"
                | "menu"
                | "nav"
                | "ol"
                | "p"
                | "pre"
                | "section"
                | "summary"
                | "table"
                | "tbody"
                | "td"
                | "tfoot"
                | "th"
                | "thead"
                | "tr"
                | "ul"
        )
    }

    /// Whether what it holds is never text to read.
    fn is_opaque(self) -> bool {
        matches!(
            self.tag(),
            "script"
                | "style"
                | "svg"
                | "template"
                | "iframe"
                | "head"
                | "title"
                | "audio"
                | "video"
                | "canvas"
                | "datalist"
                | "noembed"
                | "noframes"
                | "rp"
        )
    }
}

impl<'a> NodeExt<'a> for Node<'a> {
    fn tag(self) -> &'a str {
        self.value().as_element().map_or("", |element| element.name())
    }

    fn attr(self, name: &str) -> Option<&'a str> {
        // The library's own lookup interns the name, under a lock, on every call.
        let mut attributes = self.value().as_element()?.attrs();
        attributes.find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    fn text(self) -> String {
        self.descendants().filter_map(|node| node.value().as_text()).map(|text| &**text).collect()
    }
}
