//! The declaration of an upstream.

use super::credential::{Credential, Place};
use crate::caller::{ForwardedHeaders, header_name};
use crate::error::{Error, Result};
use http::{HeaderMap, StatusCode};
use sluicegate_egress::{AddressClass, Url};
use std::fmt;
use std::sync::Arc;

pub(super) type Classifier =
    Arc<dyn Fn(StatusCode, &HeaderMap, &[u8]) -> Option<StatusCode> + Send + Sync>;

/// Headers that describe a connection or this protocol, and would corrupt the upstream request.
const UNFORWARDABLE: &[&str] = &[
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "te",
    "upgrade",
    "expect",
    "mcp-session-id",
];

/// A system that tools act on, and the credential that it gets.
///
/// Naming an origin trusts that scheme, host and port even on a private network, and nothing else.
/// No header of the caller's is sent unless it is named here.
///
/// ```
/// # use sluicegate::prelude::*;
/// let mail = Origin::new("mail server", "https://mail.example.com/v1")?.forward("authorization");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Origin {
    pub(super) name: String,
    pub(super) base: Url,
    /// What follows `{tenant}` in the host, if it begins with that.
    pub(super) tenant_domain: Option<String>,
    pub(super) forwards: Vec<(String, Place)>,
    pub(super) passes: Vec<String>,
    pub(super) credentials: Vec<(Place, Credential)>,
    pub(super) allows_anonymous: bool,
    pub(super) forbidden_is_tool_error: bool,
    pub(super) classifier: Option<Classifier>,
    allows_plain_http: bool,
}

impl Origin {
    /// `name` is what errors call it. Paths are appended to `base_url`.
    ///
    /// Its host may begin with `{tenant}.`, which [`Upstream::tenant`](super::Upstream::tenant) fills
    /// in. Such hosts are not trusted on a private network: the outbound guard judges each.
    ///
    /// # Errors
    ///
    /// If it is not an `http` or `https` URL, or has a password, a query or a fragment.
    pub fn new(name: impl Into<String>, base_url: &str) -> Result<Self> {
        let name = name.into();
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && !url.authority().contains('{')
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let has_tenant = base_url.contains("://{tenant}.");
        let base = Url::parse(&base_url.replacen("://{tenant}.", "://tenant.", 1)).ok().filter(is_plain).ok_or_else(|| {
            Error::new(format!("the URL of {name} must look like https://host/path, with no password, query or fragment"))
        })?;
        Ok(Self {
            name,
            tenant_domain: base
                .host_str()
                .filter(|_| has_tenant)
                .map(|host| host["tenant".len()..].to_owned()),
            base,
            forwards: Vec::new(),
            passes: Vec::new(),
            credentials: Vec::new(),
            allows_anonymous: false,
            forbidden_is_tool_error: false,
            classifier: None,
            allows_plain_http: false,
        })
    }

    /// Sends this header of the caller's, as their credential. A caller who sent none of the
    /// forwarded headers gets 401.
    pub fn forward(self, header: &str) -> Self {
        self.forward_to(header, Place::Header(header.to_owned()))
    }

    /// Like [`forward`](Self::forward), for an upstream that wants the credential elsewhere.
    /// A leading `Bearer ` is dropped when it moves.
    pub fn forward_to(mut self, header: &str, place: Place) -> Self {
        self.forwards.push((header.to_owned(), place));
        self
    }

    /// Sends this header of the caller's if it is there. It is not a credential.
    pub fn pass(mut self, header: &str) -> Self {
        self.passes.push(header.to_owned());
        self
    }

    /// Sends a credential that the server holds or obtains.
    pub fn credential(mut self, place: Place, credential: impl Into<Credential>) -> Self {
        self.credentials.push((place, credential.into()));
        self
    }

    /// Lets a caller with no forwarded credential through, for an upstream with public parts.
    pub fn allow_anonymous(mut self) -> Self {
        self.allows_anonymous = true;
        self
    }

    /// Allows an `http` URL beyond this machine, where credentials cross the network unencrypted.
    pub fn allow_plain_http(mut self) -> Self {
        self.allows_plain_http = true;
        self
    }

    /// Reports the upstream's 403 as a tool error, for clients that take any 403 for a failed sign-in.
    pub fn forbidden_as_tool_error(mut self) -> Self {
        self.forbidden_is_tool_error = true;
        self
    }

    /// For an upstream that misreports, such as with 200 and an auth error in the body. Given a
    /// reply's status, headers and first 16 KiB, `hook` may return the status that it really means.
    pub fn classify(
        mut self,
        hook: impl Fn(StatusCode, &HeaderMap, &[u8]) -> Option<StatusCode> + Send + Sync + 'static,
    ) -> Self {
        self.classifier = Some(Arc::new(hook));
        self
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every place in a request that it fills from the caller's headers or with a credential.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let credentials = self
            .forwards
            .iter()
            .map(|(_, place)| place)
            .chain(self.credentials.iter().map(|(place, _)| place));
        credentials.cloned().chain(self.passes.iter().cloned().map(Place::Header))
    }

    /// The base URL at one tenant's host.
    pub(super) fn url_for(&self, tenant: &str) -> Result<Url> {
        let domain = self
            .tenant_domain
            .as_ref()
            .ok_or_else(|| Error::new(format!("The host of {} has no {{tenant}}.", self.name)))?;
        let is_label = (1..=63).contains(&tenant.len())
            && tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let mut url = self.base.clone();
        if !is_label || url.set_host(Some(&format!("{tenant}{domain}"))).is_err() {
            return Err(Error::arguments(
                "a tenant must be 1 to 63 ASCII letters, digits or hyphens",
            ));
        }
        Ok(url)
    }

    /// Checks the declaration, and allows the caller's headers that it reads.
    pub(super) fn check(&self, allowed: &mut ForwardedHeaders) -> Result {
        if self.base.scheme() == "http"
            && !AddressClass::is_this_machine(&self.base)
            && !self.allows_plain_http
        {
            return Err(Error::new(
                "its URL is plain http beyond this machine; use https, or accept that with \
                 Origin::allow_plain_http or --allow-plain-http",
            ));
        }
        let mut filled = Vec::new();
        for header in self.places().map(|place| place.header()).filter_map(Result::transpose) {
            let header = header?;
            if UNFORWARDABLE.contains(&header.as_str()) {
                return Err(Error::new(format!("the {header} header cannot be sent on")));
            }
            if filled.contains(&header) {
                return Err(Error::new(format!(
                    "two credentials would go in its {header} header; keep one"
                )));
            }
            filled.push(header);
        }
        for (name, _) in &self.forwards {
            allowed.credentials.push(header_name(name)?);
        }
        for name in &self.passes {
            allowed.passed.push(header_name(name)?);
        }
        Ok(())
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origin")
            .field("name", &self.name)
            .field("base", &self.base.as_str())
            .finish_non_exhaustive()
    }
}
