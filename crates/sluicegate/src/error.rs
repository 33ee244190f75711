//! The error that handlers return: one text for the client or model, another for the operator.

use crate::log::ThrottledLog;
use crate::rejection::Rejection;
use sluicegate_wire::RpcError;
use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

type Cause = Box<dyn StdError + Send + Sync>;

/// The result of a handler, and of starting a server.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// [`Error::new`] and [`Explain::explain`] give the model a message that it can act on. Any other
/// error that `?` converts may hold paths, queries or secrets, so the model hears only that the
/// call failed, and the detail goes to the operator's log. A [`Rejection`] becomes a 401 or 403,
/// and an [`RpcError`] is sent as it is.
///
/// It keeps its meaning inside any other error that keeps the chain of causes:
///
/// ```
/// # use sluicegate::prelude::*;
/// #[derive(Debug, thiserror::Error)]
/// enum SyncError {
///     #[error("cannot fetch the page")]
///     Fetch(#[from] sluicegate::Error),
/// }
///
/// let wrapped = SyncError::from(Error::from(Rejection::unauthorized("the wiki")));
/// assert!(Error::from(wrapped).rejection().is_some());
/// ```
pub struct Error(Box<Visible>);

/// What other error types hold. Some of them hide the error that they hold and show only its
/// source, so everything that must survive is kept one link down the chain.
#[derive(Debug)]
struct Visible(Inner);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    cause: Option<Cause>,
}

#[derive(Clone, Debug)]
pub(crate) enum ErrorKind {
    /// A tool error with this text.
    Message(String),
    /// The arguments do not fit the schema.
    Arguments(String),
    /// Nobody has worded it for the model, so only the log gets the cause.
    Unexplained,
    Protocol(RpcError),
    Rejected(Rejection),
}

impl Error {
    /// A failure that the model is told about, in these words.
    pub fn new(message: impl Into<String>) -> Self {
        ErrorKind::Message(message.into()).into()
    }

    /// Arguments that are wrong in a way that their schema could not say. `why` should name the field.
    pub fn arguments(why: impl fmt::Display) -> Self {
        ErrorKind::Arguments(format!("Invalid arguments: {why}")).into()
    }

    /// Something that the server depends on is down: HTTP 503, and worth trying again.
    pub fn unavailable(message: impl Into<String>) -> Self {
        ErrorKind::Protocol(RpcError::unavailable(message)).into()
    }

    /// Attaches the underlying failure, which only the operator's log gets.
    ///
    /// If that failure is or holds a rejection, a refused URL or an [`RpcError`], this becomes one too.
    #[must_use]
    pub fn because(mut self, cause: impl Into<Cause>) -> Self {
        let (inner, cause) = (&mut self.0.0, cause.into());
        if !inner.kind.decides_status()
            && let Some(kind) = kinds_in(&*cause).find(ErrorKind::decides_status)
        {
            inner.kind = kind;
        }
        inner.cause = Some(cause);
        self
    }

    /// Passes each text that the client would be told through `rewrite`, which returns `None` to
    /// leave one as it is. The error's meaning stays the same.
    #[must_use]
    pub fn rewrite_text(mut self, rewrite: impl Fn(&str) -> Option<String>) -> Self {
        let replace = |text: &mut String| {
            if let Some(new) = rewrite(text) {
                *text = new;
            }
        };
        match &mut self.0.0.kind {
            ErrorKind::Message(message) => replace(message),
            ErrorKind::Protocol(error) => {
                replace(&mut error.message);
                if let Some(new) = error.data.as_ref().and_then(|data| rewrite(&data.to_string())) {
                    error.data = serde_json::from_str(&new).ok();
                }
            }
            ErrorKind::Rejected(rejection) => {
                if let Some(new) = rewrite(&rejection.to_string()) {
                    *rejection = rejection.clone().with_message(new);
                }
            }
            // There is no need to rewrite these: their text never quotes an upstream.
            ErrorKind::Arguments(_) | ErrorKind::Unexplained => {}
        }
        self
    }

    /// The rejection, if that is what this is.
    pub fn rejection(&self) -> Option<&Rejection> {
        match &self.0.0.kind {
            ErrorKind::Rejected(rejection) => Some(rejection),
            _ => None,
        }
    }

    /// The JSON-RPC error for the client. What only the operator may see is logged, after `during`.
    pub fn into_protocol(self, during: &str) -> RpcError {
        self.report(during).into_protocol()
    }

    /// Writes it to the operator's log with all its causes, after `during`. This never blocks.
    pub fn log(&self, during: &str) {
        crate::log::warn(format_args!("{during}: {self:?}"));
    }

    /// Like [`log`](Self::log), for a failure that a stranger can cause at will. All such lines
    /// together are held to one a second, which counts the rest.
    pub fn log_throttled(&self, during: &str) {
        static LOG: LazyLock<ThrottledLog> = LazyLock::new(ThrottledLog::default);
        LOG.warn(format_args!("{during}: {self:?}"));
    }

