//! What was added on top of a page: form values, typed notes, comments and links.

use super::glyphs::{Drawing, Glyph};
use pdfrum::{Dict, Document, Page, Rect, Stream};
use std::collections::HashMap;

/// A field may be its own ancestor.
const MAX_FIELD_DEPTH: usize = 32;
/// Finding the text under an annotation reads the whole page, so it is done only this often.
const MAX_QUOTED: usize = 500;

pub(super) struct Annotation {
    /// It begins with its kind in brackets, so that it is not taken for the page's own text.
    pub(super) text: String,
    pub(super) bounds: Rect,
}

/// `appearance` gives the text that a form XObject draws.
pub(super) fn of_page(
    document: &Document,
    page: &Page<'_>,
    drawing: &Drawing,
    appearance: &mut impl FnMut(&Stream) -> String,
) -> Vec<Annotation> {
    let file = document.parser();
    let mut all: Vec<Annotation> = Vec::new();
    for annotation in page.annotations().filter(|annotation| !annotation.is_hidden()) {
        let (dict, bounds) = (annotation.dict(), annotation.rect());
        let may_quote = all.len() < MAX_QUOTED;
        let marked_text = || {
            let mut areas: Vec<_> = annotation.quad_points().map(|area| area.abs()).collect();
            if areas.is_empty() {
                areas.push(bounds);
            }
            if may_quote { text_within(&areas, drawing) } else { String::new() }
        };
        let mut drawn_text = || {
            let normal = dict.dict(&"AP".into(), file)?.stream(&"N".into(), file)?;
            Some(appearance(&normal)).filter(|text| !text.trim().is_empty())
        };
        let comment = annotation.contents();
        let subtype = dict.byte_string(&"Subtype".into(), file).unwrap_or_default();
        let (kind, subject, body) = match &subtype[..] {
            b"Popup" | b"Widget" => continue,
            b"Link" => {
                let action = dict.dict(&"A".into(), file);
                let Some(target) = action.and_then(|it| it.text(&"URI".into(), file)) else {
                    continue;
                };
                let label = marked_text();
                if label.contains(target.trim_start_matches("mailto:").trim_end_matches('/')) {
                    continue;
                }
                ("link", label, Some(target))
            }
            b"FreeText" => ("typed note", String::new(), comment.or_else(drawn_text)),
            b"Stamp" | b"Watermark" => {
                let name = || dict.text(&"Name".into(), file);
                ("stamp", String::new(), drawn_text().or(comment).or_else(name))
            }
            b"StrikeOut" => ("struck out", marked_text(), comment),
            b"Highlight" | b"Underline" | b"Squiggly" => ("highlight", marked_text(), comment),
            b"Ink" => ("handwriting", String::new(), comment.or(Some("use render to look".into()))),
            b"FileAttachment" => ("attachment", String::new(), comment),
            _ => ("comment", String::new(), comment),
        };
        let parts = [subject, body.unwrap_or_default()];
        let parts: Vec<_> =
            parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
        let author = annotation.title().filter(|_| kind == "comment");
        let author = author.map_or(String::new(), |author| format!(" by {author}"));
        let text = format!("[{kind}{author}] {}", parts.join(": "));
        if !parts.is_empty() && all.last().is_none_or(|last| last.text != text) {
            all.push(Annotation { text, bounds });
        }
    }
    all
}

fn text_within(areas: &[Rect], drawing: &Drawing) -> String {
    let is_within =
        |glyph: &&Glyph| areas.iter().take(64).any(|area| area.contains(glyph.centre()));
    let mut text = String::new();
    let mut last: Option<&Glyph> = None;
    for glyph in drawing.glyphs.iter().filter(is_within) {
        let is_apart = |last: &Glyph| {
            (glyph.x - last.right()).abs().max((glyph.y - last.y).abs()) > 0.15 * glyph.size
        };
        if last.is_some_and(is_apart) {
            text.push(' ');
        }
        text += drawing.text_of(glyph);
        last = Some(glyph);
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each filled field, on the first page that shows it, or else on page 1.
pub(super) fn form_values(document: &Document) -> HashMap<u32, Vec<Annotation>> {
    let form = document.form();
    let fields = form.iter().flat_map(|form| form.fields());
    let filled: Vec<_> = fields
        .map(|field| (field.name().to_owned(), field.value()))
        .filter(|(_, value)| !matches!(value.trim(), "" | "Off"))
        .collect();
    let mut values = HashMap::<_, Vec<_>>::new();
    if filled.is_empty() {
        return values;
    }
    let mut places = HashMap::new();
    for page in document.pages() {
        for widget in page.annotations() {
            let place = (page.index().get() + 1, widget.rect());
            places.entry(field_name(document, widget.dict())).or_insert(place);
        }
    }
    for (name, value) in filled {
        let (number, bounds) = places.get(&name).copied().unwrap_or((1, Rect::ZERO));
        let text = format!("[form field] {name}: {}", value.trim());
        values.entry(number).or_default().push(Annotation { text, bounds });
    }
    values
}

/// The names of a widget's ancestors and its own, joined with dots.
fn field_name(document: &Document, widget: &Dict) -> String {
    let parent = |field: &Dict| field.dict(&"Parent".into(), document);
    let lineage = std::iter::successors(Some(widget.clone()), parent).take(MAX_FIELD_DEPTH);
    let names = lineage.filter_map(|field| field.text(&"T".into(), document));
    let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    names.reverse();
    names.join(".")
}
