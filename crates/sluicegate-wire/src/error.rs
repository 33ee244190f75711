//! JSON-RPC errors.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;

/// The error codes that Sluicegate sends or understands.
pub mod codes {
    /// The message is not JSON.
    pub const PARSE: i32 = -32700;
    /// The message is not a valid request.
    pub const INVALID_REQUEST: i32 = -32600;
    /// There is no such method.
    pub const UNKNOWN_METHOD: i32 = -32601;
    /// The params do not fit the method.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The server failed.
    pub const INTERNAL: i32 = -32603;
    /// A mirrored header is missing, or differs from the body.
    pub const HEADER_MISMATCH: i32 = -32020;
    /// The client lacks a capability that the request needs.
    pub const MISSING_CAPABILITY: i32 = -32021;
    /// The server does not speak the client's revision.
    pub const UNSUPPORTED_REVISION: i32 = -32022;
    /// The caller's credential was refused: a 401 or a 403.
    pub const REJECTED: i32 = -31401;
    /// The caller is over their rate: a 429.
    pub const TOO_MANY: i32 = -31429;
    /// The server cannot serve this now: a 503.
    pub const UNAVAILABLE: i32 = -31503;
    /// There is no such resource. Revision 2026-07-28 uses [`INVALID_PARAMS`] instead.
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    /// [`REJECTED`], as older clients get it. Revision 2026-07-28 reserves this code.
    pub const REJECTED_BEFORE_2026: i32 = -32040;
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
    class: ErrorClass,
}

/// What an error means to a transport that has status codes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    /// The request was served, and this error is its result: 200.
    #[default]
    InBand,
    /// The request could not be understood: 400.
    Malformed,
    /// There is no such method: 404.
    UnknownMethod,
    /// No credential for this server came, and signing in with these scopes would do: 401.
    Unauthenticated(Box<str>),
    /// The caller's bearer token was refused: 401.
    InvalidToken,
    /// The caller may not do this: 403.
    Forbidden,
    /// The token must be replaced by one with these scopes: 403.
    InsufficientScope(Box<str>),
    /// The caller is over their rate, for this many more seconds: 429.
    RateLimited(u64),
    /// Nothing was done, and a later attempt may work: 503.
    Unavailable,
}

impl ErrorClass {
    /// Whether it is a 401 or a 403.
    pub fn is_rejection(&self) -> bool {
        matches!(
            self,
            Self::Unauthenticated(_)
                | Self::InvalidToken
                | Self::Forbidden
                | Self::InsufficientScope(_)
        )
    }
}

impl RpcError {
    /// An error with no data.
    ///
    /// Revision 2026-07-28 reserves the codes from -32099 to -32023. Its clients get such an error
    /// as an internal one, whose message names the code.
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, class: ErrorClass::InBand }
    }

    /// Error -32600.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(codes::INVALID_REQUEST, message).with_class(ErrorClass::Malformed)
    }

    /// Error -32601.
    pub fn unknown_method(method: &str) -> Self {
        Self::new(codes::UNKNOWN_METHOD, format!("Method not found: {method:.100}"))
            .with_class(ErrorClass::UnknownMethod)
    }

    /// Error -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(codes::INVALID_PARAMS, message)
    }

    /// Error -32603.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(codes::INTERNAL, message)
    }

    /// The error for a request that was not served, and is worth trying again.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(codes::UNAVAILABLE, message).with_class(ErrorClass::Unavailable)
    }

    /// The error for a resource that does not exist.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(codes::RESOURCE_NOT_FOUND, "Resource not found").with_data(json!({ "uri": uri }))
    }

    /// The error for a client that must declare the capabilities in `required`.
    pub fn missing_capability(name: &str, required: Value) -> Self {
        Self::new(codes::MISSING_CAPABILITY, format!("This needs a client that declares {name}"))
            .with_data(json!({ "requiredCapabilities": required }))
            .with_class(ErrorClass::Malformed)
    }

    /// Attaches details for programs.
    #[must_use]
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    /// Sets what it means to the transport.
    #[must_use]
    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.class = class;
        self
    }

    /// What it means to the transport. The class is not sent, so an error that was read has none.
    pub fn class(&self) -> &ErrorClass {
        &self.class
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RpcError {}
