//! Keeps a table's rows whole, whether it was drawn by columns or has cells of several lines.

use super::cells::Cell;
use super::glyphs::{Drawing, Rules};
use super::lines::Line;
use std::collections::BTreeMap;

/// More lines than this, one under another, are a column of the page and not a cell.
const MAX_CELL_LINES: usize = 10;
const MAX_CANDIDATES: usize = 64;

/// A line of prose, which has one cell, or a table's row. An empty column has an empty cell.
pub(super) type Row = Vec<Cell>;

pub(super) fn find(lines: Vec<Line>, drawing: &Drawing) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut lines = lines.into_iter().peekable();
    while let Some(Line { frame, cells }) = lines.next() {
        let mut group = vec![cells];
        while let Some(line) = lines.next_if(|line| line.frame == frame) {
            group.push(line.cells);
        }
        let rules = Rules::new(&drawing.rules, frame);
        rows.extend(join_wrapped_cells(join_columns(group), &rules));
    }
    for table in rows.chunk_by_mut(|a, b| a.len() > 1 && b.len() > 1) {
        fill_empty_columns(table);
    }
    join_broken_words(&mut rows);
    rows
}

fn is_numeric(text: &str) -> bool {
    let digits = text.chars().filter(|c| c.is_numeric()).count();
    let letters = text.chars().filter(|c| c.is_alphabetic()).count();
    letters == 0 || digits > 2 * letters
}

fn is_short(row: &Row) -> bool {
    row.iter().all(|cell| cell.text.len() < 40 && cell.text.split(' ').count() <= 4)
}

