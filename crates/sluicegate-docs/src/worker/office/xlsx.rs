//! Reads a workbook's sheets as a stream of cells, so that large ones need little memory.

use super::font::Font;
use super::number_format::CellStyles;
use super::package::{Package, XmlExt, parse};
use super::{Body, DAMAGED, Section};
use crate::normalize::one_line;
use crate::worker::page::Gap;
use crate::worker::report_progress;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

const MAX_COLUMNS: usize = 16_384;
/// Empty cells between others count too.
const MAX_CELLS: usize = 8_000_000;

pub(super) fn sheets(package: &mut Package<'_>) -> Result<Vec<Section>, String> {
    let main = package.main_part().ok_or(DAMAGED)?;
    let relationships = package.relationships(&main)?;
    let mut related = |kind: &str| match relationships.iter().find(|it| it.kind == kind) {
        Some(relationship) => package.text(&relationship.part),
        None => Ok(None),
    };
    let (strings, styles) = (related("sharedStrings")?, related("styles")?);
    let workbook = package.required(&main)?;
    let workbook = parse(&workbook)?;
    let counts_from_1904 = workbook.descendants().any(|node| is_true(node.attr("date1904")));
    let mut reader = SheetReader {
        strings: shared_strings(&strings.unwrap_or_default()).ok_or(DAMAGED)?,
        styles: CellStyles::new(styles.as_deref(), counts_from_1904)?,
        cells_left: MAX_CELLS,
    };
    let parts: HashMap<_, _> = relationships.iter().map(|it| (&*it.id, &it.part)).collect();
    let entries: Vec<_> = workbook.descendants().filter(|node| node.name() == "sheet").collect();
    let mut sheets = Vec::new();
    for (number, entry) in (1..).zip(&entries) {
        let mut sheet = Section { title: entry.attr("name").map(one_line), ..Section::default() };
        let mut gaps = BTreeSet::new();
        if matches!(entry.attr("state"), Some("hidden" | "veryHidden")) {
            gaps.insert(Gap::HiddenPage);
        } else if let Some(part) = entry.attr("id").and_then(|id| parts.get(id))
            && let Some(xml) = package.text(part)?
        {
            if xml.len() > 1 << 20 {
                report_progress(number, entries.len() as u32);
            }
            sheet.body = Body::Rows(reader.rows(&xml, &mut gaps)?);
            for related in package.relationships(part)? {
                match &*related.kind {
                    "comments" | "threadedComment" => _ = gaps.insert(Gap::Comments),
                    "drawing" | "ctrlProp" if has_shapes(package, &related.part)? => {
                        gaps.insert(Gap::Drawings);
                    }
                    _ => {}
                }
            }
        } else {
            gaps.insert(Gap::Missing);
        }
        sheet.gaps = gaps.into_iter().collect();
        sheets.push(sheet);
    }
    Ok(sheets)
}

/// Google Sheets gives every sheet a drawing, even an empty one.
fn has_shapes(package: &mut Package<'_>, part: &str) -> Result<bool, String> {
    Ok(package
        .text(part)?
        .is_some_and(|xml| xml.contains("Anchor") || xml.contains("formControlPr")))
}

fn is_true(value: Option<&str>) -> bool {
    matches!(value, Some("1" | "true"))
}

fn attribute<'a>(element: &'a BytesStart<'_>, name: &str) -> Option<Cow<'a, str>> {
    Some(match element.try_get_attribute(name).ok()??.value {
        Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    })
}

/// The text of the element that has just opened.
fn content(reader: &mut Reader<&[u8]>) -> Option<String> {
    let mut text = String::new();
    loop {
        match reader.read_event().ok()? {
            Event::Text(part) => text += &part.decode().ok()?,
            Event::CData(part) => text += &part.decode().ok()?,
            Event::GeneralRef(name) => {
                text += &unescape(&format!("&{};", name.decode().ok()?)).ok()?
            }
            Event::End(_) => return Some(text),
            Event::Comment(_) => {}
            _ => return None,
        }
    }
}

