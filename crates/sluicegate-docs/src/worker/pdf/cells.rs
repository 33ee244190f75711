//! Turns the glyphs of one line into text, split wherever a wide gap or a border divides it.

use super::glyphs::{Drawing, Glyph, Rules};
use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT};
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

// Gaps, as multiples of the font size.
const WORD_GAP: f32 = 0.13;
const CELL_GAP: f32 = 1.3;
/// Columns of numbers stand closer, but still further apart than a space.
const NUMBER_GAP: f32 = 0.45;
const MAX_LETTER_SPACING: f32 = 0.4;

/// A whole line of prose, or one cell of a table's row.
#[derive(Clone)]
pub(super) struct Cell {
    pub(super) text: String,
    pub(super) left: f32,
    pub(super) right: f32,
    pub(super) baseline: f32,
    pub(super) size: f32,
    pub(super) is_right_to_left: bool,
}

/// A glyph that shows something, and whether a space goes before it.
#[derive(Clone, Copy)]
struct Letter {
    glyph: Glyph,
    follows_space: bool,
    /// An accent that was drawn over it as a glyph of its own.
    accent: Option<char>,
}

pub(super) fn split(glyphs: Vec<Glyph>, drawing: &Drawing, rules: &Rules) -> Vec<Cell> {
    let mut letters = letters(&in_visual_order(glyphs));
    let spacing = letter_spacing(&letters);
    let digits = letters.iter().filter(|letter| letter.glyph.first.is_ascii_digit()).count();
    let is_of_numbers = digits * 5 > letters.len() * 2;
    let mut cells = Vec::new();
    let mut start = 0;
    let Some(mut last) = letters.first().map(|letter| letter.glyph) else { return cells };
    for index in 1..letters.len() {
        let Letter { glyph, follows_space, .. } = letters[index];
        if glyph.width == 0.0 && last.width > 0.0 && (glyph.x - last.x).abs() < 1.5 * last.size {
            continue;
        }
        let size = last.size.max(glyph.size).min(1.5 * last.size.min(glyph.size));
        let gap = (glyph.x - last.right()) / size;
        let numbers_collide =
            gap < -0.15 && last.first.is_ascii_digit() && glyph.first.is_ascii_digit();
        let is_space = gap > WORD_GAP + spacing
            || (follows_space && gap > -0.1)
            || (numbers_collide && glyph.size == last.size);
        let is_between_numbers = is_of_numbers
            && gap > NUMBER_GAP + if follows_space { 0.2 } else { 0.0 }
            && (last.first.is_ascii_digit() || ")%*".contains(last.first))
            && (glyph.first.is_ascii_digit() || "($€£-−+".contains(glyph.first));
        letters[index].follows_space = is_space;
        let is_overprinted = glyph.x < last.x - 0.8 * size;
        if gap > CELL_GAP
            || is_between_numbers
            || is_overprinted
            || (glyph.is_placed && !is_space && are_two_decimals(&letters, index))
            || (is_space && rules.separate(&last, &glyph))
        {
            cells.push(cell(&letters[start..index], drawing, rules));
            start = index;
        }
        last = glyph;
    }
    cells.push(cell(&letters[start..], drawing, rules));
    cells
}

/// Whether two decimal numbers that were each placed whole meet here, as a chart's labels may.
fn are_two_decimals(letters: &[Letter], index: usize) -> bool {
    const MAX_LENGTH: usize = 24;
    let is_decimal = |number: &[Letter]| {
        let text: String = number.iter().map(|letter| letter.glyph.first).collect();
        let is_digits = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_digit());
        text.split_once('.').is_some_and(|(whole, rest)| is_digits(whole) && is_digits(rest))
    };
    if !letters[index - 1..=index].iter().all(|letter| letter.glyph.first.is_ascii_digit()) {
        return false;
    }
    let is_placed = |letter: &Letter| letter.glyph.is_placed;
    let before = &letters[index.saturating_sub(MAX_LENGTH)..index];
    let Some(start) = before.iter().rposition(is_placed) else { return false };
    let rest = letters[index + 1..].iter().take(MAX_LENGTH).take_while(|it| !is_placed(it)).count();
    is_decimal(&before[start..]) && is_decimal(&letters[index..=index + rest])
}

