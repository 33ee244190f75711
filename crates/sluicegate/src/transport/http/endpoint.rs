//! What every part of the HTTP transport needs of the server.

use super::authenticate::Authentication;
use super::guard::{Guard, origin_of};
use super::large::LargeMessages;
use super::settings::{HttpSettings, Route};
use crate::auth::{StaticToken, is_scope};
use crate::caller::{Caller, CallerKey};
use crate::dispatch::ServerState;
use crate::error::{Error, Result};
use http::Uri;
use std::sync::Arc;

pub(super) struct HttpEndpoint {
    pub(super) server: Arc<ServerState>,
    /// Where MCP is served, with no slash at its end.
    pub(super) path: String,
    pub(super) guard: Guard,
    pub(super) authentication: Authentication,
    pub(super) is_behind_gateway: bool,
    pub(super) metrics_token: Option<StaticToken>,
    pub(super) routes: Vec<Route>,
    pub(super) large_messages: LargeMessages,
}

impl HttpEndpoint {
    pub(super) fn new(server: Arc<ServerState>, mut settings: HttpSettings) -> Result<Self> {
        let path = settings.path().to_owned();
        if let Some(path) = settings
            .routes
            .iter()
            .map(|route| &route.path)
            .chain([&path])
            .find(|path| !path.is_empty() && !path.starts_with('/'))
        {
            return Err(Error::new(format!("the path {path:?} must begin with a slash")));
        }
        let public_url = settings.public_url.as_deref().map(parse_public_url).transpose()?;
        if let Some(url) = &public_url {
            settings.hosts.extend(url.host().map(str::to_owned));
            settings.web_origins.extend(origin_of(url));
        }
        let prefix = Some(&settings.scope_prefix).filter(|prefix| !prefix.is_empty());
        if let Some(scope) =
            settings.sign_in_scopes.iter().chain(prefix).find(|scope| !is_scope(scope))
        {
            return Err(Error::new(format!("{scope:?} is not one OAuth scope")));
        }
        Ok(Self {
            guard: Guard::new(&settings.hosts, &settings.web_origins)?,
            authentication: Authentication::new(&settings, public_url.as_ref(), server.name())?,
            is_behind_gateway: settings.is_behind_gateway,
            metrics_token: settings.metrics_token.map(StaticToken::new).transpose()?,
            routes: settings.routes,
            large_messages: LargeMessages::new(),
            server,
            path,
        })
    }

    pub(super) fn share_of(&self, caller: &Caller) -> CallerKey {
        caller.share(&self.server.handle.snapshot().forwarded)
    }
}

fn parse_public_url(url: &str) -> Result<Uri> {
    let is_plain =
        |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
    let parsed = url.parse().ok().filter(|uri| is_plain(uri) && !url.contains(['"', '@']));
    parsed.ok_or_else(|| Error::new("the public URL must look like https://mcp.example.com/mcp"))
}