    /// This error, and each one that led to it.
    pub(crate) fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        chain(&**self)
    }

    /// Converts any error, keeping the meaning of one of ours that it holds.
    pub(crate) fn from_cause(cause: Cause) -> Self {
        let kind = kinds_in(&*cause).find(|kind| !matches!(kind, ErrorKind::Unexplained));
        // These say all that there is to say, so the log needs no line for them.
        let needs_no_log = cause.is::<Rejection>() || cause.is::<RpcError>();
        match (kind, cause.downcast::<Visible>()) {
            (_, Ok(ours)) => Self(ours),
            (Some(kind), Err(_)) if needs_no_log => kind.into(),
            (kind, Err(cause)) => Self::from(kind.unwrap_or(ErrorKind::Unexplained)).because(cause),
        }
    }

    /// Has the first mapper that knows one of its causes word it, unless someone already has.
    pub(crate) fn mapped(self, mappers: &[ErrorMapper]) -> Self {
        if !matches!(self.0.0.kind, ErrorKind::Unexplained) {
            return self;
        }
        let map = |cause| mappers.iter().find_map(|mapper| mapper(cause));
        let mapped = self.causes().find_map(map);
        match mapped {
            Some(mapped) => mapped.because(self),
            None => self,
        }
    }

    /// Logs what only the operator may see, and returns the rest.
    pub(crate) fn report(self, during: &str) -> ErrorKind {
        if self.0.0.cause.is_some() {
            self.log(during);
        }
        self.0.0.kind
    }
}

/// Words one of the author's error types for the model. See [`Server::map_error`](crate::Server::map_error).
pub(crate) type ErrorMapper = Box<dyn Fn(&(dyn StdError + 'static)) -> Option<Error> + Send + Sync>;

fn chain<'a>(
    first: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(first), |&error| error.source())
}

/// The meaning of each error in the chain that has one, from the outside in.
fn kinds_in<'a>(first: &'a (dyn StdError + 'static)) -> impl Iterator<Item = ErrorKind> + 'a {
    chain(first).filter_map(|error| {
        #[cfg(feature = "upstream")]
        if let Some(kind) = kind_of_outbound(error) {
            return Some(kind);
        }
        (error.downcast_ref::<Inner>().map(|inner| inner.kind.clone()))
            .or_else(|| Rejection::from_source(error).map(ErrorKind::Rejected))
            .or_else(|| error.downcast_ref().cloned().map(ErrorKind::Protocol))
    })
}

#[cfg(feature = "upstream")]
fn kind_of_outbound(error: &(dyn StdError + 'static)) -> Option<ErrorKind> {
    let outbound = error.downcast_ref::<sluicegate_egress::Error>();
    let refusal = outbound.and_then(sluicegate_egress::Error::refusal).or(error.downcast_ref());
    if let Some(refusal) = refusal {
        let data = serde_json::json!({ "code": "SSRF_BLOCKED" });
        return Some(ErrorKind::Protocol(
            RpcError::invalid_params(refusal.to_string()).with_data(data),
        ));
    }
    // The guarded client words its errors for a model.
    Some(ErrorKind::Message(outbound?.to_string()))
}

impl ErrorKind {
    /// Whether it means something to the transport, which no other wording may hide.
    fn decides_status(&self) -> bool {
        matches!(self, Self::Protocol(_) | Self::Rejected(_))
    }

    pub(crate) fn into_protocol(self) -> RpcError {
        match self {
            Self::Protocol(error) => error,
            Self::Rejected(rejection) => rejection.into(),
            Self::Arguments(message) => RpcError::invalid_params(message),
            Self::Message(_) | Self::Unexplained => RpcError::internal(self.to_string()),
        }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Visible(Inner { kind, cause: None })))
    }
}

/// This is why [`Error`] cannot implement `std::error::Error` itself. It dereferences to one instead.
impl<E: StdError + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self::from_cause(Box::new(error))
    }
}

impl Deref for Error {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl From<Error> for Box<dyn StdError + Send + Sync> {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        error.0
    }
}

#[cfg(feature = "anyhow")]
impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        Self::new(*error.0)
    }
}

impl StdError for Visible {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

impl StdError for Inner {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(message) | Self::Arguments(message) => f.write_str(message),
            Self::Unexplained => {
                f.write_str("The call failed inside the server; its log has the cause.")
            }
            Self::Protocol(error) => error.fmt(f),
            Self::Rejected(rejection) => rejection.fmt(f),
        }
    }
}

impl fmt::Display for Inner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.kind, f)
    }
}

impl fmt::Display for Visible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// What the client is told.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// What the operator is told, with every cause. `main` prints this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unexplained = ErrorKind::Unexplained.to_string();
        let mut parts: Vec<String> = self.causes().map(ToString::to_string).collect();
        parts.retain(|part| *part != unexplained);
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
    /// The model gets `message`; the operator's log gets the original error too. A rejection, a
    /// refused URL and an [`RpcError`] stay what they are.
    fn explain(self, message: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Cause>> Explain<T> for Result<T, E> {
    fn explain(self, message: impl Into<String>) -> Result<T> {
        self.map_err(|error| Error::new(message).because(error))
    }
}

impl<T> Explain<T> for Option<T> {
    fn explain(self, message: impl Into<String>) -> Result<T> {
        self.ok_or_else(|| Error::new(message))
    }
}
