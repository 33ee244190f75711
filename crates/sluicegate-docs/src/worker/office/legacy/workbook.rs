//! Applies the fonts to the shared strings of XLS and XLSB files.
//!
//! The names in brackets are those of [MS-XLS] and [MS-XLSB].

use super::super::font::Font;
use super::{Package, compound_file, counted, stream, symbol_font, u16_at, u32_at, utf16};
use crate::normalize::{SUBSCRIPT, SUPERSCRIPT};
use std::borrow::Cow;
use std::collections::HashMap;

// Record types of XLS.
const FONT: u16 = 0x0031;
const CONTINUE: u16 = 0x003c;
const SHEET: u16 = 0x0085;
const CELL_STYLE: u16 = 0x00e0;
const SHARED_STRINGS: u16 = 0x00fc;
const STRING_CELL: u16 = 0x00fd;
const EXCEL_97: u16 = 0x0600;

// Record types of XLSB.
const XLSB_STRING_CELL: usize = 7;
const XLSB_STRING: usize = 19;
const XLSB_FONT: usize = 43;
const XLSB_STYLE: usize = 47;
const XLSB_CELL_STYLES_BEGIN: usize = 617;

fn font(record: &[u8], script_at: usize, name: &[u16]) -> Option<Font> {
    let script = match u16_at(record, script_at)? {
        1 => Some(SUPERSCRIPT),
        2 => Some(SUBSCRIPT),
        _ => None,
    };
    Some(Font { script, is_struck: u16_at(record, 2)? & 8 != 0, symbols: symbol_font(name) })
}

/// What a workbook says of the fonts of its shared strings.
#[derive(Default)]
struct Fonts {
    all: Vec<Font>,
    /// The number of each cell style's font.
    of_styles: Vec<u16>,
    /// The font of the cells that hold each string, or the plain one if they differ.
    of_cells: HashMap<u32, Font>,
}

impl Fonts {
    fn numbered(&self, number: u16) -> Font {
        self.all.get(usize::from(number)).copied().unwrap_or_default()
    }

    fn are_plain(&self) -> bool {
        self.all.iter().all(|font| *font == Font::default())
    }

    fn add_cell(&mut self, style: usize, string: u32) {
        let font = self.of_styles.get(style).map(|it| self.numbered(*it)).unwrap_or_default();
        if *self.of_cells.entry(string).or_insert(font) != font {
            self.of_cells.insert(string, Font::default());
        }
    }

    /// Each run is the index of its first character and the number of its font.
    fn show(&self, string: u32, text: &[u16], runs: &[u8]) -> Vec<u16> {
        // What comes before the first run has its cell's font. A whole cell's script changes no value.
        let mut font = self.of_cells.get(&string).copied().unwrap_or_default();
        font.script = font.script.filter(|_| !runs.is_empty());
        let runs = utf16(runs);
        let runs =
            runs.as_chunks().0.iter().map(|&[start, font]| (start.into(), self.numbered(font)));
        let (mut out, mut start) = (Vec::with_capacity(text.len()), 0);
        for (end, next_font) in runs.chain([(text.len(), Font::default())]) {
            let end = end.clamp(start, text.len());
            out.extend(font.show(String::from_utf16_lossy(&text[start..end])).encode_utf16());
            (start, font) = (end, next_font);
        }
        out
    }
}

fn xls_font(record: &[u8]) -> Option<Font> {
    let name = record.get(16..)?;
    let name = if record[15] & 1 == 0 {
        name.iter().copied().map(u16::from).collect()
    } else {
        utf16(name)
    };
    font(record, 8, &name)
}

pub(super) fn patch_xls(file: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut book = stream(file, "Workbook")?;
    if u16_at(&book, 4)? != EXCEL_97 {
        return None;
    }
    let (mut fonts, mut sheet_offsets) = (Fonts::default(), Vec::new());
    let (mut at, mut place, mut segments) = (0, 0..0, Vec::new());
    while let Some(body) = counted(&book, at + 2).and_then(|body| book.get(body)) {
        let end = at + 4 + body.len();
        match u16_at(&book, at)? {
            // No font has the number 4.
            FONT if fonts.all.len() == 4 => fonts.all.extend([Font::default(), xls_font(body)?]),
            FONT => fonts.all.push(xls_font(body)?),
            CELL_STYLE => fonts.of_styles.push(u16_at(body, 0)?),
            STRING_CELL => fonts.add_cell(u16_at(body, 4)?.into(), u32_at(body, 6)?),
            SHEET => sheet_offsets.push((at + 4, u32_at(body, 0)?)),
            SHARED_STRINGS => (place, segments) = (at..end, vec![body]),
            CONTINUE if at == place.end => {
                segments.push(body);
                place.end = end;
            }
            _ => {}
        }
        at = end;
    }
    if segments.is_empty() || fonts.are_plain() {
        return Some(file.into());
    }
    let strings = marked_strings(Segments { current: segments[0], rest: &segments[1..] }, &fonts)?;
    // The sheets follow the strings, so they move.
    for (at, offset) in sheet_offsets {
        let moved = (offset as usize + strings.len()).checked_sub(place.len())?;
        book[at..at + 4].copy_from_slice(&u32::try_from(moved).ok()?.to_le_bytes());
    }
    book.splice(place, strings);
    Some(compound_file(&[("Workbook", &book)])?.into())
}

/// The bodies of a record and of those that continue it.
struct Segments<'a> {
    current: &'a [u8],
    rest: &'a [&'a [u8]],
}