/// Sorts pieces that were drawn out of turn, unless that would shuffle two texts that overlap.
fn in_visual_order(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    if glyphs.is_sorted_by(|a, b| a.x <= b.x) {
        return glyphs;
    }
    let is_same_piece = |a: &Glyph, b: &Glyph| {
        let is_stacked = (a.width == 0.0 || b.width == 0.0 || accent(a).or(accent(b)).is_some())
            && (b.x - a.x).abs() < a.size;
        let follows = b.x >= a.x && b.x - a.right() < 0.1 * a.size;
        let is_blank = |glyph: &Glyph| glyph.is_space() || glyph.first == '_';
        !is_blank(a) && !is_blank(b) && (is_stacked || follows)
    };
    let mut pieces: Vec<_> = glyphs.chunk_by(is_same_piece).collect();
    pieces.sort_by(|a, b| a[0].x.total_cmp(&b[0].x));
    let right = |piece: &[Glyph]| piece.iter().map(Glyph::right).fold(f32::MIN, f32::max);
    // A space or a blank to write on that lies under a word is not part of the text.
    let mut covered_to = f32::MIN;
    let mut has_overlap = false;
    let mut level = f32::NAN;
    pieces.retain(|piece| {
        let first = &piece[0];
        if first.is_space() || first.first == '_' {
            return first.x + first.width / 2.0 > covered_to;
        }
        has_overlap |=
            covered_to - first.x > 0.6 * first.size && (first.y - level).abs() < 0.3 * first.size;
        (covered_to, level) = (covered_to.max(right(piece)), first.y);
        true
    });
    if has_overlap { glyphs } else { pieces.concat() }
}

/// The combining form of an accent that TeX and others draw by itself.
fn accent(glyph: &Glyph) -> Option<char> {
    Some(match glyph.first {
        '`' => '\u{300}',
        '´' => '\u{301}',
        'ˆ' => '\u{302}',
        '˜' => '\u{303}',
        '¯' => '\u{304}',
        '˘' => '\u{306}',
        '˙' => '\u{307}',
        '¨' => '\u{308}',
        '˚' => '\u{30a}',
        '˝' => '\u{30b}',
        'ˇ' => '\u{30c}',
        '¸' => '\u{327}',
        _ => return None,
    })
}

fn letters(glyphs: &[Glyph]) -> Vec<Letter> {
    let mut letters: Vec<Letter> = Vec::with_capacity(glyphs.len());
    let mut follows_space = false;
    let is_over = |mark: &Glyph, base: &Glyph| {
        base.first.is_alphabetic() && (base.x..base.right()).contains(&(mark.x + mark.width / 2.0))
    };
    for &glyph in glyphs {
        if glyph.is_space() {
            follows_space = true;
            continue;
        }
        match letters.last_mut() {
            // TeX draws the stroke of a sign such as ≠ before the sign.
            Some(last) if last.glyph.first == '\u{338}' => {
                (last.accent, last.glyph) = (Some(last.glyph.first), glyph);
            }
            Some(last) if accent(&glyph).is_some() && is_over(&glyph, &last.glyph) => {
                last.accent = accent(&glyph);
            }
            Some(last) if accent(&last.glyph).is_some() && is_over(&last.glyph, &glyph) => {
                (last.accent, last.glyph) = (accent(&last.glyph), glyph);
            }
            _ => letters.push(Letter { glyph, follows_space, accent: None }),
        }
        follows_space = false;
    }
    letters
}

/// The usual gap between the letters of a word, which is wide in some headings.
fn letter_spacing(letters: &[Letter]) -> f32 {
    let is_in_word = |pair: &&[Letter]| {
        !pair[1].follows_space && pair.iter().all(|letter| letter.glyph.first.is_alphabetic())
    };
    let gap = |pair: &[Letter]| (pair[1].glyph.x - pair[0].glyph.right()) / pair[0].glyph.size;
    let mut gaps: Vec<_> = letters.windows(2).filter(is_in_word).take(32).map(gap).collect();
    if gaps.len() < 3 {
        return 0.0;
    }
    let quarter = gaps.len() / 4;
    let (_, &mut usual, _) = gaps.select_nth_unstable_by(quarter, f32::total_cmp);
    // If some letters touch and no gap is wider than the usual one, that one is the space.
    let is_space = gaps.iter().any(|gap| gap.abs() < usual / 8.0)
        && gaps.iter().all(|&gap| gap < usual + WORD_GAP)
        && !letters.iter().any(|letter| letter.follows_space);
    if (0.0..MAX_LETTER_SPACING).contains(&usual) && !is_space { usual } else { 0.0 }
}

