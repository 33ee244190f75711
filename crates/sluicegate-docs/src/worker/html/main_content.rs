//! Decides which parts of a page are not its main content.
//!
//! A manual loses only its menus and the like. On any other page, trafilatura finds the article.

use super::article;
use super::dom::{Node, NodeExt};
use super::style::Stylesheet;
use super::table;
use ego_tree::NodeId;
use std::collections::HashSet;

/// trafilatura copies the tree several times, and parts of it take quadratic time.
const MAX_ARTICLE_NODES: usize = 40_000;
/// An article shorter than this may be a teaser or a notice that was taken for it.
const DOUBTFUL_BYTES: usize = 1_200;

/// Words in a class or id that name what surrounds the content.
const BOILERPLATE_WORDS: &[&str] = &[
    "ad",
    "ads",
    "advert",
    "advertisement",
    "banner",
    "breadcrumb",
    "breadcrumbs",
    "comment",
    "comments",
    "consent",
    "cookie",
    "cookies",
    "footer",
    "masthead",
    "menu",
    "nav",
    "navbar",
    "navigation",
    "newsletter",
    "pagination",
    "promo",
    "related",
    "respond",
    "share",
    "sharedaddy",
    "sharing",
    "sidebar",
    "social",
    "sponsor",
    "subscribe",
    "tags",
    "widget",
];

/// The nodes to leave out. `is_manual` says whether a documentation tool made the page.
pub(super) fn boilerplate(
    body: Node<'_>,
    stylesheet: &Stylesheet,
    is_manual: bool,
) -> HashSet<NodeId> {
    let mut page = Pruner {
        stylesheet,
        total_bytes: 0,
        marks_content: body.descendants().any(|node| is_main(node) || node.tag() == "article"),
        omitted: HashSet::new(),
        tables: Vec::new(),
        has_code: false,
    };
    page.total_bytes = page.remaining_bytes(body);
    page.omit_furniture(body, false);
    let is_large = body.descendants().nth(MAX_ARTICLE_NODES).is_some();
    if !is_manual && !page.has_code && !is_large {
        let (furniture, available) = (page.omitted.clone(), page.remaining_bytes(body));
        for is_thorough in [false, true] {
            let mut chosen = article::texts(body, stylesheet, is_thorough);
            chosen.extend(&page.tables);
            page.omitted.clear();
            page.keep_chosen(body, &chosen);
            page.omit_side_matter(body, &furniture);
            let kept = page.remaining_bytes(body);
            if kept > 0 && (is_thorough || kept >= DOUBTFUL_BYTES || kept * 2 > available) {
                return page.omitted;
            }
        }
        page.omitted = furniture;
    }
    page.keep_only_main(body);
    page.omitted
}

fn is_main(node: Node<'_>) -> bool {
    node.tag() == "main" || node.attr("role") == Some("main")
}

