//! Reads a request's headers.

use http::header::{self, HeaderMap, HeaderName};
use mime::Mime;
use sluicegate_wire::headers::REVISION;
use sluicegate_wire::{Revision, RpcError};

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
                    json: allows(headers, &mime::APPLICATION_JSON),
                    stream: allows(headers, &mime::TEXT_EVENT_STREAM),
                }
            }
            _ => Self { json: true, stream: true },
        }
    }
}

/// The most specific range that matches decides, and `q=0` forbids (RFC 9110).
fn allows(headers: &HeaderMap, wanted: &Mime) -> bool {
    let values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let matches = values.flat_map(|value| value.split(',')).filter_map(|range| {
        // Some clients write `*` alone, or put spaces before a parameter.
        let range = range.replace([' ', '\t'], "");
        let range: Mime = range.parse().or_else(|_| range.replacen('*', "*/*", 1).parse()).ok()?;
        let specificity = match (range.type_(), range.subtype()) {
            (mime::STAR, mime::STAR) => 0,
            (kind, mime::STAR) if kind == wanted.type_() => 1,
            _ if range.essence_str() == wanted.essence_str() => 2,
            _ => return None,
        };
        let weight = range.get_param("q").and_then(|weight| weight.as_str().parse::<f32>().ok());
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

pub(super) fn revision(headers: &HeaderMap) -> Result<Option<Revision>, RpcError> {
    text(headers, &REVISION).map(str::parse).transpose()
}
