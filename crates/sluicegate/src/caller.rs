//! Who sent a request, and by which transport.

use crate::auth::{Identity, Owner, PresentedToken, Verifier};
use crate::error::{Error, Result};
use crate::secret::Secret;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use sha2::{Digest, Sha256};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

/// Tells one caller from another: by verified identity, or else by the credentials that they sent.
///
/// Use it to keep something for one caller alone. Callers with neither all have the same key. It is
/// a digest, so it reveals no credential.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallerKey([u8; 32]);

impl CallerKey {
    /// The key of every caller who cannot be told from any other.
    pub const ANONYMOUS: Self = Self([0; 32]);

    /// Stands for open connections themselves, in the memory budget.
    #[cfg(feature = "hyper")]
    pub(crate) const CONNECTIONS: Self = Self([u8::MAX; 32]);

    /// The digest, which is the same on every replica.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// A short form for logs. Without `secret`, a reader cannot test guesses at a weak password.
    pub(crate) fn keyed_digest(&self, secret: &[u8; 32]) -> u64 {
        let digest = Sha256::new_with_prefix(secret).chain_update(self.0).finalize();
        u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// Stands for everyone at one address. One IPv6 subscriber has a whole /64.
    pub(crate) fn of_address(address: Option<IpAddr>) -> Self {
        let mut key = Self::ANONYMOUS;
        match address.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => key.0[..4].copy_from_slice(&address.octets()),
            Some(IpAddr::V6(address)) => key.0[4..12].copy_from_slice(&address.octets()[..8]),
            None => {}
        }
        key
    }
}

impl From<&Identity> for CallerKey {
    fn from(identity: &Identity) -> Self {
        Self(identity.digest())
    }
}

impl fmt::Debug for CallerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CallerKey(..)")
    }
}

/// The caller's headers that the server has been told to read or pass on.
#[derive(Clone, Default)]
pub(crate) struct ForwardedHeaders {
    pub(crate) credentials: Vec<HeaderName>,
    /// Headers such as a request id, which go upstream and say nothing of who is calling.
    pub(crate) passed: Vec<HeaderName>,
}

impl ForwardedHeaders {
    pub(crate) fn all(&self) -> impl Iterator<Item = &HeaderName> {
        self.credentials.iter().chain(&self.passed)
    }
}

pub(crate) fn header_name(name: impl AsRef<str>) -> Result<HeaderName> {
    let name = name.as_ref();
    name.parse().map_err(|_| Error::new(format!("{name:?} is not a valid header name")))
}

/// Who sent a request. A clone is cheap.
#[derive(Clone)]
pub(crate) enum Caller {
    Http(Arc<HttpCaller>),
    Stdio(Arc<StdioCaller>),
}

pub(crate) struct HttpCaller {
    /// Its extensions hold the identity, if there is one.
    pub(crate) request: Parts,
    pub(crate) address: Option<IpAddr>,
    pub(crate) verifier: Option<Arc<dyn Verifier>>,
    /// Whether a gateway in front has checked the credentials, so that they cannot be made up.
    pub(crate) is_behind_gateway: bool,
}

impl HttpCaller {
    /// Whether the server verifies tokens, so that a 401 sends a client to sign in.
    pub(crate) fn can_sign_in(&self) -> bool {
        self.verifier.is_some()
    }
}

pub(crate) struct StdioCaller {
    identity: Option<Identity>,
    /// The forwarded values, which come from the environment.
    forwarded: HeaderMap,
}

/// A handler can see the request, so no `Debug` output may show a header's value.
impl From<HttpCaller> for Caller {
    fn from(mut caller: HttpCaller) -> Self {
        for value in caller.request.headers.values_mut() {
            value.set_sensitive(true);
        }
        Self::Http(caller.into())
    }
}

impl Caller {
    /// The one caller on stdio.
    pub(crate) fn stdio(identity: Option<Identity>, headers: &ForwardedHeaders) -> Result<Self> {
        let mut forwarded = HeaderMap::new();
        for name in headers.all() {
            let variable = variable_for(name.as_str());
            let Ok(value) = Secret::from_env(&variable) else { continue };
            let invalid =
                |_| Error::new(format!("{variable} holds a character that a header cannot"));
            forwarded.insert(name, HeaderValue::from_str(value.expose()).map_err(invalid)?);
        }
        Ok(Self::Stdio(Arc::new(StdioCaller { identity, forwarded })))
    }

    pub(crate) fn http(&self) -> Option<&HttpCaller> {
        match self {
            Self::Http(caller) => Some(caller),
            Self::Stdio(_) => None,
        }
    }

    pub(crate) fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Http(caller) => caller.request.extensions.get(),
            Self::Stdio(caller) => caller.identity.as_ref(),
        }
    }

    /// Whether their token has been revoked since the request began.
    pub(crate) async fn is_revoked(&self) -> bool {
        let Some(HttpCaller { request, verifier: Some(verifier), .. }) = self.http() else {
            return false;
        };
        match request.extensions.get().and_then(PresentedToken::bearer) {
            Some(token) => verifier.is_revoked(token).await,
            None => false,
        }
    }

    /// Who the sessions and tasks of this request belong to, as records store it.
    ///
    /// A forwarded credential owns nothing, as its caller would lose them all at each refresh.
    pub(crate) fn owner(&self) -> Owner {
        Owner::of(self.identity())
    }

    /// The request's headers, or on stdio the forwarded values alone.
    pub(crate) fn headers(&self) -> &HeaderMap {
        match self {
            Self::Http(caller) => &caller.request.headers,
            Self::Stdio(caller) => &caller.forwarded,
        }
    }

    /// The value of a header, or on stdio of its environment variable, unless it is empty.
    pub(crate) fn header(&self, name: &HeaderName) -> Option<&HeaderValue> {
        self.headers().get(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn key(&self, forwarded: &ForwardedHeaders) -> CallerKey {
        match self.identity() {
            Some(identity) => identity.into(),
            None => self.credential_key(forwarded).unwrap_or(CallerKey::ANONYMOUS),
        }
    }

    /// Stands for the unverified credentials that the caller sent, if any.
    pub(crate) fn credential_key(&self, forwarded: &ForwardedHeaders) -> Option<CallerKey> {
        let mut digest = None;
        for name in forwarded.credentials.iter().chain([&header::AUTHORIZATION]) {
            let Some(value) = self.header(name) else { continue };
            for part in [name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"] {
                digest.get_or_insert_with(Sha256::new).update(part);
            }
        }
        digest.map(|digest| CallerKey(digest.finalize().into()))
    }

    /// The key that this caller's share of the server is counted under.
    ///
    /// Anyone can make up a credential, so one that nobody has checked earns no share of its own.
    pub(crate) fn share(&self, forwarded: &ForwardedHeaders) -> CallerKey {
        let Self::Http(caller) = self else { return CallerKey::ANONYMOUS };
        let is_checked = caller.is_behind_gateway || self.identity().is_some();
        match is_checked.then(|| self.key(forwarded)) {
            Some(key) if key != CallerKey::ANONYMOUS => key,
            _ => CallerKey::of_address(caller.address),
        }
    }

    /// Where this caller supplies a forwarded header, in words that complete "Put it in".
    pub(crate) fn place_of(&self, header: &str) -> String {
        match self {
            Self::Http(_) => format!("the {header} header"),
            Self::Stdio(_) => format!("{} in the server's environment", variable_for(header)),
        }
    }
}

fn variable_for(header: &str) -> String {
    format!("SLUICEGATE_HEADER_{}", header.to_ascii_uppercase().replace('-', "_"))
}
