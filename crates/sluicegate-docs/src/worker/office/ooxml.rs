//! Prepares DOCX and PPTX files for anydoc.

use super::font::{Font, script_of_rise};
use super::package::{Package, XmlExt, parse};
use super::patch::{Edits, PAGE_BREAK, Patch, namespace_of};
use super::{DAMAGED, Section};
use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT};
use crate::worker::page::Gap;
use crate::worker::symbols::{SymbolFont, is_private_use};
use quick_xml::escape::escape;
use roxmltree::Node;
use std::collections::HashMap;

/// A part of a DOCX file needs editing only if it holds one of these.
const DOCX_TRIGGERS: &[&str] = &[
    "vertAlign",
    ":position",
    "vanish",
    "noBreakHyphen",
    ":sym ",
    "checkBox",
    ":del ",
    "\"Symbol\"",
    "\"Wingdings",
    "altChunk",
    ":ruby",
    "commentReference",
];

/// How a run of text is shown, as far as anydoc does not say.
#[derive(Clone, Copy, Default)]
struct RunStyle {
    script: Option<char>,
    is_hidden: bool,
}

impl RunStyle {
    fn with(mut self, properties: Option<Node<'_, '_>>) -> Self {
        for property in properties.iter().flat_map(Node::children) {
            match (property.name(), property.attr("val")) {
                ("vertAlign", Some("superscript")) => self.script = Some(SUPERSCRIPT),
                ("vertAlign", Some("subscript")) => self.script = Some(SUBSCRIPT),
                ("vertAlign", _) => self.script = None,
                ("position", Some(rise)) => {
                    self.script = rise.parse().ok().and_then(script_of_rise).or(self.script);
                }
                ("vanish", value) => self.is_hidden = is_on(value),
                _ => {}
            }
        }
        self
    }
}

fn is_on(value: Option<&str>) -> bool {
    !matches!(value, Some("0" | "false" | "off"))
}

pub(super) fn patch_docx(package: &mut Package<'_>) -> Result<Patch, String> {
    let main = package.main_part().unwrap_or("word/document.xml".into());
    let mut patch = Patch::default();
    let mut styles = HashMap::new();
    let mut texts = vec![main.clone()];
    let mut relationships = package.relationships(&main)?;
    relationships.sort_by_key(|it| (it.kind != "header", it.part.clone()));
    for relationship in relationships {
        match &*relationship.kind {
            "footnotes" | "endnotes" => texts.push(relationship.part),
            "styles" => {
                let Some(xml) = package.text(&relationship.part)? else { continue };
                styles = run_styles(&xml);
                patch.parts.insert(relationship.part, without_latent_styles(xml));
            }
            kind @ ("header" | "footer") => {
                let Some(xml) = package.text(&relationship.part)? else { continue };
                patch.add_margin(kind, &plain_text(&edit_runs(xml, &styles, &mut Vec::new())?)?);
            }
            _ => {}
        }
    }
    for part in texts {
        if let Some(xml) = package.text(&part)? {
            patch.parts.insert(part, edit_runs(xml, &styles, &mut patch.gaps)?);
        }
    }
    Ok(patch)
}

/// Word lists hundreds of styles that the document does not use, which are slow to parse.
fn without_latent_styles(mut xml: String) -> String {
    const END: &str = "</w:latentStyles>";
    if let (Some(start), Some(end)) = (xml.find("<w:latentStyles"), xml.find(END))
        && start < end
    {
        xml.replace_range(start..end + END.len(), "");
    }
    xml
}

fn run_styles(xml: &str) -> HashMap<String, RunStyle> {
    let mut styles = HashMap::new();
    let matters = ["vertAlign", "vanish", ":position"].iter().any(|word| xml.contains(word));
    let Some(document) = matters.then(|| parse(xml).ok()).flatten() else { return styles };
    for style in document.root_element().children() {
        let base = style.child("basedOn").and_then(|base| styles.get(base.attr("val")?)).copied();
        if let Some(id) = style.attr("styleId") {
            styles.insert(id.to_owned(), base.unwrap_or_default().with(style.child("rPr")));
        }
    }
    styles
}