impl Segments<'_> {
    fn take(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < count {
            if self.current.is_empty() {
                self.current = self.rest.split_off_first()?;
            }
            bytes.extend(self.current.split_off(..self.current.len().min(count - bytes.len()))?);
        }
        Some(bytes)
    }

    /// A string [XLUnicodeRichExtendedString], and its runs.
    fn string(&mut self) -> Option<(Vec<u16>, Vec<u8>)> {
        let length = usize::from(u16_at(&self.take(2)?, 0)?);
        let mut flags = self.take(1)?[0];
        let runs = if flags & 8 == 0 { 0 } else { u16_at(&self.take(2)?, 0)? };
        let phonetic_bytes = if flags & 4 == 0 { 0 } else { u32_at(&self.take(4)?, 0)? };
        let mut text = Vec::with_capacity(length);
        while text.len() < length {
            // Each record says anew whether its characters have one byte or two.
            if self.current.is_empty() {
                flags = self.take(1)?[0];
            }
            let width = 1 + usize::from(flags & 1);
            let bytes = self.take(self.current.len().min(width * (length - text.len())))?;
            match width {
                1 => text.extend(bytes.into_iter().map(u16::from)),
                _ => text.extend(utf16(&bytes)),
            }
        }
        let runs = self.take(4 * usize::from(runs))?;
        self.take(phonetic_bytes as usize)?;
        Some((text, runs))
    }
}

/// The table of strings [SST] written again, with each string in records of its own.
fn marked_strings(mut segments: Segments<'_>, fonts: &Fonts) -> Option<Vec<u8>> {
    const TWO_BYTE_CHARACTERS: u8 = 1;
    const RECORD_CHARACTERS: usize = 4_096;
    let mut out = Vec::new();
    let mut write = |kind: u16, body: &[u8]| {
        out.extend([&kind.to_le_bytes(), &(body.len() as u16).to_le_bytes(), body].concat());
    };
    let counts = segments.take(8)?;
    write(SHARED_STRINGS, &counts);
    for index in 0..u32_at(&counts, 4)? {
        // Some programs count more strings than they write.
        let Some((text, runs)) = segments.string() else { break };
        let text = fonts.show(index, &text, &runs);
        let mut body = Vec::from(u16::try_from(text.len()).ok()?.to_le_bytes());
        for index in 0..text.len().div_ceil(RECORD_CHARACTERS).max(1) {
            let part = text[index * RECORD_CHARACTERS..].iter().take(RECORD_CHARACTERS);
            body.push(TWO_BYTE_CHARACTERS);
            body.extend(part.flat_map(|unit| unit.to_le_bytes()));
            write(CONTINUE, &std::mem::take(&mut body));
        }
    }
    Some(out)
}

pub(super) fn patch_xlsb(mut package: Package<'_>) -> Option<Vec<u8>> {
    let main_part = package.main_part()?;
    let related = package.relationships(&main_part).ok()?;
    let part = |kind: &str| related.iter().find(|it| it.kind == kind).map(|it| it.part.clone());
    let mut replaced = HashMap::new();
    if let (Some(styles), Some(strings)) = (part("styles"), part("sharedStrings")) {
        let styles = package.bytes(&styles).ok()??;
        let mut fonts = Fonts::default();
        for (kind, body) in xlsb_records(&styles) {
            match kind {
                XLSB_FONT => fonts.all.push(font(body, 6, &utf16(body.get(25..)?))?),
                // Named styles come first, in records of the same type.
                XLSB_CELL_STYLES_BEGIN => fonts.of_styles.clear(),
                XLSB_STYLE => fonts.of_styles.push(u16_at(body, 4)?),
                _ => {}
            }
        }
        if !fonts.are_plain() {
            for sheet in related.iter().filter(|it| it.kind == "worksheet") {
                let sheet = package.bytes(&sheet.part).ok()?.unwrap_or_default();
                for (_, cell) in xlsb_records(&sheet).filter(|(kind, _)| *kind == XLSB_STRING_CELL)
                {
                    fonts.add_cell(u32_at(cell, 4)? as usize & 0xff_ffff, u32_at(cell, 8)?);
                }
            }
            let marked = marked_xlsb_strings(&package.bytes(&strings).ok()??, &fonts)?;
            replaced.insert(strings, marked);
        }
    }
    package.repack(&replaced).ok()
}

/// A record's type and length each have seven bits in a byte, and the eighth says that more follow.
fn xlsb_records(mut bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let mut number = || {
            let last = bytes.iter().take(4).position(|byte| *byte < 0x80)?;
            let digits = bytes.split_off(..=last)?.iter().rev();
            Some(digits.fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
        };
        let (kind, length) = (number()?, number()?);
        Some((kind, bytes.split_off(..length)?))
    })
}

fn marked_xlsb_strings(part: &[u8], fonts: &Fonts) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(part.len());
    for (index, (_, body)) in (0..).zip(xlsb_records(part).filter(|(kind, _)| *kind == XLSB_STRING))
    {
        // A string [RichStr] has flags, its text, and then its runs if the first flag is set.
        let (text, rest) = body.get(5..)?.split_at_checked(2 * u32_at(body, 1)? as usize)?;
        let runs = match body[0] & 1 {
            0 => &[],
            _ => rest.get(4..)?.get(..4 * u32_at(rest, 0)? as usize)?,
        };
        let text = fonts.show(index, &utf16(text), runs);
        let length = 5 + 2 * text.len();
        out.push(XLSB_STRING as u8);
        out.extend([0, 7, 14].map(|shift| (length >> shift) as u8 | 0x80));
        out.extend([(length >> 21) as u8, 0]);
        out.extend((text.len() as u32).to_le_bytes());
        out.extend(text.iter().flat_map(|unit| unit.to_le_bytes()));
    }
    Some(out)
}
