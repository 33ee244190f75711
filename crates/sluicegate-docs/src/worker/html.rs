//! Web pages: their main content or all of them, as Markdown or text.

use super::clean;
use super::opened::Page;
use crate::job::Format;
use dom_query::Document;
use dom_smoothie::Readability;
use html_to_markdown_rs::{ConversionOptions, HiddenContent, InlineDataMedia};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use serde_json::{Value, json};

/// Browsers flatten anything deeper.
const MAX_DEPTH: usize = 512;
const PIECE_BYTES: usize = 8 << 10;
const NEVER_CONTENT: &str = "script, style, svg, template, iframe, link";
const FURNITURE: &str = "nav, footer, aside, body > header, [role=navigation], [role=banner], [role=contentinfo], .navheader, .navfooter";
const WHOLE_PAGE: &str =
    "This is the whole page, because its main content alone would have left out much of it.";

pub(super) struct Html {
    source: String,
    url: Option<String>,
    document: Document,
}

impl Html {
    pub(super) fn parse(source: String, url: Option<String>) -> Result<Self, String> {
        let too_deep = || {
            format!(
                "The page is too complex: its elements nest deeper than the limit of {MAX_DEPTH}."
            )
        };
        let mut options = ParseOpts::default();
        options.tree_builder.scripting_enabled = false;
        let (mut parser, mut rest) =
            (html5ever::parse_document(Document::default(), options), &*source);
        // Parsing takes time in the square of the depth, so the open elements are counted on the way.
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            parser.process(piece.into());
            let root = parser.tokenizer.sink.sink.root();
            if std::iter::successors(Some(root), |node| node.last_child()).count() > MAX_DEPTH {
                return Err(too_deep());
            }
        }
        let document = parser.finish();
        let mut pending = vec![(document.root(), 0)];
        while let Some((node, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(too_deep());
            }
            pending.extend(
                node.children_it(false)
                    .filter(|child| child.is_element())
                    .map(|child| (child, depth + 1)),
            );
        }
        document.select(NEVER_CONTENT).remove();
        Ok(Self { source, url, document })
    }

    pub(super) fn convert(&self, format: Format) -> Result<Page, String> {
        let body = self.document.select("body");
        let main = matches!(format, Format::Markdown).then(|| self.main_content());
        let (text, note) = match (format, main) {
            (Format::Raw, _) => (self.source.clone(), None),
            (Format::Text, _) => (body.formatted_text().to_string(), None),
            (_, Some(Some(main))) => (self.markdown(&main)?, None),
            (_, tried) => (self.markdown(&body.html())?, tried.map(|_| WHOLE_PAGE)),
        };
        let (title, text) = (self.title(), clean(&text));
        let opening: String = text.chars().take(title.len() + 200).collect();
        let text = if format == Format::Raw || opening.contains(&title) {
            text
        } else {
            format!("{title}\n\n{text}")
        };
        Ok(Page {
            text: if format == Format::Raw { text } else { text.trim().to_owned() },
            gap: None,
            notes: note.into_iter().map(str::to_owned).collect(),
        })
    }

    /// `None` where guessing at it would lose most of the text, a table or a block of code.
    fn main_content(&self) -> Option<String> {
        let measure = |document: &Document| {
            let letters =
                document.select("body").text().chars().filter(|c| !c.is_whitespace()).count();
            (
                letters,
                document.select("table:has(th)").length(),
                document.select("td").length(),
                document.select("pre").length(),
            )
        };
        let page = self.document.clone();
        page.select(FURNITURE).remove();
        let (letters, tables, cells, code) = measure(&page);
        let article = Readability::with_document(self.document.clone(), self.url.as_deref(), None)
            .ok()?
            .parse()
            .ok()?;
        let kept = measure(&Document::from(article.content.clone()));
        (kept.0 * 2 >= letters
            && kept.0 > 0
            && kept.1 >= tables
            && kept.2 * 2 >= cells
            && kept.3 >= code)
            .then(|| article.content.to_string())
    }

    fn markdown(&self, html: &str) -> Result<String, String> {
        let mut options = ConversionOptions {
            extract_metadata: false,
            inline_data_media: InlineDataMedia::AltTextOnly,
            hidden_content: HiddenContent::All,
            compact_tables: true,
            base_url: self.url.clone(),
            ..ConversionOptions::default()
        };
        options.preprocessing.enabled = false;
        let converted = html_to_markdown_rs::convert(html, options);
        Ok(converted
            .map_err(|_| "The page could not be converted. Try the text or raw format.")?
            .content
            .unwrap_or_default())
    }

    fn title(&self) -> String {
        squeeze(&self.document.select("head > title").text())
    }

    pub(super) fn facts(&self) -> Value {
        let meta = |name: &str| {
            self.document
                .select(&format!("meta[name={name}]"))
                .attr("content")
                .map(|text| squeeze(&text))
        };
        let headings = self.document.select("h1, h2, h3");
        let outline = headings.nodes().iter().map(|heading| {
            let level = heading.node_name().and_then(|name| name[1..].parse::<u8>().ok());
            json!({ "title": squeeze(&heading.text()), "level": level })
        });
        json!({
            "type": "html",
            "metadata": { "title": self.title(), "description": meta("description"), "author": meta("author") },
            "outline": Value::from_iter(outline),
        })
    }
}

fn squeeze(text: &str) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ").chars().take(500).collect()
}
