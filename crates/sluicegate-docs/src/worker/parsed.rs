//! A document of any kind, seen as pages of text. One that has no pages of its own has one.

use super::html::Html;
use super::office::Office;
use super::page::{Gap, Gaps, Page};
use super::pdf::Pdf;
use super::report_progress;
use crate::file_type::{FileType, TEXT_EXTENSIONS};
use crate::normalize::normalize;
use crate::protocol::{Format, Metadata, NOT_A_DOCUMENT, Rendering};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sluicegate::egress::text::{Decoded, decode};
use std::collections::HashMap;
use std::rc::Rc;

/// How much extracted text is kept for one document.
const TEXT_KEPT: usize = 48 << 20;
const FINGERPRINT_DIGITS: usize = 10;

pub(super) struct Parsed {
    pub(super) length: u64,
    /// What holds for the whole document. They quote none of it, so they need no fence.
    notes: Vec<String>,
    content: Content,
    /// A PDF keeps its bytes, so its digest is made only when it is needed.
    sha256: Option<String>,
    pages: HashMap<(Format, u32), Rc<Page>>,
    page_bytes: usize,
    summaries: HashMap<Format, Summary>,
}

enum Content {
    Pdf(Box<Pdf>),
    Office(Office),
    Html(Box<Html>),
    Text(Rc<Page>),
}

/// What each part needs to know of the whole text, worked out once.
#[derive(Clone)]
pub(super) struct Summary {
    /// A hash of the file, if it has pages, or else of its text.
    pub(super) fingerprint: String,
    /// Counted only for a document without pages.
    pub(super) characters: usize,
}

impl Parsed {
    pub(super) fn new(
        metadata: &Metadata,
        bytes: Vec<u8>,
        password: Option<&str>,
    ) -> Result<Self, String> {
        let named = named_type(metadata);
        let file_type = FileType::from_signature(&bytes, named);
        let sha256 = (file_type != Some(FileType::Pdf)).then(|| hex(&Sha256::digest(&bytes)));
        let (content, notes) = match file_type {
            Some(FileType::Pdf) => {
                (Content::Pdf(Box::new(Pdf::open(bytes, password)?)), Vec::new())
            }
            Some(_) => {
                let mut office = Office::open(&bytes)?;
                let notes = std::mem::take(&mut office.notes);
                (Content::Office(office), notes)
            }
            None => {
                let decoded = decode(&bytes, metadata.content_type.as_deref());
                let notes = encoding_notes(&decoded);
                (open_text(metadata, named, decoded.text.into_owned())?, notes)
            }
        };
        Ok(Self {
            length: metadata.length,
            notes,
            content,
            sha256,
            pages: HashMap::new(),
            page_bytes: 0,
            summaries: HashMap::new(),
        })
    }

    pub(super) fn is_html(&self) -> bool {
        matches!(self.content, Content::Html(_))
    }

    pub(super) fn default_format(&self) -> Format {
        match self.content {
            Content::Pdf(_) | Content::Text(_) => Format::Text,
            Content::Office(_) | Content::Html(_) => Format::Markdown,
        }
    }

    pub(super) fn has_pages(&self) -> bool {
        match &self.content {
            Content::Pdf(_) => true,
            Content::Office(office) => office.has_pages(),
            Content::Html(_) | Content::Text(_) => false,
        }
    }

    pub(super) fn page_count(&self) -> u32 {
        match &self.content {
            Content::Pdf(pdf) => pdf.page_count(),
            Content::Office(office) => office.page_count(),
            Content::Html(_) | Content::Text(_) => 1,
        }
    }

    /// The name of a sheet, or the title of a slide or chapter.
    pub(super) fn page_title(&self, number: u32) -> Option<&str> {
        match &self.content {
            Content::Office(office) => office.page_title(number),
            _ => None,
        }
    }

    pub(super) fn notes(&self, gaps: &Gaps) -> Vec<String> {
        self.notes.iter().cloned().chain(gaps.notes(self.has_pages())).collect()
    }

    fn sha256(&mut self) -> String {
        if let (None, Content::Pdf(pdf)) = (&self.sha256, &self.content) {
            self.sha256 = Some(hex(&Sha256::digest(pdf.bytes())));
        }
        self.sha256.clone().unwrap_or_default()
    }

    /// A web page's bytes often change on every request while its text does not, so its fingerprint
    /// is of the text. With pages it is of the bytes, since no one call reads all the text.
    pub(super) fn summary(&mut self, format: Format) -> Result<Summary, String> {
        if let Some(summary) = self.summaries.get(&format) {
            return Ok(summary.clone());
        }
        let (mut fingerprint, characters) = if self.has_pages() {
            (self.sha256(), 0)
        } else {
            let page = self.page(1, format)?;
            (hex(&Sha256::digest(&page.text)), page.text.chars().count())
        };
        fingerprint.truncate(FINGERPRINT_DIGITS);
        Ok(self.summaries.entry(format).or_insert(Summary { fingerprint, characters }).clone())
    }

