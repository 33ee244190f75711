//! Rewrites a DOC file's character properties, spells out its symbols, and blanks its hidden and
//! deleted text.
//!
//! The names in brackets are those of [MS-DOC].

use super::doc_pieces::{Piece, PieceTable};
use super::doc_properties::{
    CHARACTER_STYLE, DELETED, FONT, HIDDEN, SYMBOL, is_on, number_of, patch_properties, script_of,
    value_of,
};
use super::{compound_file, counted, stream, symbol_font, u16_at, u32_at, utf16};
use crate::worker::page::Gap;
use crate::worker::symbols::SymbolFont;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

// Where the header [FIB] has its flags, and the places of some parts of the table stream.
const FLAGS: usize = 0x0a;
const STYLE_SHEET: usize = 0xa2;
const RUN_PAGES: usize = 0xfa;
const PARAGRAPH_PAGES: usize = 0x102;
const FONTS: usize = 0x112;
const PIECES: usize = 0x1a2;

const PAGE_BYTES: usize = 512;

/// Bytes of the text, and what holds for them.
type Span<T> = (Range<usize>, T);

pub(super) fn patch(file: &[u8], gaps: &mut Vec<Gap>) -> Option<Vec<u8>> {
    let mut main = stream(file, "WordDocument")?;
    let table_name = if u16_at(&main, FLAGS)? & 0x200 == 0 { "0Table" } else { "1Table" };
    let mut table = stream(file, table_name)?;
    let hidden_styles = patch_styles(table.get_mut(part(&main, STYLE_SHEET)?)?)?;
    let piece_table = PieceTable::read(table.get_mut(part(&main, PIECES)?)?)?;
    let fonts = fonts(table.get(part(&main, FONTS)?)?);
    let paragraphs = paragraphs(&main, &table)?;
    let mut widths: Vec<_> =
        piece_table.pieces.iter().map(|it| (it.bytes.clone(), it.character_bytes)).collect();
    widths.sort_by_key(|(bytes, _)| bytes.start);

    let hides = |style: Option<u16>| style.is_some_and(|style| hidden_styles.contains(&style));
    let mut replaced = BTreeMap::new();
    for (run, list) in patch_runs(&mut main, &table)? {
        let font = |number: u16| fonts.get(usize::from(number)).copied().flatten();
        let (run_font, symbol) = (number_of(FONT, &list).and_then(font), value_of(SYMBOL, &list));
        for (run, paragraph_style) in within(run, &paragraphs) {
            // Of two styles that both hide text, the second shows it again.
            let style_hides =
                hides(Some(paragraph_style)) != hides(number_of(CHARACTER_STYLE, &list));
            let hidden = is_on(HIDDEN, &list, style_hides).then_some(Gap::HiddenText);
            let gap = is_on(DELETED, &list, false).then_some(Gap::Deletions).or(hidden);
            if gap.is_none() && run_font.is_none() && symbol.is_none() {
                continue;
            }
            for (place, stored) in characters(&main, run, &widths)? {
                if let Some(gap) = gap {
                    // anydoc skips zeros.
                    main[place].fill(0);
                    gaps.extend((!gaps.contains(&gap)).then_some(gap));
                    continue;
                }
                // An inserted symbol is stored as `(`, with its font and code in a property.
                let shown = match symbol {
                    Some(symbol) => font(u16_at(symbol, 0)?)
                        .zip(u16_at(symbol, 2))
                        .and_then(|(font, code)| font.character(code.into()))
                        .unwrap_or('\u{fffd}'),
                    None => run_font?.shown(stored),
                };
                if shown != stored {
                    replaced
                        .insert(place.start, Piece::appended(&mut main, shown, script_of(&list)));
                }
            }
        }
    }
    let pieces = piece_table.write(&replaced);
    let place = [table.len(), pieces.len()].map(|number| (number as u32).to_le_bytes());
    main[PIECES..PIECES + 8].copy_from_slice(place.as_flattened());
    table.extend(pieces);
    let data = stream(file, "Data").unwrap_or_default();
    compound_file(&[("WordDocument", &main), (table_name, &table), ("Data", &data)])
}

/// The place in the table stream that a field of the header gives.
fn part(main: &[u8], field: usize) -> Option<Range<usize>> {
    let start = u32_at(main, field)? as usize;
    Some(start..start.checked_add(u32_at(main, field + 4)? as usize)?)
}

/// Cuts a range by the spans that it meets, which must be in order.
fn within<T: Copy>(range: Range<usize>, spans: &[Span<T>]) -> impl Iterator<Item = Span<T>> {
    let first = spans.partition_point(|(bytes, _)| bytes.end <= range.start);
    let met = spans[first..].iter().take_while(move |(bytes, _)| bytes.start < range.end);
    met.map(move |(bytes, value)| (range.start.max(bytes.start)..range.end.min(bytes.end), *value))
}

