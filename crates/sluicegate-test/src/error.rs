//! Failures, each with the evidence that a person needs to find its cause.

use serde_json::json;
use sluicegate::{Rejection, RpcError};
use sluicegate_client::RawJson;
use std::fmt;
use std::time::Duration;

/// The result of talking to a server.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The ways in which talking to a server fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server answered with a JSON-RPC error.
    Rpc,
    /// The server answered with an HTTP error that holds no JSON-RPC error.
    Http,
    /// The server closed its output, or its stream, before it answered.
    Eof,
    /// Nothing came in time.
    Timeout,
    /// The server sent something that is not protocol.
    Malformed,
    /// The server could not be started or reached, or the test's script had no answer for it.
    Setup,
}

/// A failed request. It prints with the server's stderr and the last messages, where there are any.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    rpc: Option<RpcError>,
    rejection: Option<Rejection>,
    http: Option<(u16, Option<String>)>,
    is_outcome_unknown: bool,
    evidence: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            rpc: None,
            rejection: None,
            http: None,
            is_outcome_unknown: false,
            evidence: String::new(),
        }))
    }

    pub(crate) fn timeout(waited: Duration, awaited: &str) -> Self {
        Self::new(ErrorKind::Timeout, format!("waited {waited:?} for {awaited}"))
    }

    pub(crate) fn setup(error: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Setup, error.to_string())
    }

    pub(crate) fn stray(output: &str) -> Self {
        Self::new(
            ErrorKind::Malformed,
            format!("the server wrote this to stdout, which is not protocol: {output:?}"),
        )
    }

    /// The rejection that a Sluicegate server put in a tool's result, because the response's
    /// status had already gone out.
    pub fn late_rejection(result: &RawJson) -> Option<Self> {
        let rpc: RpcError = result.get("_meta")?.object()?.parse("sluicegate/error")?;
        Some(Self::from_rpc(rpc)).filter(|error| error.rejection().is_some())
    }

    fn from_rpc(rpc: RpcError) -> Self {
        let mut error = Self::new(ErrorKind::Rpc, &rpc.message);
        error.0.rejection = Rejection::from_response(&json!({ "error": rpc }));
        error.0.rpc = Some(rpc);
        error
    }

    /// An error over HTTP that has no status of its own came in a response with 200.
    pub(crate) fn with_default_status(mut self) -> Self {
        self.0.http.get_or_insert((200, None));
        self
    }

    pub(crate) fn over_http(mut self, status: u16, challenge: Option<&str>) -> Self {
        self.0.http = Some((status, challenge.map(str::to_owned)));
        self
    }

    pub(crate) fn with_evidence(mut self, evidence: String) -> Self {
        self.0.evidence = evidence;
        self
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

    /// The JSON-RPC error, whole.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.0.rpc.as_ref()
    }

    /// The JSON-RPC error's code.
    pub fn code(&self) -> Option<i32> {
        Some(self.rpc()?.code)
    }

    /// The JSON-RPC error's `data.code`, such as `SSRF_BLOCKED`.
    pub fn data_code(&self) -> Option<&str> {
        self.rpc()?.data.as_ref()?["code"].as_str()
    }

    /// The HTTP status; `None` on stdio.
    pub fn status(&self) -> Option<u16> {
        Some(self.0.http.as_ref()?.0)
    }

    /// The `WWW-Authenticate` header.
    pub fn challenge(&self) -> Option<&str> {
        self.0.http.as_ref()?.1.as_deref()
    }

    /// The upstream's refusal of the caller's credential, if that is the cause.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.0.rejection.as_ref()
    }
}

impl From<sluicegate_client::Error> for Error {
    fn from(source: sluicegate_client::Error) -> Self {
        use sluicegate_client::ErrorKind as Kind;
        let kind = match source.kind() {
            Kind::Http => ErrorKind::Http,
            Kind::Closed => ErrorKind::Eof,
            Kind::Timeout => ErrorKind::Timeout,
            Kind::Malformed => ErrorKind::Malformed,
            _ => ErrorKind::Setup,
        };
        let mut error = match source.rpc() {
            Some(rpc) => Self::from_rpc(rpc.clone()),
            None => Self::new(kind, with_root_cause(source.message(), &source)),
        };
        error.0.http =
            source.status().map(|status| (status, source.challenge().map(str::to_owned)));
        error.0.is_outcome_unknown = source.is_outcome_unknown();
        if !source.stderr().is_empty() {
            error.0.evidence += &format!("\n--- server's stderr ---\n{}", source.stderr());
        }
        error
    }
}

impl From<sluicegate_egress::Error> for Error {
    fn from(source: sluicegate_egress::Error) -> Self {
        sluicegate_client::Error::from(source).into()
    }
}

fn with_root_cause(message: &str, error: &dyn std::error::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| cause.source()).last();
    match root.map(ToString::to_string) {
        Some(root) if !message.contains(&root) => format!("{message}: {root}"),
        _ => message.to_owned(),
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
        f.write_str(&self.0.evidence)
    }
}

/// The same as `Display`, so that `unwrap` prints something readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(400)]);
    format!("{}{}", shown.trim_end(), if bytes.len() > 400 { "..." } else { "" })
}
