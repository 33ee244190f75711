//! Groups glyphs into lines, in the order in which they were drawn.

use super::cells::{self, Cell};
use super::glyphs::{Drawing, Frame, Glyph, Rules};
use std::collections::BTreeMap;

/// How many earlier lines or glyphs in one place are compared, which keeps the work linear.
const MAX_CANDIDATES: usize = 64;

/// The cells on one baseline, from left to right. There is at least one.
pub(super) struct Line {
    pub(super) frame: Frame,
    pub(super) cells: Vec<Cell>,
}

/// The lines of each direction in turn, the commonest direction first.
pub(super) fn find(drawing: &Drawing) -> Vec<Line> {
    let mut by_frame = BTreeMap::<Frame, Vec<Glyph>>::new();
    for glyphs in drawing.glyphs.chunk_by(|a, b| a.frame == b.frame) {
        by_frame.entry(glyphs[0].frame).or_default().extend_from_slice(glyphs);
    }
    let mut by_frame = Vec::from_iter(by_frame);
    by_frame.sort_by_key(|(_, glyphs)| std::cmp::Reverse(glyphs.len()));
    let mut lines = Vec::new();
    for (frame, mut glyphs) in by_frame {
        remove_overprinting(&mut glyphs);
        let rules = Rules::new(&drawing.rules, frame);
        let mut runs = join_fragments(split_into_runs(&glyphs), &rules);
        if frame == Frame::default() {
            add_checkboxes(&mut runs, drawing);
        }
        let cells = runs.into_iter().map(|run| cells::split(run.glyphs, drawing, &rules));
        lines.extend(cells.filter(|cells| !cells.is_empty()).map(|cells| Line { frame, cells }));
    }
    lines
}

/// Drops the copies that make text bold or shadowed.
fn remove_overprinting(glyphs: &mut Vec<Glyph>) {
    // Sorting brings each glyph next to the others of its character at about its height.
    const BAND: f32 = 4.0;
    let mut is_copy = vec![false; glyphs.len()];
    let mut is_exact = vec![false; glyphs.len()];
    // Whether a copy was drawn right after its original, as when each letter is struck twice.
    let mut is_immediate = vec![false; glyphs.len()];
    // A copy may hold only some of the glyphs, so the one in the longer stretch of text stays.
    let stretches = glyphs.chunk_by(|a, b| a.y == b.y && a.x < b.x);
    let lengths: Vec<_> =
        stretches.flat_map(|it| std::iter::repeat_n(it.len(), it.len())).collect();
    let mut order = Vec::with_capacity(glyphs.len());
    for (index, glyph) in glyphs.iter().enumerate().filter(|(_, it)| it.width > 0.0) {
        let band = |offset: f32| ((glyph.y + offset) / BAND) as i32;
        order.push((key(glyph, band(0.0)), index as u32));
        if band(BAND / 4.0) != band(0.0) {
            order.push((key(glyph, band(BAND / 4.0)), index as u32));
        }
    }
    order.sort_unstable_by_key(|&(key, _)| key);
    for (position, &(key, a)) in order.iter().enumerate() {
        for &(other_key, b) in order[position + 1..].iter().take(MAX_CANDIDATES) {
            let (glyph, other) = (&glyphs[a as usize], &glyphs[b as usize]);
            let (dx, dy) = ((other.x - glyph.x).abs(), (other.y - glyph.y).abs());
            if other_key >> 24 != key >> 24 || dx > 0.3 * glyph.width.min(glyph.size / 2.0) {
                break;
            }
            if dy < 0.15 * glyph.size && (other.size - glyph.size).abs() < 0.1 * glyph.size {
                let (earlier, later) = (a.min(b) as usize, a.max(b) as usize);
                let copy = if lengths[earlier] < lengths[later] { earlier } else { later };
                is_copy[copy] = true;
                is_exact[copy] |= dx + dy < 0.01;
                is_immediate[copy] |= later - earlier <= 4;
            }
        }
    }
    // Where one word is printed over another, they may share a letter, which both need.
    let mut start = 0;
    let is_same_word = |a: &Glyph, b: &Glyph| {
        !a.is_space() && !b.is_space() && a.y == b.y && (b.x - a.right()).abs() < 0.15 * a.size
    };
    for word in glyphs.chunk_by(is_same_word) {
        let range = start..start + word.len();
        start = range.end;
        let is_shifted = |index: usize| is_copy[index] && !is_exact[index];
        let begins_as_copy = word.len() > 2 && range.clone().take(2).all(is_shifted);
        let is_struck_twice = range.clone().any(|index| is_shifted(index) && is_immediate[index]);
        if is_copy[range.clone()].contains(&false) && !begins_as_copy && !is_struck_twice {
            is_copy[range].fill(false);
        }
    }
    let mut is_copy = is_copy.into_iter();
    glyphs.retain(|_| is_copy.next() == Some(false));
}

/// Orders glyphs by character, then by band, then from left to right in the low 24 bits.
fn key(glyph: &Glyph, band: i32) -> u64 {
    let x = ((glyph.x * 64.0) as i64 + (1 << 23)).clamp(0, (1 << 24) - 1) as u64;
    u64::from(glyph.first) << 40 | u64::from(band as u16) << 24 | x
}

