//! What a page draws: glyphs, and the few shapes that change how they read.

use pdfrum::{Point, Rect};

/// The direction of a line of text. Positions in it run along the line, and up from the line.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Frame {
    pub(super) degrees: i16,
    pub(super) is_mirrored: bool,
}

impl Frame {
    /// The frame for text that runs along `(x, y)`. A slight skew, as in a scan, counts as none.
    pub(super) fn new(x: f64, y: f64, is_mirrored: bool) -> Self {
        let exact = if y == 0.0 && x > 0.0 { 0.0 } else { y.atan2(x).to_degrees() };
        let square = (exact / 90.0).round() * 90.0;
        let degrees = if (exact - square).abs() < 4.0 { square } else { exact.round() };
        Self { degrees: (degrees as i16).rem_euclid(360), is_mirrored }
    }

    pub(super) fn is_square(self) -> bool {
        self.degrees % 90 == 0
    }

    fn sin_cos(self) -> (f64, f64) {
        if self.degrees == 0 { (0.0, 1.0) } else { f64::from(self.degrees).to_radians().sin_cos() }
    }

    /// Takes a point from the page into this frame.
    pub(super) fn enter(self, Point { x, y }: Point) -> Point {
        let (sin, cos) = self.sin_cos();
        let up = y * cos - x * sin;
        Point::new(x * cos + y * sin, if self.is_mirrored { -up } else { up })
    }

    /// Takes a point from this frame back to the page.
    pub(super) fn leave(self, Point { x, y }: Point) -> Point {
        let (sin, cos) = self.sin_cos();
        let up = if self.is_mirrored { -y } else { y };
        Point::new(x * cos - up * sin, x * sin + up * cos)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Glyph {
    /// Where its characters are in [`Drawing::text`]. A ligature has several.
    pub(super) text: (u32, u32),
    pub(super) first: char,
    pub(super) frame: Frame,
    /// Where it starts on its baseline, in its frame.
    pub(super) x: f32,
    pub(super) y: f32,
    pub(super) width: f32,
    pub(super) size: f32,
    pub(super) is_unmapped: bool,
    /// Whether it was stamped on the page afterwards, as a form's value or tick is.
    pub(super) is_overlay: bool,
    /// Whether it was placed by its own coordinates, and not by following another glyph.
    pub(super) is_placed: bool,
}

impl Glyph {
    pub(super) fn right(&self) -> f32 {
        self.x + self.width
    }

    pub(super) fn is_space(&self) -> bool {
        self.first.is_whitespace()
    }

    /// On the page.
    pub(super) fn centre(&self) -> Point {
        let (x, y) = (self.x + self.width / 2.0, self.y + self.size / 3.0);
        self.frame.leave(Point::new(x.into(), y.into()))
    }
}

#[derive(Default)]
pub(super) struct Drawing {
    /// In the order in which they were drawn, which is usually the order in which they are read.
    pub(super) glyphs: Vec<Glyph>,
    pub(super) text: String,
    /// Thin straight lines: table borders, and strokes through text.
    pub(super) rules: Vec<Rect>,
    /// Boxes of the size of a checkbox, and whether each is ticked.
    pub(super) checkboxes: Vec<(Rect, bool)>,
    pub(super) image_area: f64,
    /// How many glyphs leave no ink, as in the text that OCR lays over a scan.
    pub(super) invisible_glyphs: usize,
    pub(super) is_damaged: bool,
}

impl Drawing {
    pub(super) fn text_of(&self, glyph: &Glyph) -> &str {
        &self.text[glyph.text.0 as usize..glyph.text.1 as usize]
    }

    /// Stores a glyph's characters, and says where they are.
    pub(super) fn intern(&mut self, characters: &str) -> (u32, u32) {
        let start = self.text.len() as u32;
        self.text += characters;
        (start, self.text.len() as u32)
    }
}

/// A straight line in some frame: where it lies across its length, and where it starts and ends.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub(super) at: f32,
    pub(super) from: f32,
    pub(super) to: f32,
}

/// A page's rules as text in one frame meets them, each list sorted by position.
#[derive(Default)]
pub(super) struct Rules {
    horizontal: Vec<Rule>,
    vertical: Vec<Rule>,
}

impl Rules {
    /// A drawing may have thousands of lines in one place, and a table has few.
    const MAX_EXAMINED: usize = 512;

    pub(super) fn new(rules: &[Rect], frame: Frame) -> Self {
        let mut all = Self::default();
        for rule in rules.iter().filter(|_| frame.is_square()) {
            let corners = [Point::new(rule.x0, rule.y0), Point::new(rule.x1, rule.y1)];
            let rect = Rect::from_points(frame.enter(corners[0]), frame.enter(corners[1]));
            let (list, at, from, to) = if rect.width() > rect.height() {
                (&mut all.horizontal, rect.center().y, rect.x0, rect.x1)
            } else {
                (&mut all.vertical, rect.center().x, rect.y0, rect.y1)
            };
            list.push(Rule { at: at as f32, from: from as f32, to: to as f32 });
        }
        all.horizontal.sort_by(|a, b| a.at.total_cmp(&b.at));
        all.vertical.sort_by(|a, b| a.at.total_cmp(&b.at));
        all
    }

    fn between(rules: &[Rule], low: f32, high: f32) -> impl Iterator<Item = &Rule> {
        let first = rules.partition_point(|rule| rule.at < low);
        rules[first..].iter().take(Self::MAX_EXAMINED).take_while(move |rule| rule.at <= high)
    }

    pub(super) fn horizontal(&self, bottom: f32, top: f32) -> impl Iterator<Item = &Rule> {
        Self::between(&self.horizontal, bottom, top)
    }

    /// Whether a border stands between two neighbours on a line.
    pub(super) fn separate(&self, left: &Glyph, right: &Glyph) -> bool {
        let slack = 0.05 * left.size;
        Self::between(&self.vertical, left.right() - slack, right.x + slack)
            .any(|rule| rule.from < left.y + 0.1 * left.size && rule.to > left.y + 0.6 * left.size)
    }
}