fn plain_text(xml: &str) -> Result<String, String> {
    let document = parse(xml)?;
    let is_shown = |node: &Node<'_, '_>| !node.ancestors().any(|outer| outer.name() == "Fallback");
    let text = document.descendants().filter_map(|node| match node.name() {
        "t" if is_shown(&node) => node.text(),
        "p" | "tab" | "ptab" | "br" => Some(" "),
        _ => None,
    });
    Ok(text.collect())
}

fn edit_runs(
    xml: String,
    styles: &HashMap<String, RunStyle>,
    gaps: &mut Vec<Gap>,
) -> Result<String, String> {
    let holds = |word: &str| memchr::memmem::find(xml.as_bytes(), word.as_bytes()).is_some();
    let mut styles_that_matter =
        styles.iter().filter(|(_, it)| it.is_hidden || it.script.is_some());
    if !DOCX_TRIGGERS.iter().any(|word| holds(word)) && !styles_that_matter.any(|(id, _)| holds(id))
    {
        return Ok(xml);
    }
    let document = parse(&xml)?;
    let mut edits = Edits::default();
    for node in document.descendants() {
        match node.name() {
            "r" => edit_run(node, styles, &mut edits, gaps),
            "delText" => gaps.push(Gap::Deletions),
            "commentReference" => gaps.push(Gap::Comments),
            "altChunk" => gaps.push(Gap::Embedded),
            _ => {}
        }
    }
    gaps.sort();
    gaps.dedup();
    Ok(edits.apply(&xml))
}

fn edit_run(
    run: Node<'_, '_>,
    styles: &HashMap<String, RunStyle>,
    edits: &mut Edits,
    gaps: &mut Vec<Gap>,
) {
    let properties = run.child("rPr");
    let property = |name, attribute| properties?.child(name)?.attr(attribute);
    let named = property("rStyle", "val").and_then(|id| styles.get(id));
    let paragraph = run.ancestors().find(|outer| outer.name() == "p");
    let inherited =
        paragraph.and_then(|it| styles.get(it.child("pPr")?.child("pStyle")?.attr("val")?));
    let (named, inherited) =
        (named.copied().unwrap_or_default(), inherited.copied().unwrap_or_default());
    // Of two styles that both hide text, the second shows it again.
    let is_hidden = named.is_hidden != inherited.is_hidden;
    let style = RunStyle { is_hidden, ..named }.with(properties);
    let font = property("rFonts", "ascii").and_then(SymbolFont::named);
    for child in run.children() {
        let text = match child.name() {
            "t" if style.is_hidden => {
                gaps.push(Gap::HiddenText);
                String::new()
            }
            "t" if font.is_some() || style.script.is_some() => {
                Font { symbols: font, ..Font::default() }
                    .show(child.text().unwrap_or_default().into())
            }
            "noBreakHyphen" => "-".into(),
            "sym" => {
                let code = child.attr("char").and_then(|hex| u32::from_str_radix(hex, 16).ok());
                let font = child.attr("font").and_then(SymbolFont::named);
                code.and_then(|code| font?.character(code)).unwrap_or('\u{fffd}').into()
            }
            "ruby" => {
                let base = child.child("rubyBase").into_iter().flat_map(|base| base.descendants());
                base.filter(|node| node.name() == "t").filter_map(|node| node.text()).collect()
            }
            "fldChar" => {
                if let Some(checkbox) =
                    child.child("ffData").and_then(|data| data.child("checkBox"))
                {
                    let state = checkbox.child("checked").or(checkbox.child("default"));
                    let shown =
                        if state.is_some_and(|it| is_on(it.attr("val"))) { '☒' } else { '☐' };
                    edits.insert_before(child, format!("<t {}>{shown}</t>", namespace_of(child)));
                }
                continue;
            }
            _ => continue,
        };
        let text = match style.script {
            Some(script) if !text.is_empty() => format!("{script}{text}{END_SCRIPT}"),
            _ => text,
        };
        edits.replace(child, format!("<t {}>{}</t>", namespace_of(child), escape(text)));
    }
}