fn has_boilerplate_name(node: Node<'_>) -> bool {
    // A section's id is often its title, which may be any word.
    let is_titled = node.tag() == "section" || node.classes().any(|class| class.contains("sect"));
    let id = node.attr("id").filter(|id| !is_titled && !id.contains('.'));
    let names = node.classes().chain(id);
    let names = names.filter(|name| !name.starts_with("tag-") && !name.starts_with("category-"));
    let mut words = names.flat_map(|name| name.split(['-', '_']));
    words.any(|word| BOILERPLATE_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

/// Whether its tag or a whole name says so, and not just one word of a name.
fn is_plainly_furniture(node: Node<'_>) -> bool {
    matches!(node.tag(), "aside" | "footer" | "nav")
        || node.classes().chain(node.attr("id")).any(|name| BOILERPLATE_WORDS.contains(&name))
}

struct Pruner<'a> {
    stylesheet: &'a Stylesheet,
    total_bytes: usize,
    /// Whether the page has a main element or an article.
    marks_content: bool,
    omitted: HashSet<NodeId>,
    /// The tables with headers, and whether there is a block of code, outside the furniture.
    tables: Vec<NodeId>,
    has_code: bool,
}

impl Pruner<'_> {
    /// The length of the text that is left in a node.
    fn remaining_bytes(&self, node: Node<'_>) -> usize {
        match node.value().as_text() {
            _ if node.is_opaque() || self.omitted.contains(&node.id()) => 0,
            Some(text) => text.trim_ascii().len(),
            None => node.children().map(|child| self.remaining_bytes(child)).sum(),
        }
    }

    /// Whether a node is a menu, a sidebar, a footer or the like.
    fn is_furniture(&self, node: Node<'_>, is_in_content: bool) -> bool {
        let role = node.attr("role").unwrap_or_default();
        let is_docbook_menu =
            node.classes().any(|class| matches!(class, "navheader" | "navfooter"));
        if is_docbook_menu || matches!(role, "navigation" | "search") {
            return true;
        }
        let holds = |test: fn(Node<'_>) -> bool| node.descendants().any(test);
        let is_suspect = match node.tag() {
            "nav" | "footer" | "button" | "select" => true,
            "header" => !is_in_content,
            "aside" => !is_in_content || has_boilerplate_name(node) || role == "complementary",
            "form" => !holds(|inner| matches!(inner.tag(), "pre" | "th")),
            "div" | "section" | "ul" | "ol" | "p" | "table" => {
                matches!(role, "banner" | "contentinfo" | "complementary" | "dialog")
                    || has_boilerplate_name(node)
            }
            _ => false,
        };
        let is_example = || {
            is_in_content
                && holds(|inner| inner.tag() == "pre")
                && !node.classes().any(|it| it.contains("comment"))
        };
        let is_beside_content = || {
            self.marks_content
                && is_plainly_furniture(node)
                && !holds(|inner| inner.tag() == "article")
        };
        // A wrapper around the content may be named for what is beside it, as in `has-sidebar`.
        is_suspect
            && (self.remaining_bytes(node) * 2 < self.total_bytes || is_beside_content())
            && !holds(|inner| is_main(inner) || inner.tag() == "h1")
            && !is_example()
    }

    fn omit_furniture(&mut self, node: Node<'_>, is_in_content: bool) {
        for child in node.children().filter(|child| !child.tag().is_empty() && !child.is_opaque()) {
            if self.is_furniture(child, is_in_content) {
                self.omitted.insert(child.id());
            } else if self.stylesheet.style_of(child).is_hidden() {
                continue;
            } else if child.tag() == "pre" {
                self.has_code = true;
            } else if table::is_data(child) && child.descendants().any(|cell| cell.tag() == "th") {
                self.tables.push(child.id());
            } else {
                let is_content = is_main(child) || matches!(child.tag(), "article" | "section");
                self.omit_furniture(child, is_in_content || is_content);
            }
        }
    }

    /// Omits all but the element that is marked as main, if it holds much of the remaining text.
    fn keep_only_main(&mut self, body: Node<'_>) {
        let all = self.remaining_bytes(body);
        let main = body.descendants().find(|&node| is_main(node));
        let main = main.filter(|&main| self.remaining_bytes(main) * 3 > all).or_else(|| {
            let mut articles = body.descendants().filter(|node| node.tag() == "article").take(8);
            articles.find(|&article| self.remaining_bytes(article) * 3 > all * 2)
        });
        for inner in main.into_iter().flat_map(|main| [main].into_iter().chain(main.ancestors())) {
            self.omitted
                .extend(inner.prev_siblings().chain(inner.next_siblings()).map(|it| it.id()));
        }
    }

    /// Omits the furniture that trafilatura took, unless hardly any article would be left.
    fn omit_side_matter(&mut self, body: Node<'_>, furniture: &HashSet<NodeId>) {
        let kept = self.remaining_bytes(body);
        let nodes = furniture.iter().filter_map(|&id| body.tree().get(id));
        let unwanted: Vec<_> = nodes
            .filter(|&node| is_plainly_furniture(node) || self.remaining_bytes(node) * 8 < kept)
            .collect();
        let unwanted_bytes: usize = unwanted.iter().map(|&node| self.remaining_bytes(node)).sum();
        if kept.saturating_sub(unwanted_bytes) > DOUBTFUL_BYTES.min(kept) / 3 {
            self.omitted.extend(unwanted.iter().map(|node| node.id()));
        }
    }

    /// Omits each paragraph that holds nothing chosen.
    fn keep_chosen(&mut self, node: Node<'_>, chosen: &HashSet<NodeId>) {
        let is_chosen =
            |node: &Node<'_>| node.descendants().any(|inner| chosen.contains(&inner.id()));
        let is_inline = |node: &Node<'_>| !node.descendants().any(NodeExt::is_block);
        let children: Vec<_> = node.children().collect();
        let parts = children.chunk_by(|a, b| is_inline(a) && is_inline(b));
        let parts: Vec<_> = parts.map(|part| (part, part.iter().any(is_chosen))).collect();
        let is_prose =
            |(part, is_kept): &(&[Node<'_>], bool)| *is_kept && matches!(part[0].tag(), "p" | "");
        let prose = parts.iter().position(is_prose).zip(parts.iter().rposition(is_prose));
        for (index, &(part, is_kept)) in parts.iter().enumerate() {
            let block = part[0];
            if is_kept {
                if !is_inline(&block) && !table::is_data(block) {
                    self.keep_chosen(block, chosen);
                }
                continue;
            }
            // trafilatura passes over some lists, headings, formulas and tables within an article.
            let is_plain = matches!(block.tag(), "ul" | "ol" | "dl" | "p" | "blockquote")
                || block.heading_level().is_some();
            let has_data =
                || block.descendants().any(|inner| inner.tag() == "math" || table::is_data(inner));
            let is_sublist = node.tag() == "li" && matches!(block.tag(), "ul" | "ol");
            let belongs = is_sublist
                || prose.is_some_and(|(first, last)| {
                    (is_plain && (first..last).contains(&index)) || has_data()
                });
            if !belongs || self.is_furniture(block, true) {
                self.omitted.extend(part.iter().map(|node| node.id()));
            }
        }
    }
}
