//! The little CSS that changes what a reader takes from a text: hiding, striking, raising.

use super::dom::{Node, NodeExt};
use crate::worker::writer::Span;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Default)]
pub(super) struct Style {
    /// `Some(false)` overrides a weaker rule that hides.
    hides: Option<bool>,
    pub(super) span: Option<Span>,
}

impl Style {
    fn parse(declarations: &str) -> Self {
        let mut style = Self::default();
        for (name, value) in declarations.split(';').filter_map(|it| it.split_once(':')) {
            let is = |property: &str| name.trim().eq_ignore_ascii_case(property);
            let has =
                |word: &str| value.split([' ', '!', '\n']).any(|it| it.eq_ignore_ascii_case(word));
            if is("display") {
                style.hides = Some(has("none"));
            } else if is("visibility") && has("hidden") {
                style.hides = Some(true);
            } else if (is("text-decoration") || is("text-decoration-line")) && has("line-through") {
                style.span = Some(Span::Struck);
            } else if is("vertical-align") && has("super") {
                style.span = Some(Span::Superscript);
            } else if is("vertical-align") && has("sub") {
                style.span = Some(Span::Subscript);
            }
        }
        style
    }

    fn apply(&mut self, stronger: &Self) {
        self.hides = stronger.hides.or(self.hides);
        self.span = stronger.span.clone().or(self.span.take());
    }

    pub(super) fn is_hidden(&self) -> bool {
        self.hides == Some(true)
    }
}

/// The rules whose selector is one class, such as `.old` or `span.old`.
#[derive(Default)]
pub(super) struct Stylesheet {
    by_class: HashMap<String, Vec<(String, Style)>>,
    /// Classes that some rule shows. Which rule wins is not worked out, so they count as shown.
    shown: HashSet<String>,
}

impl Stylesheet {
    pub(super) fn add(&mut self, css: &str) {
        let mut depth = 0_usize;
        for rule in css.split('}') {
            let is_conditional = depth > 0 || rule.matches('{').count() > 1;
            depth = (depth + rule.matches('{').count()).saturating_sub(1);
            let Some((head, declarations)) = rule.rsplit_once('{') else { continue };
            let style = Style::parse(declarations);
            if style.hides.is_none() && style.span.is_none() {
                continue;
            }
            let selectors = head.rsplit(['{', ';']).next().unwrap_or_default();
            for selector in selectors.rsplit("*/").next().unwrap_or_default().split(',') {
                self.add_rule(selector.trim(), &style, is_conditional);
            }
        }
    }

    fn add_rule(&mut self, selector: &str, style: &Style, is_conditional: bool) {
        let is_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
        if style.hides == Some(false) {
            let subject = selector.rsplit([' ', '>']).next().unwrap_or_default();
            let classes =
                subject.split('.').skip(1).filter_map(|it| it.split(|c| !is_name(c)).next());
            self.shown.extend(classes.map(str::to_owned));
        }
        if let Some((tag, class)) = selector.split_once('.')
            && !is_conditional
            && tag.chars().chain(class.chars()).all(is_name)
        {
            let rules = self.by_class.entry(class.to_owned()).or_default();
            if rules.len() < 8 {
                rules.push((tag.to_ascii_lowercase(), style.clone()));
            }
        }
    }

    pub(super) fn style_of(&self, node: Node<'_>) -> Style {
        let mut style = Style::default();
        for class in node.classes() {
            // Tailwind's and Bootstrap's names, whose stylesheets we do not have.
            if matches!(class, "line-through" | "text-decoration-line-through") {
                style.span = Some(Span::Struck);
            }
            for (tag, rule) in self.by_class.get(class).into_iter().flatten() {
                if tag.is_empty() || tag == node.tag() {
                    style.apply(rule);
                }
            }
        }
        if style.is_hidden() && node.classes().any(|class| self.shown.contains(class)) {
            style.hides = None;
        }
        let is_closed_dialog = node.tag() == "dialog" && node.attr("open").is_none();
        if is_closed_dialog || node.attr("hidden").is_some_and(|how| how != "until-found") {
            style.hides = Some(true);
        }
        if let Some(inline) = node.attr("style") {
            style.apply(&Style::parse(inline));
        }
        // A reader opens a tab with one click.
        if node.tag() == "body" || (style.is_hidden() && node.attr("role") == Some("tabpanel")) {
            style.hides = None;
        }
        style
    }
}
