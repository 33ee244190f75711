//! What can go wrong. No message holds a URL's path or query, a header's value or a resolved address.

use crate::policy::Refusal;
use std::time::Duration;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A request that was refused or failed. `Display` is fit for a model; `source` has the detail.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy forbids the destination, and no connection was opened to it.
    #[error("{0}")]
    Refused(#[from] Refusal),
    /// One of the client's [`Hooks`](crate::Hooks) stopped the request.
    #[error("{0}")]
    Stopped(String),
    /// The URL or a header is malformed.
    #[error("{0}")]
    Request(String),
    /// The client's configuration is wrong.
    #[error("{0}")]
    Setting(String),
    /// The deadline passed, counted over every hop and the body.
    #[error("no complete reply came within {0:?}")]
    Timeout(Duration),
    /// A stream carried nothing for this long.
    #[error("nothing came for {0:?}")]
    Idle(Duration),
    /// The decoded body is larger than the cap.
    #[error("the reply is larger than the limit of {0} bytes")]
    TooLarge(u64),
    /// A redirect could not be followed.
    #[error("{0}")]
    Redirect(&'static str),
    /// The name did not resolve, or the connection or its TLS handshake failed.
    #[error("could not connect to {origin}: {problem}")]
    Connect {
        /// The scheme, host and port.
        origin: String,
        /// Which step failed.
        problem: &'static str,
        /// The underlying failure.
        source: BoxError,
    },
    /// The connection broke, or the reply was not valid HTTP.
    #[error("the reply broke off or was malformed")]
    Transfer(#[source] BoxError),
}

impl Error {
    /// The policy's refusal, if that is what this is.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }
}
