//! Sorts a client's JSON into requests, notifications and responses.
//!
//! Arguments stay on the tape, so that they can be decoded straight into a handler's types.

use super::ambiguity::ambiguous_name;
use super::error::{RpcError, Verdict, codes};
use super::id::{self, Id};
use super::notice::Level;
use super::revision::Revision;
use super::salvage;
use super::tape::{Node, Tape, View};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use simd_json::ErrorType;

pub(crate) enum Incoming<'a> {
    One(Message<'a>),
    Batch(Vec<Result<Message<'a>, Invalid>>),
}

pub(crate) enum Message<'a> {
    Request(Request<'a>),
    Notification(Notification),
    Response(Response),
}

pub(crate) struct Request<'a> {
    pub(crate) id: Id,
    pub(crate) method: &'a str,
    /// Always an object.
    pub(crate) params: Node<'a>,
    pub(crate) meta: Meta<'a>,
}

pub(crate) enum Notification {
    Cancelled(Id),
    Other,
}

/// The client's answer to a question that this server asked.
pub(crate) struct Response {
    pub(crate) id: Option<Id>,
    pub(crate) outcome: Result<Value, RpcError>,
}

/// A message that cannot be served, with its id if that could be read.
pub(crate) struct Invalid {
    pub(crate) id: Option<Id>,
    pub(crate) error: RpcError,
}

/// What the protocol keeps in `params._meta`.
#[derive(Default)]
pub(crate) struct Meta<'a> {
    pub(crate) revision: Option<&'a str>,
    pub(crate) capabilities: Option<Node<'a>>,
    pub(crate) client: Option<Node<'a>>,
    pub(crate) log_level: Option<Level>,
    pub(crate) progress_token: Option<Node<'a>>,
    /// The W3C `traceparent` and `tracestate`.
    pub(crate) trace: [Option<&'a str>; 2],
}

pub(crate) fn parse<'a>(
    tape: &'a mut Tape<'a>,
    bytes: &[u8],
    max_depth: usize,
    max_batch: usize,
) -> Result<Incoming<'a>, Invalid> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let root = tape
        .read(bytes, max_depth)
        .map_err(|error| salvage::refused(bytes, bytes, unreadable(&error, bytes, max_depth)))?;
    match root.view() {
        View::Array(members) if (1..=max_batch).contains(&members.len()) => {
            Ok(Incoming::Batch(members.map(message).collect()))
        }
        View::Array(_) => {
            let why = format!("A batch must hold 1 to {max_batch} messages");
            Err(Invalid { id: None, error: RpcError::invalid_request(why) })
        }
        _ => message(root).map(Incoming::One),
    }
}

fn unreadable(error: &simd_json::Error, bytes: &[u8], max_depth: usize) -> RpcError {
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
        .judged(Verdict::Malformed)
}

