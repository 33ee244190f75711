//! Sorts the JSON that either side sends into requests, notifications and responses.
//!
//! Params and results stay on the tape, to be decoded straight into their types or relayed as bytes.

use crate::error::{ErrorClass, RpcError, codes};
use crate::id::{self, Id};
use crate::invalid::InvalidMessage;
use crate::json::{Node, Tape, View, ambiguous_name};
use crate::request::{Meta, Request};
use crate::revision::Revision;
use serde::Deserialize;
use simd_json::ErrorType;

/// What one body or frame holds.
pub enum Incoming<'a> {
    /// A single message.
    One(Message<'a>),
    /// A batch, whose members are valid or not each by itself.
    Batch(Vec<Result<Message<'a>, InvalidMessage>>),
}

/// A JSON-RPC message.
pub enum Message<'a> {
    /// It has a method and an id, and wants a response.
    Request(Request<'a>),
    /// It has a method and no id.
    Notification(Notification<'a>),
    /// It answers a request.
    Response(Response<'a>),
}

/// A message that wants no response.
pub struct Notification<'a> {
    /// Such as `notifications/progress`.
    pub method: &'a str,
    /// Always an object.
    pub params: Node<'a>,
}

impl Notification<'_> {
    /// The request that it cancels, if it is a cancellation.
    pub fn cancelled_request(&self) -> Option<Id> {
        if self.method != "notifications/cancelled" {
            return None;
        }
        Id::read(self.params.get("requestId")?)
    }
}

/// The answer to a request.
pub struct Response<'a> {
    /// The request's id, unless the other side could not read it.
    pub id: Option<Id>,
    /// The `result` or the `error`.
    pub outcome: Result<Node<'a>, RpcError>,
}

/// Reads a message or a batch onto `tape`.
///
/// # Errors
///
/// If it is not JSON-RPC, repeats a member's name, or passes a limit.
pub fn parse<'a>(
    tape: &'a mut Tape<'a>,
    bytes: &'a [u8],
    max_depth: usize,
    max_batch: usize,
) -> Result<Incoming<'a>, InvalidMessage> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let root = tape
        .read(bytes, max_depth)
        .map_err(|error| InvalidMessage::new(bytes, syntax_error(&error, bytes, max_depth)))?;
    match root.view() {
        View::Array(members) if (1..=max_batch).contains(&members.len()) => {
            Ok(Incoming::Batch(members.map(read_message).collect()))
        }
        View::Array(_) => {
            let why = format!("A batch must hold 1 to {max_batch} messages");
            Err(InvalidMessage { id: None, error: RpcError::invalid_request(why) })
        }
        _ => read_message(root).map(Incoming::One),
    }
}

fn syntax_error(error: &simd_json::Error, bytes: &[u8], max_depth: usize) -> RpcError {
    let why = match error.error() {
        ErrorType::DepthLimitExceeded => {
            let why = format!("The message nests deeper than the limit of {max_depth} levels");
            return RpcError::invalid_request(why);
        }
        _ if str::from_utf8(bytes).is_err() => "it is not UTF-8".into(),
        ErrorType::InvalidUtf8 | ErrorType::InvalidUnicodeCodepoint => {
            "a \\u escape is not a whole character".into()
        }
        ErrorType::InvalidNumber => "a number is malformed or out of range".into(),
        _ => format!("the syntax is wrong near byte {}", error.index()),
    };
    RpcError::new(codes::PARSE, format!("The message is not valid JSON: {why}"))
        .with_class(ErrorClass::Malformed)
}

fn read_message(root: Node<'_>) -> Result<Message<'_>, InvalidMessage> {
    let stated_id = root.get("id");
    let id = stated_id.and_then(Id::read);
    let refuse = |error| InvalidMessage { id: id.clone(), error };
    let invalid =
        |why: &str| refuse(RpcError::invalid_request(format!("Invalid request: {why:.200}")));
    if !root.is_object() {
        return Err(invalid("a message must be an object"));
    }
    if let Some(name) = ambiguous_name(root) {
        return Err(invalid(&format!("duplicate or reserved member `{name:.100}`")));
    }
    if root.get("jsonrpc").and_then(Node::as_str) != Some("2.0") {
        return Err(invalid("\"jsonrpc\" must be \"2.0\""));
    }
    let Some(method) = root.get_non_null("method") else {
        let outcome = read_outcome(root).ok_or_else(|| invalid("\"method\" is missing"))?;
        return Ok(Message::Response(Response { id, outcome }));
    };
    let method = method.as_str().ok_or_else(|| invalid("\"method\" must be a string"))?;
    let params = object_or_empty(root.get("params"));
    if stated_id.is_none() {
        let params = params.unwrap_or(Node::EMPTY);
        return Ok(Message::Notification(Notification { method, params }));
    }
    let params = params.ok_or_else(|| invalid("params must be an object"))?;
    let meta = object_or_empty(params.get("_meta"));
    let meta = meta.ok_or_else(|| invalid("_meta must be an object"))?;
    let meta = Meta::read(meta).map_err(refuse)?;
    let Some(id) = id else {
        let most = id::MAX_BYTES;
        let why = format!("The id must be a whole number or a string of at most {most} bytes");
        return Err(InvalidMessage { id: None, error: RpcError::invalid_request(why) });
    };
    Ok(Message::Request(Request { id, method, params, meta }))
}

fn read_outcome(response: Node<'_>) -> Option<Result<Node<'_>, RpcError>> {
    let Some(error) = response.get_non_null("error") else {
        return response.get("result").map(Ok);
    };
    let unreadable = |why| RpcError::invalid_request(format!("unreadable answer: {why}"));
    Some(Err(RpcError::deserialize(error).unwrap_or_else(unreadable)))
}

/// Some languages write an empty object as `null` or `[]`.
fn object_or_empty(node: Option<Node<'_>>) -> Option<Node<'_>> {
    match node.map_or(View::Null, Node::view) {
        View::Object(_) => node,
        View::Null => Some(Node::EMPTY),
        View::Array(items) if items.len() == 0 => Some(Node::EMPTY),
        _ => None,
    }
}

impl<'a> Incoming<'a> {
    /// The valid messages in it.
    pub fn messages(&self) -> impl Iterator<Item = &Message<'a>> {
        let (one, batch) = match self {
            Self::One(message) => (Some(message), &[][..]),
            Self::Batch(members) => (None, &members[..]),
        };
        one.into_iter().chain(batch.iter().flatten())
    }

    /// The valid requests in it.
    pub fn requests(&self) -> impl Iterator<Item = &Request<'a>> {
        self.messages().filter_map(|message| match message {
            Message::Request(request) => Some(request),
            _ => None,
        })
    }

    /// The id to answer under if all of it is refused. A batch has none.
    pub fn id(&self) -> Option<Id> {
        match self {
            Self::One(Message::Request(request)) => Some(request.id.clone()),
            _ => None,
        }
    }

    /// The request, if it is an older client's `initialize`.
    pub fn handshake(&self) -> Option<&Request<'a>> {
        let Self::One(Message::Request(request)) = self else { return None };
        let is_older = || request.revision(Revision::UNSTATED).is_ok_and(|it| !it.is_stateless());
        (request.method == "initialize" && is_older()).then_some(request)
    }
}
