//! The caller's credentials that the server has been told to pass on.

use super::context::{Caller, Context};
use super::extract::FromContext;
use crate::error::{Error, Result};
use crate::rejection::Rejection;
use crate::secret::Secret;
use http::{HeaderName, HeaderValue};
use std::fmt;

/// The headers that are on the server's allow-list.
#[derive(Clone, Default)]
pub(crate) struct AllowList {
    pub(crate) credentials: Vec<HeaderName>,
    /// Headers such as a request id, which go upstream and say nothing of who is calling.
    pub(crate) passed: Vec<HeaderName>,
}

impl AllowList {
    pub(crate) fn all(&self) -> impl Iterator<Item = &HeaderName> {
        self.credentials.iter().chain(&self.passed)
    }
}

pub(crate) fn header_name(name: impl AsRef<str>) -> Result<HeaderName> {
    let name = name.as_ref();
    name.parse().map_err(|_| Error::new(format!("{name:?} is not a valid header name")))
}

/// The caller's allow-listed headers, for a tool with a client of its own, such as IMAP or SQL.
///
/// Name each with [`Server::forward`](crate::Server::forward). On stdio the header `x-api-key`
/// comes from the environment variable `SLUICEGATE_HEADER_X_API_KEY`.
#[derive(Clone)]
pub struct Forwarded(Context);

impl Forwarded {
    /// The header's value, if it is on the allow-list and the caller sent it.
    pub fn get(&self, header: &str) -> Option<Secret> {
        let call = &self.0.0;
        let allowed = call.shared.get::<AllowList>()?;
        let name = allowed.all().find(|name| name.as_str().eq_ignore_ascii_case(header))?;
        Some(std::str::from_utf8(call.caller.header(name)?.as_bytes()).ok()?.into())
    }

    /// Like [`get`](Self::get), but a caller who sent none gets a 401 that names `upstream`.
    pub fn require(&self, header: &str, upstream: &str) -> Result<Secret> {
        self.get(header).ok_or_else(|| self.0.0.caller.lacks(header, upstream))
    }
}

impl FromContext for Forwarded {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self(context.clone()))
    }

    fn prepare(setup: &mut super::Setup<'_>) -> Result {
        match setup.shared.get::<AllowList>() {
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

fn variable(header: &str) -> String {
    format!("SLUICEGATE_HEADER_{}", header.to_ascii_uppercase().replace('-', "_"))
}

impl Caller {
    /// The caller on stdio, for whom the environment stands in for headers.
    pub(crate) fn from_environment(allowed: &AllowList) -> Result<Self> {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        for name in allowed.all() {
            let variable = variable(name.as_str());
            let Ok(value) = Secret::from_env(&variable) else { continue };
            let invalid =
                |_| Error::new(format!("{variable} holds a character that a header cannot"));
            parts.headers.insert(name, HeaderValue::from_str(value.expose()).map_err(invalid)?);
        }
        Ok(Self { parts, over_http: false })
    }

    /// A copy for a handler, in which no `Debug` output shows a header's value.
    pub(crate) fn concealed(&self) -> Self {
        let mut copy = self.clone();
        copy.parts.headers.values_mut().for_each(|value| value.set_sensitive(true));
        copy
    }

    pub(crate) fn header(&self, name: &HeaderName) -> Option<&HeaderValue> {
        self.parts.headers.get(name).filter(|value| !value.is_empty())
    }

    /// The 401 for a credential that never came.
    pub(crate) fn lacks(&self, header: &str, upstream: &str) -> Error {
        let remedy = if self.over_http {
            format!("Send it in the {header} header.")
        } else {
            format!("Set {} in the server's environment.", variable(header))
        };
        Rejection::unauthorized(upstream)
            .saying(format!("{upstream} needs your credential, and none came. {remedy}"))
            .into()
    }
}