fn cell(letters: &[Letter], drawing: &Drawing, rules: &Rules) -> Cell {
    let largest = letters.iter().map(|letter| letter.glyph.size).fold(0.0, f32::max);
    let is_large = |letter: &&Letter| letter.glyph.size >= 0.9 * largest;
    let mut base = letters.iter().find(is_large).unwrap_or(&letters[0]).glyph;
    let (left, right) = (letters[0].glyph.x, letters[letters.len() - 1].glyph.right());
    let strokes = strokes_through(&base, left, right, rules);
    let is_right_to_left = letters.iter().any(|letter| is_right_to_left(letter.glyph.first));
    let reordered;
    let letters = if is_right_to_left {
        reordered = in_logical_order(letters);
        &reordered
    } else {
        letters
    };

    let mut text = String::with_capacity(letters.len() * 5 / 4);
    let (mut script, mut is_struck) = (None, false);
    for (index, letter) in letters.iter().enumerate() {
        let glyph = &letter.glyph;
        let next_script = script_of(letter, &base, script);
        let middle = glyph.x + glyph.width / 2.0;
        let next_is_struck = next_script.is_none()
            && strokes.iter().any(|(from, to)| (*from..*to).contains(&middle));
        if script.is_some() && script != next_script {
            text.push(END_SCRIPT);
        }
        if is_struck && !next_is_struck {
            text += "~~";
        }
        if letter.follows_space && index > 0 {
            text.push(' ');
        }
        if next_is_struck && !is_struck {
            text += "~~";
        }
        match next_script {
            Some(marker) if script != next_script => text.push(marker),
            None if glyph.width > 0.0 && glyph.first.is_alphanumeric() => base = *glyph,
            _ => {}
        }
        (script, is_struck) = (next_script, next_is_struck);
        push_letter(letter, drawing, &mut text);
    }
    text.extend(script.map(|_| END_SCRIPT));
    if is_struck {
        text += "~~";
    }
    if is_right_to_left {
        text = with_brackets_opening_first(text);
    }
    Cell { text, left, right, baseline: base.y, size: base.size, is_right_to_left }
}

fn push_letter(letter: &Letter, drawing: &Drawing, text: &mut String) {
    match (letter.glyph.first, drawing.text_of(&letter.glyph)) {
        ('ı', _) if letter.accent.is_some() => text.push('i'),
        // The shapes that Arabic and Hebrew letters take within a word.
        ('\u{fb1d}'..='\u{fdcf}' | '\u{fdf0}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}', shaped) => {
            text.extend(shaped.nfkc());
        }
        (first, "") => text.push(first),
        (_, characters) => *text += characters,
    }
    if let Some(accent) = letter.accent {
        text.push(accent);
    }
}

/// Whether a letter is raised or lowered, given the last one that was not.
fn script_of(letter: &Letter, base: &Glyph, previous: Option<char>) -> Option<char> {
    let glyph = &letter.glyph;
    let rise = (glyph.y - base.y) / base.size;
    let (raised, lowered) = if glyph.width == 0.0 {
        return previous;
    } else if glyph.size < 0.9 * base.size {
        (0.15, -0.07)
    } else if !letter.follows_space
        && glyph.first.is_ascii_alphanumeric()
        && base.first.is_alphanumeric()
    {
        (0.25, -0.25)
    } else {
        return None;
    };
    if rise > raised { Some(SUPERSCRIPT) } else { (rise < lowered).then_some(SUBSCRIPT) }
}

/// The stretches of a cell that are struck through. A longer line is part of a chart or a grid.
fn strokes_through(base: &Glyph, left: f32, right: f32, rules: &Rules) -> Vec<(f32, f32)> {
    let slack = 0.7 * base.size;
    rules
        .horizontal(base.y + 0.18 * base.size, base.y + 0.42 * base.size)
        .filter(|rule| {
            rule.from > left - slack
                && rule.to < right + slack
                && rule.to - rule.from > 0.9 * base.size
        })
        .map(|rule| (rule.from, rule.to))
        .collect()
}

fn is_right_to_left(c: char) -> bool {
    c >= '\u{590}' && matches!(bidi_class(c), BidiClass::R | BidiClass::AL)
}

/// Reorders whole glyphs, so the letters within a ligature keep their order.
fn in_logical_order(letters: &[Letter]) -> Vec<Letter> {
    let mut items = Vec::new();
    for (index, letter) in letters.iter().enumerate() {
        if letter.follows_space && index > 0 {
            items.push(None);
        }
        items.push(Some(letter));
    }
    // In drawn order a mark comes before its letter, so it must count as one itself.
    let stand_in = |item: &Option<&Letter>| match item.map_or(' ', |letter| letter.glyph.first) {
        c if is_right_to_left(c) || (c >= '\u{590}' && bidi_class(c) == BidiClass::NSM) => 'א',
        c => c,
    };
    let visual: String = items.iter().map(stand_in).collect();
    let count = |test: fn(char) -> bool| visual.chars().filter(|&c| test(c)).count();
    let is_mostly_rtl = count(is_right_to_left) * 2 >= count(char::is_alphabetic);
    let level = if is_mostly_rtl { Level::rtl() } else { Level::ltr() };
    let levels =
        ParagraphBidiInfo::new(&visual, Some(level)).reordered_levels_per_char(0..visual.len());
    let mut logical = Vec::new();
    let mut follows_space = false;
    for index in ParagraphBidiInfo::reorder_visual(&levels) {
        if let Some(letter) = items[index] {
            logical.push(Letter { follows_space, ..*letter });
        }
        follows_space = items[index].is_none();
    }
    logical
}

/// In right-to-left text some programs record the bracket that is seen, and some the one meant.
fn with_brackets_opening_first(text: String) -> String {
    if text.find(')') >= text.find('(') || !text.contains(')') {
        return text;
    }
    let mirror = |c| match c {
        '(' => ')',
        ')' => '(',
        _ => c,
    };
    text.chars().map(mirror).collect()
}
