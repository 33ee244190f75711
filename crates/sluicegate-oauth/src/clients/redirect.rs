//! Where a client may have its user sent back to.

use sluicegate::egress::Url;
use sluicegate::{Error, Result};

pub(super) const RULE: &str = "A redirect URI must be https, or http on loopback, with no fragment. \
                               The operator can allow another scheme with --allow-redirect-scheme.";
const MAX_BYTES: usize = 512;
const LOOPBACK_ORIGINS: [&str; 3] = ["http://localhost", "http://127.0.0.1", "http://[::1]"];
/// Schemes that a browser acts on itself, and that so belong to no application.
const BROWSER_SCHEMES: [&str; 10] =
    ["about", "blob", "data", "file", "ftp", "http", "javascript", "vbscript", "ws", "wss"];

pub(super) struct RedirectPolicy {
    schemes: Vec<String>,
}

impl RedirectPolicy {
    pub(super) fn new(schemes: &[String]) -> Result<Self> {
        let schemes = Vec::from_iter(schemes.iter().map(|scheme| scheme.to_ascii_lowercase()));
        match schemes.iter().find(|it| BROWSER_SCHEMES.contains(&it.as_str()) || it.contains(':')) {
            Some(scheme) => Err(Error::new(format!(
                "{scheme:?} cannot be allowed for redirects; name an application's own scheme, such as cursor"
            ))),
            None => Ok(Self { schemes }),
        }
    }

    pub(super) fn allows(&self, uri: &str) -> bool {
        let Ok(url) = Url::parse(uri) else { return false };
        let is_plain = uri.len() <= MAX_BYTES
            && uri.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
            && url.fragment().is_none()
            && !url.authority().contains('@');
        is_plain
            && (uri.starts_with("https://")
                || is_loopback(uri)
                || self.schemes.iter().any(|scheme| scheme == url.scheme()))
    }
}

/// Exact, but for the port on loopback, which a native client picks anew each time (RFC 8252).
pub(super) fn matches(registered: &str, named: &str) -> bool {
    registered == named
        || split_loopback(named).is_some_and(|it| Some(it) == split_loopback(registered))
}

pub(crate) fn is_loopback(uri: &str) -> bool {
    split_loopback(uri).is_some()
}

/// What comes before a loopback URI's port, and what comes after it.
fn split_loopback(uri: &str) -> Option<(&'static str, &str)> {
    let origin = LOOPBACK_ORIGINS.into_iter().find(|origin| uri.starts_with(origin))?;
    let rest = &uri[origin.len()..];
    let (port, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let is_port = |digits: &str| !digits.starts_with('+') && digits.parse::<u16>().is_ok();
    (port.is_empty() || port.strip_prefix(':').is_some_and(is_port)).then_some((origin, path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4_000, ..Default::default() })]

        /// Whatever matches leads, as a browser parses it, to the same host, path and query.
        #[test]
        fn a_match_differs_only_in_its_port(
            middle in prop::collection::vec(
                prop::sample::select(vec![":", "80", "9", "@", ".", "a.test", "/", "\\", "?", "#", "+", "\t"]),
                0..4,
            )
        ) {
            let named = format!("http://localhost{}/callback", middle.concat());
            if matches("http://localhost/callback", &named) {
                let mut url = Url::parse(&named).unwrap();
                url.set_port(None).unwrap();
                prop_assert_eq!(url.as_str(), "http://localhost/callback");
            }
        }
    }
}