fn message(root: Node<'_>) -> Result<Message<'_>, Invalid> {
    let stated_id = root.get("id");
    let id = stated_id.and_then(Id::read);
    let refuse = |error| Invalid { id: id.clone(), error };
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
    let Some(method) = root.given("method") else {
        let outcome = response(root).ok_or_else(|| invalid("\"method\" is missing"))?;
        return Ok(Message::Response(Response { id, outcome }));
    };
    let method = method.as_str().ok_or_else(|| invalid("\"method\" must be a string"))?;
    let params = object_or_nothing(root.get("params"));
    if stated_id.is_none() {
        let cancelled = params.filter(|_| method == "notifications/cancelled");
        let request = cancelled.and_then(|params| Id::read(params.get("requestId")?));
        return Ok(Message::Notification(
            request.map_or(Notification::Other, Notification::Cancelled),
        ));
    }
    let params = params.ok_or_else(|| invalid("params must be an object"))?;
    let meta = object_or_nothing(params.get("_meta"));
    let meta =
        Meta::read(meta.ok_or_else(|| invalid("_meta must be an object"))?).map_err(refuse)?;
    let id = id.ok_or_else(|| {
        let most = id::MAX_BYTES;
        let why = format!("The id must be a whole number or a string of at most {most} bytes");
        Invalid { id: None, error: RpcError::invalid_request(why) }
    })?;
    Ok(Message::Request(Request { id, method, params, meta }))
}

fn response(root: Node<'_>) -> Option<Result<Value, RpcError>> {
    let Some(error) = root.given("error") else {
        return root.get("result").map(|result| Ok(result.to_value()));
    };
    let unreadable = |why| RpcError::invalid_request(format!("unreadable answer: {why}"));
    Some(Err(RpcError::deserialize(error).unwrap_or_else(unreadable)))
}

/// Some languages write an empty object as `null` or `[]`.
fn object_or_nothing(node: Option<Node<'_>>) -> Option<Node<'_>> {
    match node.map_or(View::Null, Node::view) {
        View::Object(_) => node,
        View::Null => Some(Node::EMPTY),
        View::Array(items) if items.len() == 0 => Some(Node::EMPTY),
        _ => None,
    }
}

impl<'a> Meta<'a> {
    fn read(members: Node<'a>) -> Result<Self, RpcError> {
        let mut meta = Self::default();
        for (name, value) in members.members().filter(|(_, value)| !value.is_null()) {
            let invalid = |why| {
                RpcError::invalid_params(format!("Invalid {name}: {why}"))
                    .judged(Verdict::Malformed)
            };
            match name {
                "io.modelcontextprotocol/protocolVersion" => {
                    meta.revision = Some(Deserialize::deserialize(value).map_err(invalid)?);
                }
                "io.modelcontextprotocol/clientCapabilities" => meta.capabilities = Some(value),
                "io.modelcontextprotocol/clientInfo" => meta.client = Some(value),
                "io.modelcontextprotocol/logLevel" => {
                    meta.log_level = Some(Level::deserialize(value).map_err(invalid)?);
                }
                "progressToken" => meta.progress_token = Some(value),
                "traceparent" => meta.trace[0] = value.as_str(),
                "tracestate" => meta.trace[1] = value.as_str(),
                _ => {}
            }
        }
        Ok(meta)
    }
}

impl<'a> Incoming<'a> {
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request<'a>> {
        let (one, batch) = match self {
            Self::One(message) => (Some(message), &[][..]),
            Self::Batch(members) => (None, &members[..]),
        };
        one.into_iter().chain(batch.iter().flatten()).filter_map(|message| match message {
            Message::Request(request) => Some(request),
            _ => None,
        })
    }

    pub(crate) fn is_handshake(&self) -> bool {
        matches!(self, Self::One(Message::Request(request)) if request.method == "initialize" && request.revision(Revision::UNSTATED).is_ok_and(|revision| !revision.is_stateless()))
    }
}

impl<'a> Request<'a> {
    /// The tool, prompt, resource or task that the request is about, for methods that have one.
    pub(crate) fn subject(&self) -> Option<&'a str> {
        self.params.get(self.subject_member()?)?.as_str()
    }

    fn subject_member(&self) -> Option<&'static str> {
        match self.method {
            "tools/call" | "prompts/get" => Some("name"),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => Some("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
            _ => None,
        }
    }

    pub(crate) fn required_subject(&self) -> Result<&'a str, RpcError> {
        self.subject().ok_or_else(|| {
            let (method, member) = (self.method, self.subject_member().unwrap_or_default());
            RpcError::invalid_params(format!("{method} needs a string `{member}` in its params"))
        })
    }

    pub(crate) fn arguments(&self) -> Node<'a> {
        self.params.given("arguments").unwrap_or(Node::EMPTY)
    }

    pub(crate) fn decode_params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        serde_path_to_error::deserialize(self.params).map_err(|why| {
            let (method, why) = (self.method, why.to_string());
            RpcError::invalid_params(format!("Invalid params for {method}: {why:.200}"))
        })
    }

    /// The revision to serve this request under, given what its connection or session implies.
    pub(crate) fn revision(&self, implied: Revision) -> Result<Revision, RpcError> {
        let meta = &self.meta;
        let missing = |key: &str| {
            let why = format!("params._meta must hold io.modelcontextprotocol/{key}");
            Err(RpcError::invalid_params(why).judged(Verdict::Malformed))
        };
        let Some(stated) = meta.revision else {
            let stateless = implied.is_stateless()
                || meta.capabilities.is_some()
                || self.method == "server/discover";
            return match self.method {
                "initialize" => Ok(implied.min(Revision::V2025_11_25)),
                _ if stateless => missing("protocolVersion"),
                _ => Ok(implied),
            };
        };
        let revision: Revision = stated.parse()?;
        if revision.is_stateless() && !meta.capabilities.is_some_and(Node::is_object) {
            return missing("clientCapabilities, an object");
        }
        Ok(revision)
    }
}
