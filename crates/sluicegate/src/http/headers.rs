//! Reads the headers that MCP defines, and holds the mirrored ones to the body.

use crate::server::Core;
use crate::wire::{Request, Revision, RpcError, Verdict, codes};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{self, HeaderMap, HeaderName};
use serde_json::Value;
use std::borrow::Cow;

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(super) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
static REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");

/// Which kinds of response the client takes.
#[derive(Clone, Copy)]
pub(super) struct Accepts {
    pub(super) json: bool,
    pub(super) stream: bool,
}

impl Accepts {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        match headers.get(header::ACCEPT) {
            Some(first) if first != "application/json, text/event-stream" && !first.is_empty() => {
                Self {
                    json: allows(headers, "application", "json"),
                    stream: allows(headers, "text", "event-stream"),
                }
            }
            _ => Self { json: true, stream: true },
        }
    }
}

/// The most specific range that matches decides, and `q=0` forbids (RFC 9110).
fn allows(headers: &HeaderMap, kind: &str, subtype: &str) -> bool {
    let ranges = headers
        .get_all(header::ACCEPT)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    let matches = ranges.filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let range = parts.next()?;
        let specificity = match range.split_once('/').unwrap_or((range, "*")) {
            ("*", "*") => 0,
            (main, "*") if main.eq_ignore_ascii_case(kind) => 1,
            (main, sub) if main.eq_ignore_ascii_case(kind) && sub.eq_ignore_ascii_case(subtype) => {
                2
            }
            _ => return None,
        };
        let weight = parts
            .find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse::<f32>().ok());
        Some((specificity, weight.is_none_or(|weight| weight > 0.0)))
    });
    matches.max().is_some_and(|(_, is_allowed)| is_allowed)
}

/// A body of any other type could be a form that a web page posted without a preflight.
pub(super) fn declares_json(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        let essence = value.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default();
        essence.trim_ascii().eq_ignore_ascii_case(b"application/json")
    })
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim_ascii())
}

/// A client that is falling back to `initialize` may still name the newer revision in its header.
pub(super) fn may_be_handshake(headers: &HeaderMap) -> bool {
    headers.get(&METHOD).is_none_or(|method| method == "initialize")
}

pub(super) fn revision(headers: &HeaderMap) -> Option<Result<Revision, RpcError>> {
    text(headers, &REVISION).map(str::parse)
}

/// A gateway may route on these headers, so they must say what the body says.
pub(super) fn check_mirrored(
    core: &Core,
    headers: &HeaderMap,
    request: &Request<'_>,
) -> Result<(), RpcError> {
    let stated = request.meta.revision;
    if let Some(stated) = stated {
        compare(headers, &REVISION, true, |header| header == stated)?;
    }
    // Older clients need not send them, but may not lie in them either.
    let is_required = stated.is_some_and(|stated| stated.parse().is_ok_and(Revision::is_stateless));
    compare(headers, &METHOD, is_required, |header| header == request.method)?;
    let Some(subject) = request.subject() else { return Ok(()) };
    compare(headers, &NAME, is_required, |header| {
        decoded(header).is_some_and(|name| name == subject)
    })?;

    let catalog = (request.method == "tools/call").then(|| core.handle.catalog());
    let tool = catalog.as_ref().and_then(|catalog| catalog.tools.entries.get(subject));
    let Some(tool) = tool.filter(|tool| !tool.mirrored.is_empty()) else { return Ok(()) };
    // Repair can unwrap an argument, and it is the handler's value that the header must match.
    let arguments = tool.endpoint.arguments_as_served(request.arguments());
    for mirrored in &tool.mirrored {
        let value = mirrored.path.iter().fold(&arguments, |value, key| &value[key]);
        compare(headers, &mirrored.header, is_required && !value.is_null(), |header| {
            decoded(header).is_some_and(|header| match value {
                Value::String(text) => header == **text,
                Value::Number(number) => header.parse().ok() == number.as_f64(),
                Value::Bool(flag) => header == flag.to_string(),
                _ => false,
            })
        })?;
    }
    Ok(())
}

fn compare(
    headers: &HeaderMap,
    name: &HeaderName,
    is_required: bool,
    matches: impl Fn(&str) -> bool,
) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).into_iter();
    let problem = match (values.next(), values.next()) {
        (None, _) if is_required => "is missing",
        (None, _) => return Ok(()),
        (Some(only), None) if only.to_str().is_ok_and(|text| matches(text.trim_ascii())) => {
            return Ok(());
        }
        (Some(_), None) => "does not match the body",
        (Some(_), Some(_)) => "is repeated",
    };
    Err(RpcError::new(codes::HEADER_MISMATCH, format!("The {name} header {problem}"))
        .judged(Verdict::Malformed))
}

fn decoded(header: &str) -> Option<Cow<'_, str>> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(header.into()),
    }
}
