//! Prepares OpenDocument texts, spreadsheets and presentations for anydoc.

use super::package::{Package, XmlExt, parse};
use super::patch::{Edits, PAGE_BREAK, Patch, namespace_of};
use super::{LOCKED, Section};
use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT, one_line};
use crate::worker::page::Gap;
use crate::worker::symbols::SymbolFont;
use quick_xml::escape::escape;
use roxmltree::{Document, Node};
use std::collections::HashMap;

const TEXT_NAMESPACE: &str = "urn:oasis:names:tc:opendocument:xmlns:text:1.0";

#[derive(Clone, Copy, Default)]
struct Style {
    script: Option<char>,
    /// `None` leaves these to the enclosing element.
    is_hidden: Option<bool>,
    symbols: Option<Option<SymbolFont>>,
}

pub(super) fn patch(package: &mut Package<'_>) -> Result<Patch, String> {
    if package.text("META-INF/manifest.xml")?.is_some_and(|xml| xml.contains(":encryption-data")) {
        return Err(LOCKED.into());
    }
    let mut patch = Patch::default();
    let mut styles = HashMap::new();
    if let Some(xml) = package.text("styles.xml")? {
        let document = parse(&xml)?;
        add_styles(&document, &mut styles);
        for margin in document.descendants().filter(|it| matches!(it.name(), "header" | "footer")) {
            let text = margin.descendants().map(|node| match node.name() {
                "" => node.text().unwrap_or_default(),
                "p" | "tab" | "s" => " ",
                _ => "",
            });
            patch.add_margin(margin.name(), &text.collect::<String>());
        }
        patch.parts.insert("styles.xml".into(), xml.clone());
    }
    let xml = package.required("content.xml")?;
    let document = parse(&xml)?;
    add_styles(&document, &mut styles);
    let mut edits = Edits::default();
    for node in document.descendants() {
        if let Some(page_break) = page_break(node, patch.pages.len()) {
            edits.insert_before(node, page_break);
            let title = node.attr("name").filter(|_| node.name() == "table").map(one_line);
            let is_hidden = style_of(node, &styles).is_hidden == Some(true);
            let gaps = if is_hidden { vec![Gap::HiddenPage] } else { Vec::new() };
            patch.pages.push(Section { title, gaps, ..Section::default() });
        } else if let Some(gap) = edit(node, &styles, &mut edits) {
            let gaps = patch.pages.last_mut().map_or(&mut patch.gaps, |page| &mut page.gaps);
            if !gaps.contains(&gap) {
                gaps.push(gap);
            }
        }
    }
    patch.parts.insert("content.xml".into(), edits.apply(&xml));
    Ok(patch)
}

fn style_of(node: Node<'_, '_>, styles: &HashMap<String, Style>) -> Style {
    node.attr("style-name").and_then(|name| styles.get(name)).copied().unwrap_or_default()
}

fn add_styles(document: &Document<'_>, styles: &mut HashMap<String, Style>) {
    let faces =
        document.root_element().child("font-face-decls").into_iter().flat_map(|it| it.children());
    let families: HashMap<_, _> =
        faces.filter_map(|it| it.attr("name").zip(it.attr("font-family"))).collect();
    for node in document.root_element().children().flat_map(|group| group.children()) {
        let Some(name) = node.attr("name").filter(|_| node.name() == "style") else { continue };
        let parent = node.attr("parent-style-name").and_then(|parent| styles.get(parent));
        let mut style = parent.copied().unwrap_or_default();
        for attribute in node.children().flat_map(|properties| properties.attributes()) {
            match (attribute.name(), attribute.value()) {
                ("display", "none" | "false") | ("visibility", "hidden") => {
                    style.is_hidden = Some(true)
                }
                ("display", "true") => style.is_hidden = Some(false),
                ("font-name" | "font-family", name) => {
                    let family = families.get(name).unwrap_or(&name);
                    style.symbols = Some(SymbolFont::named(family.trim_matches('\'')));
                }
                ("text-position", position) => {
                    let rise = position.split([' ', '%']).next().unwrap_or_default();
                    style.script = match (rise, rise.parse::<f32>()) {
                        ("super", _) | (_, Ok(10.0..)) => Some(SUPERSCRIPT),
                        ("sub", _) | (_, Ok(..-5.0)) => Some(SUBSCRIPT),
                        _ => None,
                    };
                }
                _ => {}
            }
        }
        styles.insert(name.to_owned(), style);
    }
}

/// If the node is a sheet or a slide, a tiny one to put before it.
fn page_break(node: Node<'_, '_>, index: usize) -> Option<String> {
    let (open, close) = match (node.parent()?.name(), node.name()) {
        ("spreadsheet", "table") => ("<table-row><table-cell>", "</table-cell></table-row>"),
        ("presentation", "page") => ("<frame><text-box>", "</text-box></frame>"),
        _ => return None,
    };
    let (name, namespace) = (node.name(), namespace_of(node));
    let text = format!("<p xmlns=\"{TEXT_NAMESPACE}\">{PAGE_BREAK}{index}</p>");
    Some(format!("<{name} {namespace}>{open}{text}{close}</{name}>"))
}

fn edit_text(
    node: Node<'_, '_>,
    styles: &HashMap<String, Style>,
    edits: &mut Edits,
) -> Option<Gap> {
    let enclosing = node
        .ancestors()
        .skip(1)
        .take_while(|outer| matches!(outer.name(), "span" | "a" | "p" | "h"));
    let mut enclosing = enclosing.map(|outer| style_of(outer, styles));
    if enclosing.clone().find_map(|style| style.is_hidden) == Some(true) {
        edits.replace(node, String::new());
        return Some(Gap::HiddenText);
    }
    let font = enclosing.find_map(|style| style.symbols)??;
    let shown: String = node.text()?.chars().map(|c| font.shown(c)).collect();
    edits.replace(node, escape(shown).into_owned());
    None
}

/// Edits one node, and says what its page loses by it.
fn edit(node: Node<'_, '_>, styles: &HashMap<String, Style>, edits: &mut Edits) -> Option<Gap> {
    if node.is_text() {
        return edit_text(node, styles, edits);
    }
    let style = style_of(node, styles);
    let shows_a_part =
        || node.descendants().any(|it| style_of(it, styles).is_hidden == Some(false));
    let is_collapsed = matches!(node.attr("visibility"), Some("collapse" | "filter"));
    let is_in_sheet = || node.ancestors().any(|outer| outer.name() == "spreadsheet");
    let gap = match node.name() {
        "annotation" => Gap::Comments,
        "deletion" => return Some(Gap::Deletions),
        "frame" | "custom-shape" if is_in_sheet() => return Some(Gap::Drawings),
        "object" if !node.ancestors().any(|outer| outer.name() == "p") => {
            return Some(Gap::Embedded);
        }
        "table-row" if is_collapsed => Gap::HiddenCells,
        "table-column" if is_collapsed => return Some(Gap::HiddenColumnsShown),
        "span" | "p" if style.is_hidden == Some(true) && !shows_a_part() => Gap::HiddenText,
        "section" if node.attr("display") == Some("none") => Gap::HiddenText,
        "span" => {
            edits.enclose(node, style.script?, END_SCRIPT);
            return None;
        }
        _ => return None,
    };
    edits.replace(node, String::new());
    Some(gap)
}
