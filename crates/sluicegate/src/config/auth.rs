//! The flags that say who may call.

use super::egress::EgressArgs;
use super::secret;
use crate::auth::{BasicClaims, ClaimNames, Identity, Issuer, OAuth, StaticToken, is_scope};
use crate::error::{Error, Explain, Result};
use crate::secret::{Secret, SecretSource};
use crate::server::Server;
use clap::builder::BoolishValueParser as Switch;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Authentication")]
pub(super) struct AuthArgs {
    /// Require the one bearer token in this file [or set SLUICEGATE_BEARER_TOKEN]
    #[arg(long, env = "SLUICEGATE_BEARER_TOKEN_FILE", value_name = "FILE")]
    bearer_token_file: Option<PathBuf>,
    /// Require this one bearer token
    #[arg(skip)]
    bearer_token: Option<SecretSource>,
    /// Require OAuth access tokens from this issuer
    #[arg(long, env = "SLUICEGATE_ISSUER", value_name = "URL", group = "identity_provider")]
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
    /// This server's client id at the issuer or the sign-in provider
    #[arg(long, env = "SLUICEGATE_CLIENT_ID", value_name = "ID", requires = "identity_provider")]
    client_id: Option<String>,
    /// That client's secret [or set SLUICEGATE_CLIENT_SECRET]
    #[arg(
        long,
        env = "SLUICEGATE_CLIENT_SECRET_FILE",
        value_name = "FILE",
        requires = "client_id"
    )]
    client_secret_file: Option<PathBuf>,
    /// That client's secret
    #[arg(skip)]
    client_secret: Option<SecretSource>,
    /// Identify callers by this claim instead of sub
    #[arg(
        long,
        env = "SLUICEGATE_SUBJECT_CLAIM",
        value_name = "CLAIM",
        requires = "identity_provider"
    )]
    subject_claim: Option<String>,
    /// Look for the audience in this claim instead of aud
    #[arg(long, env = "SLUICEGATE_AUDIENCE_CLAIM", value_name = "CLAIM", requires = "issuer")]
    audience_claim: Option<String>,
    /// Accept tokens that have at_hash, as Dex's do
    #[arg(long, env = "SLUICEGATE_ACCEPT_AT_HASH", value_parser = Switch::new())]
    accept_at_hash: bool,
    /// Count the roles of an Entra app-only token as its scopes
    #[arg(long, env = "SLUICEGATE_APP_ROLES_AS_SCOPES", value_parser = Switch::new())]
    app_roles_as_scopes: bool,
    /// Also read roles from this claim, such as realm_access.roles
    #[arg(
        long,
        env = "SLUICEGATE_ROLES_CLAIM",
        value_name = "CLAIM",
        requires = "identity_provider",
        value_delimiter = ','
    )]
    roles_claim: Vec<String>,
    /// Also read permissions from this claim
    #[arg(
        long,
        env = "SLUICEGATE_PERMISSIONS_CLAIM",
        value_name = "CLAIM",
        requires = "identity_provider",
        value_delimiter = ','
    )]
    permissions_claim: Vec<String>,
    /// Also read groups from this claim
    #[arg(
        long,
        env = "SLUICEGATE_GROUPS_CLAIM",
        value_name = "CLAIM",
        requires = "identity_provider",
        value_delimiter = ','
    )]
    groups_claim: Vec<String>,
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
        value_parser = |pair: &str| split_scopes(pair).map(|_| pair.to_owned())
    )]
    scope_includes: Vec<String>,
    /// Have clients ask for this scope at their first sign-in [default: the required scopes]
    #[arg(long, env = "SLUICEGATE_SIGN_IN_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    sign_in_scope: Vec<String>,
    /// Put this before each scope that clients are told to ask for, as Entra needs
    #[arg(long, env = "SLUICEGATE_SCOPE_PREFIX", value_name = "PREFIX")]
    scope_prefix: Option<String>,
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
        Ok(Some(match self.client()? {
            Some((id, secret)) => issuer.client(id, secret),
            None => issuer,
        }))
    }

    pub(super) fn client(&self) -> Result<Option<(&str, Secret)>> {
        let Some(id) = &self.client_id else { return Ok(None) };
        let secret = secret::find(
            self.client_secret_file.as_deref(),
            self.client_secret.as_ref(),
            "SLUICEGATE_CLIENT_SECRET",
        )?;
        let secret =
            secret.explain("--client-id needs --client-secret-file or SLUICEGATE_CLIENT_SECRET")?;
        Ok(Some((id, secret)))
    }

    pub(super) fn names_verifier(&self) -> Result<bool> {
        Ok(self.issuer.is_some() || self.bearer_token()?.is_some())
    }

    pub(super) fn claim_names(&self) -> ClaimNames {
        let mut names = ClaimNames::default();
        names.subject.clone_from(&self.subject_claim);
        names.roles.extend_from_slice(&self.roles_claim);
        names.permissions.extend_from_slice(&self.permissions_claim);
        names.groups.extend_from_slice(&self.groups_claim);
        names
    }

    fn bearer_token(&self) -> Result<Option<Secret>> {
        let file = self.bearer_token_file.as_deref();
        secret::find(file, self.bearer_token.as_ref(), "SLUICEGATE_BEARER_TOKEN")
    }

    pub(super) fn apply(
        &self,
        mut server: Server,
        issuer: Option<Issuer>,
        own_url: Option<String>,
    ) -> Result<Server> {
        match (issuer, self.bearer_token()?) {
            (Some(_), Some(_)) => {
                return Err(Error::new("give either an issuer or a bearer token, not both"));
            }
            (Some(issuer), None) => {
                server = server.authenticate(self.oauth(issuer, own_url.as_ref())?);
                if let Some(url) = &own_url {
                    server = server.assumed_url(url);
                }
            }
            (None, Some(token)) => server = server.authenticate(StaticToken::new(token)?),
            (None, None) => {}
        }
        type Require = fn(Server, &str) -> Server;
        let requirements: [(&[String], Require); 6] = [
            (&self.require_scope, Server::require_scope),
            (&self.require_role, Server::require_role),
            (&self.require_permission, Server::require_permission),
            (self.write_scope.as_slice(), Server::write_scope),
            (&self.sign_in_scope, Server::sign_in_scope),
            (self.scope_prefix.as_slice(), Server::scope_prefix),
        ];
        for (names, require) in requirements {
            for name in names {
                server = require(server, name);
            }
        }
        for pair in &self.scope_includes {
            let (wider, narrower) = split_scopes(pair).map_err(Error::new)?;
            server = server.scope_includes(wider, narrower);
        }
        if let Some(identity) = self.stdio_identity() {
            server = server.stdio_identity(identity);
        }
        if self.allow_anonymous {
            server = server.allow_anonymous();
        }
        Ok(if self.hide_gated { server.hide_gated() } else { server })
    }

    fn stdio_identity(&self) -> Option<Identity> {
        let grants = [&self.stdio_scope, &self.stdio_role, &self.stdio_permission];
        grants.iter().any(|held| !held.is_empty()).then(|| {
            Identity::new(BasicClaims {
                subject: "stdio".into(),
                scopes: self.stdio_scope.clone(),
                roles: self.stdio_role.clone(),
                permissions: self.stdio_permission.clone(),
                ..BasicClaims::default()
            })
        })
    }

    fn oauth(&self, issuer: Issuer, own_url: Option<&String>) -> Result<OAuth> {
        let first = self.audience.first().or(own_url).explain(
            "--issuer needs --public-url or --audience, to know which tokens are for it",
        )?;
        let mut oauth = OAuth::new(issuer, first).claim_names(self.claim_names());
        for name in self.audience.iter().skip(1) {
            oauth = oauth.audience(name);
        }
        if let Some(claim) = &self.audience_claim {
            oauth = oauth.audience_claim(claim);
        }
        if self.accept_at_hash {
            oauth = oauth.accept_at_hash();
        }
        if self.app_roles_as_scopes {
            oauth = oauth.app_roles_as_scopes();
        }
        Ok(oauth)
    }
}

fn split_scopes(pair: &str) -> Result<(&str, &str), &'static str> {
    let scopes =
        pair.split_once('=').filter(|(wider, narrower)| is_scope(wider) && is_scope(narrower));
    scopes.ok_or("write two scopes, as in admin=read")
}
