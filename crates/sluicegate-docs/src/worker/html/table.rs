//! Tells tables of data from tables that only lay a page out, and arranges their cells.

use super::dom::{Node, NodeExt};

const MAX_COLUMNS: usize = 1_000;

fn rows(table: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    table.children().flat_map(|section| section.children()).filter(|row| row.tag() == "tr")
}

fn cells(row: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    row.children().filter(|cell| matches!(cell.tag(), "td" | "th"))
}

pub(super) fn is_data(table: Node<'_>) -> bool {
    if table.tag() != "table" || matches!(table.attr("role"), Some("presentation" | "none")) {
        return false;
    }
    if rows(table).all(|row| cells(row).count() < 2) {
        return false;
    }
    let has_headers = rows(table).flat_map(cells).any(|cell| cell.tag() == "th");
    let is_single_row = rows(table).count() == 1;
    let holds_a_page = |cell: Node<'_>| {
        let mut paragraphs = 0;
        let mut bytes = 0;
        cell.descendants().any(|node| {
            paragraphs += usize::from(matches!(node.tag(), "p" | "br"));
            bytes += node.value().as_text().map_or(0, |text| text.trim().len());
            match node.tag() {
                "h1" | "h2" | "h3" | "table" => true,
                "pre" | "h4" | "ul" => is_single_row,
                _ => paragraphs > 2 && bytes > 1_000,
            }
        })
    };
    has_headers || !rows(table).flat_map(cells).any(holds_a_page)
}

/// The text of each cell in its own row and column. What a spanning cell covers is left empty.
pub(super) fn grid<'a>(
    table: Node<'a>,
    is_shown: impl Fn(Node<'a>) -> bool,
    mut text_of: impl FnMut(Node<'a>) -> String,
) -> Vec<Vec<String>> {
    // For each column, the first row that no cell above reaches into.
    let mut free_from: Vec<usize> = Vec::new();
    let mut grid = Vec::new();
    for (index, row) in rows(table).enumerate().filter(|(_, row)| is_shown(*row)) {
        let mut texts = Vec::new();
        let mut column = 0;
        for cell in cells(row).filter(|cell| is_shown(*cell)) {
            while free_from.get(column).is_some_and(|&free| free > index) {
                column += 1;
            }
            texts.resize(column, String::new());
            texts.push(text_of(cell));
            let span =
                |name| cell.attr(name).and_then(|it| it.trim().parse::<u16>().ok()).unwrap_or(1);
            let end = (column + usize::from(span("colspan"))).min(MAX_COLUMNS).max(column + 1);
            free_from.resize(free_from.len().max(end), 0);
            free_from[column..end].fill(index + usize::from(span("rowspan")));
            column = end;
        }
        grid.push(texts);
    }
    grid
}
