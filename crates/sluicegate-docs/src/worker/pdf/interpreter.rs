//! Runs a page's operators, as far as they decide which glyph goes where.

use super::content::{Category, Resources, page_content, reports_loss};
use super::fonts::{Font, Fonts};
use super::glyphs::{Drawing, Frame, Glyph};
use super::shapes::Shapes;
use super::{inline_images, limits};
use pdfrum::{Affine, Diagnostics, Dict, Document, Name, Page, Point, Rect, Stream};
use pdfrum_page::{MarkProperties, OcContext, Op, TextItem, UsageType};
use pdfrum_parser::Document as File;
use std::collections::HashMap;
use std::rc::Rc;

/// The rendering mode of text that is neither filled nor stroked.
const INVISIBLE: i64 = 3;
const MAX_FORM_DEPTH: usize = 32;
/// A form XObject no taller than this, in points, is taken for a flattened field.
const MAX_FIELD_HEIGHT: f64 = 40.0;

pub(super) fn draw_page(
    document: &Document,
    page: &Page<'_>,
    fonts: &mut Fonts,
) -> Option<Drawing> {
    let file = document.parser();
    let dict = file.page(page.index()).ok()?;
    let mut interpreter = Interpreter::new(file, fonts, page.crop_box());
    let mut problems = Diagnostics::default();
    let content = page_content(&dict.dict, file, &mut problems);
    let resources = dict.inherited(&"Resources".into(), file);
    let resources = resources.and_then(|it| it.resolve(file).ok()?.as_dict().cloned());
    let resources = Resources::new(&resources.unwrap_or_default(), None, file);
    interpreter.run(&content, problems, &resources);
    Some(interpreter.finish())
}

/// Draws a form XObject by itself, such as the appearance of an annotation.
pub(super) fn draw_form(document: &Document, form: &Stream, fonts: &mut Fonts) -> Drawing {
    let everywhere = Rect::new(f64::MIN, f64::MIN, f64::MAX, f64::MAX);
    let mut interpreter = Interpreter::new(document.parser(), fonts, everywhere);
    interpreter.form(form, &Resources::new(&Dict::new(), None, document.parser()));
    interpreter.finish()
}

/// The part of the graphics state that `q` saves and that text depends on.
#[derive(Clone, Default)]
struct State {
    ctm: Affine,
    font: Option<Rc<Font>>,
    size: f64,
    char_space: f64,
    word_space: f64,
    stretch: f64,
    leading: f64,
    rise: f64,
    is_overlay: bool,
    is_invisible: bool,
}

/// An open marked-content sequence.
struct Mark {
    first_glyph: usize,
    actual_text: Option<String>,
    is_hidden: bool,
}

struct Interpreter<'a> {
    file: &'a File,
    fonts: &'a mut Fonts,
    visible_area: Rect,
    layers: OcContext,
    state: State,
    text_matrix: Affine,
    line_matrix: Affine,
    marks: Vec<Mark>,
    /// Where the data of each form being drawn lies in memory, which identifies the form.
    forms: Vec<*const u8>,
    shapes: Shapes,
    drawing: Drawing,
}

impl<'a> Interpreter<'a> {
    fn new(file: &'a File, fonts: &'a mut Fonts, visible_area: Rect) -> Self {
        let layers = file.catalog().ok().and_then(|root| root.dict(&"OCProperties".into(), file));
        Self {
            file,
            fonts,
            visible_area,
            layers: OcContext::new(layers, UsageType::View),
            state: State { stretch: 1.0, ..State::default() },
            text_matrix: Affine::IDENTITY,
            line_matrix: Affine::IDENTITY,
            marks: Vec::new(),
            forms: Vec::new(),
            shapes: Shapes::default(),
            drawing: Drawing::default(),
        }
    }

    fn finish(mut self) -> Drawing {
        (self.drawing.rules, self.drawing.checkboxes) = self.shapes.finish();
        self.drawing
    }

