//! JSON-RPC errors.

use super::revision::Revision;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;

pub(crate) mod codes {
    pub(crate) const PARSE: i32 = -32700;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const UNKNOWN_METHOD: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    pub(crate) const INTERNAL: i32 = -32603;
    pub(crate) const HEADER_MISMATCH: i32 = -32020;
    pub(crate) const MISSING_CAPABILITY: i32 = -32021;
    pub(crate) const UNSUPPORTED_REVISION: i32 = -32022;
    pub(crate) const REJECTED: i32 = -31401;
    pub(crate) const TOO_MANY: i32 = -31429;
    pub(crate) const UNAVAILABLE: i32 = -31503;
    // Revision 2026-07-28 reserves the range of these two, so only older clients get them.
    pub(crate) const RESOURCE_NOT_FOUND: i32 = -32002;
    pub(crate) const REJECTED_BEFORE_2026: i32 = -32040;
}

/// The `error` member of a JSON-RPC response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    /// The numeric code.
    pub code: i32,
    /// What went wrong.
    pub message: String,
    /// Details for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
    #[serde(skip)]
    pub(crate) verdict: Verdict,
}

/// What an error says about the request as a whole, for transports that have status codes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Verdict {
    #[default]
    Served,
    Malformed,
    UnknownMethod,
    /// No credential for this server came; signing in with these scopes would do.
    Anonymous(Box<str>),
    BadCredential,
    Forbidden,
    /// The token must be replaced by one with these scopes.
    NeedsScopes(Box<str>),
    /// The caller is over their rate, for this many more seconds.
    TooMany(u64),
    Unavailable,
}

impl RpcError {
    /// An error with no data.
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, verdict: Verdict::Served }
    }

    /// Error -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(codes::INVALID_PARAMS, message)
    }

    /// The error for a resource that does not exist.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(codes::RESOURCE_NOT_FOUND, "Resource not found").with_data(json!({ "uri": uri }))
    }

    /// Attaches details for programs.
    #[must_use]
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    pub(crate) fn judged(mut self, verdict: Verdict) -> Self {
        self.verdict = verdict;
        self
    }

    /// For a failure before the request was served, which must never pass for a success.
    pub(crate) fn or_unavailable(self) -> Self {
        if self.verdict == Verdict::Served && self.code == codes::INTERNAL {
            Self::unavailable(self.message)
        } else {
            self
        }
    }

    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(codes::INVALID_REQUEST, message).judged(Verdict::Malformed)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(codes::INTERNAL, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(codes::UNAVAILABLE, message).judged(Verdict::Unavailable)
    }

    pub(crate) fn unknown_method(method: &str, revision: Revision) -> Self {
        let error = Self::new(codes::UNKNOWN_METHOD, format!("Method not found: {method:.100}"));
        // An older client would take the 404 for the loss of its session.
        if revision.is_stateless() { error.judged(Verdict::UnknownMethod) } else { error }
    }

    pub(crate) fn missing_capability(name: &str, required: Value) -> Self {
        Self::new(codes::MISSING_CAPABILITY, format!("This needs a client that declares {name}"))
            .with_data(json!({ "requiredCapabilities": required }))
            .judged(Verdict::Malformed)
    }

    /// The same error, with the code that `revision` has for it.
    pub(crate) fn shaped(mut self, revision: Revision) -> Self {
        match (self.code, revision.is_stateless()) {
            (codes::RESOURCE_NOT_FOUND, true) => self.code = codes::INVALID_PARAMS,
            (codes::REJECTED, false) => self.code = codes::REJECTED_BEFORE_2026,
            (codes::MISSING_CAPABILITY, false) => {
                (self.code, self.verdict) = (codes::INVALID_REQUEST, Verdict::Served)
            }
            // That revision keeps the rest of this range for itself.
            (-32099..=-32023, true) => self.code = codes::INTERNAL,
            _ => {}
        }
        self
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RpcError {}
