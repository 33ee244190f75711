//! The flags that say who may call.

use super::{EgressArgs, secret};
use crate::auth::{BasicClaims, Identity, Issuer, OAuth, StaticToken, is_scope};
use crate::builder::Server;
use crate::error::{Error, Explain, Result};
use clap::builder::BoolishValueParser as Switch;
use std::path::PathBuf;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Authentication")]
pub(super) struct AuthArgs {
    /// Require the one bearer token in this file [or set SLUICEGATE_BEARER_TOKEN]
    #[arg(long, env = "SLUICEGATE_BEARER_TOKEN_FILE", value_name = "FILE")]
    bearer_token_file: Option<PathBuf>,
    /// Require OAuth access tokens from this issuer
    #[arg(long, env = "SLUICEGATE_ISSUER", value_name = "URL")]
    issuer: Option<String>,
    /// This server's name in its tokens [default: the public URL]
    #[arg(
        long,
        env = "SLUICEGATE_AUDIENCE",
        value_name = "NAME",
        requires = "issuer",
        value_delimiter = ','
    )]
    audience: Vec<String>,
    /// This server's client id at the issuer, for opaque tokens and token exchange
    #[arg(long, env = "SLUICEGATE_CLIENT_ID", value_name = "ID", requires = "issuer")]
    client_id: Option<String>,
    /// That client's secret [or set SLUICEGATE_CLIENT_SECRET]
    #[arg(
        long,
        env = "SLUICEGATE_CLIENT_SECRET_FILE",
        value_name = "FILE",
        requires = "client_id"
    )]
    client_secret_file: Option<PathBuf>,
    /// Identify callers by this claim instead of sub
    #[arg(long, env = "SLUICEGATE_SUBJECT_CLAIM", value_name = "CLAIM", requires = "issuer")]
    subject_claim: Option<String>,
    /// Also read roles from this claim, such as realm_access.roles
    #[arg(
        long,
        env = "SLUICEGATE_ROLES_CLAIM",
        value_name = "CLAIM",
        requires = "issuer",
        value_delimiter = ','
    )]
    roles_claim: Vec<String>,
    /// Also read permissions from this claim
    #[arg(
        long,
        env = "SLUICEGATE_PERMISSIONS_CLAIM",
        value_name = "CLAIM",
        requires = "issuer",
        value_delimiter = ','
    )]
    permissions_claim: Vec<String>,
    /// Everything needs this scope
    #[arg(long, env = "SLUICEGATE_REQUIRE_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    require_scope: Vec<String>,
    /// Everything needs this role
    #[arg(long, env = "SLUICEGATE_REQUIRE_ROLE", value_name = "ROLE", value_delimiter = ',')]
    require_role: Vec<String>,
    /// Everything needs this permission
    #[arg(long, env = "SLUICEGATE_REQUIRE_PERMISSION", value_name = "NAME", value_delimiter = ',')]
    require_permission: Vec<String>,
    /// Tools that write need this scope
    #[arg(long, env = "SLUICEGATE_WRITE_SCOPE", value_name = "SCOPE")]
    write_scope: Option<String>,
    /// A caller who holds the first scope also has the second
    #[arg(
        long,
        env = "SLUICEGATE_SCOPE_INCLUDES",
        value_name = "WIDER=NARROWER",
        value_delimiter = ',',
        value_parser = two_scopes
    )]
    scope_includes: Vec<(String, String)>,
    /// Have clients ask for this scope at their first sign-in [default: the required scopes]
    #[arg(long, env = "SLUICEGATE_SIGN_IN_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    sign_in_scope: Vec<String>,
    /// The caller on stdio holds this scope
    #[arg(long, env = "SLUICEGATE_STDIO_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    stdio_scope: Vec<String>,
    /// The caller on stdio holds this role
    #[arg(long, env = "SLUICEGATE_STDIO_ROLE", value_name = "ROLE", value_delimiter = ',')]
    stdio_role: Vec<String>,
    /// The caller on stdio holds this permission
    #[arg(long, env = "SLUICEGATE_STDIO_PERMISSION", value_name = "NAME", value_delimiter = ',')]
    stdio_permission: Vec<String>,
    /// Let callers with no token use whatever has no gate
    #[arg(long, env = "SLUICEGATE_ALLOW_ANONYMOUS", value_parser = Switch::new())]
    allow_anonymous: bool,
    /// List only what the caller may use
    #[arg(long, env = "SLUICEGATE_HIDE_GATED", value_parser = Switch::new())]
    hide_gated: bool,
}