    fn run(&mut self, content: &[u8], mut problems: Diagnostics, resources: &Resources<'_>) {
        let ops =
            pdfrum_page::parse_content(&inline_images::repair(content), &limits(), &mut problems);
        // So many problems that some went unrecorded are a loss too.
        self.drawing.is_damaged |= problems.dropped() > 0 || reports_loss(&problems);
        let mut saved = Vec::new();
        let mut fonts = HashMap::new();
        for op in &ops {
            match op {
                Op::SaveState() => saved.push(self.state.clone()),
                Op::RestoreState() => {
                    self.state = saved.pop().unwrap_or_else(|| self.state.clone())
                }
                Op::Concat(matrix) => self.state.ctm *= *matrix,
                Op::SetFont(name, size) => {
                    let entry = || resources.get(Category::Font, name);
                    let load = || self.fonts.load(entry(), self.file);
                    self.state.font = fonts.entry(name).or_insert_with(load).clone();
                    self.state.size = f64::from(*size);
                }
                Op::SetExtGState(name) => self.set_font_from_state(name, resources),
                Op::DoXObject(name) => self.xobject(name, resources),
                Op::InlineImage(_) => self.image(),
                Op::BeginMarkedContent(_) => self.begin_mark(None, false),
                Op::BeginMarkedContentDict(tag, properties) => {
                    let named;
                    let properties = match &properties.0 {
                        Some(MarkProperties::Inline(dict)) => Some(&**dict),
                        Some(MarkProperties::Named(name)) => {
                            named = resources.dict(Category::Properties, name, self.file);
                            named.as_ref()
                        }
                        None => None,
                    };
                    self.begin_mark(properties, tag.as_bytes() == b"OC");
                }
                Op::EndMarkedContent() => self.end_mark(),
                _ => {
                    self.text_operator(op);
                    self.path_operator(op);
                }
            }
        }
    }