#[derive(Clone, Default)]
struct RichText {
    text: String,
    /// How much of it comes before the first run with a font of its own, if there is such a run.
    in_cell_font: Option<usize>,
}

impl RichText {
    fn shown(mut self, cell_font: Font) -> String {
        // A whole cell's script changes no value, and a whole cell is struck once it is trimmed.
        let script = cell_font.script.filter(|_| self.in_cell_font.is_some());
        let rest = self.text.split_off(self.in_cell_font.unwrap_or(self.text.len()));
        Font { script, is_struck: false, ..cell_font }.show(self.text) + &rest
    }
}

fn shared_strings(xml: &str) -> Option<Vec<RichText>> {
    let mut reader = Reader::from_str(xml);
    let mut strings = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(item) if item.local_name().as_ref() == b"si" => {
                strings.push(rich_text(&mut reader)?)
            }
            Event::Empty(item) if item.local_name().as_ref() == b"si" => {
                strings.push(RichText::default())
            }
            Event::Eof => return Some(strings),
            _ => {}
        }
    }
}

/// Reads to the end of a shared or inline string.
fn rich_text(reader: &mut Reader<&[u8]>) -> Option<RichText> {
    let mut text = String::new();
    let (mut font, mut in_cell_font) = (Font::default(), None);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) if element.local_name().as_ref() == b"t" => {
                text += &std::mem::take(&mut font).show(unescape_characters(content(reader)?));
            }
            // A guide to pronunciation, which the sheet does not show.
            Event::Start(element) if element.local_name().as_ref() == b"rPh" => {
                reader.read_to_end(element.name()).ok()?;
            }
            Event::Start(element) | Event::Empty(element) => {
                match str::from_utf8(element.local_name().into_inner()).ok()? {
                    "rPr" => _ = in_cell_font.get_or_insert(text.len()),
                    property => font.set(property, attribute(&element, "val").as_deref()),
                }
            }
            Event::End(element) if matches!(element.local_name().as_ref(), b"si" | b"is") => {
                return Some(RichText { text, in_cell_font });
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// Excel writes a character that XML cannot hold as `_x000D_`.
fn unescape_characters(text: String) -> String {
    if !text.contains("_x") {
        return text;
    }
    let (mut plain, mut rest) = (String::new(), &*text);
    while let Some((before, after)) = rest.split_once("_x") {
        let hex = after.get(..5).and_then(|code| code.strip_suffix('_'));
        plain += before;
        match hex.and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?)) {
            Some(c) => (_, rest) = (plain.push(c), &after[5..]),
            None => (_, rest) = (plain.push_str("_x"), after),
        }
    }
    plain + rest
}

/// The index of the column in a reference such as `AB12`.
fn column_of(reference: &str) -> Option<usize> {
    let letters = reference.bytes().take_while(u8::is_ascii_alphabetic).take(4);
    let number =
        letters.fold(0, |sum, letter| sum * 26 + usize::from(letter.to_ascii_uppercase() - b'@'));
    number.checked_sub(1)
}

struct SheetReader {
    strings: Vec<RichText>,
    styles: CellStyles,
    cells_left: usize,
}

