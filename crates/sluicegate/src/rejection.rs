//! An upstream's refusal of the caller's credential.

use http::StatusCode;
use serde_json::{Value, json};
use sluicegate_wire::{ErrorClass, RpcError, codes};
use std::error::Error as StdError;
use std::fmt;

/// An upstream answered 401 or 403 to the caller's own credential.
///
/// Return it as an error, by itself or inside any other, and the MCP response takes that status,
/// so the client signs in again.
///
/// ```
/// # use sluicegate::prelude::*;
/// fn check(status: u16) -> Result {
///     match Rejection::from_status(status, "the IMAP server") {
///         Some(rejection) => Err(rejection.into()),
///         None => Ok(()),
///     }
/// }
/// assert!(check(401).unwrap_err().rejection().is_some());
/// assert!(check(500).is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection(Details);

/// Is the rejection's `source`, so that it is still found inside an error that is transparent.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    status: StatusCode,
    upstream: String,
    message: String,
    credential: RefusedCredential,
}

/// Which of the caller's credentials was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RefusedCredential {
    /// The handler made the rejection, and did not say.
    Unstated,
    /// The token that the caller signed in for, or one that was exchanged for it.
    #[cfg_attr(not(feature = "upstream"), expect(dead_code, reason = "only upstreams refuse one"))]
    SignIn,
    /// The value of this forwarded header.
    Header(String),
}

impl Rejection {
    /// The credential is wrong, expired or revoked: 401.
    pub fn unauthorized(upstream: impl Into<String>) -> Self {
        let advice = "refused your credential (401). Sign in again, or supply a new token.";
        Self::new(StatusCode::UNAUTHORIZED, upstream.into(), advice)
    }

    /// The credential is good but does not allow this: 403.
    pub fn forbidden(upstream: impl Into<String>) -> Self {
        let advice = "does not allow this with your credential (403).";
        Self::new(StatusCode::FORBIDDEN, upstream.into(), advice)
    }

    fn new(status: StatusCode, upstream: String, advice: &str) -> Self {
        let message = format!("{upstream} {advice}");
        Self(Details { status, upstream, message, credential: RefusedCredential::Unstated })
    }

    /// The rejection that an upstream's status means. Only 401 and 403 mean one.
    pub fn from_status(status: impl Into<u16>, upstream: impl Into<String>) -> Option<Self> {
        match status.into() {
            401 => Some(Self::unauthorized(upstream)),
            403 => Some(Self::forbidden(upstream)),
            _ => None,
        }
    }

    /// For clients: the rejection in a JSON-RPC response, whether it came as the error or, once
    /// the status had gone out, inside a tool's result.
    pub fn from_response(response: &Value) -> Option<Self> {
        let error =
            response.get("error").unwrap_or(&response["result"]["_meta"]["sluicegate/error"]);
        let codes = [codes::REJECTED, codes::REJECTED_BEFORE_2026];
        codes.into_iter().find(|&code| error["code"] == code)?;
        let status = u16::try_from(error["data"]["httpStatus"].as_u64()?).ok()?;
        let rejection = Self::from_status(status, error["data"]["upstream"].as_str()?)?;
        Some(rejection.with_message(error["message"].as_str()?))
    }

    /// 401 or 403.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The name of the upstream that refused.
    pub fn upstream(&self) -> &str {
        &self.0.upstream
    }

    pub(crate) fn from_source(source: &(dyn StdError + 'static)) -> Option<Self> {
        source.downcast_ref().cloned().map(Self)
    }

    pub(crate) fn with_message(self, message: impl Into<String>) -> Self {
        Self(Details { message: message.into(), ..self.0 })
    }

    pub(crate) fn with_credential(self, credential: RefusedCredential) -> Self {
        Self(Details { credential, ..self.0 })
    }

    pub(crate) fn credential(&self) -> &RefusedCredential {
        &self.0.credential
    }
}

impl From<Rejection> for RpcError {
    fn from(Rejection(details): Rejection) -> Self {
        let class = match details.status {
            StatusCode::FORBIDDEN => ErrorClass::Forbidden,
            _ => ErrorClass::InvalidToken,
        };
        let data = json!({ "httpStatus": details.status.as_u16(), "upstream": details.upstream });
        Self::new(codes::REJECTED, details.message).with_data(data).with_class(class)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Rejection {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

impl StdError for Details {}
