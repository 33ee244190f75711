//! The hosts that a sandboxed command may reach. Nothing here touches the network.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has the proxy"))]

use sluicegate::egress::{AddressClass, Url};
use sluicegate::{Explain, Result};

/// Stands for `*` while an entry is read as a URL.
const WILDCARD: &str = "any-host";

/// One entry of `network`.
pub(super) struct AllowedHost {
    url: Url,
    /// What a name must end in, if the entry has a wildcard.
    suffix: Option<String>,
    /// Whether the operator meant it even if it is private: by its address, or as a whole origin.
    is_trusted: bool,
}

impl AllowedHost {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let (is_origin, is_wildcard) = (text.contains("://"), text.starts_with('*'));
        let url = match text.strip_prefix('*') {
            Some(rest) => format!("https://{WILDCARD}{rest}"),
            None if is_origin => text.to_owned(),
            None => format!("https://{text}"),
        };
        let url = Url::parse(&url).ok().filter(is_bare);
        let suffix =
            url.as_ref().and_then(Url::host_str).and_then(|host| host.strip_prefix(WILDCARD));
        let suffix = suffix.filter(|it| is_wildcard && (it.is_empty() || it.starts_with('.')));
        let suffix = suffix.map(str::to_owned);
        let url = url.filter(|_| suffix.is_some() == is_wildcard).explain(format!(
            "its sandbox's network lists {text:?}; write NAME, NAME:PORT, *.DOMAIN, * or a URL with no path"
        ))?;
        let is_trusted = !is_wildcard
            && (is_origin || url.domain().is_none() || AddressClass::is_this_machine(&url));
        Ok(Self { url, suffix, is_trusted })
    }

    pub(super) fn trusted_origin(&self) -> Option<&str> {
        self.is_trusted.then(|| self.url.as_str())
    }

    /// What to ask the guard for, if this entry allows the host and port of `wanted`.
    pub(super) fn destination(&self, wanted: &Url) -> Option<Url> {
        let host = wanted.host_str()?;
        if wanted.port_or_known_default() != self.url.port_or_known_default() {
            return None;
        }
        let mut url = self.url.clone();
        match &self.suffix {
            Some(suffix) if host.ends_with(suffix) => url.set_host(Some(host)).ok()?,
            None if url.host_str() == Some(host) => {}
            _ => return None,
        }
        Some(url)
    }
}

fn is_bare(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && !url.authority().contains(['@', '*'])
        && url.path() == "/"
        && url.query().or(url.fragment()).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_its_own_host_and_port_alone() {
        for (entry, wanted, is_allowed) in [
            ("example.com", "https://EXAMPLE.com", true),
            ("example.com", "http://example.com", false),
            ("example.com", "https://example.com.evil.test", false),
            ("example.com", "https://example.com@evil.test", false),
            ("example.com:8443", "http://example.com:8443", true),
            ("*.example.com", "https://a.b.example.com", true),
            ("*.example.com", "https://badexample.com", false),
            ("*", "https://example.org", true),
            ("*", "https://example.org:22", false),
            ("http://example.com", "https://example.com:80", true),
        ] {
            let found = AllowedHost::parse(entry).unwrap().destination(&wanted.parse().unwrap());
            assert_eq!(found.is_some(), is_allowed, "{entry} {wanted}");
        }
    }

    #[test]
    fn only_an_address_or_a_whole_origin_may_be_private() {
        let entries =
            ["*", "*.test", "wiki.test", "https://wiki.test", "127.0.0.1:9", "localhost:9"];
        let trusted = entries.map(|entry| AllowedHost::parse(entry).unwrap().is_trusted);
        assert_eq!(trusted, [false, false, false, true, true, true]);
        for entry in ["", "*example.com", "a.*.com", "example.com/path", "ftp://example.com", "a@b"]
        {
            assert!(AllowedHost::parse(entry).is_err(), "{entry}");
        }
    }
}
