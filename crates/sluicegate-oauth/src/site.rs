//! This server's own URLs.

use crate::codec::digest;
use sluicegate::egress::{AddressClass, Url};
use sluicegate::upstream::encode;
use sluicegate::{Explain, Result};

/// Every endpoint and page lies beside the MCP endpoint: `/team/mcp` has `/team/oauth/token`.
pub(crate) struct Site {
    /// The MCP endpoint's URL, which every token is for.
    pub(crate) resource: String,
    pub(crate) issuer: String,
    pub(crate) origin: String,
    /// The host, and any port, as people see it.
    pub(crate) authority: String,
    /// The issuer's path, which is usually empty.
    pub(crate) prefix: String,
    pub(crate) is_https: bool,
    /// Begins the name of each cookie. Browsers share cookies among the servers of one host.
    pub(crate) cookie_prefix: String,
}

impl Site {
    pub(crate) fn new(public_url: &str) -> Result<Self> {
        let url = secure_url(public_url).filter(|url| url.query().is_none()).explain(
            "for sign-in, the public URL must be https, or http on loopback, with no query",
        )?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let prefix = path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
        let (resource, is_https) = (format!("{origin}{path}"), url.scheme() == "https");
        // A browser takes a `__Host-` cookie only from this very host, and only over https.
        let host_prefix = if is_https { "__Host-" } else { "" };
        Ok(Self {
            cookie_prefix: format!("{host_prefix}sluicegate-{:.6}-", digest(&resource)),
            issuer: format!("{origin}{prefix}"),
            authority: url.authority().to_owned(),
            resource,
            origin,
            prefix,
            is_https,
        })
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.issuer)
    }

    pub(crate) fn provider_callback(&self) -> String {
        self.url("/oauth/callback")
    }

    /// The redirect URI for linking an account. Each upstream has its own, so that one cannot pass its
    /// answer off as another's.
    pub(crate) fn link_callback(&self, account: &str) -> String {
        self.url(&format!("/oauth/link/{}", encode(account)))
    }

    /// Whether a `resource` parameter names this server. Clients differ in case and a last slash.
    pub(crate) fn is_resource(&self, named: &str) -> bool {
        Url::parse(named).is_ok_and(|url| url.as_str().trim_end_matches('/') == self.resource)
    }
}

/// An https URL, or an http one on loopback, with no user name or fragment.
pub(crate) fn secure_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_secure =
        url.scheme() == "https" || (url.scheme() == "http" && AddressClass::is_this_machine(&url));
    (is_secure && !url.authority().contains('@') && url.fragment().is_none()).then_some(url)
}
