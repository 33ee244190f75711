//! Reads a reply within bounds, as text where it can be. Credentials that it echoes are masked
//! before anything is cut, so that no cut can leave part of one.

use crate::media::{BINARY, Format, essence};
use crate::raw::{brackets, children};
use async_trait::async_trait;
use serde::de::IgnoredAny;
use sluicegate::egress::text::decode;
use sluicegate::prelude::*;
use sluicegate::rules::ItemRules;
use sluicegate::upstream::Reply;
use sluicegate::{Output, ResourceContents, truncate};
use sluicegate_rules::AppliedRules;
use std::collections::VecDeque;

/// How much of a reply's start is kept.
const MAX_HEAD: usize = 8 << 20;
/// How much of a longer text's end is kept, and how far it is read to find that end.
const MAX_TAIL: usize = 1 << 20;
const MAX_SCANNED: usize = 60 << 20;
/// What is dropped beside a cut, where part of a credential would not be recognised.
const MARGIN: usize = 16 << 10;
/// Clients refuse larger images, and anything else in base64 is costly long before that.
const MAX_BINARY: usize = 3 << 20;
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Turns a reply such as a PDF into text.
#[async_trait]
pub trait DocumentReader: Send + Sync + 'static {
    /// The document's text, or `None` if the bytes are in no format that it reads.
    async fn text(
        &self,
        context: &Context,
        bytes: &[u8],
        content_type: &str,
    ) -> Result<Option<String>>;
}

#[derive(Default)]
pub(super) struct Received {
    pub(super) text: String,
    /// Whether the text is valid JSON that the API called JSON.
    pub(super) is_json: bool,
    /// Whether its end is missing, because it was too long to keep.
    pub(super) is_incomplete: bool,
    /// Sentences for the heading, each with a space before it.
    pub(super) note: String,
    /// Lines of the headers that a model can use, with those that lead to a further page apart.
    pub(super) headers: String,
    pub(super) next_page_headers: String,
}

struct Body {
    head: Vec<u8>,
    /// Whether there was more after the head.
    is_cut: bool,
    /// The end of a text that was cut, if it was reached.
    tail: Option<Vec<u8>>,
}

impl Received {
    /// Also returns the body as an attachment, if it is not text.
    pub(super) async fn read(
        mut reply: Reply,
        operation: &str,
        header_budget: usize,
        documents: Option<&dyn DocumentReader>,
        context: &Context,
    ) -> Result<(Self, Option<Content>)> {
        let content_type = reply.header("content-type").unwrap_or_default().to_owned();
        let media_type = essence(&content_type);
        let format = Format::of(&media_type);
        let body = Body::read(&mut reply, format == Format::Text).await?;
        let mut received = Self {
            headers: header_lines(&reply, header_budget / 3, is_status_header),
            next_page_headers: header_lines(&reply, header_budget * 2 / 3, is_paging_header),
            ..Self::default()
        };
        let bytes = &body.head;
        let is_image = IMAGES.contains(&&*media_type);
        // Servers often give a document the type of their other replies.
        let is_document = bytes.starts_with(b"%PDF-") || bytes.starts_with(b"PK\x03\x04");
        let is_text = !is_document
            && (matches!(format, Format::Json | Format::Text) || (!is_image && body.is_utf8()));
        if bytes.is_empty() {
            received.note += " The reply is empty.";
            return Ok((received, None));
        }
        if is_text {
            received.take_text(&reply, body, &content_type)?;
            return Ok((received, None));
        }
        if let Some(documents) = documents.filter(|_| !is_image && !body.is_cut) {
            match documents.text(context, bytes, &content_type).await {
                Ok(Some(text)) => {
                    received.note += &format!(
                        " The reply is a document of {} bytes; this is its text.",
                        bytes.len()
                    );
                    received.text = reply.conceal(text);
                    if received.text.len() > MAX_HEAD {
                        received.text.truncate(received.text.floor_char_boundary(MAX_HEAD));
                        received.note +=
                            &format!(" Only the first {} MiB were kept.", MAX_HEAD >> 20);
                    }
                    return Ok((received, None));
                }
                Ok(None) => {}
                Err(error) => {
                    received.note +=
                        &format!(" Its text could not be read: {:.200}", error.to_string())
                }
            }
        }
        let attachment = if bytes.len() > MAX_BINARY {
            received.note += &format!(
                " The reply is binary and larger than the limit of {MAX_BINARY} bytes, so it was left out."
            );
            None
        } else if is_image {
            Some(Content::image(bytes, &media_type))
        } else {
            received.note +=
                &format!(" The reply is {} bytes of binary data, attached.", bytes.len());
            let contents = ResourceContents::bytes(format!("api:///{operation}"), bytes);
            Some(Content::resource(contents.mime_type(if media_type.is_empty() {
                BINARY
            } else {
                &media_type
            })))
        };
        Ok((received, attachment))
    }

