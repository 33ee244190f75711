//! Rewrites the character properties of a text in a PPT file, and spells out its symbols.

use super::super::ooxml::slide_character;
use super::{u16_at, u32_at};
use crate::worker::symbols::SymbolFont;
use std::collections::HashMap;

/// By the number that runs give them.
pub(super) type SymbolFonts = HashMap<u16, SymbolFont>;

// A mask says which fields follow it. These are the bits that ask for each, and its size.
const FIELDS_BEFORE_TABS: [(u32, usize); 13] = [
    (0xf, 2),
    (0x10, 2),
    (0x20, 4),
    (0x40, 2),
    (0x80, 2),
    (0x100, 2),
    (0x400, 2),
    (0x800, 2),
    (0x1000, 2),
    (0x2000, 2),
    (0x4000, 2),
    (0x8000, 2),
    (TABS, 2),
];
const FIELDS_AFTER_TABS: [(u32, usize); 3] = [(0x1_0000, 2), (0xe_0000, 2), (0x20_0000, 2)];
const CHARACTER_FIELDS: [(u32, usize); 8] = [
    (FONT_STYLE, 2),
    (LETTER_FONT, 2),
    (0x20_0000, 2),
    (0x40_0000, 2),
    (SYMBOL_FONT, 2),
    (0x2_0000, 2),
    (0x4_0000, 4),
    (RISE, 2),
];
const TABS: u32 = 0x10_0000;
const FONT_STYLE: u32 = 0xffff;
const LETTER_FONT: u32 = 0x1_0000;
const SYMBOL_FONT: u32 = 0x80_0000;
const RISE: u32 = 0x8_0000;
const BOLD: u8 = 1;
const ITALIC: u8 = 2;

/// Runs of paragraphs and then runs of characters each cover the text, and one character more.
pub(super) fn patch_text(text: &mut [u16], styles: &mut [u8], fonts: &SymbolFonts) -> Option<()> {
    let (mut at, mut covered) = (0, 0);
    while covered <= text.len() {
        covered += u32_at(styles, at)? as usize;
        at = skip_paragraph(styles, at + 6)?;
    }
    let mut rest = text;
    while !rest.is_empty() {
        let run;
        (run, rest) = rest.split_at_mut(rest.len().min(u32_at(styles, at)? as usize));
        let font = |field| fonts.get(&run_field(styles, at + 4, field)?).copied();
        let (for_letters, for_symbols) = (font(LETTER_FONT), font(SYMBOL_FONT));
        for unit in run {
            if let Some(c) = char::from_u32((*unit).into()) {
                *unit = u16::try_from(slide_character(c, for_letters, for_symbols)).ok()?;
            }
        }
        at = patch_run(styles, at + 4)?;
    }
    Some(())
}

pub(super) fn patch_master_styles(body: &mut [u8], text_type: u16) -> Option<()> {
    let level_number_bytes = if text_type >= 5 { 2 } else { 0 };
    let mut at = 2;
    for _ in 0..u16_at(body, 0)? {
        at = patch_run(body, skip_paragraph(body, at + level_number_bytes)?)?;
    }
    Some(())
}

fn size_of_fields(mask: u32, fields: &[(u32, usize)]) -> usize {
    fields.iter().filter(|(bits, _)| mask & bits != 0).map(|(_, size)| size).sum()
}

/// Returns where a paragraph's properties [TextPFException] end.
fn skip_paragraph(body: &[u8], mut at: usize) -> Option<usize> {
    let mask = u32_at(body, at)?;
    at += 4 + size_of_fields(mask, &FIELDS_BEFORE_TABS);
    if mask & TABS != 0 {
        at += 4 * usize::from(u16_at(body, at - 2)?);
    }
    Some(at + size_of_fields(mask, &FIELDS_AFTER_TABS))
}

fn run_field(body: &[u8], at: usize, field: u32) -> Option<u16> {
    let mask = u32_at(body, at).filter(|mask| mask & field != 0)?;
    let index = CHARACTER_FIELDS.iter().position(|(bits, _)| *bits == field)?;
    u16_at(body, at + 4 + size_of_fields(mask, &CHARACTER_FIELDS[..index]))
}

/// Patches a run's properties [TextCFException], and returns where they end.
fn patch_run(body: &mut [u8], at: usize) -> Option<usize> {
    let mut mask = u32_at(body, at)?;
    let end = at + 4 + size_of_fields(mask, &CHARACTER_FIELDS);
    let (stored_mask, fields) = body.get_mut(at..end)?.split_at_mut(4);
    if mask & RISE == 0 {
        mask &= !u32::from(BOLD | ITALIC);
        // The font style is there only while some bit asks for it, so an unused one does.
        mask |= if stored_mask[..2] == [0, 0] { 0 } else { 0x8 };
    } else {
        let rise = i16::from_le_bytes(*fields.last_chunk()?);
        // The rise is the last field and the font style the first, so one can make room for the other.
        if mask & FONT_STYLE == 0 {
            mask &= !RISE;
            fields.rotate_right(2);
        }
        mask |= u32::from(BOLD | ITALIC);
        fields[0] = match rise {
            1.. => BOLD,
            0 => 0,
            _ => ITALIC,
        };
    }
    stored_mask.copy_from_slice(&mask.to_le_bytes());
    Some(end)
}
