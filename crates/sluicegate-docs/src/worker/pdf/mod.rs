//! PDFs.
//!
//! pdfrum parses the file, its fonts and its operators. From there the text is ours: `interpreter`
//! places each glyph, `lines` and `cells` group them, `rows` finds table rows and `output` writes them.

mod annotations;
mod cells;
mod content;
mod fonts;
mod glyphs;
mod inline_images;
mod interpreter;
mod lines;
mod output;
mod render;
mod rows;
mod shapes;

use super::page::{Gap, Page};
use super::symbols::is_private_use;
use crate::normalize::{normalize, one_line};
use crate::protocol::{Format, Rendering};
use annotations::Annotation;
use fonts::Fonts;
use glyphs::Drawing;
use pdfrum::{Document, Error, Limits, OpenError, OpenOptions};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

const MAX_STREAM_BYTES: usize = 256 << 20;
pub(super) const UNREADABLE: &str = "it is damaged, or unpacks to more than the limit of 256 MiB";
/// An odd symbol with no Unicode value is usual. More than one character in this many is a loss.
const UNMAPPED_SHARE: usize = 50;

pub(super) struct Pdf {
    document: Document,
    fonts: Fonts,
    /// By page, once any page has been read.
    form_values: Option<HashMap<u32, Vec<Annotation>>>,
}

impl Pdf {
    pub(super) fn open(bytes: Vec<u8>, password: Option<&str>) -> Result<Self, String> {
        const TRUNCATED: &str = "The PDF is truncated: its end is missing. Get a complete copy.";
        let tail = &bytes[bytes.len().saturating_sub(4096)..];
        let has_end = memchr::memmem::find(tail, b"%%EOF").is_some();
        let mut options = OpenOptions::builder().limits(limits());
        if let Some(password) = password {
            options = options.password(password);
        }
        let explain = |error| match error {
            Error::WrongPassword if password.is_some() => {
                "The PDF is locked, and that password is wrong."
            }
            Error::WrongPassword => "The PDF is locked. Pass its `password`.",
            Error::Open(OpenError::UnsupportedEncryption(_)) => {
                "The PDF is locked in a way that a password cannot open."
            }
            _ if !has_end => TRUNCATED,
            // The library's own text may quote the file.
            _ => "The PDF is damaged beyond repair.",
        };
        let document = Document::from_bytes_with(bytes, &options.build()).map_err(explain)?;
        if !has_end && document.xref_was_rebuilt() {
            return Err(TRUNCATED.into());
        }
        if document.page_count() == 0 {
            return Err("The PDF is damaged: it has no pages.".into());
        }
        Ok(Self { document, fonts: Fonts::default(), form_values: None })
    }

    pub(super) fn page_count(&self) -> u32 {
        self.document.page_count()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.document.bytes()
    }

    /// A page that fails is marked, so that the others can still be read.
    pub(super) fn page(&mut self, number: u32, format: Format) -> Page {
        let read = catch_unwind(AssertUnwindSafe(|| self.read_page(number, format)));
        read.ok().flatten().unwrap_or(Page { text: String::new(), gaps: vec![Gap::Damaged] })
    }

    fn read_page(&mut self, number: u32, format: Format) -> Option<Page> {
        let page = self.document.page(number - 1).ok()?;
        let drawing = interpreter::draw_page(&self.document, &page, &mut self.fonts)?;
        let lines = lines::find(&drawing);
        let gaps = gaps(&drawing, lines.is_empty(), page.crop_box().area());
        let mut text = match format {
            Format::Layout => output::layout(lines),
            Format::Json => output::json(&lines, number),
            Format::Markdown | Format::Full => output::markdown(&rows::find(lines, &drawing)),
            Format::Text | Format::Raw => output::text(&rows::find(lines, &drawing)),
        };

        let mut appearance = |stream: &_| {
            let drawing = interpreter::draw_form(&self.document, stream, &mut self.fonts);
            output::text(&rows::find(lines::find(&drawing), &drawing))
        };
        let annotations = annotations::of_page(&self.document, &page, &drawing, &mut appearance);
        let form_values = self.form_values.get_or_insert_with(|| {
            let read = AssertUnwindSafe(|| annotations::form_values(&self.document));
            catch_unwind(read).unwrap_or_default()
        });
        for Annotation { text: note, bounds } in
            form_values.get(&number).into_iter().flatten().chain(&annotations)
        {
            match format {
                Format::Json => output::push_json_block(&mut text, number, *bounds, note),
                _ => text.extend([note, "\n"]),
            }
        }
        Some(Page { text: normalize(text.trim_end()), gaps })
    }

    pub(super) fn render(&self, number: u32) -> Result<Rendering, String> {
        render::page(&self.document, number, &limits())
    }

    pub(super) fn info(&self) -> Value {
        let document = &self.document;
        let info = document.metadata();
        let entries = [
            ("title", info.title),
            ("author", info.author),
            ("subject", info.subject),
            ("keywords", info.keywords),
            ("creator", info.creator),
            ("producer", info.producer),
            ("created", info.creation_date),
            ("modified", info.modification_date),
        ];
        let metadata = entries
            .into_iter()
            .filter_map(|(name, value)| Some((name, one_line(&value?))))
            .filter(|(_, value)| !value.is_empty());
        let outline = document.outline();
        let outline = outline.iter().map(|entry| {
            let page = entry.page_index().map(|index| index.get() + 1);
            json!({ "title": one_line(&entry.title()), "level": entry.depth() + 1, "page": page })
        });
        let form = document.form();
        let fields = form.iter().flat_map(|form| form.fields()).map(|field| {
            let kind = format!("{:?}", field.kind()).to_lowercase();
            json!({ "name": one_line(field.name()), "kind": kind, "value": one_line(&field.value()) })
        });
        let attachments = document.attachments();
        let attachments = attachments.iter().map(|file| {
            let bytes = file.data().map(|data| data.len());
            json!({ "name": one_line(&file.file_name()), "bytes": bytes })
        });
        json!({
            "type": "pdf",
            "pages": self.page_count(),
            "encrypted": document.is_encrypted(),
            "metadata": Value::from_iter(metadata),
            "outline": Value::from_iter(outline),
            "formFields": Value::from_iter(fields),
            "attachments": Value::from_iter(attachments),
        })
    }
}

fn limits() -> Limits {
    Limits { max_decoded_stream_len: MAX_STREAM_BYTES, ..Limits::default() }
}

fn gaps(drawing: &Drawing, is_blank: bool, page_area: f64) -> Vec<Gap> {
    let glyphs = drawing.glyphs.len();
    let unmapped = drawing.glyphs.iter().filter(|glyph| glyph.is_unmapped).count();
    let mut gaps = Vec::new();
    if drawing.is_damaged || unmapped * UNMAPPED_SHARE > glyphs {
        gaps.push(Gap::Damaged);
    } else if is_blank {
        gaps.push(Gap::NoText);
    } else if unmapped > 0 || drawing.glyphs.iter().any(|glyph| is_private_use(glyph.first)) {
        gaps.push(Gap::Symbols);
    }
    // A scan with a typed heading or stamp must not pass for a page that was read.
    if !is_blank && glyphs < 400 && drawing.image_area > 0.3 * page_area {
        gaps.push(Gap::Pictures);
    }
    if drawing.invisible_glyphs * 2 > glyphs && drawing.image_area > 0.3 * page_area {
        gaps.push(Gap::Recognized);
    }
    gaps
}
