//! The HTTP headers that MCP defines, and how they mirror a request's body.
//!
//! A gateway may route on these headers without reading the body, so the two must agree.

use crate::error::{ErrorClass, RpcError, codes};
use crate::json::{Decimal, Node, View};
use crate::request::Request;
use crate::revision::Revision;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use serde_json::Value;
use std::borrow::Cow;

/// Names the session of a client that began with `initialize`.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// Names the last event that a client got, to resume a stream.
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// Mirrors the revision.
pub const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// Mirrors the method.
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// Mirrors the request's [subject](crate::Request::subject).
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The schema keyword that marks an argument as mirrored.
const KEYWORD: &str = "x-mcp-header";
const BASE64_START: &str = "=?base64?";
const BASE64_END: &str = "?=";

/// Text as a header carries it: plain if that is safe, and otherwise in base64.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && text.trim() == text
        && !text.starts_with(BASE64_START);
    if is_plain {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{BASE64_START}{}{BASE64_END}", BASE64_STANDARD.encode(text)))
}

/// The reverse of [`encode`].
#[inline]
pub fn decode(header: &str) -> Option<Cow<'_, str>> {
    match header.strip_prefix(BASE64_START).and_then(|rest| rest.strip_suffix(BASE64_END)) {
        Some(encoded) => {
            Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.into())
        }
        None => Some(header.into()),
    }
}

/// Holds the headers that mirror a request's revision, method and subject to its body.
pub fn check_request(headers: &HeaderMap, request: &Request<'_>) -> Result<(), RpcError> {
    let stated = request.meta.revision;
    if let Some(stated) = stated {
        check(headers, &REVISION, true, |sent| sent == stated)?;
    }
    // Older clients need not send them, but may not lie in them either.
    let is_required = stated.is_some_and(|stated| stated.parse().is_ok_and(Revision::is_stateless));
    check(headers, &METHOD, is_required, |sent| sent == request.method)?;
    let Some(subject) = request.subject() else { return Ok(()) };
    check(headers, &NAME, is_required, |sent| decode(sent).is_some_and(|name| name == subject))
}

/// Holds one mirrored header to the body, which `matches` compares it with.
pub fn check(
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
        .with_class(ErrorClass::Malformed))
}

/// An argument of a tool that clients repeat in an `Mcp-Param-*` header.
#[derive(Clone, Debug)]
pub struct MirroredArgument {
    /// The header's name.
    pub header: HeaderName,
    /// The chain of property names that leads to the argument.
    path: Vec<String>,
}

impl MirroredArgument {
    /// The mirrored arguments of a tool with this input schema.
    ///
    /// # Errors
    ///
    /// If the schema breaks one of the specification's rules, for which clients must drop the tool.
    pub fn find_all(schema: &Value) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        let marks = count_marks(schema);
        if marks > 0 {
            find(schema, &mut Vec::new(), &mut found)?;
        }
        if found.len() != marks {
            return Err(format!(
                "{KEYWORD} may mark only properties, outside arrays, unions and references"
            ));
        }
        Ok(found)
    }

    /// What the header should hold for these arguments; `None` if it should be left out.
    pub fn header_value(&self, arguments: Node<'_>) -> Option<String> {
        let value = self.value(arguments)?;
        match value.view() {
            View::String(text) => Some(encode(text).into_owned()),
            View::Bool(flag) => Some(flag.to_string()),
            View::Number(_) => value.decimal()?.to_integer().or_else(|| Some(value.to_string())),
            _ => None,
        }
    }

    /// Whether the arguments hold a value for it.
    pub fn is_given(&self, arguments: Node<'_>) -> bool {
        self.value(arguments).is_some()
    }

    /// Whether a header says what the arguments say.
    pub fn matches(&self, header: &str, arguments: Node<'_>) -> bool {
        let (Some(header), Some(value)) = (decode(header), self.value(arguments)) else {
            return false;
        };
        match value.view() {
            View::String(text) => header == text,
            View::Bool(flag) => header == flag.to_string(),
            View::Number(_) => {
                Decimal::parse(&header).is_some_and(|sent| Some(sent) == value.decimal())
            }
            _ => false,
        }
    }

    fn value<'a>(&self, arguments: Node<'a>) -> Option<Node<'a>> {
        self.path.iter().try_fold(arguments, |parent, name| parent.get_non_null(name))
    }
}

fn find(
    schema: &Value,
    path: &mut Vec<String>,
    found: &mut Vec<MirroredArgument>,
) -> Result<(), String> {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        path.push(name.clone());
        if let Some(suffix) = property[KEYWORD].as_str() {
            let invalid = |why| Err(format!("the header for `{name}` {why}"));
            let header = match HeaderName::try_from(format!("mcp-param-{suffix}")) {
                Ok(header) if !suffix.is_empty() => header,
                _ => return invalid("is not a valid header name"),
            };
            if !matches!(property["type"].as_str(), Some("string" | "integer" | "boolean")) {
                return invalid("needs an argument that is a string, an integer or a boolean");
            }
            if found.iter().any(|other| other.header == header) {
                return invalid("is already used by another argument");
            }
            found.push(MirroredArgument { header, path: path.clone() });
        }
        find(property, path, found)?;
        path.pop();
    }
    Ok(())
}

fn count_marks(value: &Value) -> usize {
    match value {
        Value::Object(members) => {
            let own = usize::from(members.get(KEYWORD).is_some_and(Value::is_string));
            own + members.values().map(count_marks).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(count_marks).sum(),
        _ => 0,
    }
}