    pub(super) fn page(&mut self, number: u32, format: Format) -> Result<Rc<Page>, String> {
        if let Some(page) = self.pages.get(&(format, number)) {
            return Ok(page.clone());
        }
        if self.has_pages() {
            report_progress(number, self.page_count());
        }
        let page = match (&mut self.content, format) {
            (Content::Pdf(_) | Content::Office(_), Format::Raw) => {
                return Err("The raw format is for web pages and text.".into());
            }
            (Content::Pdf(pdf), _) => Rc::new(pdf.page(number, format)),
            (_, Format::Json) => {
                return Err("The json format is for PDFs, since only they have positions.".into());
            }
            (Content::Office(office), _) => Rc::new(office.page(number, format)?),
            (Content::Html(html), _) => Rc::new(html.page(format)),
            (Content::Text(page), _) => page.clone(),
        };
        if self.page_bytes > TEXT_KEPT {
            self.pages.clear();
            self.page_bytes = 0;
        }
        if !self.has_pages() && page.text.trim().is_empty() {
            self.notes.push("The document holds no text.".into());
            self.notes.dedup();
        }
        self.page_bytes += page.text.len();
        self.pages.insert((format, number), page.clone());
        Ok(page)
    }

    pub(super) fn render(&mut self, number: u32) -> Result<Rendering, String> {
        match &mut self.content {
            Content::Pdf(pdf) => pdf.render(number),
            _ => Err("Only a PDF can be rendered. Use extract.".into()),
        }
    }

    /// JSON that fits `budget`. Where a list is cut, a member beside it says by how much.
    pub(super) fn info(&mut self, budget: usize) -> Result<String, String> {
        let mut info = match &self.content {
            Content::Pdf(pdf) => pdf.info(),
            Content::Office(office) => office.info(),
            Content::Html(html) => html.info(),
            Content::Text(page) => json!({
                "type": "text",
                "characters": page.text.chars().count(),
                "lines": page.text.lines().count(),
            }),
        };
        info["bytes"] = self.length.into();
        info["sha256"] = self.sha256().into();
        if matches!(self.content, Content::Pdf(_)) {
            let mut gaps = Gaps::default();
            for number in 1..=self.page_count() {
                gaps.add(number, &*self.page(number, Format::Text)?);
            }
            info["pagesWithoutText"] = gaps.pages_with(Gap::NoText).collect();
            info["pagesNotReadInFull"] = gaps.pages_with(Gap::Damaged).collect();
        } else if !self.notes.is_empty() {
            info["notes"] = self.notes.clone().into();
        }
        while info.to_string().chars().count() > budget && halve_longest_list(&mut info) {}
        Ok(sluicegate::truncate(&info.to_string(), budget).into_owned())
    }
}

/// What a document claims to be. A URL that ends in `.html` may well serve something else.
fn named_type(metadata: &Metadata) -> Option<FileType> {
    let content_type = metadata.content_type.as_deref().unwrap_or_default();
    if content_type.contains("html") {
        Some(FileType::Html)
    } else if content_type.contains("pdf") {
        Some(FileType::Pdf)
    } else {
        let named = FileType::from_name(&metadata.name);
        named.filter(|&named| named != FileType::Html || metadata.url.is_none())
    }
}

fn open_text(
    metadata: &Metadata,
    named: Option<FileType>,
    text: String,
) -> Result<Content, String> {
    let opening: String = text.trim_start().chars().take(1024).collect::<String>().to_lowercase();
    let controls = opening.chars().filter(|c| c.is_control() && !c.is_whitespace()).count();
    if controls > 32 || (opening.contains('\0') && named != Some(FileType::Html)) {
        return Err(NOT_A_DOCUMENT.into());
    }
    let looks_like_html = opening.starts_with("<!doctype html") || opening.starts_with("<html");
    let is_html = match named {
        Some(FileType::Html) => true,
        Some(FileType::Text) => false,
        // Many programs export a web page under a spreadsheet's or a document's name.
        Some(FileType::Office) => looks_like_html || opening.starts_with("<table"),
        _ => looks_like_html,
    };
    match named {
        _ if is_html => Ok(Content::Html(Box::new(Html::parse(text, metadata.url.as_deref())?))),
        Some(FileType::Pdf) => {
            Err("That is not a PDF, although it is named as one. Get a new copy.".into())
        }
        Some(FileType::Office) => {
            Err("That is not an Office file, although it is named as one. Get a new copy.".into())
        }
        None if metadata.url.is_none() => Err(format!(
            "That is not a document. A text file's name must end in one of: {}.",
            TEXT_EXTENSIONS.join(", ")
        )),
        _ => Ok(Content::Text(Rc::new(Page::new(normalize(&text))))),
    }
}

fn encoding_notes(decoded: &Decoded<'_>) -> Vec<String> {
    let encoding = decoded.encoding;
    let mut notes = Vec::new();
    if decoded.is_guess {
        notes.push(format!("It declares no encoding, and was read as {encoding}."));
    }
    if decoded.has_errors {
        notes.push(format!("Some of it is not valid {encoding}, and shows as \u{fffd}."));
    }
    notes
}

fn halve_longest_list(info: &mut Value) -> bool {
    let members = info.as_object_mut().into_iter().flatten();
    let lists = members.filter(|(_, value)| value.as_array().is_some_and(|list| !list.is_empty()));
    let Some((name, Value::Array(list))) = lists.max_by_key(|(_, list)| list.to_string().len())
    else {
        return false;
    };
    let counter = format!("{name}LeftOut");
    let dropped = list.drain(list.len() / 2..).count() as u64;
    info[&counter] = (info[&counter].as_u64().unwrap_or(0) + dropped).into();
    true
}

fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
