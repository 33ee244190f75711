//! What the builder collects for HTTP.

use super::Response;
use crate::auth::Verifier;
use crate::secret::Secret;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct HttpSettings {
    pub(crate) path: Option<String>,
    pub(crate) public_url: Option<String>,
    pub(crate) hosts: Vec<String>,
    pub(crate) web_origins: Vec<String>,
    pub(crate) verifier: Option<Arc<dyn Verifier>>,
    pub(crate) allows_anonymous: bool,
    pub(crate) sign_in_scopes: Vec<String>,
    pub(crate) scope_prefix: String,
    pub(crate) is_behind_gateway: bool,
    pub(crate) user_header: Option<String>,
    pub(crate) groups_header: Option<String>,
    pub(crate) metrics_token: Option<Secret>,
    pub(crate) routes: Vec<Route>,
}

/// An HTTP handler of the author's own.
pub(crate) struct Route {
    /// One that ends in a slash also takes every path below it.
    pub(crate) path: String,
    /// Whether it is served with no token, even if the server verifies tokens.
    pub(crate) is_public: bool,
    pub(crate) handler:
        Box<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Response> + Send + Sync>,
}

impl HttpSettings {
    /// The endpoint's path, with no slash at its end.
    pub(crate) fn path(&self) -> &str {
        self.path.as_deref().unwrap_or("/mcp").trim_end_matches('/')
    }
}

impl Route {
    pub(super) fn matches(&self, path: &str) -> bool {
        path == self.path || (self.path.ends_with('/') && path.starts_with(&self.path))
    }
}
