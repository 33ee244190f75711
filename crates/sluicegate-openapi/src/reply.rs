//! Turns an upstream's successful reply into a tool result of bounded size.

use crate::operation::FIELDS;
use crate::shrink::shrink;
use sluicegate::prelude::*;
use sluicegate::upstream::Reply;
use sluicegate::{ResourceContents, truncate};

/// How much of a reply is read. The connection is dropped on the rest.
const MAX_READ: usize = 8 << 20;
/// Clients refuse larger images, and anything else in base64 is costly long before that.
const MAX_BINARY: usize = 3 << 20;
/// What the status, the notes and the fence may take of the budget.
const FRAME: usize = 700;
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Headers that say how to get the rest, or when.
fn is_hint(name: &str) -> bool {
    matches!(
        name,
        "link"
            | "location"
            | "retry-after"
            | "content-range"
            | "x-hasmore"
            | "x-ratelimit-remaining"
            | "ratelimit-remaining"
    ) || (name.starts_with("x-")
        && ["total", "page", "pagination", "cursor", "next"].iter().any(|word| name.contains(word)))
}

pub(crate) async fn result(
    mut reply: Reply,
    operation: &str,
    fields: &[&str],
    budget: usize,
) -> Result<ToolResult> {
    let (mut body, mut is_partial) = (Vec::new(), false);
    while !is_partial && let Some(chunk) = reply.chunk().await? {
        is_partial = body.len() + chunk.len() > MAX_READ;
        // One step to the cap, since doubling up to it would hold two large buffers at once.
        body.reserve_exact(if body.len() + chunk.len() > 256 << 10 {
            MAX_READ - body.len()
        } else {
            0
        });
        body.extend_from_slice(&chunk[..chunk.len().min(MAX_READ - body.len())]);
    }
    let hints = reply.headers().iter().filter(|(name, _)| is_hint(name.as_str()));
    let hints: String = hints
        .filter_map(|(name, value)| Some(format!("{name}: {}\n", value.to_str().ok()?)))
        .collect();
    let hints = truncate(&reply.conceal(hints), budget / 8).into_owned();
    let content_type = reply.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let charset = content_type.split_once("charset=").and_then(|(_, name)| {
        encoding_rs::Encoding::for_label(
            name.split(';').next()?.trim_matches(['"', ' ']).as_bytes(),
        )
    });

    let mut heading = format!("{}.", reply.status());
    let is_text = media_type.starts_with("text/")
        || ["json", "xml", "yaml", "javascript"].iter().any(|word| media_type.ends_with(word));
    let is_utf8 = || {
        !body.contains(&0)
            && std::str::from_utf8(&body)
                .map_or_else(|error| error.error_len().is_none() && is_partial, |_| true)
    };
    let (text, attachment) = if body.is_empty() {
        heading += " The reply is empty.";
        (String::new(), None)
    } else if is_text || (!IMAGES.contains(&media_type) && is_utf8()) {
        let (text, ..) = charset.unwrap_or(encoding_rs::UTF_8).decode(&body);
        let room = budget.saturating_sub(FRAME + hints.len());
        (reply.conceal(fit(&text, is_partial, media_type, fields, room, &mut heading)), None)
    } else if body.len() > MAX_BINARY {
        heading += &format!(
            " The reply is binary and larger than the limit of {MAX_BINARY} bytes, so it was left out."
        );
        (String::new(), None)
    } else if IMAGES.contains(&media_type) {
        (String::new(), Some(Content::image(&body, media_type)))
    } else {
        let media_type =
            if media_type.is_empty() { "application/octet-stream" } else { media_type };
        heading += &format!(" The reply is {} bytes of binary data, attached.", body.len());
        (
            String::new(),
            Some(Content::resource(
                ResourceContents::bytes(format!("api:///{operation}"), &body).mime_type(media_type),
            )),
        )
    };
    let data = [hints.trim_end(), &text].into_iter().filter(|part| !part.is_empty());
    let fenced = data
        .fold(heading, |all, part| format!("{all}\n{}", Untrusted::new(Source::ApiResult, part)));
    Ok(ToolResult::new([fenced.into()].into_iter().chain(attachment)))
}

/// The body within `room`, with what was left out added to `heading`.
fn fit(
    text: &str,
    is_partial: bool,
    media_type: &str,
    fields: &[&str],
    room: usize,
    heading: &mut String,
) -> String {
    let is_compact = text.len() <= room && fields.is_empty() && !text.trim_end().contains('\n');
    // A file that happens to hold JSON must come back as it is.
    let may_be_json = media_type.ends_with("json")
        || !fields.is_empty()
        || (text.len() > room && text.starts_with(['[', '{']));
    let Some(shrunk) =
        (!is_compact && may_be_json).then(|| shrink(text, is_partial, fields, room)).flatten()
    else {
        if is_partial {
            *heading += &format!(" Only its first {MAX_READ} bytes were read.");
        }
        return truncate(text, room).into_owned();
    };
    if !fields.is_empty() && !shrunk.matched_a_field && text.trim() != "[]" {
        *heading += &format!(
            " None of `{FIELDS}` is in the reply. Paths start at its top, and pass through lists."
        );
    }
    if !shrunk.notes.is_empty() || is_partial {
        let notes =
            if shrunk.notes.is_empty() { "its end".to_owned() } else { shrunk.notes.join("; ") };
        *heading += &format!(
            " Part of it was left out: {notes}. Narrow the call with filters, paging or `{FIELDS}`."
        );
    }
    shrunk.json
}