/// Moves the lines of a column that was drawn by itself into the rows that they are level with.
fn join_columns(mut lines: Vec<Row>) -> Vec<Row> {
    let mut by_baseline = BTreeMap::<i32, Vec<usize>>::new();
    let mut start = 0;
    while start < lines.len() {
        let neighbour = |line: &Row| {
            let Cell { baseline, size, left, .. } = line[0];
            let right = line[line.len() - 1].right;
            let is_beside = |&index: &usize| {
                let other = &lines[index];
                (other[0].baseline - baseline).abs() < 0.3 * size
                    && other.iter().all(|cell| cell.right <= left || cell.left >= right)
                    && (line.len() == 1 || is_short(other))
            };
            let nearby = by_baseline.range((baseline - size) as i32..=(baseline + size) as i32);
            let nearby = nearby.flat_map(|(_, indices)| indices.iter().copied());
            nearby.take(MAX_CANDIDATES).filter(is_beside).max()
        };
        let mut targets = Vec::new();
        for line in lines[start..].iter().take_while(|line| is_short(line)) {
            match neighbour(line) {
                Some(target) if targets.last() != Some(&target) => targets.push(target),
                _ => break,
            }
        }
        let column = &lines[start..start + targets.len()];
        let numbers = column.iter().filter(|line| is_numeric(&line[0].text)).count();
        // An index is set in columns too, but its lines mix words and numbers.
        let words = column.iter().filter(|line| !line[0].text.contains(char::is_numeric)).count();
        let labels = targets.iter().filter(|&&target| is_short(&lines[target])).count();
        let is_of_numbers = numbers >= 2 && numbers * 2 >= column.len();
        let is_of_words = column.len() >= 5 && words.min(labels) * 10 >= column.len() * 8;
        if is_of_numbers || is_of_words {
            for (offset, &target) in targets.iter().enumerate() {
                let cells = std::mem::take(&mut lines[start + offset]);
                lines[target].extend(cells);
                lines[target].sort_by(|a, b| a.left.total_cmp(&b.left));
            }
            start += targets.len();
            continue;
        }
        for _ in 0..targets.len().max(1) {
            by_baseline.entry(lines[start][0].baseline as i32).or_default().push(start);
            start += 1;
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

/// Pieces of text that were drawn one after another, each under the last.
struct Stack(Vec<Cell>);

impl Stack {
    fn last(&self) -> &Cell {
        &self.0[self.0.len() - 1]
    }

    fn right(&self) -> f32 {
        self.0.iter().map(|cell| cell.right).fold(f32::MIN, f32::max)
    }

    /// Whether `cell` is the next line of this stack, with no border between.
    fn continues_with(&self, cell: &Cell, rules: &Rules) -> bool {
        let last = self.last();
        let (left, right) = (last.left.max(cell.left), last.right.min(cell.right));
        let (bottom, top) = (cell.baseline + 0.6 * cell.size, last.baseline);
        (0.6..1.6).contains(&((last.baseline - cell.baseline) / cell.size))
            && (last.size - cell.size).abs() < 0.15 * cell.size
            && left < right
            && !(is_numeric(&last.text) && is_numeric(&cell.text))
            && !rules.horizontal(bottom, top).any(|rule| rule.from < left && rule.to > right)
    }

    fn into_cell(self) -> Option<Cell> {
        self.0.into_iter().reduce(|mut cell, next| {
            if !join_at_hyphen(&mut cell.text, &next.text, "") {
                cell.text.push(' ');
            }
            cell.text += &next.text;
            Cell { left: cell.left.min(next.left), right: cell.right.max(next.right), ..cell }
        })
    }
}

/// Follows the drawing down each cell and across to the next, and makes one row of them.
fn join_wrapped_cells(lines: Vec<Row>, rules: &Rules) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut stacks: Vec<Stack> = Vec::new();
    for line in lines {
        let first = &line[0];
        let left_bound = stacks.iter().rev().nth(1).map_or(f32::MIN, |stack| stack.last().right);
        let continues = stacks
            .last()
            .is_some_and(|stack| stack.continues_with(first, rules) && first.left >= left_bound);
        let is_beside = stacks.last().is_some_and(|stack| {
            let top = stacks.iter().map(|it| it.0[0].baseline).fold(f32::MIN, f32::max);
            let bottom = stacks.iter().map(|it| it.last().baseline).fold(f32::MAX, f32::min);
            let reach = bottom - 0.8 * first.size..top + 3.0 * first.size;
            stack.0.len() <= MAX_CELL_LINES
                && stacks.len() < MAX_CANDIDATES
                && first.left > stack.right()
                && reach.contains(&first.baseline)
        });
        if !continues && !is_beside {
            finish_row(std::mem::take(&mut stacks), rules, &mut rows);
        }
        let mut cells = line.into_iter();
        if let Some(stack) = stacks.last_mut().filter(|_| continues) {
            stack.0.extend(cells.next());
        }
        stacks.extend(cells.map(|cell| Stack(vec![cell])));
    }
    finish_row(stacks, rules, &mut rows);
    rows
}

fn finish_row(mut stacks: Vec<Stack>, rules: &Rules, rows: &mut Vec<Row>) {
    let as_lines = |cells: Vec<Cell>| cells.into_iter().map(|cell| vec![cell]);
    if stacks.len() <= 1 {
        rows.extend(stacks.into_iter().flat_map(|stack| as_lines(stack.0)));
        return;
    }
    // Lines above all the other cells are a paragraph or a heading before the row.
    let top = stacks[1..].iter().map(|stack| stack.0[0].baseline).fold(f32::MIN, f32::max);
    let is_above = |cell: &&Cell| cell.baseline > top + 0.8 * cell.size;
    let first = &stacks[0].0;
    let mut above = first.iter().take_while(is_above).count();
    // But the first cell may have begun there, if it stays in its column and reads on or is boxed in.
    let is_narrow = |cell: &Cell| cell.right < stacks[1].0[0].left;
    let is_boxed = above <= 4 && first.iter().all(is_narrow) && {
        let Cell { baseline, size, left, right, .. } = first[0];
        let mut borders = rules.horizontal(baseline + 0.6 * size, baseline + 1.8 * size);
        borders.any(|rule| rule.from < left && rule.to > right && rule.to < stacks[1].0[0].left)
    };
    let reads_on = |cell: &Cell| cell.text.starts_with(|c: char| c.is_lowercase() || c == '(');
    while above > 0
        && is_narrow(&first[above - 1])
        && (is_boxed || first.get(above).is_some_and(reads_on))
    {
        above -= 1;
    }
    rows.extend(as_lines(stacks[0].0.drain(..above).collect()));
    let is_column = |stack: &mut Stack| stack.0.len() > MAX_CELL_LINES;
    let mut after = stacks.pop_if(is_column).map_or(Vec::new(), |stack| stack.0);
    if let (Some(before), Some(first)) = (stacks.last(), after.first())
        && before.0.len() == 1
        && (before.last().baseline - first.baseline).abs() < 0.5 * first.size
    {
        stacks.push(Stack(vec![after.remove(0)]));
    }
    let row: Row = stacks.into_iter().filter_map(Stack::into_cell).collect();
    if !row.is_empty() {
        rows.push(row);
    }
    rows.extend(as_lines(after));
}

/// Lines short rows up with the fullest one, so that no value seems to be in another's column.
fn fill_empty_columns(table: &mut [Row]) {
    let Some(template) = table.iter().max_by_key(|row| row.len()).filter(|_| table.len() > 2)
    else {
        return;
    };
    let mut columns: Vec<_> = template.iter().map(|cell| (cell.left, cell.right)).collect();
    let count = columns.len();
    if count > MAX_CANDIDATES {
        return;
    }
    for row in table.iter().filter(|row| row.len() == count) {
        for (column, cell) in columns.iter_mut().zip(row) {
            *column = (column.0.min(cell.left), column.1.max(cell.right));
        }
    }
    for row in table.iter_mut().filter(|row| row.len() < count) {
        let place = |cell: &Cell| {
            let overlap =
                |&index: &usize| columns[index].1.min(cell.right) - columns[index].0.max(cell.left);
            (0..count)
                .find(|index| overlap(index) > 0.0)
                .or_else(|| (0..count).max_by(|a, b| overlap(a).total_cmp(&overlap(b))))
        };
        let places: Vec<_> = row.iter().filter_map(place).collect();
        if !places.is_sorted_by(|a, b| a < b) {
            continue;
        }
        for place in places.into_iter().zip(std::mem::take(row)) {
            let (index, cell) = place;
            row.resize(index, Cell { text: String::new(), ..cell });
            row.push(cell);
        }
    }
}

/// Moves the end of a word that a hyphen broke up to the line where it began.
fn join_broken_words(rows: &mut Vec<Row>) {
    let is_broken = |row: &Row| row.last().is_some_and(|cell| cell.text.ends_with(['-', '‐']));
    if !rows.iter().any(is_broken) {
        return;
    }
    let page: String = rows.iter().flatten().flat_map(|cell| [&cell.text, "\n"]).collect();
    // The rest of the page shows how it spells a word, if it is short enough to search each time.
    let page = if page.len() < 32 << 10 { &*page } else { "" };
    for index in 1..rows.len() {
        let (before, after) = rows.split_at_mut(index);
        let (Some(last), [next]) = (before[index - 1].last_mut(), &mut after[0][..]) else {
            continue;
        };
        let is_next_line = (0.5..2.6).contains(&((last.baseline - next.baseline) / next.size));
        if is_next_line
            && next.left < last.right
            && join_at_hyphen(&mut last.text, &next.text, page)
        {
            let (word, rest) = next.text.split_once(' ').unwrap_or((&next.text, ""));
            last.text += word;
            next.text = rest.to_owned();
        }
    }
    rows.retain(|row| row.iter().any(|cell| !cell.text.is_empty()));
}

/// Whether `next` goes on with the word that `line` ends in. If so, removes the hyphen between
/// them, unless it belongs to the word.
fn join_at_hyphen(line: &mut String, next: &str, page: &str) -> bool {
    const CONJUNCTIONS: &[&str] = &["and", "or", "to", "und", "oder", "bzw", "en", "og", "och"];
    // Words that nearly always keep their hyphen, at the start or at the end of a compound.
    const FIRST_PARTS: &[&str] = &[
        "well", "self", "non", "half", "cross", "high", "low", "long", "short", "full", "two",
        "three", "third", "real", "large", "small", "anti", "semi",
    ];
    const LAST_PARTS: &[&str] =
        &["based", "known", "term", "related", "specific", "level", "year", "scale", "free"];
    let Some(stem) = line.strip_suffix(['-', '‐']) else { return false };
    let head = stem.rsplit(' ').next().unwrap_or_default().trim_start_matches(['(', '"', '“']);
    let word = next.split(' ').next().unwrap_or_default();
    let tail = word.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    if !head.ends_with(char::is_alphanumeric) || tail.is_empty() || CONJUNCTIONS.contains(&word) {
        return false;
    }
    let is_plain = head.chars().all(char::is_alphabetic)
        && head.chars().skip(1).all(char::is_lowercase)
        && head.chars().count() > 1
        && tail.chars().all(char::is_lowercase);
    let is_compound = || {
        FIRST_PARTS.contains(&&*head.to_lowercase())
            || LAST_PARTS.contains(&tail)
            || word[tail.len()..].starts_with('-')
            || page.contains(&format!("{head}-{tail}"))
    };
    let is_suffix = ["er", "est", "ly", "ing", "ity", "ties"].contains(&tail);
    if is_plain && (is_suffix || !is_compound()) {
        line.pop();
    }
    true
}