pub(super) fn patch_pptx(package: &mut Package<'_>) -> Result<Patch, String> {
    let main = package.main_part().unwrap_or("ppt/presentation.xml".into());
    let relationships = package.relationships(&main)?;
    let parts: HashMap<_, _> = relationships.iter().map(|it| (&*it.id, &it.part)).collect();
    let presentation = package.required(&main)?;
    let mut patch = Patch::default();
    for slide in parse(&presentation)?.descendants().filter(|node| node.name() == "sldId") {
        // A section lists its slides again, without saying where they are.
        if slide.parent().and_then(|list| list.parent()).is_some_and(|it| it.name() == "section") {
            continue;
        }
        let part = *slide.attr("id").and_then(|id| parts.get(id)).ok_or(DAMAGED)?;
        let mut section = Section::default();
        let xml = edit_slide(&package.required(part)?, Some(patch.pages.len()), &mut section)?;
        patch.parts.insert(part.clone(), xml);
        for related in package.relationships(part)? {
            if related.kind == "comments" {
                section.gaps.push(Gap::Comments);
            } else if related.kind == "notesSlide"
                && let Some(xml) = package.text(&related.part)?
            {
                patch.parts.insert(related.part, edit_slide(&xml, None, &mut Section::default())?);
            }
        }
        patch.pages.push(section);
    }
    Ok(patch)
}

/// A run on a slide has one font for letters, and one for private-use characters.
pub(super) fn slide_character(
    c: char,
    for_letters: Option<SymbolFont>,
    for_symbols: Option<SymbolFont>,
) -> char {
    let font = for_symbols.filter(|_| is_private_use(c)).or(for_letters);
    font.map_or(c, |font| font.shown(c))
}

fn edit_slide(xml: &str, index: Option<usize>, section: &mut Section) -> Result<String, String> {
    const DRAWING: &str = "http://schemas.openxmlformats.org/drawingml/2006/main";
    let document = parse(xml)?;
    if !is_on(document.root_element().attr("show")) {
        section.gaps.push(Gap::HiddenPage);
    }
    let mut edits = Edits::default();
    for node in document.descendants() {
        match (node.name(), index, node.first_child()) {
            ("spTree", Some(index), Some(first)) => {
                let text = format!("<p xmlns=\"{DRAWING}\"><r><t>{PAGE_BREAK}{index}</t></r></p>");
                edits.insert_before(
                    first,
                    format!("<sp {}><txBody>{text}</txBody></sp>", namespace_of(node)),
                );
            }
            ("t", ..) => {
                let properties = node.parent().and_then(|run| run.child("rPr"));
                let baseline = properties
                    .and_then(|it| it.attr("baseline")?.trim_end_matches('%').parse().ok());
                let script = match baseline {
                    Some(1_i32..) => Some(SUPERSCRIPT),
                    Some(..=-1) => Some(SUBSCRIPT),
                    _ => None,
                };
                let font = |kind| SymbolFont::named(properties?.child(kind)?.attr("typeface")?);
                let (for_letters, for_symbols) = (font("latin"), font("sym"));
                if script.is_some() || for_letters.or(for_symbols).is_some() {
                    let text = node.text().unwrap_or_default().chars();
                    let text = text.map(|c| slide_character(c, for_letters, for_symbols)).collect();
                    let text = escape(Font { script, ..Font::default() }.show(text));
                    edits.replace(node, format!("<t {}>{text}</t>", namespace_of(node)));
                }
            }
            _ => {}
        }
    }
    Ok(edits.apply(xml))
}