/// Glyphs that share a baseline, with their raised and lowered neighbours.
struct Run {
    glyphs: Vec<Glyph>,
    /// A glyph of the ordinary size, on the baseline.
    base: Glyph,
    left: f32,
    right: f32,
}

impl Run {
    fn new(glyph: Glyph) -> Self {
        Self { glyphs: vec![glyph], base: glyph, left: glyph.x, right: glyph.right() }
    }

    fn push(&mut self, glyph: Glyph) {
        self.glyphs.push(glyph);
        if !glyph.is_space() {
            (self.left, self.right) = (self.left.min(glyph.x), self.right.max(glyph.right()));
        }
    }

    /// Whether the glyph that was drawn next belongs on this line.
    fn continues_with(&self, glyph: &Glyph) -> bool {
        let (small, large) = (glyph.size.min(self.base.size), glyph.size.max(self.base.size));
        let rise = (glyph.y - self.base.y).abs();
        let gap = self.glyphs.last().map_or(0.0, |last| glyph.x - last.right());
        let is_adjacent = (-1.5 * large..0.8 * large).contains(&gap);
        rise < 0.35 * small || (is_adjacent && rise < 0.6 * large.min(1.9 * small))
    }

    /// Whether a run that was drawn later touches this one, or fills a hole in it.
    fn is_completed_by(&self, later: &Self, rules: &Rules) -> bool {
        let size = self.base.size.max(later.base.size);
        let rise = (later.base.y - self.base.y).abs();
        let gap = (later.left - self.right).max(self.left - later.right);
        if later.base.is_overlay && !self.base.is_overlay {
            return rise < 0.45 * size && gap < 12.0 * size;
        }
        let is_script = later.base.size < 0.85 * size && later.glyphs.len() < 8;
        let ratio = later.base.size / self.base.size;
        if rise > size * if is_script { 0.55 } else { 0.15 }
            || gap > size * if is_script { 0.25 } else { 0.45 }
            || !(0.45..1.5).contains(&ratio)
        {
            return false;
        }
        let count = later.glyphs.len();
        let samples = [0, count / 2, count - 1].map(|index| later.glyphs[index]);
        let covers = |sample: &Glyph| {
            let middle = sample.x + sample.width / 2.0;
            let is_under = |glyph: &Glyph| (glyph.x..glyph.right()).contains(&middle);
            let is_ink = |glyph: &&Glyph| !glyph.is_space() && glyph.first != '_';
            !sample.is_space() && self.glyphs.iter().take(1024).filter(is_ink).any(is_under)
        };
        let end = Glyph { x: self.right, width: 0.0, ..self.base };
        !samples.iter().any(covers) && !rules.separate(&end, &samples[0])
    }
}

fn split_into_runs(glyphs: &[Glyph]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for &glyph in glyphs {
        match runs.last_mut() {
            Some(run) if run.continues_with(&glyph) => {
                let is_new_cell = glyph.x - run.right > run.base.size;
                let is_level = (glyph.y - run.base.y).abs() < 0.2 * glyph.size;
                let is_base = glyph.size > 1.1 * run.base.size || is_level || is_new_cell;
                if is_base && !glyph.is_space() {
                    run.base = glyph;
                }
                run.push(glyph);
            }
            _ if glyph.is_space() => {}
            _ => runs.push(Run::new(glyph)),
        }
    }
    runs
}

/// Puts back into their lines the words that were drawn out of turn.
fn join_fragments(fragments: Vec<Run>, rules: &Rules) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut by_baseline = BTreeMap::<i32, Vec<usize>>::new();
    for fragment in fragments {
        let Glyph { y, size, .. } = fragment.base;
        let nearby = by_baseline.range((y - size) as i32..=(y + size) as i32);
        let distance = |run: &Run| (fragment.left - run.right).max(run.left - fragment.right);
        let home = nearby
            .flat_map(|(_, indices)| indices.iter().rev().copied())
            .take(MAX_CANDIDATES)
            .filter(|&index| runs[index].is_completed_by(&fragment, rules))
            .min_by(|&a, &b| distance(&runs[a]).total_cmp(&distance(&runs[b])));
        match home {
            Some(index) => {
                for glyph in fragment.glyphs {
                    runs[index].push(glyph);
                }
            }
            None => {
                by_baseline.entry(y as i32).or_default().push(runs.len());
                runs.push(fragment);
            }
        }
    }
    runs
}

/// Adds each drawn checkbox to the line of its label. One with no label is part of a picture.
fn add_checkboxes(runs: &mut [Run], drawing: &Drawing) {
    for &(square, is_ticked) in &drawing.checkboxes {
        let (left, right) = (square.x0 as f32, square.x1 as f32);
        let distance = |run: &Run| (left - run.right).max(run.left - right);
        let is_level = |run: &&mut Run| {
            (square.y0..square.y1).contains(&f64::from(run.base.y + run.base.size / 3.0))
        };
        let nearest =
            runs.iter_mut().filter(is_level).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        if let Some(run) = nearest.filter(|run| distance(run) < 12.0 * run.base.size)
            && !run.glyphs.iter().any(|glyph| !glyph.is_space() && square.contains(glyph.centre()))
        {
            let first = if is_ticked { '☒' } else { '☐' };
            run.push(Glyph { text: (0, 0), first, x: left, width: right - left, ..run.base });
        }
    }
}