    /// Removes the hidden fields.
    pub(super) fn conceal(&mut self, attachment: &mut Option<Content>, rules: &AppliedRules) {
        if let Some(text) = rules.conceal_text(&self.text) {
            self.is_json &= serde_json::from_str::<IgnoredAny>(&text).is_ok();
            self.text = text;
        }
        for lines in [&mut self.headers, &mut self.next_page_headers] {
            if let Some(concealed) = rules.conceal_text(lines) {
                *lines = concealed + "\n";
            }
        }
        if let Output::Tool(mut result) = rules.conceal(ToolResult::new(attachment.take()).into()) {
            *attachment = result.content.pop();
        }
    }

    fn take_text(&mut self, reply: &Reply, body: Body, content_type: &str) -> Result {
        let masked = |bytes: Vec<u8>| {
            let text = decode(&bytes, Some(content_type)).text.into_owned();
            drop(bytes);
            reply.conceal(text)
        };
        let says_json = Format::of(content_type) == Format::Json;
        self.text = masked(body.head);
        if body.is_cut {
            self.text
                .truncate(self.text.floor_char_boundary(self.text.len().saturating_sub(MARGIN)));
            self.note += &format!(" It is longer than the {} MiB that are kept.", MAX_HEAD >> 20);
            if let Some(tail) = body.tail.map(masked) {
                self.text += "\n[The middle of the reply is missing here.]\n";
                self.text += &tail[tail.ceil_char_boundary(MARGIN)..];
                self.note += " Its middle is missing.";
            } else {
                self.is_incomplete = true;
                self.note += " Its end is missing; ask the API for less at a time.";
            }
            if says_json {
                close_json(&mut self.text);
            }
        }
        if says_json {
            match serde_json::from_str::<IgnoredAny>(&self.text) {
                Err(error) if error.is_eof() && !body.is_cut && !self.text.trim().is_empty() => {
                    let (status, length) = (reply.status(), self.text.len());
                    return Err(Error::new(format!(
                        "The API answered {status}, but its JSON was cut short after {length} bytes."
                    )));
                }
                outcome => self.is_json = outcome.is_ok(),
            }
        }
        Ok(())
    }
}

impl Body {
    async fn read(reply: &mut Reply, wants_tail: bool) -> Result<Self> {
        let mut head = Vec::new();
        let mut tail = VecDeque::new();
        let mut length = 0;
        while let Some(chunk) = reply.chunk().await? {
            length += chunk.len();
            let (kept, rest) = chunk.split_at(chunk.len().min(MAX_HEAD - head.len()));
            head.extend_from_slice(kept);
            if length > if wants_tail { MAX_SCANNED } else { MAX_HEAD } {
                return Ok(Self { head, is_cut: true, tail: None });
            }
            tail.extend(rest);
            tail.drain(..tail.len().saturating_sub(MAX_TAIL));
        }
        if length <= MAX_HEAD + MAX_TAIL {
            head.extend(tail);
            return Ok(Self { head, is_cut: false, tail: None });
        }
        Ok(Self { head, is_cut: true, tail: Some(tail.into()) })
    }

    fn is_utf8(&self) -> bool {
        let is_only_cut = |error: std::str::Utf8Error| self.is_cut && error.error_len().is_none();
        !self.head.contains(&0) && std::str::from_utf8(&self.head).err().is_none_or(is_only_cut)
    }
}

/// Ends the start of a JSON text after its last whole item. It stays as it is if that would lose most of it.
fn close_json(text: &mut String) {
    const MAX_LEVELS: usize = 8;
    let mut rest = text.trim_start();
    let mut open = Vec::new();
    let (mut end, mut closers) = (0, String::new());
    while let Some((_, closer)) = brackets(rest).filter(|_| open.len() < MAX_LEVELS) {
        open.push(closer);
        let mut whole = children(rest);
        if let Some(last) = whole.by_ref().last() {
            end = last.value.as_ptr().addr() + last.value.len() - text.as_ptr().addr();
            closers = open.iter().rev().collect();
            if closer == ']' {
                break;
            }
        }
        rest = whole.remainder().map_or("", |child| child.value);
    }
    if end > text.len() / 2 {
        text.truncate(end);
        *text += &closers;
    }
}

/// Headers that say how much there is, where it is, or when to come back.
fn is_status_header(name: &str) -> bool {
    matches!(
        name,
        "location"
            | "retry-after"
            | "content-range"
            | "x-ratelimit-remaining"
            | "ratelimit-remaining"
    ) || (name.starts_with("x-") && name.contains("total"))
}

fn is_paging_header(name: &str) -> bool {
    let words = ["page", "pagination", "cursor", "next", "hasmore", "continuation"];
    name == "link"
        || (name.starts_with("x-")
            && !is_status_header(name)
            && words.iter().any(|word| name.contains(word)))
}

fn header_lines(reply: &Reply, budget: usize, is_wanted: fn(&str) -> bool) -> String {
    let wanted = reply.headers().iter().filter(|(name, _)| is_wanted(name.as_str()));
    let lines =
        wanted.filter_map(|(name, value)| Some(format!("{name}: {}\n", value.to_str().ok()?)));
    truncate(&reply.conceal(lines.collect()), budget).into_owned()
}
