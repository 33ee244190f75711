//! The caller's credentials that the server has been told to pass on.

use super::context::Context;
use super::extract::{FromContext, Setup};
use crate::caller::ForwardedHeaders;
use crate::error::{Error, Result};
use crate::rejection::{RefusedCredential, Rejection};
use crate::secret::Secret;
use http::HeaderName;
use std::fmt;

/// The caller's allow-listed headers, for a tool with a client of its own, such as IMAP or SQL.
///
/// Name each with [`Server::forward`](crate::Server::forward). On stdio the header `x-api-key`
/// comes from the environment variable `SLUICEGATE_HEADER_X_API_KEY`.
#[derive(Clone)]
pub struct Forwarded(Context);

impl Forwarded {
    /// The header's value, if it is on the allow-list and the caller sent it.
    pub fn get(&self, header: &str) -> Option<Secret> {
        let (call, name) = (&self.0.0, self.allowed(header)?);
        if self.0.forwarded_headers().credentials.contains(name) {
            *call.last_forwarded.lock() = Some(name.clone());
        }
        Some(str::from_utf8(call.caller.header(name)?.as_bytes()).ok()?.into())
    }

    /// Like [`get`](Self::get), for a header that the call cannot do without.
    ///
    /// # Errors
    ///
    /// A caller who sent none gets a 401 that names `upstream`. A header that is not on the
    /// allow-list is the server's mistake, and goes to its log.
    pub fn require(&self, header: &str, upstream: &str) -> Result<Secret> {
        if self.allowed(header).is_none() {
            let cause =
                format!("it requires the header {header:?}, so pass that to Server::forward");
            return Err(
                Error::new("The server is set up wrongly; tell its operator.").because(cause)
            );
        }
        self.get(header).ok_or_else(|| missing_credential(&self.0, header, upstream))
    }

    fn allowed(&self, header: &str) -> Option<&HeaderName> {
        self.0.forwarded_headers().all().find(|name| name.as_str().eq_ignore_ascii_case(header))
    }
}

impl FromContext for Forwarded {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self(context.clone()))
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        match setup.shared.get::<ForwardedHeaders>() {
            Some(allowed) if allowed.all().next().is_some() => Ok(()),
            _ => Err(Error::new("it takes Forwarded, so name a header with Server::forward")),
        }
    }
}

impl fmt::Debug for Forwarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forwarded").finish_non_exhaustive()
    }
}

/// The 401 for a credential that never came.
pub(crate) fn missing_credential(context: &Context, header: &str, upstream: &str) -> Error {
    let place = context.0.caller.place_of(header);
    Rejection::unauthorized(upstream)
        .with_message(format!(
            "{upstream} needs your credential, and none came. Put it in {place}."
        ))
        .with_credential(RefusedCredential::Header(header.to_owned()))
        .into()
}
