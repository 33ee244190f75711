//! The error that handlers return: one text for the client or model, another for the operator.

use crate::rejection::Rejection;
use crate::wire::RpcError;
use std::any::Any;
use std::fmt;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The result of a handler, and of starting a server.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// [`Error::new`] and [`Explain::explain`] give the model a message that it can act on. Any other
/// error that `?` converts may hold paths, queries or secrets, so the model hears only that the
/// call failed, and the detail goes to the operator's log. A [`Rejection`] becomes a 401 or 403,
/// and an [`RpcError`] is sent as it is.
pub struct Error(Box<Inner>);

struct Inner {
    kind: Kind,
    cause: Option<Cause>,
}

pub(crate) enum Kind {
    /// A tool error with this text.
    Told(String),
    /// The arguments do not fit the schema.
    Arguments(String),
    Hidden,
    Protocol(RpcError),
    Rejected(Rejection),
}

impl Error {
    /// A failure that the model is told about, in these words.
    pub fn new(message: impl Into<String>) -> Self {
        Kind::Told(message.into()).into()
    }

    /// Arguments that are wrong in a way that their schema could not say. `why` should name the field.
    pub fn arguments(why: impl fmt::Display) -> Self {
        Kind::Arguments(format!("Invalid arguments: {why}")).into()
    }

    /// Attaches the underlying failure, which only the operator's log gets.
    #[must_use]
    pub fn because(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// Something that the server depends on is down: HTTP 503, and worth trying again.
    pub fn unavailable(message: impl Into<String>) -> Self {
        RpcError::unavailable(message).into()
    }

    /// The rejection, if that is what this is.
    pub fn rejection(&self) -> Option<&Rejection> {
        match &self.0.kind {
            Kind::Rejected(rejection) => Some(rejection),
            _ => None,
        }
    }

    /// Logs what only the operator may see, and returns the rest.
    pub(crate) fn report(self, during: &str) -> Kind {
        if self.0.cause.is_some() {
            crate::log::warn(format_args!("{during}: {self:?}"));
        }
        self.0.kind
    }

    /// The JSON-RPC error for the client. What only the operator may see is logged, after `during`.
    pub fn into_protocol(self, during: &str) -> RpcError {
        self.report(during).into_protocol()
    }
}

impl Kind {
    pub(crate) fn into_protocol(self) -> RpcError {
        match self {
            Self::Protocol(error) => error,
            Self::Rejected(rejection) => rejection.into(),
            Self::Arguments(message) => RpcError::invalid_params(message),
            Self::Told(_) | Self::Hidden => RpcError::internal(self.to_string()),
        }
    }
}

impl From<Kind> for Error {
    fn from(kind: Kind) -> Self {
        Self(Box::new(Inner { kind, cause: None }))
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let signal = for_the_transport(&error);
        #[cfg(feature = "upstream")]
        if let Some(outbound) = (&error as &dyn Any).downcast_ref::<sluicegate_egress::Error>() {
            // The guarded client words its errors for a model.
            return Self::from(signal.unwrap_or(Kind::Told(outbound.to_string()))).because(error);
        }
        signal.map_or_else(|| Self::from(Kind::Hidden).because(error), Self::from)
    }
}

/// What a failure must stay, however a handler words it: a rejection or a protocol error.
fn for_the_transport(error: &dyn Any) -> Option<Kind> {
    #[cfg(feature = "upstream")]
    if let Some(outbound) = error.downcast_ref::<sluicegate_egress::Error>() {
        let blocked = RpcError::invalid_params(outbound.refusal()?.to_string());
        return Some(Kind::Protocol(
            blocked.with_data(serde_json::json!({ "code": "SSRF_BLOCKED" })),
        ));
    }
    match error.downcast_ref::<Error>().map(|ours| &ours.0.kind) {
        Some(Kind::Rejected(rejection)) => Some(Kind::Rejected(rejection.clone())),
        Some(Kind::Protocol(protocol)) => Some(Kind::Protocol(protocol.clone())),
        _ => (error.downcast_ref().cloned().map(Kind::Rejected))
            .or_else(|| error.downcast_ref().cloned().map(Kind::Protocol)),
    }
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        format!("{error:?}").into()
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        format!("{error:?}").into()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Told(message) | Self::Arguments(message) => f.write_str(message),
            Self::Hidden => {
                f.write_str("The call failed inside the server; its log has the cause.")
            }
            Self::Protocol(error) => error.fmt(f),
            Self::Rejected(rejection) => rejection.fmt(f),
        }
    }
}

/// What the client is told.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.kind.fmt(f)
    }
}

/// What the operator is told, with every cause. `main` prints this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.0.cause.as_deref().map(|cause| cause as &dyn std::error::Error);
        let causes = std::iter::successors(first, |cause| cause.source()).map(ToString::to_string);
        let told = (!matches!(self.0.kind, Kind::Hidden)).then(|| self.to_string());
        let mut parts: Vec<String> = told.into_iter().chain(causes).collect();
        parts.dedup();
        f.write_str(&parts.join(": "))
    }
}

/// Says what a failure means, in words for the model.
///
/// ```
/// # use sluicegate::prelude::*;
/// fn port(text: &str) -> Result<u16> {
///     text.parse().explain("The port must be a number up to 65535.")
/// }
/// assert_eq!(port("x").unwrap_err().to_string(), "The port must be a number up to 65535.");
/// ```
pub trait Explain<T> {
    /// The model gets `message`; the operator's log gets the original error too.
    fn explain(self, message: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Cause> + 'static> Explain<T> for Result<T, E> {
    fn explain(self, message: impl Into<String>) -> Result<T> {
        self.map_err(|error| {
            for_the_transport(&error)
                .map_or_else(|| Error::new(message).because(error), Error::from)
        })
    }
}

impl<T> Explain<T> for Option<T> {
    fn explain(self, message: impl Into<String>) -> Result<T> {
        self.ok_or_else(|| Error::new(message))
    }
}