impl AuthArgs {
    pub(super) fn issuer(&self, egress: &EgressArgs) -> Result<Option<Issuer>> {
        let Some(url) = &self.issuer else { return Ok(None) };
        let issuer = Issuer::through(url, egress.settings()?)?;
        let Some(id) = &self.client_id else { return Ok(Some(issuer)) };
        let secret = secret(self.client_secret_file.as_deref(), "SLUICEGATE_CLIENT_SECRET")?;
        Ok(Some(issuer.client(
            id,
            secret.explain("--client-id needs --client-secret-file or SLUICEGATE_CLIENT_SECRET")?,
        )))
    }

    pub(super) fn apply(
        &self,
        mut server: Server,
        issuer: Option<Issuer>,
        own_url: Option<String>,
    ) -> Result<Server> {
        server =
            match (issuer, secret(self.bearer_token_file.as_deref(), "SLUICEGATE_BEARER_TOKEN")?) {
                (Some(_), Some(_)) => {
                    return Err(Error::new("give either an issuer or a bearer token, not both"));
                }
                (Some(issuer), None) => {
                    let server = server.authenticate(self.oauth(issuer, own_url.as_ref())?);
                    own_url.iter().fold(server, |server, url| server.public_url(url))
                }
                (None, Some(token)) => server.authenticate(StaticToken::new(token)?),
                (None, None) => server,
            };
        server =
            self.require_scope.iter().fold(server, |server, scope| server.require_scope(scope));
        server = self.require_role.iter().fold(server, |server, role| server.require_role(role));
        server = self
            .require_permission
            .iter()
            .fold(server, |server, permission| server.require_permission(permission));
        server = self.write_scope.iter().fold(server, |server, scope| server.write_scope(scope));
        for (wider, narrower) in &self.scope_includes {
            server = server.scope_includes(wider, narrower);
        }
        server =
            self.sign_in_scope.iter().fold(server, |server, scope| server.sign_in_scope(scope));
        if [&self.stdio_scope, &self.stdio_role, &self.stdio_permission]
            .iter()
            .any(|held| !held.is_empty())
        {
            let claims = BasicClaims {
                subject: "stdio".into(),
                scopes: self.stdio_scope.clone(),
                roles: self.stdio_role.clone(),
                permissions: self.stdio_permission.clone(),
                ..BasicClaims::default()
            };
            server = server.stdio_identity(Identity::new(claims));
        }
        server = if self.allow_anonymous { server.allow_anonymous() } else { server };
        Ok(if self.hide_gated { server.hide_gated() } else { server })
    }

    fn oauth(&self, issuer: Issuer, own_url: Option<&String>) -> Result<OAuth> {
        let first = self.audience.first().or(own_url).explain(
            "--issuer needs --public-url or --audience, to know which tokens are for it",
        )?;
        let oauth = self
            .audience
            .iter()
            .skip(1)
            .fold(OAuth::new(issuer, first), |oauth, name| oauth.audience(name));
        let oauth =
            self.subject_claim.iter().fold(oauth, |oauth, claim| oauth.subject_claim(claim));
        let oauth = self.roles_claim.iter().fold(oauth, |oauth, claim| oauth.roles_claim(claim));
        Ok(self.permissions_claim.iter().fold(oauth, |oauth, claim| oauth.permissions_claim(claim)))
    }
}

fn two_scopes(text: &str) -> Result<(String, String), &'static str> {
    let scopes =
        text.split_once('=').filter(|(wider, narrower)| is_scope(wider) && is_scope(narrower));
    scopes
        .map(|(wider, narrower)| (wider.into(), narrower.into()))
        .ok_or("write two scopes, as in admin=read")
}
