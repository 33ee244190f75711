//! Office, OpenDocument and EPUB files, with their sheets, slides or chapters as pages.
//!
//! anydoc reads them, after `patch` has put into their text what it would lose. XLSX has a reader
//! of its own, since anydoc refuses large sheets and does not show dates as the sheet does. EPUB
//! chapters are web pages.

mod blocks;
mod epub;
mod font;
mod legacy;
mod number_format;
mod odf;
mod ooxml;
mod package;
mod patch;
mod xlsx;

use super::html::Html;
use super::page::{Gap, Page};
use super::writer::Writer;
use crate::normalize::one_line;
use crate::protocol::{Format, NOT_A_DOCUMENT};
use anydoc::model::{Block, Note, inlines_to_plain_text};
use anydoc::{ConvertError, Format as Kind};
use package::Package;
use patch::{PAGE_BREAK, Patch};
use serde_json::{Map, Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const LOCKED: &str = "The document is locked. Only a PDF can be opened with `password`.";
const DAMAGED: &str = "The document is damaged or truncated. Get a new copy.";
const OLD_FORMAT: &str = "In this format, comments, headers and hidden content may be left out.";
const UNREAD_STYLES: &str = "The text styles of this file could not be read, so raised and lowered text reads as plain (10^6 as 106), and hidden or deleted text may show.";

pub(super) struct Office {
    /// The usual extension of its format.
    kind: &'static str,
    sections: Vec<Section>,
    metadata: Map<String, Value>,
    pub(super) notes: Vec<String>,
}

/// A sheet, a slide, a chapter, or the whole of a text document.
#[derive(Default)]
struct Section {
    title: Option<String>,
    body: Body,
    gaps: Vec<Gap>,
}

#[derive(Default)]
enum Body {
    #[default]
    Empty,
    Blocks(Vec<Block>, Vec<Note>),
    Rows(Vec<Vec<String>>),
    Html(Box<Html>),
}

impl Office {
    pub(super) fn open(bytes: &[u8]) -> Result<Self, String> {
        let mut office =
            Self { kind: "", sections: Vec::new(), metadata: Map::new(), notes: Vec::new() };
        if !bytes.starts_with(b"PK") {
            office.read_old_format(bytes)?;
            return Ok(office);
        }
        let mut package = Package::open(bytes)?;
        office.metadata = package.metadata();
        // LibreOffice gives web pages and master documents types that anydoc does not know.
        let media_type = package.text("mimetype")?.unwrap_or_default();
        let is_text = media_type.starts_with("application/vnd.oasis.opendocument.text");
        let (kind, name) = if is_text { (Kind::Odt, "odt") } else { kind_of(bytes)? };
        office.kind = name;
        let patch = match kind {
            Kind::Epub => {
                office.sections = epub::chapters(&mut package)?;
                return Ok(office);
            }
            Kind::Excel if package.main_part().is_some_and(|part| part.ends_with(".xml")) => {
                office.kind = "xlsx";
                office.sections = xlsx::sheets(&mut package)?;
                return Ok(office);
            }
            Kind::Docx => ooxml::patch_docx(&mut package)?,
            Kind::Pptx => ooxml::patch_pptx(&mut package)?,
            Kind::Odt | Kind::Ods | Kind::Odp => odf::patch(&mut package)?,
            _ => {
                office.read_old_format(bytes)?;
                return Ok(office);
            }
        };
        let patched = package.repack(&patch.parts)?;
        let document = office.parse(&patched, kind)?;
        office.add_sections(document, patch, kind);
        Ok(office)
    }

    fn read_old_format(&mut self, bytes: &[u8]) -> Result<(), String> {
        let (kind, name) = kind_of(bytes)?;
        self.kind = name;
        self.notes.push(OLD_FORMAT.into());
        let (patched, gaps) = legacy::patch(bytes, kind).unzip();
        let bytes = patched.as_deref().unwrap_or(bytes);
        let mut document = self.parse(bytes, kind)?;
        if kind == Kind::Ppt {
            document.blocks = legacy::restore_tables(bytes, document.blocks);
        }
        if patched.is_some() {
            legacy::apply_styles(&mut document);
        } else {
            self.notes.push(UNREAD_STYLES.into());
        }
        if kind != Kind::Excel {
            let patch = Patch { gaps: gaps.unwrap_or_default(), ..Patch::default() };
            self.add_sections(document, patch, kind);
            return Ok(());
        }
        // Each sheet is a table, after a heading if there are several.
        let mut title = None;
        for block in document.blocks {
            if let Block::Heading { content, .. } = &block {
                title = Some(one_line(&inlines_to_plain_text(content)));
            } else {
                let body = Body::Blocks(vec![block], Vec::new());
                self.sections.push(Section { title: title.take(), body, gaps: Vec::new() });
            }
        }
        Ok(())
    }

    fn parse(&mut self, bytes: &[u8], kind: Kind) -> Result<anydoc::model::Document, String> {
        _ = log::set_logger(&WarningFlag);
        log::set_max_level(log::LevelFilter::Warn);
        HAS_WARNED.store(false, Relaxed);
        let document = anydoc::to_document(bytes, kind).map_err(|error| match error {
            ConvertError::Encrypted => LOCKED.into(),
            ConvertError::ResourceLimit { limit, .. } => {
                format!("The document is too large or complex: it passes the parser's {limit}.")
            }
            // The library's own text may quote the file.
            _ => DAMAGED.to_owned(),
        })?;
        if HAS_WARNED.load(Relaxed) {
            self.notes.push("Part of the document is damaged, and could not be read.".into());
        }
        Ok(document)
    }

    /// Splits the blocks at the page breaks that the patch put in.
    fn add_sections(&mut self, document: anydoc::model::Document, patch: Patch, kind: Kind) {
        let mut blocks = document.blocks;
        if patch.pages.is_empty() {
            blocks.splice(0..0, patch.margins.into_iter().map(blocks::paragraph));
            let body = Body::Blocks(blocks, document.notes);
            return self.sections.push(Section { title: None, body, gaps: patch.gaps });
        }
        let mut pages: Vec<Vec<Block>> = patch.pages.iter().map(|_| Vec::new()).collect();
        let mut current = 0;
        for block in blocks {
            let first_text = blocks::first_text(&block);
            match first_text.strip_prefix(PAGE_BREAK).and_then(|index| index.parse().ok()) {
                Some(index) if index < pages.len() => current = index,
                // A sheet's name is its page's title.
                _ if kind == Kind::Ods && matches!(block, Block::Heading { .. }) => {}
                _ => pages[current].push(block),
            }
        }
        for (mut section, mut blocks) in patch.pages.into_iter().zip(pages) {
            let heading = blocks.iter().find(|block| matches!(block, Block::Heading { .. }));
            section.title = section.title.or(heading.map(|it| one_line(&blocks::first_text(it))));
            if let Some(Block::BlockQuote(notes)) = blocks.last_mut() {
                notes.insert(0, blocks::paragraph("[speaker notes]".into()));
            }
            if !section.gaps.contains(&Gap::HiddenPage) {
                section.body = Body::Blocks(blocks, Vec::new());
            }
            self.sections.push(section);
        }
    }

    pub(super) fn has_pages(&self) -> bool {
        !matches!(self.kind, "docx" | "odt" | "doc" | "rtf" | "ppt")
    }

    pub(super) fn page_count(&self) -> u32 {
        self.sections.len().max(1) as u32
    }

    pub(super) fn page_title(&self, number: u32) -> Option<&str> {
        self.sections.get(number as usize - 1)?.title.as_deref().filter(|title| !title.is_empty())
    }

    pub(super) fn page(&self, number: u32, format: Format) -> Result<Page, String> {
        let section =
            self.sections.get(number as usize - 1).ok_or("The document holds no text.")?;
        let is_markdown = matches!(format, Format::Markdown | Format::Full);
        let mut writer = Writer::new(is_markdown);
        let mut gaps = section.gaps.clone();
        match &section.body {
            Body::Empty => {}
            Body::Blocks(blocks, notes) => blocks::write_document(blocks, notes, &mut writer),
            Body::Rows(rows) => writer.table(rows),
            Body::Html(html) => {
                let page = html.whole(is_markdown);
                gaps.extend(page.gaps);
                return Ok(Page { text: page.text, gaps });
            }
        }
        Ok(Page { text: writer.finish(), gaps })
    }

    pub(super) fn info(&self) -> Value {
        let mut outline = Vec::new();
        for (number, section) in (1..).zip(&self.sections) {
            if self.has_pages() {
                let mut entry = json!({ "title": section.title, "level": 1, "page": number });
                if section.gaps.contains(&Gap::HiddenPage) {
                    entry["hidden"] = true.into();
                }
                outline.push(entry);
            } else if let Body::Blocks(blocks, _) = &section.body {
                for block in blocks {
                    if let Block::Heading { level, .. } = block {
                        outline.push(json!({ "title": one_line(&blocks::first_text(block)), "level": level }));
                    }
                }
            }
        }
        json!({ "type": self.kind, "pages": self.page_count(), "metadata": self.metadata, "outline": outline })
    }
}

fn kind_of(bytes: &[u8]) -> Result<(Kind, &'static str), String> {
    let Some(kind) = Kind::from_bytes(bytes) else {
        // A locked DOCX, XLSX or PPTX is a container with a stream of this name.
        let name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let is_locked = memchr::memmem::find(bytes, &name).is_some();
        return Err(if is_locked { LOCKED } else { NOT_A_DOCUMENT }.into());
    };
    let name = match kind {
        Kind::Docx => "docx",
        Kind::Pptx => "pptx",
        Kind::Excel => "xls",
        Kind::Odt => "odt",
        Kind::Ods => "ods",
        Kind::Odp => "odp",
        Kind::Epub => "epub",
        Kind::Doc => "doc",
        Kind::Ppt => "ppt",
        Kind::Rtf => "rtf",
        Kind::Pdf | Kind::Csv => return Err(NOT_A_DOCUMENT.into()),
    };
    Ok((kind, name))
}

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// anydoc tells of the parts that it skips only by logging them.
struct WarningFlag;

impl log::Log for WarningFlag {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("anydoc")
    }

    fn log(&self, record: &log::Record<'_>) {
        HAS_WARNED.fetch_or(self.enabled(record.metadata()), Relaxed);
    }

    fn flush(&self) {}
}
