//! Writes anydoc's model of a document as Markdown or text.

use crate::worker::writer::{Span, Writer};
use anydoc::model::{Block, CellSlot, Inline, LinkTarget, Note, Table, inlines_to_plain_text};

pub(super) fn paragraph(text: String) -> Block {
    Block::Paragraph(vec![Inline::plain(text)])
}

/// The text of a paragraph or a heading, or of the first one in a list or a table.
pub(super) fn first_text(block: &Block) -> String {
    let inner = match block {
        Block::Paragraph(content) | Block::Heading { content, .. } => {
            return inlines_to_plain_text(content);
        }
        Block::List(list) => list.items.first().and_then(|item| item.blocks.first()),
        Block::Table(table) => match table.grid.first().and_then(|row| row.first()) {
            Some(CellSlot::Origin(cell)) => cell.blocks.first(),
            _ => None,
        },
        _ => None,
    };
    inner.map(first_text).unwrap_or_default()
}

pub(super) fn write_document(blocks: &[Block], notes: &[Note], writer: &mut Writer) {
    write_blocks(blocks, writer);
    for note in notes {
        writer.list(|writer| {
            writer.item(&format!("[^{}]:", note.id), |writer| write_blocks(&note.blocks, writer));
        });
    }
}

fn write_blocks(blocks: &[Block], writer: &mut Writer) {
    for block in blocks {
        match block {
            Block::Heading { level, content, .. } => {
                writer.heading(usize::from(*level), |writer| write_inlines(content, writer));
            }
            Block::Paragraph(content) => writer.paragraph(|writer| write_inlines(content, writer)),
            Block::List(list) => writer.list(|writer| {
                for (index, item) in (0..).zip(&list.items) {
                    let marker = match &item.marker_label {
                        Some(label) => label.clone(),
                        None if list.ordered() => {
                            list.marker.label(list.start.saturating_add(index))
                        }
                        None => "-".to_owned(),
                    };
                    writer.item(&marker, |writer| write_blocks(&item.blocks, writer));
                }
            }),
            Block::Table(table) => write_table(table, writer),
            Block::BlockQuote(blocks) => writer.quote(|writer| write_blocks(blocks, writer)),
            Block::CodeBlock { lang, text } => {
                writer.code_block(lang.as_deref().unwrap_or_default(), text);
            }
            Block::Math(tex) => writer.paragraph(|writer| writer.math(tex)),
            Block::Rule => {}
        }
    }
}

fn write_table(table: &Table, writer: &mut Writer) {
    if let (true, Some(CellSlot::Origin(only))) =
        (table.is_single_cell(), table.grid.iter().flatten().next())
    {
        return write_blocks(&only.blocks, writer);
    }
    let text_of = |slot: &CellSlot| match slot {
        CellSlot::Origin(cell) => writer.cell(|writer| write_blocks(&cell.blocks, writer)),
        CellSlot::Covered { .. } => String::new(),
    };
    let rows: Vec<Vec<_>> =
        table.grid.iter().map(|row| row.iter().map(text_of).collect()).collect();
    writer.table(&rows);
}

fn write_inlines(inlines: &[Inline], writer: &mut Writer) {
    for inline in inlines {
        match inline {
            Inline::Text { text, style } if style.strike => {
                writer.span(Span::Struck, |it| it.text(text))
            }
            Inline::Text { text, style } if style.code => {
                writer.span(Span::Code, |it| it.text(text))
            }
            Inline::Text { text, .. } => writer.text(text),
            Inline::Link {
                content,
                target: LinkTarget::External(url) | LinkTarget::Relative(url),
            } => {
                writer.span(Span::Link(url.replace(' ', "%20")), |writer| {
                    write_inlines(content, writer)
                });
            }
            Inline::Link { content, .. } => write_inlines(content, writer),
            // A picture may hold text, so even one with no description is shown to be there.
            Inline::Image { alt, .. } if alt.trim().is_empty() => writer.text(" [image] "),
            Inline::Image { alt, .. } => writer.image(alt, None),
            Inline::NoteRef(id) => writer.text(&format!("[^{id}]")),
            Inline::LineBreak => writer.line_break(),
            Inline::Math(tex) => writer.math(tex),
            Inline::Checkbox(is_checked) => writer.checkbox(*is_checked),
            Inline::Anchor(_) => {}
        }
    }
}
