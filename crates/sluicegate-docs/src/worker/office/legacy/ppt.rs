//! Walks the records of a PPT file, and has each text patched.
//!
//! The names in brackets are those of [MS-PPT].

use super::ppt_text::{SymbolFonts, patch_master_styles, patch_text};
use super::{compound_file, stream, symbol_font, u32_at, utf16};
use std::collections::BTreeMap;

pub(super) const MAIN_STREAM: &str = "PowerPoint Document";
pub(super) const MAX_DEPTH: usize = 32;

// Record types.
const UTF16_TEXT: u16 = 0x0fa0;
const TEXT_STYLES: u16 = 0x0fa1;
const MASTER_STYLES: u16 = 0x0fa3;
const LATIN1_TEXT: u16 = 0x0fa8;
const FONT: u16 = 0x0fb7;
const EDIT: u16 = 0x0ff5;

const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    options: u16,
    pub(super) kind: u16,
    pub(super) body: &'a [u8],
}

impl Record<'_> {
    pub(super) fn is_container(self) -> bool {
        self.options & 15 == 15
    }

    /// A number whose meaning depends on the kind of record.
    pub(super) fn instance(self) -> u16 {
        self.options >> 4
    }

    pub(super) fn text(self) -> Option<Vec<u16>> {
        match self.kind {
            UTF16_TEXT => Some(utf16(self.body)),
            LATIN1_TEXT => Some(self.body.iter().copied().map(u16::from).collect()),
            _ => None,
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend([self.options, self.kind].map(u16::to_le_bytes).as_flattened());
        out.extend((self.body.len() as u32).to_le_bytes());
        out.extend(self.body);
    }
}

pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let (&[a, b, c, d, ref length @ ..], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let body;
        (body, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(Record { options: u16::from_le_bytes([a, b]), kind: u16::from_le_bytes([c, d]), body })
    })
}

pub(super) fn patch(file: &[u8]) -> Option<Vec<u8>> {
    let (mut main, user) = (stream(file, MAIN_STREAM)?, stream(file, "Current User")?);
    let mut objects = Vec::new();
    let mut fonts = SymbolFonts::new();
    for entry in directory(&main, u32_at(&user, 16)? as usize)? {
        let start = u32_at(&main, entry)? as usize;
        let Some(object) = main.get(start..).and_then(|it| records(it).next()) else { continue };
        find_fonts(object, 0, &mut fonts);
        objects.push((entry, start..start + HEADER_BYTES + object.body.len()));
    }
    for (entry, place) in objects {
        let patched = patch_records(&main[place.clone()], 0, &fonts);
        if patched.len() == place.len() {
            main[place].copy_from_slice(&patched);
        } else {
            let end = u32::try_from(main.len()).ok()?;
            main[entry..entry + 4].copy_from_slice(&end.to_le_bytes());
            main.extend(patched);
        }
    }
    compound_file(&[(MAIN_STREAM, &main), ("Current User", &user)])
}

/// Where the offset of each slide or other object is kept [PersistDirectoryAtom].
///
/// Each save adds an edit that lists what it changed, and points back to the one before.
fn directory(main: &[u8], mut edit_at: usize) -> Option<Vec<usize>> {
    let mut entries = BTreeMap::new();
    loop {
        let edit = records(main.get(edit_at..)?).next().filter(|record| record.kind == EDIT)?;
        let list_at = u32_at(edit.body, 12)? as usize;
        let mut at = list_at + HEADER_BYTES;
        let end = at + records(main.get(list_at..)?).next()?.body.len();
        while at < end {
            let (first_id, count) = u32_at(main, at).map(|head| (head & 0xf_ffff, head >> 20))?;
            at += 4;
            for id in first_id..first_id + count {
                entries.entry(id).or_insert(at);
                at += 4;
            }
        }
        match u32_at(edit.body, 8)? as usize {
            earlier if (1..edit_at).contains(&earlier) => edit_at = earlier,
            _ => return Some(entries.into_values().collect()),
        }
    }
}

fn find_fonts(record: Record<'_>, depth: usize, fonts: &mut SymbolFonts) {
    if record.is_container() && depth < MAX_DEPTH {
        records(record.body).for_each(|child| find_fonts(child, depth + 1, fonts));
    } else if record.kind == FONT {
        fonts.extend(symbol_font(&utf16(record.body)).map(|font| (record.instance(), font)));
    }
}

fn patch_records(bytes: &[u8], depth: usize, fonts: &SymbolFonts) -> Vec<u8> {
    let mut out = Vec::with_capacity(bytes.len());
    let mut rest = records(bytes).peekable();
    let mut read = 0;
    while let Some(record) = rest.next() {
        read += HEADER_BYTES + record.body.len();
        if record.is_container() && depth < MAX_DEPTH {
            Record { body: &patch_records(record.body, depth + 1, fonts), ..record }
                .write(&mut out);
        } else if let Some(stored) = record.text()
            && let Some(styles) = rest.next_if(|next| next.kind == TEXT_STYLES)
        {
            read += HEADER_BYTES + styles.body.len();
            let (mut text, mut body) = (stored.clone(), styles.body.to_vec());
            // anydoc also keeps the styles that come before a damaged one.
            _ = patch_text(&mut text, &mut body, fonts);
            if text == stored {
                record.write(&mut out);
            } else {
                let text = Vec::from_iter(text.into_iter().flat_map(u16::to_le_bytes));
                Record { kind: UTF16_TEXT, body: &text, ..record }.write(&mut out);
            }
            Record { body: &body, ..styles }.write(&mut out);
        } else {
            let body_at = out.len() + HEADER_BYTES;
            record.write(&mut out);
            if record.kind == MASTER_STYLES {
                _ = patch_master_styles(&mut out[body_at..], record.instance());
            }
        }
    }
    // Some containers hold a ZIP file in place of records.
    out.extend(&bytes[read..]);
    out
}
