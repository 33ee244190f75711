//! Web pages: their main content or all of them, as Markdown or text.

mod article;
mod convert;
mod dom;
mod main_content;
mod math;
mod style;
mod table;

use super::page::{Gap, Page};
use crate::normalize::one_line;
use crate::protocol::Format;
use convert::Converter;
use dom::{Node, NodeExt};
use serde_json::{Value, json};
use sluicegate::egress::Url;
use std::collections::HashSet;
use style::Stylesheet;

/// The tree takes about twenty times the memory of its source.
const MAX_BYTES: usize = 32 << 20;
/// Hidden text is mentioned from this many bytes on.
const NOTABLE_BYTES: usize = 200;
/// The tools that make manuals, as they name themselves in a page.
const MANUAL_GENERATORS: &[&str] = &[
    "asciidoc",
    "docbook",
    "docusaurus",
    "docutils",
    "doxygen",
    "javadoc",
    "makeinfo",
    "mkdocs",
    "pandoc",
    "rustdoc",
    "sphinx",
    "texi2",
    "vitepress",
];

pub(super) struct Html {
    source: String,
    tree: scraper::Html,
    base: Option<Url>,
    stylesheet: Stylesheet,
}

impl Html {
    pub(super) fn parse(source: String, url: Option<&str>) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!(
                "The page is too large: the limit for HTML is {} MiB.",
                MAX_BYTES >> 20
            ));
        }
        let tree = dom::parse(&source)?;
        let mut base = url.and_then(|url| Url::parse(url).ok());
        let mut stylesheet = Stylesheet::default();
        for node in tree.tree.root().descendants() {
            match node.tag() {
                "style" if node.attr("media").is_none_or(|media| media != "print") => {
                    stylesheet.add(&node.text());
                }
                "base" => {
                    let parser = Url::options().base_url(base.as_ref());
                    base = node.attr("href").and_then(|href| parser.parse(href).ok()).or(base);
                }
                _ => {}
            }
        }
        Ok(Self { source, tree, base, stylesheet })
    }

    /// Applies a stylesheet that the page only links to.
    pub(super) fn add_stylesheet(&mut self, css: &str) {
        self.stylesheet.add(css);
    }

    fn elements(&self, tag: &str) -> impl Iterator<Item = Node<'_>> {
        self.tree.tree.root().descendants().filter(move |node| node.tag() == tag)
    }

    fn body(&self) -> Node<'_> {
        self.elements("body").next().unwrap_or(self.tree.tree.root())
    }

    pub(super) fn page(&self, format: Format) -> Page {
        let mut page = match format {
            Format::Raw => return Page::new(self.source.clone()),
            Format::Markdown => self.main_content(),
            _ => self.whole(format != Format::Text),
        };
        let title = self.title();
        if !page.text.starts_with("# ") && !repeats(&page.text, &title) {
            page.text = format!("{title}\n\n{}", page.text);
        }
        if let Some(target) = self.redirect_target() {
            page.text = format!("[redirect] This page leads to {target}\n\n{}", page.text);
        }
        page.text.truncate(page.text.trim_end().len());
        page
    }

    fn main_content(&self) -> Page {
        let generators =
            self.elements("meta").filter(|meta| meta.attr("name") == Some("generator"));
        let generators =
            generators.filter_map(|meta| meta.attr("content")).collect::<String>().to_lowercase();
        // Sphinx names no generator in its indexes, but loads this script in every page.
        let is_sphinx = |script: Node<'_>| {
            script.attr("src").is_some_and(|src| src.contains("_static/documentation_options.js"))
        };
        let is_manual = MANUAL_GENERATORS.iter().any(|name| generators.contains(name))
            || self.elements("script").any(is_sphinx);
        let omitted = main_content::boilerplate(self.body(), &self.stylesheet, is_manual);
        let converter = Converter::new(self.base.as_ref(), &self.stylesheet, &omitted);
        let page = converter.convert(self.body(), true);
        if page.text.len() >= NOTABLE_BYTES / 4 {
            return page;
        }
        let mut whole = self.whole(true);
        if whole.text.len() > NOTABLE_BYTES {
            whole.gaps.push(Gap::WholePage);
            return whole;
        }
        if page.text.is_empty() { whole } else { page }
    }

    /// All of the body, without the title.
    pub(super) fn whole(&self, is_markdown: bool) -> Page {
        let nothing = HashSet::new();
        let converter = || Converter::new(self.base.as_ref(), &self.stylesheet, &nothing);
        let page = converter().convert(self.body(), is_markdown);
        // Some pages arrive hidden, and a script then shows them.
        if page.text.len() < NOTABLE_BYTES / 4 && page.gaps.contains(&Gap::HiddenElements) {
            let text = converter().showing_hidden().convert(self.body(), is_markdown).text;
            return Page { text, gaps: vec![Gap::OnlyHidden] };
        }
        page
    }

    /// Where a `<meta http-equiv=refresh>` sends a browser.
    fn redirect_target(&self) -> Option<String> {
        let is_refresh = |meta: &Node<'_>| {
            meta.attr("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"))
                && !meta.ancestors().any(|ancestor| ancestor.tag() == "noscript")
        };
        let (_, target) =
            self.elements("meta").find(is_refresh)?.attr("content")?.split_once([';', ','])?;
        let target = match target.split_once('=') {
            Some((key, value)) if key.trim().eq_ignore_ascii_case("url") => value,
            _ => target,
        };
        dom::resolve(self.base.as_ref(), target.trim().trim_matches(['\'', '"']))
            .map(|it| one_line(&it))
    }

    pub(super) fn title(&self) -> String {
        let is_in_head =
            |title: &Node<'_>| title.parent().is_some_and(|parent| parent.tag() == "head");
        self.elements("title")
            .next()
            .filter(is_in_head)
            .map(|it| one_line(&it.text()))
            .unwrap_or_default()
    }

    /// The level and text of each of the first three levels of heading.
    pub(super) fn headings(&self) -> impl Iterator<Item = (usize, String)> {
        let level = |node: Node<'_>| node.heading_level().filter(|&level| level <= 3);
        self.body()
            .descendants()
            .filter_map(move |node| Some((level(node)?, one_line(&node.text()))))
    }

    pub(super) fn info(&self) -> Value {
        let meta = |name| {
            let meta = self.elements("meta").find(|meta| meta.attr("name") == Some(name))?;
            meta.attr("content").map(one_line)
        };
        let outline =
            self.headings().map(|(level, title)| json!({ "title": title, "level": level }));
        json!({
            "type": "html",
            "metadata": { "title": self.title(), "description": meta("description"), "author": meta("author") },
            "outline": Value::from_iter(outline),
        })
    }
}

/// Whether the text already opens with the title.
fn repeats(text: &str, title: &str) -> bool {
    text[..text.floor_char_boundary(title.len() + 400)].contains(title)
}
