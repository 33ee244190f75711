//! Writes responses.

use crate::error::{ErrorClass, RpcError, codes};
use crate::id::Id;
use crate::invalid::InvalidMessage;
use crate::json::{self, ObjectWriter};
use crate::payload::{Payload, ServerInfo};
use crate::result::{Output, ToolResult};
use crate::revision::Revision;
use serde_json::json;

/// The response that a server is about to send to one request.
pub struct Reply {
    /// The request's id, if that could be read.
    pub id: Option<Id>,
    /// The revision to shape it for.
    pub revision: Revision,
    /// The result or the error.
    pub outcome: Result<Payload, RpcError>,
    /// Whether the request is a tool call, whose result can carry a failure.
    pub is_tool_call: bool,
    /// Whether the call may have written, so that no status may invite the client to repeat it.
    pub may_have_written: bool,
}

/// What goes back for one incoming message.
pub enum Replies {
    /// For a single request.
    One(Reply),
    /// For a batch.
    Batch(Vec<Reply>),
}

impl Reply {
    /// A reply whose error, if it has one, gets the code that `revision` has for it.
    #[inline]
    pub fn new(id: Option<Id>, revision: Revision, outcome: Result<Payload, RpcError>) -> Self {
        let outcome = outcome.map_err(|error| shaped(error, revision));
        Self { id, revision, outcome, is_tool_call: false, may_have_written: false }
    }

    /// What it means to the transport.
    #[inline]
    pub fn class(&self) -> &ErrorClass {
        self.outcome.as_ref().err().map_or(&ErrorClass::InBand, RpcError::class)
    }

    /// Turns a tool call's error into a result that the model can read, for when the status cannot
    /// carry it. The error and any `WWW-Authenticate` challenge go in the result's `_meta`.
    pub fn embed_error(&mut self, challenge: Option<&str>) {
        let (Err(error), true) = (&self.outcome, self.is_tool_call) else { return };
        let mut result = ToolResult::error(&error.message);
        result.meta.insert("sluicegate/error".into(), json!(error));
        if let Some(challenge) = challenge {
            result.meta.insert("mcp/www_authenticate".into(), json!([challenge]));
        }
        self.outcome = Ok(Payload::Output(Output::Tool(result)));
    }

    /// Whether its error would invite the client to repeat a call that may have written.
    pub fn invites_repeated_write(&self) -> bool {
        self.may_have_written && *self.class() != ErrorClass::InBand
    }

    fn write(&self, out: &mut Vec<u8>, server: &ServerInfo) {
        ObjectWriter::write(out, |response| {
            response.splice(r#""jsonrpc":"2.0""#);
            response.optional("id", self.id.as_ref());
            match &self.outcome {
                Ok(payload) => payload.write(response.key("result"), self.revision, server),
                Err(error) => response.value("error", error),
            }
        });
    }
}

fn shaped(mut error: RpcError, revision: Revision) -> RpcError {
    match (error.code, revision.is_stateless()) {
        (codes::RESOURCE_NOT_FOUND, true) => error.code = codes::INVALID_PARAMS,
        (codes::REJECTED, false) => error.code = codes::REJECTED_BEFORE_2026,
        (codes::MISSING_CAPABILITY, false) => {
            error.code = codes::INVALID_REQUEST;
            return error.with_class(ErrorClass::InBand);
        }
        // An older client would take the 404 for the loss of its session.
        (codes::UNKNOWN_METHOD, false) => return error.with_class(ErrorClass::InBand),
        (reserved @ -32099..=-32023, true) => {
            error.code = codes::INTERNAL;
            error.message += &format!(" (Its code was {reserved}, which {revision} reserves.)");
        }
        _ => {}
    }
    error
}

impl From<InvalidMessage> for Reply {
    fn from(invalid: InvalidMessage) -> Self {
        Self::new(invalid.id, Revision::UNSTATED, Err(invalid.error))
    }
}

impl Replies {
    /// Each reply.
    pub fn as_mut_slice(&mut self) -> &mut [Reply] {
        match self {
            Self::One(reply) => std::slice::from_mut(reply),
            Self::Batch(replies) => replies,
        }
    }

    /// Appends the JSON.
    pub fn write(&self, out: &mut Vec<u8>, server: &ServerInfo) {
        match self {
            Self::One(reply) => reply.write(out, server),
            Self::Batch(replies) => {
                // A buffer that grew as it went would hold up to three times the batch.
                let payloads = replies.iter().filter_map(|reply| reply.outcome.as_ref().ok());
                let size: usize = payloads.map(Payload::size).sum();
                out.reserve(size + size / 8);
                json::write_array(out, replies, |out, reply| reply.write(out, server))
            }
        }
    }

    /// The JSON, in a buffer that is large enough for most replies from the start.
    pub fn to_vec(&self, server: &ServerInfo) -> Vec<u8> {
        const LARGE_BYTES: usize = 32 << 10;
        const HUGE_BYTES: usize = 1 << 20;
        let size = match self {
            Self::One(Reply { outcome: Ok(payload), .. }) => payload.size(),
            _ => 0,
        };
        let capacity = match size {
            // glibc keeps twice its largest freed block, and gives the rest back to the system. With a
            // tight buffer, each such call would fault all of its memory in again.
            LARGE_BYTES..HUGE_BYTES => 4 * size,
            _ => size + size / 4 + 384,
        };
        let mut out = Vec::with_capacity(capacity);
        self.write(&mut out, server);
        out
    }
}
