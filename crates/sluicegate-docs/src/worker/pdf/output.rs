//! Writes a page's lines in each format.

use super::cells::Cell;
use super::lines::Line;
use super::rows::Row;
use crate::normalize::normalize;
use crate::worker::writer::Writer;
use pdfrum::{Point, Rect};
use serde_json::json;

/// A block stays this short, so that one always fits the smallest budget.
const BLOCK_CHARACTERS: usize = 100;
const MAX_COLUMN: usize = 400;

/// A row's cells in the order in which they are read.
fn texts(row: &Row) -> Vec<String> {
    let mut texts: Vec<_> = row.iter().map(|cell| cell.text.clone()).collect();
    let has_letters = |cell: &&Cell| cell.text.contains(char::is_alphabetic);
    if row.iter().any(|cell| cell.is_right_to_left)
        && row.iter().filter(has_letters).all(|cell| cell.is_right_to_left)
    {
        texts.reverse();
    }
    texts
}

/// One line for each row, with tabs between its cells.
pub(super) fn text(rows: &[Row]) -> String {
    let mut text = String::new();
    for row in rows {
        text.extend([&texts(row).join("\t"), "\n"]);
    }
    text
}

/// Large type makes a heading, wide spacing a new paragraph, and rows of cells a table.
pub(super) fn markdown(rows: &[Row]) -> String {
    let mut sizes: Vec<_> =
        rows.iter().flatten().map(|cell| (cell.size, cell.text.len())).collect();
    sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut half = sizes.iter().map(|(_, length)| length).sum::<usize>() / 2;
    let body = sizes.iter().find(|(_, length)| {
        half = half.saturating_sub(*length);
        half == 0
    });
    let body_size = body.map_or(1.0, |(size, _)| *size);
    let is_same_block = |a: &Row, b: &Row| match (&a[..], &b[..]) {
        ([a], [b]) => {
            (0.0..1.6).contains(&((a.baseline - b.baseline) / b.size))
                && (a.size - b.size).abs() < 0.1 * a.size
        }
        _ => a.len() > 1 && b.len() > 1,
    };
    let mut writer = Writer::new(true);
    for block in rows.chunk_by(is_same_block) {
        let lines: Vec<_> = block.iter().map(texts).collect();
        let scale = block[0][0].size / body_size;
        let is_list = lines.iter().all(|cells| cells.len() == 2 && cells[0].chars().count() == 1);
        if block.len() > 1 && block[0].len() > 1 && !is_list {
            writer.table(&lines);
        } else if scale > 1.15 && block.len() <= 3 {
            let level = if scale > 1.6 { 1 } else { 2 + usize::from(scale < 1.3) };
            writer.heading(level, |writer| writer.text(&lines.concat().join(" ")));
        } else {
            writer.paragraph(|writer| {
                for cells in &lines {
                    writer.line(|writer| writer.text(&cells.join(" ")));
                }
            });
        }
    }
    writer.finish() + "\n"
}

/// One line of text for each baseline, with cells roughly where they stand on the page.
pub(super) fn layout(lines: Vec<Line>) -> String {
    let mut text = String::new();
    for group in lines.chunk_by(|a, b| a.frame == b.frame) {
        let mut cells: Vec<_> = group.iter().flat_map(|line| &line.cells).collect();
        cells.sort_by(|a, b| a.size.total_cmp(&b.size));
        let column_width = 0.5 * cells[cells.len() / 2].size;
        let margin = cells.iter().map(|cell| cell.left).fold(f32::MAX, f32::min);
        cells.sort_by(|a, b| b.baseline.total_cmp(&a.baseline));
        let mut rest = &mut cells[..];
        while let Some(&first) = rest.first() {
            let is_level =
                |cell: &&&Cell| first.baseline - cell.baseline < 0.5 * first.size.min(cell.size);
            let count = rest.iter().take_while(is_level).count().max(1);
            let row;
            (row, rest) = rest.split_at_mut(count);
            row.sort_by(|a, b| a.left.total_cmp(&b.left));
            let mut length = 0;
            for cell in row {
                let column = (((cell.left - margin) / column_width) as usize).min(MAX_COLUMN);
                let spaces = column.saturating_sub(length).max(if length == 0 { 0 } else { 2 });
                let content = normalize(&cell.text);
                text.extend([&*" ".repeat(spaces), &content]);
                length += spaces + content.chars().count();
            }
            text.push('\n');
        }
    }
    text
}

/// One line of JSON for each line or cell, in reading order.
pub(super) fn json(lines: &[Line], page: u32) -> String {
    let mut text = String::new();
    for line in lines {
        for cell in &line.cells {
            let corner = |x: f32, rise: f32| {
                line.frame.leave(Point::new(x.into(), (cell.baseline + rise * cell.size).into()))
            };
            let bounds = Rect::from_points(corner(cell.left, -0.2), corner(cell.right, 0.8));
            push_json_block(&mut text, page, bounds, &cell.text);
        }
    }
    text
}

/// A long text becomes several blocks with the same box, split between words where it can be.
pub(super) fn push_json_block(out: &mut String, page: u32, bounds: Rect, text: &str) {
    let bbox =
        [bounds.x0, bounds.y0, bounds.x1, bounds.y1].map(|edge| (edge * 10.0).round() / 10.0);
    let text = normalize(text);
    let mut rest = text.trim();
    while !rest.is_empty() {
        let end = match rest.char_indices().nth(BLOCK_CHARACTERS) {
            Some((limit, _)) => rest[..limit].rfind(' ').unwrap_or(limit),
            None => rest.len(),
        };
        *out += &format!("{}\n", json!({ "page": page, "bbox": bbox, "text": &rest[..end] }));
        rest = rest[end..].trim_start();
    }
}