/// A run's characters, without the controls that end paragraphs, cells and fields.
fn characters(main: &[u8], run: Range<usize>, widths: &[Span<usize>]) -> Option<Vec<Span<char>>> {
    let mut characters = Vec::new();
    for (bytes, width) in within(run, widths) {
        for at in bytes.step_by(width) {
            let code = if width == 1 { (*main.get(at)?).into() } else { u16_at(main, at)? };
            if code >= 0x20 {
                characters
                    .push((at..at + width, char::from_u32(code.into()).unwrap_or('\u{fffd}')));
            }
        }
    }
    Some(characters)
}

/// The table of fonts [SttbfFfn].
fn fonts(table: &[u8]) -> Vec<Option<SymbolFont>> {
    const NAME_AT: usize = 39;
    let (mut fonts, mut rest) = (Vec::new(), table.get(4..).unwrap_or_default());
    while let Some(font) =
        rest.split_off_first().and_then(|length| rest.split_off(..usize::from(*length)))
    {
        fonts.push(font.get(NAME_AT..).and_then(|name| symbol_font(&utf16(name))));
    }
    fonts
}

/// Patches the style sheet [STSH], and returns the styles that hide their text.
fn patch_styles(sheet: &mut [u8]) -> Option<HashSet<u16>> {
    const PARAGRAPH: u16 = 1;
    const CHARACTER: u16 = 2;
    const NO_BASE: u16 = 0xfff;
    let (count, name_at) = (u16_at(sheet, 2)?, usize::from(u16_at(sheet, 4)?));
    let mut place = counted(sheet, 0)?;
    let mut places = Vec::new();
    for _ in 0..count {
        place = counted(sheet, place.end)?;
        places.push(place.clone());
    }
    let kind_of = |place: &Range<usize>| Some(u16_at(sheet.get(place.clone())?, 2)? & 15);
    let kinds: Vec<_> = places.iter().map(kind_of).collect();
    let mut hidden_styles = HashSet::new();
    for (number, place) in (0..count).zip(places) {
        let Some(kind @ (PARAGRAPH | CHARACTER)) = kinds[usize::from(number)] else { continue };
        let style = &mut sheet[place];
        let mut base = u16_at(style, 2)? >> 4;
        // A style takes nothing from a base of another kind.
        if kinds.get(usize::from(base)) != Some(&Some(kind)) {
            base = NO_BASE;
            style[2..4].copy_from_slice(&(base << 4 | kind).to_le_bytes());
        }
        let mut list_at = name_at + 4 + 2 * usize::from(u16_at(style, name_at)?);
        if kind == PARAGRAPH {
            list_at = counted(style, list_at)?.end.next_multiple_of(2);
        }
        let Some(list) = counted(style, list_at).and_then(|it| style.get_mut(it)) else { continue };
        if is_on(HIDDEN, list, hidden_styles.contains(&base)) {
            hidden_styles.insert(number);
        }
        patch_properties(list);
    }
    Some(hidden_styles)
}

/// Each span in the pages [FKP] that a field lists, with the place of its properties if it has any.
fn spans(
    main: &[u8],
    table: &[u8],
    field: usize,
    entry_bytes: usize,
) -> Option<Vec<Span<Option<usize>>>> {
    // The numbers of the pages follow a list of positions that is longer by one.
    let (index, _) = table.get(part(main, field)?)?.as_chunks();
    let numbers = index[index.len().div_ceil(2)..].iter().map(|it| u32::from_le_bytes(*it));
    let mut spans = Vec::new();
    for number in numbers.map(|number| number as usize & 0x3f_ffff).collect::<BTreeSet<_>>() {
        let page = main.get(number * PAGE_BYTES..)?.get(..PAGE_BYTES)?;
        let count = usize::from(page[PAGE_BYTES - 1]);
        for index in 0..count {
            let bytes = u32_at(page, 4 * index)? as usize..u32_at(page, 4 * index + 4)? as usize;
            let at = 2 * usize::from(*page.get(4 * (count + 1) + index * entry_bytes)?);
            spans.push((bytes, (at > 0).then_some(number * PAGE_BYTES + at)));
        }
    }
    spans.sort_by_key(|(bytes, _)| bytes.start);
    Some(spans)
}

/// Each paragraph, with the number of its style.
fn paragraphs(main: &[u8], table: &[u8]) -> Option<Vec<Span<u16>>> {
    // The style follows the length of the properties, which has a second byte if its first is zero.
    let style = |at: usize| u16_at(main, at + if main[at] == 0 { 2 } else { 1 });
    let spans = spans(main, table, PARAGRAPH_PAGES, 13)?.into_iter();
    Some(spans.map(|(bytes, at)| (bytes, at.and_then(style).unwrap_or(0))).collect())
}

/// Patches each run's properties, and returns the runs with their properties as they were.
fn patch_runs(main: &mut [u8], table: &[u8]) -> Option<Vec<Span<Vec<u8>>>> {
    let (mut runs, mut lists) = (Vec::new(), HashSet::new());
    for (bytes, at) in spans(main, table, RUN_PAGES, 1)? {
        let list = at.map_or(0..0, |at| at + 1..at + 1 + usize::from(main[at]));
        runs.push((bytes, main.get(list.clone())?.to_vec()));
        lists.insert(list);
    }
    for list in lists {
        patch_properties(&mut main[list]);
    }
    Some(runs)
}
