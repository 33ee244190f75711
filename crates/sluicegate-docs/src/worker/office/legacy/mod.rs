//! Edits DOC, RTF, PPT, XLS and XLSB files before anydoc reads them, so that 10^6 does not
//! become 106, nor μg become mg.
//!
//! anydoc reports only bold, italic and struck text, and we write neither bold nor italic. So the
//! real ones are removed, and then bold stands for raised, italic for lowered, and both for text to
//! leave out. A sheet's cells have no style in anydoc, so their text is marked instead.

mod doc;
mod doc_pieces;
mod doc_properties;
mod ppt;
mod ppt_tables;
mod ppt_text;
mod rtf;
mod workbook;

use super::package::Package;
use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT};
use crate::worker::page::Gap;
use crate::worker::symbols::SymbolFont;
use anydoc::Format as Kind;
use anydoc::model::{Block, CellSlot, Document, Inline};
use std::borrow::Cow;
use std::io::{Cursor, Read, Write};
use std::ops::Range;

pub(super) use ppt_tables::restore as restore_tables;

/// The file for anydoc to read, and what was left out of it. `None` if its layout is not understood.
pub(super) fn patch(file: &[u8], kind: Kind) -> Option<(Cow<'_, [u8]>, Vec<Gap>)> {
    let mut gaps = Vec::new();
    let patched = match kind {
        Kind::Doc => doc::patch(file, &mut gaps)?.into(),
        Kind::Rtf => rtf::patch(file, &mut gaps).into(),
        Kind::Ppt => ppt::patch(file)?.into(),
        _ if file.starts_with(b"PK") => workbook::patch_xlsb(Package::open(file).ok()?)?.into(),
        _ => workbook::patch_xls(file)?,
    };
    Some((patched, gaps))
}

/// Turns the styles of a patched file into what they stand for.
pub(super) fn apply_styles(document: &mut Document) {
    apply_to_blocks(&mut document.blocks);
    for note in &mut document.notes {
        apply_to_blocks(&mut note.blocks);
    }
}

fn apply_to_blocks(blocks: &mut [Block]) {
    for block in blocks {
        match block {
            Block::Heading { content, .. } | Block::Paragraph(content) => apply_to_inlines(content),
            Block::BlockQuote(blocks) => apply_to_blocks(blocks),
            Block::List(list) => {
                list.items.iter_mut().for_each(|item| apply_to_blocks(&mut item.blocks));
            }
            Block::Table(table) => {
                for slot in table.grid.iter_mut().flatten() {
                    if let CellSlot::Origin(cell) = slot {
                        apply_to_blocks(&mut cell.blocks);
                    }
                }
            }
            Block::CodeBlock { .. } | Block::Math(_) | Block::Rule => {}
        }
    }
}

fn apply_to_inlines(inlines: &mut [Inline]) {
    for inline in inlines {
        match inline {
            Inline::Link { content, .. } => apply_to_inlines(content),
            Inline::Text { text, style } => match (style.bold, style.italic) {
                (true, true) => text.clear(),
                _ if text.trim().is_empty() => {}
                (true, false) => *text = format!("{SUPERSCRIPT}{text}{END_SCRIPT}"),
                (false, true) => *text = format!("{SUBSCRIPT}{text}{END_SCRIPT}"),
                (false, false) => {}
            },
            _ => {}
        }
    }
}

/// One stream of a compound file, which is the container of the binary formats.
fn stream(file: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = cfb::CompoundFile::open(Cursor::new(file)).ok()?;
    file.open_stream(name).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn compound_file(streams: &[(&str, &[u8])]) -> Option<Vec<u8>> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).ok()?;
    for (name, bytes) in streams {
        let mut stream = file.create_stream(name).ok()?;
        stream.write_all(bytes).and_then(|()| stream.flush()).ok()?;
    }
    Some(file.into_inner().into_inner())
}

fn utf16(bytes: &[u8]) -> Vec<u16> {
    bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect()
}

/// The symbol font that a name in UTF-16 stands for. The name may end with a zero.
fn symbol_font(name: &[u16]) -> Option<SymbolFont> {
    SymbolFont::named(String::from_utf16_lossy(name).split('\0').next()?)
}

/// The place of what follows a 16-bit length.
fn counted(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    Some(at + 2..at + 2 + usize::from(u16_at(bytes, at)?))
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
