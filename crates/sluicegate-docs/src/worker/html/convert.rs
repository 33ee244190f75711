//! Writes a tree of HTML elements as Markdown or text.

use super::dom::{Node, NodeExt, resolve};
use super::style::Stylesheet;
use super::{NOTABLE_BYTES, math, table};
use crate::worker::page::{Gap, Page};
use crate::worker::writer::{Span, Writer};
use anydoc::model::MarkerKind;
use ego_tree::NodeId;
use sluicegate::egress::Url;
use std::cell::Cell;
use std::collections::HashSet;

pub(super) struct Converter<'a> {
    base: Option<&'a Url>,
    stylesheet: &'a Stylesheet,
    omitted: &'a HashSet<NodeId>,
    shows_hidden: bool,
    hidden_bytes: Cell<usize>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(
        base: Option<&'a Url>,
        stylesheet: &'a Stylesheet,
        omitted: &'a HashSet<NodeId>,
    ) -> Self {
        Self { base, stylesheet, omitted, shows_hidden: false, hidden_bytes: Cell::new(0) }
    }

    pub(super) fn showing_hidden(self) -> Self {
        Self { shows_hidden: true, ..self }
    }

    pub(super) fn convert(self, body: Node<'_>, is_markdown: bool) -> Page {
        let mut writer = Writer::new(is_markdown);
        self.node(body, &mut writer);
        let mut page = Page::new(writer.finish());
        if self.hidden_bytes.get() >= NOTABLE_BYTES {
            page.gaps.push(Gap::HiddenElements);
        }
        page
    }

    fn is_shown(&self, node: Node<'_>) -> bool {
        !self.omitted.contains(&node.id())
            && (self.shows_hidden || !self.stylesheet.style_of(node).is_hidden())
    }

    fn children(&self, node: Node<'_>, writer: &mut Writer) {
        for child in node.children() {
            self.node(child, writer);
        }
    }

    fn node(&self, node: Node<'_>, writer: &mut Writer) {
        self.styled(node, writer, |writer| self.element(node, writer));
    }

    /// Calls `content` if the node is an element that is shown, within the span of its style.
    fn styled(&self, node: Node<'_>, writer: &mut Writer, content: impl FnOnce(&mut Writer)) {
        if self.omitted.contains(&node.id()) {
            // What stood between two texts still keeps them apart.
            return writer.line(|_| {});
        }
        if let Some(text) = node.value().as_text() {
            return writer.text(text);
        }
        let style = self.stylesheet.style_of(node);
        // KaTeX draws a formula a second time, and Sphinx puts a sign after each heading.
        let is_noise = node.classes().any(|class| matches!(class, "katex-html" | "headerlink"));
        if style.is_hidden() && !self.shows_hidden {
            let texts =
                node.descendants().filter(|text| text.parent().is_some_and(|it| !it.is_opaque()));
            let bytes: usize =
                texts.filter_map(|it| it.value().as_text()).map(|it| it.trim().len()).sum();
            self.hidden_bytes.set(self.hidden_bytes.get() + bytes);
        } else if !is_noise {
            match style.span {
                Some(span) => writer.span(span, content),
                None => content(writer),
            }
        }
    }

    fn element(&self, node: Node<'_>, writer: &mut Writer) {
        let children = |writer: &mut Writer| self.children(node, writer);
        if let Some(level) = node.heading_level() {
            return writer.heading(level, children);
        }
        match node.tag() {
            "code" | "kbd" | "samp" | "tt" => writer.span(Span::Code, children),
            "s" | "del" | "strike" => writer.span(Span::Struck, children),
            "sup" => writer.span(Span::Superscript, children),
            "sub" => writer.span(Span::Subscript, children),
            "a" => match node.attr("href").and_then(|href| resolve(self.base, href)) {
                Some(target) => writer.span(Span::Link(target), children),
                None => children(writer),
            },
            "img" => {
                let source = node.attr("src").and_then(|source| resolve(self.base, source));
                writer.image(node.attr("alt").unwrap_or_default(), source.as_deref());
            }
            // In a table, an icon often stands for yes or no.
            "svg" if writer.is_cell() => {
                let title = node.children().find(|child| child.tag() == "title").map(NodeExt::text);
                writer
                    .image(node.attr("aria-label").or(title.as_deref()).unwrap_or_default(), None);
            }
            "br" => writer.line_break(),
            "math" => writer.math(&math::to_tex(node)),
            "script" if node.attr("type").is_some_and(|kind| kind.starts_with("math/tex")) => {
                writer.math(&node.text());
            }
            "input" => input(node, writer),
            "select" => {
                let options = || node.descendants().filter(|option| option.tag() == "option");
                let chosen =
                    options().find(|it| it.attr("selected").is_some()).or(options().next());
                writer.text(&format!(" {} ", chosen.map(NodeExt::text).unwrap_or_default()));
            }
            "q" => enclose("“", "”", writer, children),
            "rt" => enclose("(", ")", writer, children),
            "button" => enclose(" ", " ", writer, children),
            "pre" => self.code_block(node, writer),
            "blockquote" => writer.quote(children),
            "ul" | "ol" | "menu" => writer.list(|writer| self.items(node, writer)),
            "li" => writer.item("-", children),
            "dd" => writer.item(":", children),
            "table" if table::is_data(node) => self.table(node, writer),
            "div" | "dt" | "td" | "th" | "tr" | "summary" | "legend" => writer.line(children),
            _ if node.is_opaque() => {}
            _ if node.is_block() => writer.paragraph(children),
            _ => children(writer),
        }
    }

    fn items(&self, list: Node<'_>, writer: &mut Writer) {
        let number =
            |node: Node<'_>, name| node.attr(name)?.trim().parse::<i32>().ok().map(i64::from);
        let (step, first) = match list.attr("reversed") {
            Some(_) => (-1, list.children().filter(|item| item.tag() == "li").count() as i64),
            None => (1, 1),
        };
        let kind = match list.attr("type") {
            Some("a") => MarkerKind::LowerAlpha,
            Some("A") => MarkerKind::UpperAlpha,
            Some("i") => MarkerKind::LowerRoman,
            Some("I") => MarkerKind::UpperRoman,
            _ => MarkerKind::Decimal,
        };
        let mut next = number(list, "start").unwrap_or(first);
        for item in list.children() {
            if item.tag() != "li" || list.tag() != "ol" {
                self.node(item, writer);
                continue;
            }
            let value = number(item, "value").unwrap_or(next);
            next = value + step;
            let marker = if (1..4_000).contains(&value) {
                kind.label(value as u64)
            } else {
                format!("{value}.")
            };
            self.styled(item, writer, |writer| {
                writer.item(&marker, |writer| self.children(item, writer))
            });
        }
    }

    fn table(&self, table: Node<'_>, writer: &mut Writer) {
        for caption in table.children().filter(|child| child.tag() == "caption") {
            self.node(caption, writer);
        }
        let text_of = |cell: Node<'_>| {
            let row = cell.parent().unwrap_or(cell);
            writer.cell(|writer| self.styled(row, writer, |writer| self.node(cell, writer)))
        };
        let grid = table::grid(table, |node| self.is_shown(node), text_of);
        writer.table(&grid);
    }

    fn code_block(&self, pre: Node<'_>, writer: &mut Writer) {
        let holders = pre.first_child().into_iter().chain([pre]).chain(pre.ancestors().take(2));
        let language = holders.flat_map(NodeExt::classes).find_map(|class| {
            ["language-", "lang-", "highlight-"]
                .iter()
                .find_map(|prefix| class.strip_prefix(prefix))
        });
        let mut code = String::new();
        self.preformatted(pre, &mut code);
        writer.code_block(language.filter(|name| !name.contains('`')).unwrap_or_default(), &code);
    }

    fn preformatted(&self, node: Node<'_>, code: &mut String) {
        for child in node.children() {
            match (child.value().as_text(), child.tag()) {
                (Some(text), _) => *code += text,
                (_, "br") => code.push('\n'),
                _ if child.is_opaque() || child.tag() == "button" || !self.is_shown(child) => {}
                (_, tag) => {
                    let (open, close) = match tag {
                        "sup" => ("^{", "}"),
                        "sub" => ("_{", "}"),
                        "s" | "del" | "strike" => ("~~", "~~"),
                        _ => ("", ""),
                    };
                    *code += open;
                    self.preformatted(child, code);
                    *code += close;
                    if child.is_block() && !code.ends_with('\n') {
                        code.push('\n');
                    }
                }
            }
        }
    }
}

fn enclose(open: &str, close: &str, writer: &mut Writer, content: impl FnOnce(&mut Writer)) {
    writer.text(open);
    content(writer);
    writer.text(close);
}

fn input(node: Node<'_>, writer: &mut Writer) {
    match &*node.attr("type").unwrap_or_default().to_ascii_lowercase() {
        "checkbox" | "radio" => writer.checkbox(node.attr("checked").is_some()),
        "hidden" | "password" | "image" => {}
        _ => writer.text(&format!(" {} ", node.attr("value").unwrap_or_default())),
    }
}