impl SheetReader {
    /// The rows that show anything, without the columns that show nothing.
    fn rows(&mut self, xml: &str, gaps: &mut BTreeSet<Gap>) -> Result<Vec<Vec<String>>, String> {
        let mut reader = Reader::from_str(xml);
        let mut is_column_hidden = vec![false; MAX_COLUMNS];
        let mut rows: Vec<Vec<(usize, String)>> = vec![Vec::new()];
        let (mut is_row_hidden, mut next_column, mut is_whole) = (false, 0, false);
        loop {
            let (element, has_content) = match reader.read_event().map_err(|_| DAMAGED)? {
                Event::Start(element) => (element, true),
                Event::Empty(element) => (element, false),
                Event::End(element) => {
                    is_whole = element.local_name().as_ref().ends_with(b"sheet");
                    continue;
                }
                Event::Eof if is_whole => return self.align(rows),
                Event::Eof => return Err(DAMAGED.into()),
                _ => continue,
            };
            let is_hidden = || is_true(attribute(&element, "hidden").as_deref());
            match element.local_name().as_ref() {
                b"col" if is_hidden() => {
                    let bound = |name| attribute(&element, name)?.parse::<usize>().ok();
                    let range = bound("min").unwrap_or(1).max(1) - 1
                        ..bound("max").unwrap_or(0).min(MAX_COLUMNS);
                    is_column_hidden.get_mut(range).unwrap_or_default().fill(true);
                }
                b"row" => {
                    (is_row_hidden, next_column) = (is_hidden(), 0);
                    if rows.last().is_some_and(|row| !row.is_empty()) {
                        rows.push(Vec::new());
                    }
                }
                b"c" => {
                    let column = attribute(&element, "r")
                        .and_then(|it| column_of(&it))
                        .unwrap_or(next_column);
                    next_column = column + 1;
                    if !has_content {
                        continue;
                    }
                    let text = self.cell(&element, &mut reader, gaps).ok_or(DAMAGED)?;
                    if text.is_empty() {
                        continue;
                    } else if is_row_hidden || *is_column_hidden.get(column).ok_or(DAMAGED)? {
                        gaps.insert(Gap::HiddenCells);
                    } else if let Some(row) = rows.last_mut() {
                        row.push((column, text));
                    }
                }
                _ => {}
            }
        }
    }

    fn cell(
        &self,
        cell: &BytesStart<'_>,
        reader: &mut Reader<&[u8]>,
        gaps: &mut BTreeSet<Gap>,
    ) -> Option<String> {
        let style = attribute(cell, "s").and_then(|index| index.parse().ok()).unwrap_or(0);
        let font = self.styles.font(style);
        let (mut value, mut formula) = (String::new(), None);
        loop {
            match reader.read_event().ok()? {
                Event::Start(inner) => match inner.local_name().as_ref() {
                    b"v" => value = content(reader)?,
                    b"f" => formula = Some(content(reader)?),
                    b"is" => value = rich_text(reader)?.shown(font),
                    _ => _ = reader.read_to_end(inner.name()).ok()?,
                },
                Event::End(_) => break,
                Event::Eof => return None,
                _ => {}
            }
        }
        let text = match (attribute(cell, "t").as_deref(), formula) {
            (Some("str"), _) => unescape_characters(value),
            (_, Some(formula)) if value.is_empty() => {
                gaps.insert(Gap::Uncalculated);
                format!("={formula}")
            }
            _ if value.is_empty() => value,
            (Some("s"), _) => {
                self.strings.get(value.trim().parse::<usize>().ok()?)?.clone().shown(font)
            }
            (Some("b"), _) => if is_true(Some(&value)) { "TRUE" } else { "FALSE" }.to_owned(),
            (Some("n") | None, _) => self.styles.show(&value, style),
            _ => value,
        };
        // A row must stay on one line.
        let text = if text.contains(['\n', '\r', '\t']) {
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        } else {
            text
        };
        Some(match text.trim() {
            shown if !shown.is_empty() && font.is_struck && !shown.contains("~~") => {
                format!("~~{shown}~~")
            }
            shown if shown.len() < text.len() => shown.to_owned(),
            _ => text,
        })
    }

    fn align(&mut self, rows: Vec<Vec<(usize, String)>>) -> Result<Vec<Vec<String>>, String> {
        let mut places = vec![0; MAX_COLUMNS];
        for (column, _) in rows.iter().flatten() {
            places[*column] = 1;
        }
        let mut used = 0;
        for place in &mut places {
            (*place, used) = (used, used + *place);
        }
        let mut aligned = Vec::with_capacity(rows.len());
        for cells in rows {
            let width = cells.iter().map(|(column, _)| places[*column] + 1).max().unwrap_or(0);
            self.cells_left = self.cells_left.checked_sub(width).ok_or_else(|| {
                format!("The workbook has more than the limit of {MAX_CELLS} cells.")
            })?;
            let mut row = vec![String::new(); width];
            for (column, text) in cells {
                row[places[column]] = text;
            }
            aligned.push(row);
        }
        Ok(aligned)
    }
}
