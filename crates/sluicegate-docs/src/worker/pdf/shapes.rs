//! Picks out the paths that bear on the text: rules, checkboxes and ticks.

use pdfrum::{Point, Rect};
use std::ops::Range;

/// The sides that a checkbox may have, in points.
const BOX_SIDES: Range<f64> = 5.0..26.0;
const MAX_RULE_THICKNESS: f64 = 2.5;
/// A map or a chart has more small shapes than this, and a form has fewer.
const MAX_SMALL_SHAPES: usize = 1_000;

#[derive(Default)]
pub(super) struct Shapes {
    /// The points of the path being built, on the page, and where each subpath starts among them.
    points: Vec<Point>,
    starts: Vec<usize>,
    has_curve: bool,
    rules: Vec<Rect>,
    boxes: Vec<Rect>,
    marks: Vec<Rect>,
}

impl Shapes {
    pub(super) fn move_to(&mut self, point: Point) {
        self.starts.push(self.points.len());
        self.points.push(point);
    }

    pub(super) fn line_to(&mut self, point: Point) {
        self.points.push(point);
    }

    pub(super) fn curve_to(&mut self, point: Point) {
        self.has_curve = true;
        self.points.push(point);
    }

    pub(super) fn close(&mut self) {
        if let Some(&start) = self.starts.last() {
            self.points.push(self.points[start]);
        }
    }

    pub(super) fn discard(&mut self) {
        self.points.clear();
        self.starts.clear();
        self.has_curve = false;
    }

    pub(super) fn paint(&mut self, is_stroked: bool) {
        self.starts.push(self.points.len());
        for range in self.starts.windows(2) {
            let points = &self.points[range[0]..range[1]];
            let first = Rect::from_points(points[0], points[0]);
            let bounds = points.iter().fold(first, |bounds, &point| bounds.union_pt(point));
            let sides = || points.windows(2).map(|ends| Rect::from_points(ends[0], ends[1]));
            let (short, long) = (bounds.size().min_side(), bounds.size().max_side());
            if self.has_curve || sides().any(|side| side.size().min_side() > 0.3) {
                // Three points make a tick, and two make half of a cross. A filled one has more.
                let is_mark = if is_stroked { !self.has_curve } else { points.len() > 5 };
                if is_mark && short > 2.5 && long < BOX_SIDES.end {
                    self.marks.push(bounds);
                }
            } else if BOX_SIDES.contains(&short) && long < 1.2 * short && points.len() > 3 {
                self.boxes.push(bounds);
            } else if short <= MAX_RULE_THICKNESS && long > 3.0 {
                self.rules.push(bounds);
            } else if is_stroked {
                self.rules.extend(sides().filter(|side| side.size().max_side() > 3.0));
            }
        }
        self.discard();
    }

    /// The rules and the checkboxes. Empty boxes count only on a page that has a ticked one.
    pub(super) fn finish(mut self) -> (Vec<Rect>, Vec<(Rect, bool)>) {
        if self.marks.is_empty() || self.boxes.len().max(self.marks.len()) > MAX_SMALL_SHAPES {
            return (self.rules, Vec::new());
        }
        self.boxes.dedup_by(|a, b| b.contains(a.center()));
        let is_ticked = |square: Rect| {
            let sizes = 0.4 * square.width()..1.6 * square.width();
            let fits =
                |mark: &Rect| square.contains(mark.center()) && sizes.contains(&mark.width());
            self.marks.iter().any(fits)
        };
        let mut boxes: Vec<_> =
            self.boxes.iter().map(|&square| (square, is_ticked(square))).collect();
        if !boxes.iter().any(|(_, is_ticked)| *is_ticked) {
            boxes.clear();
        }
        (self.rules, boxes)
    }
}
