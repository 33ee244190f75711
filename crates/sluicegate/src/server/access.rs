//! The builder's settings for who may reach the server.

use super::builder::Server;
use crate::auth::{Identity, ServerGates, Verifier};
use crate::secret::Secret;
use crate::transport::http::{Body, Route};
use bytes::Bytes;
use futures_util::FutureExt;
use std::sync::Arc;

/// # Who may reach it
impl Server {
    /// Requires a bearer token on every HTTP request, and checks it with `verifier`.
    pub fn authenticate(mut self, verifier: impl Verifier) -> Self {
        self.http.verifier = Some(Arc::new(verifier));
        self
    }

    /// Lets callers with no token use whatever has no gate. Some clients then never offer sign-in.
    pub fn allow_anonymous(mut self) -> Self {
        self.http.allows_anonymous = true;
        self
    }

    /// A scope for clients to ask for at their first sign-in. By default they ask for those of
    /// [`require_scope`](Self::require_scope).
    pub fn sign_in_scope(mut self, scope: &str) -> Self {
        self.http.sign_in_scopes.push(scope.to_owned());
        self
    }

    /// Puts this before each scope that clients are told to ask for. Entra must be asked for
    /// `https://mcp.example.com/mcp/read`, and then writes only `read` in the token.
    pub fn scope_prefix(mut self, prefix: &str) -> Self {
        self.http.scope_prefix = prefix.to_owned();
        self
    }

    /// Every tool, prompt, resource and method also needs this scope.
    pub fn require_scope(self, scope: &str) -> Self {
        self.gates(|gates| gates.all.scopes.push(scope.to_owned()))
    }

    /// Every tool, prompt, resource and method also needs this role.
    pub fn require_role(self, role: &str) -> Self {
        self.gates(|gates| gates.all.roles.push(role.to_owned()))
    }

    /// Every tool, prompt, resource and method also needs this permission.
    pub fn require_permission(self, permission: &str) -> Self {
        self.gates(|gates| gates.all.permissions.push(permission.to_owned()))
    }

    /// Every tool that is declared as writing also needs this scope.
    pub fn write_scope(self, scope: &str) -> Self {
        self.gates(|gates| gates.writing.scopes.push(scope.to_owned()))
    }

    fn gates(mut self, change: impl FnOnce(&mut ServerGates)) -> Self {
        change(self.offer.shared.get_or_insert_default());
        self
    }

    /// Declares that a caller who holds `wider` also has `included`.
    pub fn scope_includes(mut self, wider: &str, included: &str) -> Self {
        self.offer.policy.scopes.0.push((wider.to_owned(), included.to_owned()));
        self
    }

    /// Leaves out of lists what the caller may not use. By default it is listed and then refused,
    /// which lets a client ask for more scopes.
    pub fn hide_gated(mut self) -> Self {
        self.offer.policy.hides_gated = true;
        self
    }

    /// The identity of the caller on stdio. Without one, every gated item refuses there.
    pub fn stdio_identity(mut self, identity: Identity) -> Self {
        self.stdio_identity = Some(identity);
        self
    }

    /// Says that something in front of the server authenticates its callers, so that it may listen
    /// beyond loopback without a verifier. Each credential then counts as a caller with its own share.
    pub fn behind_gateway(mut self) -> Self {
        self.http.is_behind_gateway = true;
        self
    }

    /// Takes the caller's subject from this header, which the gateway in front must set, and must
    /// remove from what clients send. It needs [`behind_gateway`](Self::behind_gateway).
    pub fn user_header(mut self, header: &str) -> Self {
        self.http.user_header = Some(header.to_owned());
        self
    }

    /// With [`user_header`](Self::user_header), takes the caller's groups from this comma-separated one.
    pub fn groups_header(mut self, header: &str) -> Self {
        self.http.groups_header = Some(header.to_owned());
        self
    }

    /// The URL at which clients reach the MCP endpoint. Its host is allowed, and OAuth tokens are
    /// requested for it.
    pub fn public_url(mut self, url: &str) -> Self {
        self.settings.stated_url = Some(url.to_owned());
        self.assumed_url(url)
    }

    /// Like [`public_url`](Self::public_url), for one that follows from this replica's own address.
    pub(crate) fn assumed_url(mut self, url: &str) -> Self {
        self.http.public_url = Some(url.to_owned());
        self
    }

    /// The public URL if one was set, and otherwise the endpoint's URL at `origin`.
    #[cfg(feature = "clap")]
    pub(crate) fn own_url(&self, origin: Option<String>) -> Option<String> {
        self.http.public_url.clone().or_else(|| Some(origin? + self.http.path()))
    }

    /// Accepts this name in the `Host` header, besides loopback and the public URL's.
    pub fn allow_host(mut self, host: &str) -> Self {
        self.http.hosts.push(host.to_owned());
        self
    }

    /// Lets pages at this origin call the server from a browser, besides those on loopback.
    pub fn allow_web_origin(mut self, origin: &str) -> Self {
        self.http.web_origins.push(origin.to_owned());
        self
    }

    /// Requires this bearer token for `/metrics`. Without one, only this machine may read them.
    pub fn metrics_token(mut self, token: Secret) -> Self {
        self.http.metrics_token = Some(token);
        self
    }

    /// Serves an HTTP path of your own, on any engine. One that ends in a slash also takes the paths
    /// below it. It has the MCP endpoint's checks, and the caller's [`Identity`] is in its extensions.
    ///
    /// ```
    /// # use sluicegate::prelude::*;
    /// let server = Server::new("site").route("/version", async |_| http::Response::new("1.4"));
    /// ```
    pub fn route<F, B>(
        self,
        path: &str,
        handler: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Body>,
    {
        self.add_route(path, false, handler)
    }

    /// Like [`route`](Self::route), for a path that needs no token and that any site may link to, such
    /// as a webhook.
    pub fn public_route<F, B>(
        self,
        path: &str,
        handler: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Body>,
    {
        self.add_route(path, true, handler)
    }

    fn add_route<F, B>(
        mut self,
        path: &str,
        is_public: bool,
        handler: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Body>,
    {
        let handler =
            move |request| handler(request).map(|response| response.map(Into::into)).boxed();
        self.http.routes.push(Route {
            path: path.to_owned(),
            is_public,
            handler: Box::new(handler),
        });
        self
    }

    /// The path of the MCP endpoint, as this server sees it: `/mcp` by default.
    pub fn path(mut self, path: &str) -> Self {
        self.http.path = Some(path.to_owned());
        self
    }
}
