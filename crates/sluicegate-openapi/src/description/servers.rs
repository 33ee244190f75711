//! Where a description says that its API is.

use super::{Description, Dialect};
use crate::template::fill;
use crate::tree::Tree;
use sluicegate::egress::Url;

/// A longer value is no part of a real URL, and could be repeated to any size.
const MAX_VARIABLE: usize = 256;

impl Description {
    /// The first base URL that the description itself gives, which may be relative.
    pub fn stated_base_url(&self) -> String {
        self.base_urls().swap_remove(0)
    }

    /// The first stated base URL on the origin that the description was fetched from. Any other
    /// origin is the document's choice, not the operator's, so it gets no credential or trust.
    pub fn vouched_base_url(&self) -> Option<Url> {
        let source = self.fetched_from.as_ref()?;
        let mut bases = self.base_urls().into_iter().filter_map(|base| source.join(&base).ok());
        bases.find(|base| base.origin() == source.origin())
    }

    /// There is at least one.
    pub(crate) fn base_urls(&self) -> Vec<String> {
        match self.root["servers"].items() {
            _ if self.dialect == Dialect::Swagger => vec![self.swagger_base_url()],
            [] => vec!["/".into()],
            servers => servers.iter().map(server_url).collect(),
        }
    }

    fn swagger_base_url(&self) -> String {
        let (root, source) = (&self.root, self.fetched_from.as_ref());
        let offers = |scheme: &str| root["schemes"].items().contains(&scheme.into());
        // What was fetched over https stays there: a proxy often adds TLS unknown to the description.
        let is_plain = match source {
            Some(source) => source.scheme() == "http" && (offers("http") || !offers("https")),
            None => offers("http") && !offers("https"),
        };
        let host =
            root["host"].as_str().filter(|host| !host.is_empty()).or(source.map(Url::authority));
        let origin =
            host.map(|host| format!("{}://{host}", if is_plain { "http" } else { "https" }));
        origin.unwrap_or_default() + root["basePath"].as_str().unwrap_or("/")
    }
}

/// With each variable at its default.
pub(crate) fn server_url(server: &Tree) -> String {
    fill(server["url"].as_str().unwrap_or("/"), |name| {
        let default = server["variables"][name].get("default")?.text();
        (default.len() <= MAX_VARIABLE).then_some(default)
    })
}
