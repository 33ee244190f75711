//! A document of any kind, seen as pages of text. One that has no pages of its own has one.

use super::gaps::{Gap, Gaps};
use super::html::Html;
use super::pdf::Pdf;
use super::{begin_page, clean};
use crate::job::{Format, Label};
use fhp_encoding::Encoding;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::rc::Rc;

/// How much extracted text is kept for one document.
const TEXT_KEPT: usize = 48 << 20;
/// Keys and settings are text too, and often lie beside documents.
pub(crate) const TEXT_EXTENSIONS: &[&str] =
    &["md", "markdown", "txt", "text", "rst", "adoc", "tex", "csv", "tsv"];
pub(crate) const HTML_EXTENSIONS: &[&str] = &["html", "htm", "xhtml"];

pub(super) struct Opened {
    pub(super) label: Label,
    kind: Kind,
    sha256: Option<String>,
    /// The encoding that it was read in, if some of its bytes are not valid there.
    misread_as: Option<&'static Encoding>,
    texts: HashMap<(Format, u32), Rc<Page>>,
    text_bytes: usize,
}

enum Kind {
    Pdf(Box<Pdf>),
    Html(Html),
    Text(String),
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    pub(super) gap: Option<Gap>,
    pub(super) notes: Vec<String>,
}

impl Opened {
    pub(super) fn new(
        label: Label,
        bytes: Vec<u8>,
        password: Option<&str>,
    ) -> Result<Self, String> {
        let extension = label
            .name
            .rsplit_once('.')
            .map_or(String::new(), |(_, extension)| extension.to_ascii_lowercase());
        let content_type = label.content_type.as_deref().unwrap_or_default();
        let start = &bytes[..bytes.len().min(1024)];
        let magic = start.windows(5).position(|window| window == b"%PDF-");
        let is_named_text = TEXT_EXTENSIONS.contains(&&*extension);
        let is_named_html = content_type.contains("html")
            || (label.url.is_none() && HTML_EXTENSIONS.contains(&&*extension));
        let (kind, sha256, misread_as) = if magic
            .is_some_and(|at| at == 0 || !(is_named_text || is_named_html))
        {
            (Kind::Pdf(Box::new(Pdf::open(bytes, password)?)), None, None)
        } else {
            let declared =
                content_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
            let declared = declared
                .and_then(|name| Encoding::for_label(name.trim_matches(['"', ' ']).as_bytes()));
            let (text, encoding, has_errors) =
                declared.unwrap_or_else(|| fhp_encoding::detect(&bytes)).decode(&bytes);
            let opening: String =
                text.trim_start().chars().take(1024).flat_map(char::to_lowercase).collect();
            let is_html = is_named_html
                || (!is_named_text
                    && (opening.starts_with("<!doctype html") || opening.starts_with("<html")));
            let is_binary = opening.contains('\0')
                || opening.chars().filter(|c| c.is_control() && !c.is_whitespace()).count() > 32;
            if is_binary {
                return Err("That is not a document: it holds binary data, and is not a PDF. If it is text, save it as UTF-8.".into());
            }
            if !is_html && (extension == "pdf" || content_type.contains("pdf")) {
                return Err(
                    "That is not a PDF, although it is named as one. Get a new copy.".into()
                );
            }
            if !is_html && label.url.is_none() && !is_named_text {
                return Err(format!(
                    "That is not a document. A text file's name must end in one of: {}.",
                    TEXT_EXTENSIONS.join(", ")
                ));
            }
            let kind = if is_html {
                Kind::Html(Html::parse(text.into_owned(), label.url.clone())?)
            } else {
                Kind::Text(clean(&text))
            };
            (kind, Some(hex_digest(&bytes)), has_errors.then_some(encoding))
        };
        Ok(Self { label, kind, sha256, misread_as, texts: HashMap::new(), text_bytes: 0 })
    }

    pub(super) fn pdf(&mut self) -> Option<&mut Pdf> {
        match &mut self.kind {
            Kind::Pdf(pdf) => Some(pdf),
            _ => None,
        }
    }

    pub(super) fn is_html(&self) -> bool {
        matches!(self.kind, Kind::Html(_))
    }

    pub(super) fn page_count(&mut self) -> u32 {
        self.pdf().map_or(1, |pdf| pdf.page_count())
    }

    pub(super) fn sha256(&mut self) -> &str {
        self.sha256.get_or_insert_with(|| {
            if let Kind::Pdf(pdf) = &self.kind { hex_digest(pdf.bytes()) } else { String::new() }
        })
    }

    pub(super) fn page(&mut self, number: u32, format: Format) -> Result<Rc<Page>, String> {
        if let Some(page) = self.texts.get(&(format, number)) {
            return Ok(page.clone());
        }
        let mut page = match &mut self.kind {
            Kind::Pdf(_) if format == Format::Raw => {
                return Err("The raw format is for web pages and text, not PDFs.".into());
            }
            Kind::Pdf(pdf) => {
                begin_page(number, pdf.page_count());
                pdf.page(number, format)
            }
            _ if format == Format::Json => {
                return Err("The json format is for PDFs, since only they have positions.".into());
            }
            Kind::Html(html) => html.convert(format)?,
            Kind::Text(text) => Page { text: text.clone(), ..Page::default() },
        };
        page.notes.extend(self.misread_as.map(|encoding| {
            format!("Some of it is not valid {}, and shows as \u{fffd}. Save it as UTF-8 to read those characters.", encoding.name())
        }));
        if page.text.trim().is_empty() && self.pdf().is_none() {
            page.notes.push("The document holds no text.".into());
        }
        let page = Rc::new(page);
        if self.text_bytes > TEXT_KEPT {
            (self.texts, self.text_bytes) = Default::default();
        }
        self.text_bytes += page.text.len();
        self.texts.insert((format, number), page.clone());
        Ok(page)
    }

    /// JSON that fits `room`. Where a list is cut, a member beside it says by how much.
    pub(super) fn facts(&mut self, room: usize) -> Result<String, String> {
        let mut facts = match &self.kind {
            Kind::Pdf(pdf) => pdf.facts(),
            Kind::Html(html) => html.facts(),
            Kind::Text(text) => {
                json!({ "type": "text", "characters": text.chars().count(), "lines": text.lines().count() })
            }
        };
        (facts["bytes"], facts["sha256"]) = (self.label.length.into(), self.sha256().into());
        if self.pdf().is_some() {
            let mut gaps = Gaps::default();
            for number in 1..=self.page_count() {
                gaps.add(number, self.page(number, Format::Text)?.gap);
            }
            facts["pagesWithoutText"] = gaps.textless.iter().collect();
            facts["pagesNotReadInFull"] = gaps.damaged.iter().collect();
        }
        while facts.to_string().chars().count() > room && halve_longest_list(&mut facts) {}
        Ok(sluicegate::truncate(&facts.to_string(), room).into_owned())
    }
}

fn halve_longest_list(facts: &mut Value) -> bool {
    let lists = facts
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.as_array().is_some_and(|list| !list.is_empty()));
    let Some((name, Value::Array(list))) = lists.max_by_key(|(_, list)| list.to_string().len())
    else {
        return false;
    };
    let (counter, dropped) =
        (format!("{name}LeftOut"), list.drain(list.len() / 2..).count() as u64);
    facts[&counter] = (facts[&counter].as_u64().unwrap_or(0) + dropped).into();
    true
}

fn hex_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
