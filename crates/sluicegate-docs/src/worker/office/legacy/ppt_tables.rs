//! Puts the tables of a PPT file together again.
//!
//! The format has no tables, only groups of text boxes that are marked as one. anydoc gives their
//! texts one after another, so the groups are found here and put in the place of those texts.

use super::ppt::{MAIN_STREAM, MAX_DEPTH, Record, records};
use super::stream;
use anydoc::model::{Block, Cell, Table, TableKind, inlines_to_plain_text};
use memchr::memmem;
use std::collections::BTreeMap;

// Record types, from [MS-ODRAW] and [MS-PPT].
const GROUP: u16 = 0xf003;
const SHAPE: u16 = 0xf004;
const PLACE_IN_GROUP: u16 = 0xf00f;
const TEXT_BOX: u16 = 0xf00d;
const MORE_PROPERTIES: u16 = 0xf122;
const TABLE_PROPERTY: u16 = 0x039f;

const MAX_COLUMNS: usize = 256;

struct TextBox {
    left: i32,
    top: i32,
    text: String,
}

/// Replaces each run of blocks that holds exactly the text of a table by that table.
pub(crate) fn restore(file: &[u8], blocks: Vec<Block>) -> Vec<Block> {
    let mut tables = Vec::new();
    find_tables(&stream(file, MAIN_STREAM).unwrap_or_default(), 0, &mut tables);
    let (mut all_text, mut offsets) = (String::new(), vec![0]);
    for block in &blocks {
        push_text(block, &mut all_text);
        offsets.push(all_text.len());
    }

    let mut by_first_block = BTreeMap::new();
    for cells in tables {
        let text: String = cells.iter().flat_map(|cell| visible(&cell.text)).collect();
        let place = memmem::find_iter(all_text.as_bytes(), &text).find_map(|at| {
            let first = offsets.binary_search(&at).ok()?;
            let end = offsets.binary_search(&(at + text.len())).ok()?;
            (end > first && !by_first_block.contains_key(&first)).then_some(first..end)
        });
        if let Some(place) = place
            && let Some(table) = grid(&cells, &blocks[place.clone()], &offsets[place.clone()])
        {
            by_first_block.insert(place.start, (place.end, table));
        }
    }

    let (mut restored, mut covered_to) = (Vec::new(), 0);
    for (index, block) in blocks.into_iter().enumerate() {
        match by_first_block.remove(&index) {
            _ if index < covered_to => {}
            Some((end, table)) => {
                restored.push(Block::Table(table));
                covered_to = end;
            }
            None => restored.push(block),
        }
    }
    restored
}

impl<'a> Record<'a> {
    fn children(self, kind: u16) -> impl Iterator<Item = Record<'a>> {
        records(self.body).filter(move |child| child.kind == kind)
    }

    /// A group's first shape describes the group itself.
    fn is_table(self) -> bool {
        let own_shape = self.children(SHAPE).take(1);
        own_shape.flat_map(|shape| shape.children(MORE_PROPERTIES)).any(|list| {
            let mut properties = list.body.as_chunks::<6>().0.iter().take(list.instance().into());
            properties.any(|&[a, b, ..]| u16::from_le_bytes([a, b]) & 0x3fff == TABLE_PROPERTY)
        })
    }

    /// `None` for a shape that can hold no text, such as a border.
    fn text_box(self) -> Option<TextBox> {
        let (&[left, top, ..], _) = self.children(PLACE_IN_GROUP).next()?.body.as_chunks::<4>()
        else {
            return None;
        };
        let texts = records(self.children(TEXT_BOX).next()?.body).filter_map(Record::text);
        let text = String::from_utf16_lossy(&Vec::from_iter(texts.flatten()));
        Some(TextBox { left: i32::from_le_bytes(left), top: i32::from_le_bytes(top), text })
    }
}

fn find_tables(bytes: &[u8], depth: usize, tables: &mut Vec<Vec<TextBox>>) {
    for record in records(bytes).filter(|record| record.is_container() && depth < MAX_DEPTH) {
        if record.kind == GROUP && record.is_table() {
            tables.push(record.children(SHAPE).filter_map(Record::text_box).collect());
        } else {
            find_tables(record.body, depth + 1, tables);
        }
    }
}

/// Each distinct left edge begins a column, and each distinct top edge a row.
///
/// The cells get the blocks that hold their text, since those have its styles.
fn grid(cells: &[TextBox], blocks: &[Block], offsets: &[usize]) -> Option<Table> {
    let mut columns = Vec::from_iter(cells.iter().map(|cell| cell.left));
    columns.sort_unstable();
    columns.dedup();
    if columns.len() > MAX_COLUMNS {
        return None;
    }
    let mut rows = BTreeMap::new();
    let mut blocks = blocks.iter().zip(offsets).peekable();
    let mut cell_end = offsets[0];
    for cell in cells {
        let row =
            rows.entry(cell.top).or_insert_with(|| vec![Cell::new(Vec::new()); columns.len()]);
        cell_end += visible(&cell.text).map(char::len_utf8).sum::<usize>();
        while let Some((block, _)) = blocks.next_if(|(_, start)| **start < cell_end) {
            row[columns.binary_search(&cell.left).ok()?].blocks.push(block.clone());
        }
    }
    Some(Table::from_rows(rows.into_values().collect(), 1, TableKind::Data))
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace() && !c.is_control())
}

fn push_text(block: &Block, text: &mut String) {
    match block {
        Block::Paragraph(content) => text.extend(visible(&inlines_to_plain_text(content))),
        Block::List(list) => {
            for inner in list.items.iter().flat_map(|item| &item.blocks) {
                push_text(inner, text);
            }
        }
        // No table reaches across a title or a slide's notes.
        _ => text.push('\n'),
    }
}
