//! How a request fails.

use http::{HeaderMap, HeaderValue, StatusCode, header};
use sluicegate_egress as egress;
use sluicegate_wire::{RawJson, RpcError};
use std::fmt;
use std::sync::Arc;

/// The result of talking to a server.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is wrong, and nothing was sent.
    Invalid,
    /// The server could not be started or reached, and nothing was sent.
    Connect,
    /// The server answered with a JSON-RPC error.
    Rpc,
    /// The server answered with an HTTP error that holds no JSON-RPC error.
    Http,
    /// The connection or the stream ended before the answer.
    Closed,
    /// Nothing came in time.
    Timeout,
    /// The server sent something that is not protocol, or that is past a limit.
    Malformed,
    /// The server asked a question that got no answer.
    Unanswered,
    /// Signing in failed.
    SignIn,
}

/// A failed request.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    rpc: Option<(RpcError, RawJson)>,
    http: Option<(StatusCode, HeaderMap)>,
    /// The `Authorization` header that the server refused.
    credential: Option<HeaderValue>,
    is_outcome_unknown: bool,
    stderr: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            rpc: None,
            http: None,
            credential: None,
            is_outcome_unknown: false,
            stderr: String::new(),
            source: None,
        }))
    }

    /// For an [HTTP function](crate::Client::http_with): the server has not acted on the request.
    pub fn not_served(cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::Connect, cause.to_string()).with_source(cause)
    }

    /// For an [HTTP function](crate::Client::http_with): the server may have acted on the request.
    pub fn lost(cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        Self::closed(cause.to_string()).with_source(cause)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn closed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Closed, message)
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn sign_in(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::SignIn, format!("cannot sign in: {message}"))
    }

    pub(crate) fn timeout(waited: std::time::Duration) -> Self {
        Self::new(ErrorKind::Timeout, format!("waited {waited:?} for the server"))
    }

    /// From the `error` member of a response.
    pub(crate) fn from_rpc(json: RawJson) -> Self {
        let Ok(rpc) = json.parse::<RpcError>() else {
            return Self::malformed(format!(
                "this is not a JSON-RPC error: {}",
                excerpt(json.as_bytes())
            ));
        };
        let mut error = Self::new(ErrorKind::Rpc, &rpc.message);
        error.0.rpc = Some((rpc, json));
        error
    }

    /// From a failure below HTTP. Only one that is known to come before sending is safe to repeat.
    pub(crate) fn from_transport(cause: BoxError) -> Self {
        let cause = match cause.downcast::<Self>() {
            Ok(error) => return *error,
            Err(other) => other,
        };
        let kind = match cause.downcast_ref() {
            Some(egress::Error::Refused(_) | egress::Error::Connect { .. }) => ErrorKind::Connect,
            Some(egress::Error::Request(_) | egress::Error::Setting(_)) => ErrorKind::Invalid,
            Some(egress::Error::Timeout(_) | egress::Error::Idle(_)) => ErrorKind::Timeout,
            Some(egress::Error::Redirect(_) | egress::Error::TooLarge(_)) => ErrorKind::Malformed,
            _ => ErrorKind::Closed,
        };
        Self::new(kind, cause.to_string()).with_source(cause)
    }

    pub(crate) fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    pub(crate) fn with_http(mut self, status: StatusCode, headers: HeaderMap) -> Self {
        self.0.http = Some((status, headers));
        self
    }

    pub(crate) fn with_credential(mut self, credential: Option<HeaderValue>) -> Self {
        self.0.credential = credential;
        self
    }

    pub(crate) fn with_stderr(mut self, stderr: String) -> Self {
        self.0.stderr = stderr;
        self
    }

    pub(crate) fn with_unknown_outcome(mut self, is_unknown: bool) -> Self {
        self.0.is_outcome_unknown = is_unknown;
        self
    }

    pub(crate) fn credential(&self) -> Option<&HeaderValue> {
        self.0.credential.as_ref()
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The server's message, or else what happened.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether a request that may write could have taken effect, although it failed.
    pub fn is_outcome_unknown(&self) -> bool {
        self.0.is_outcome_unknown
    }

    /// The JSON-RPC error.
    pub fn rpc(&self) -> Option<&RpcError> {
        Some(&self.0.rpc.as_ref()?.0)
    }

    /// The JSON-RPC error, as the server wrote it.
    pub fn rpc_json(&self) -> Option<&RawJson> {
        Some(&self.0.rpc.as_ref()?.1)
    }

    /// The JSON-RPC error's code.
    pub fn code(&self) -> Option<i32> {
        Some(self.rpc()?.code)
    }

    /// The status of the HTTP response that held the error.
    pub fn status(&self) -> Option<u16> {
        Some(self.0.http.as_ref()?.0.as_u16())
    }

    /// The headers of that response.
    pub fn headers(&self) -> Option<&HeaderMap> {
        Some(&self.0.http.as_ref()?.1)
    }

    /// Its first `WWW-Authenticate` header.
    pub fn challenge(&self) -> Option<&str> {
        self.headers()?.get(header::WWW_AUTHENTICATE)?.to_str().ok()
    }

    /// The end of a child's stderr, if the child has exited. It may hold secrets, so `Display`
    /// leaves it out.
    pub fn stderr(&self) -> &str {
        &self.0.stderr
    }
}

impl From<egress::Error> for Error {
    fn from(error: egress::Error) -> Self {
        Self::from_transport(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(code) = self.code() {
            write!(f, " [JSON-RPC error {code}]")?;
        }
        if let Some(status) = self.status().filter(|&status| status != 200) {
            write!(f, " [HTTP {status}]")?;
        }
        if self.is_outcome_unknown() {
            f.write_str(". The outcome is unknown: check before you repeat the call")?;
        }
        Ok(())
    }
}

/// For an operator: with the root cause, and a child's stderr.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        let causes = std::iter::successors(std::error::Error::source(self), |cause| cause.source());
        if let Some(root) = causes.last().map(ToString::to_string)
            && !self.message().contains(&root)
        {
            write!(f, ": {root}")?;
        }
        if !self.stderr().is_empty() {
            write!(f, "\n--- server's stderr ---\n{}", self.stderr())?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// The start of what a server sent, for a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 400;
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
    format!("{}{}", shown.trim(), if bytes.len() > SHOWN { "..." } else { "" })
}