    fn text_operator(&mut self, op: &Op) {
        match op {
            Op::BeginText() => self.start_line(Affine::IDENTITY),
            Op::SetTextMatrix(matrix) => self.start_line(*matrix),
            Op::TextMove(x, y) => self.move_line(*x, f64::from(*y)),
            Op::TextMoveSetLeading(x, y) => {
                self.state.leading = -f64::from(*y);
                self.move_line(*x, f64::from(*y));
            }
            Op::TextNextLine() => self.move_line(0.0, -self.state.leading),
            Op::SetTextRenderMode(mode) => self.state.is_invisible = *mode == INVISIBLE,
            Op::SetLeading(leading) => self.state.leading = f64::from(*leading),
            Op::SetTextRise(rise) => self.state.rise = f64::from(*rise),
            Op::SetHorzScale(percent) => self.state.stretch = f64::from(*percent) / 100.0,
            Op::SetCharSpace(space) => self.state.char_space = f64::from(*space),
            Op::SetWordSpace(space) => self.state.word_space = f64::from(*space),
            Op::ShowText(codes) => self.show(codes.as_bytes()),
            Op::NextLineShowText(codes) => {
                self.move_line(0.0, -self.state.leading);
                self.show(codes.as_bytes());
            }
            Op::SetSpacingShowText(word_space, char_space, codes) => {
                self.state.word_space = f64::from(*word_space);
                self.state.char_space = f64::from(*char_space);
                self.move_line(0.0, -self.state.leading);
                self.show(codes.as_bytes());
            }
            Op::ShowTextAdjusted(array) => {
                for item in &array.items {
                    match item {
                        TextItem::Show(codes) => self.show(codes),
                        TextItem::Adjust(by) => {
                            self.advance(-f64::from(*by) / 1000.0 * self.state.size)
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn path_operator(&mut self, op: &Op) {
        let (shapes, ctm) = (&mut self.shapes, self.state.ctm);
        match op {
            Op::MoveTo(point) => shapes.move_to(ctm * *point),
            Op::LineTo(point) => shapes.line_to(ctm * *point),
            Op::CurveTo(.., end) | Op::CurveToV(_, end) | Op::CurveToY(_, end) => {
                shapes.curve_to(ctm * *end);
            }
            Op::Rectangle(x, y, width, height) => {
                let corner = |x: f32, y: f32| ctm * Point::new(x.into(), y.into());
                shapes.move_to(corner(*x, *y));
                shapes.line_to(corner(x + width, *y));
                shapes.line_to(corner(x + width, y + height));
                shapes.line_to(corner(*x, y + height));
                shapes.close();
            }
            Op::ClosePath() => shapes.close(),
            Op::CloseStroke() | Op::CloseFillStroke() | Op::CloseFillStrokeEvenOdd() => {
                shapes.close();
                shapes.paint(true);
            }
            Op::Stroke() | Op::FillStroke() | Op::FillStrokeEvenOdd() => shapes.paint(true),
            Op::Fill() | Op::FillObsolete() | Op::FillEvenOdd() => shapes.paint(false),
            Op::EndPath() => shapes.discard(),
            _ => {}
        }
    }

    fn set_font_from_state(&mut self, name: &Name, resources: &Resources<'_>) {
        let state =
            resources.get(Category::ExtGState, name).and_then(|it| it.resolve(self.file).ok());
        if let Some(font) =
            state.and_then(|state| state.as_dict()?.array(&"Font".into(), self.file))
        {
            self.state.font = self.fonts.load(font.raw_at(0), self.file);
            self.state.size = font.number_at_or_zero(1).into();
        }
    }

    fn start_line(&mut self, matrix: Affine) {
        (self.text_matrix, self.line_matrix) = (matrix, matrix);
    }

    fn move_line(&mut self, x: f32, y: f64) {
        self.start_line(self.line_matrix.pre_translate((x.into(), y).into()));
    }

    fn advance(&mut self, distance: f64) {
        let is_vertical = self.state.font.as_ref().is_some_and(|font| font.is_vertical());
        let step = if is_vertical { (0.0, distance) } else { (distance * self.state.stretch, 0.0) };
        self.text_matrix = self.text_matrix.pre_translate(step.into());
    }

    fn is_hidden(&self) -> bool {
        self.marks.last().is_some_and(|mark| mark.is_hidden)
    }

    fn show(&mut self, codes: &[u8]) {
        let Some(font) = self.state.font.clone() else {
            self.drawing.is_damaged |= !codes.is_empty();
            return;
        };
        let State { size, char_space, word_space, stretch, rise, is_overlay, .. } = self.state;
        let is_vertical = font.is_vertical();
        let matrix = self.state.ctm * self.text_matrix;
        let [a, b, c, d, ..] = matrix.as_coeffs();
        // One unit of advance, on the page. Vertical text advances by negative amounts.
        let step = if is_vertical { (c, d) } else { (a * stretch, b * stretch) };
        let sign = if is_vertical { -size.signum() } else { size.signum() };
        let is_mirrored = matrix.determinant() * stretch < 0.0 && !font.is_type3;
        let frame = Frame::new(step.0 * sign, step.1 * sign, is_mirrored);
        let unit = (step.0 * step.0 + step.1 * step.1).sqrt();
        let height = (matrix.determinant() * size * font.scale).abs() / (a * a + b * b).sqrt();
        let origin = matrix * Point::new(0.0, rise);
        let is_at_line_start = self.text_matrix == self.line_matrix;
        let mut pen = 0.0;
        font.decode(codes, self.file, self.state.is_invisible, |character, is_word_space| {
            let width = f64::from(character.advance) / 1000.0 * size;
            let start = Point::new(origin.x + step.0 * pen, origin.y + step.1 * pen);
            let is_placed = is_at_line_start && pen == 0.0;
            pen += width + char_space + if is_word_space { word_space } else { 0.0 };
            if self.is_hidden() || !self.visible_area.inflate(height, height).contains(start) {
                return;
            }
            let Point { x, y } = frame.enter(start);
            let first = character.text.chars().next().unwrap_or(' ');
            let glyph = Glyph {
                text: self.drawing.intern(&character.text),
                first,
                frame,
                x: x as f32,
                y: y as f32,
                width: (width * unit).abs() as f32,
                size: (height as f32).max(0.01),
                is_unmapped: character.is_unmapped,
                is_overlay,
                is_placed,
            };
            self.drawing.invisible_glyphs += usize::from(self.state.is_invisible);
            self.push(glyph);
        });
        self.advance(pen);
    }

    /// Text that follows a curve is straightened, so that its words stay whole.
    fn push(&mut self, mut glyph: Glyph) {
        if let Some(last) = self.drawing.glyphs.last()
            && last.frame != glyph.frame
            && (last.frame.degrees - glyph.frame.degrees + 45).rem_euclid(360) < 90
            && last.centre().distance(glyph.centre()) < 1.5 * f64::from(glyph.size)
        {
            let start = glyph.frame.leave(Point::new(glyph.x.into(), glyph.y.into()));
            let Point { x, y } = last.frame.enter(start);
            (glyph.frame, glyph.x, glyph.y) = (last.frame, x as f32, y as f32);
        }
        self.drawing.glyphs.push(glyph);
    }

    fn begin_mark(&mut self, properties: Option<&Dict>, is_layer: bool) {
        let is_hidden = self.is_hidden() || (is_layer && !self.is_layer_visible(properties));
        let actual_text = properties.and_then(|dict| dict.text(&"ActualText".into(), self.file));
        self.marks.push(Mark { first_glyph: self.drawing.glyphs.len(), actual_text, is_hidden });
    }

    /// Glyphs on one line give way to the text that the file says they stand for.
    fn end_mark(&mut self) {
        let Some(Mark { first_glyph, actual_text: Some(text), .. }) = self.marks.pop() else {
            return;
        };
        let drawn = &self.drawing.glyphs[first_glyph..];
        let first =
            text.chars().next().filter(|c| !c.is_control() && !"\u{ad}\u{fffd}".contains(*c));
        let (Some(first), Some(&glyph)) = (first, drawn.first()) else { return };
        let is_one_line = drawn.iter().all(|other| (other.y - glyph.y).abs() < 0.9 * glyph.size);
        if !is_one_line
            || (text.trim().is_empty() && drawn.iter().any(|it| it.first.is_alphanumeric()))
        {
            return;
        }
        let x = drawn.iter().map(|glyph| glyph.x).fold(f32::MAX, f32::min);
        let width = drawn.iter().map(Glyph::right).fold(f32::MIN, f32::max) - x;
        let y = drawn.iter().max_by(|a, b| a.width.total_cmp(&b.width)).map_or(glyph.y, |it| it.y);
        let first = text.trim_start().chars().next().unwrap_or(first);
        let text = self.drawing.intern(&text);
        self.drawing.glyphs.truncate(first_glyph);
        self.drawing.glyphs.push(Glyph { text, first, x, y, width, is_unmapped: false, ..glyph });
    }

    fn is_layer_visible(&mut self, layer: Option<&Dict>) -> bool {
        self.layers.content_visible(layer, self.file, &mut Diagnostics::with_limit(0))
    }

    fn image(&mut self) {
        self.drawing.image_area += self.state.ctm.determinant().abs();
    }

    fn xobject(&mut self, name: &Name, resources: &Resources<'_>) {
        let object =
            resources.get(Category::XObject, name).and_then(|it| it.resolve(self.file).ok());
        let Some(stream) = object.as_ref().and_then(|object| object.as_stream()) else {
            self.drawing.is_damaged = true;
            return;
        };
        let layer = stream.dict.dict(&"OC".into(), self.file);
        if self.is_hidden() || !self.is_layer_visible(layer.as_ref()) {
            return;
        }
        match stream.dict.byte_string(&"Subtype".into(), self.file).as_deref() {
            Some(b"Image") => self.image(),
            _ => self.form(stream, resources),
        }
    }

    fn form(&mut self, form: &Stream, outer: &Resources<'_>) {
        let identity = form.data.as_bytes().as_ptr();
        if self.forms.len() >= MAX_FORM_DEPTH || self.forms.contains(&identity) {
            self.drawing.is_damaged = true;
            return;
        }
        let (state, marks) = (self.state.clone(), self.marks.len());
        self.state.ctm *= form.dict.matrix(&"Matrix".into(), self.file);
        let bounds = self.state.ctm.transform_rect_bbox(form.dict.rect(&"BBox".into(), self.file));
        self.state.is_overlay = bounds.height() <= MAX_FIELD_HEIGHT;
        let own = form.dict.dict(&"Resources".into(), self.file).unwrap_or_default();
        let mut problems = Diagnostics::default();
        let content = pdfrum_parser::decoded_stream(form, self.file, &limits(), &mut problems);
        self.forms.push(identity);
        self.run(&content, problems, &Resources::new(&own, Some(outer), self.file));
        self.forms.pop();
        self.marks.truncate(marks);
        self.state = state;
    }
}
