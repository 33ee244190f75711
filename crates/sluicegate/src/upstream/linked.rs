//! Accounts that each caller links for themselves. The crate `sluicegate-oauth` keeps them.

use super::credential::{Credential, CredentialSource, Holder};
use crate::auth::Identity;
use crate::error::Result;
use crate::handler::Context;
use crate::secret::{Secret, SecretSource};
use async_trait::async_trait;
use std::sync::Arc;

/// Each caller's own account at one upstream. It converts into a [`Credential`].
///
/// In each method, `refused` is a token of the caller's to which the upstream has just said 401.
#[async_trait]
pub trait LinkedAccount: Send + Sync + 'static {
    /// The caller's token, renewed if need be, or `None` if they must link their account.
    async fn stored(&self, context: &Context, refused: Option<&Secret>) -> Result<Option<Secret>>;

    /// Sends the caller to link their account, and returns its token. If the call cannot wait for
    /// that, the error holds the URL.
    async fn ask(&self, context: &Context, refused: Option<&Secret>) -> Result<Secret>;

    /// The Unix time at which a user made their present link, or `None` if they have none. What holds
    /// their token asks this now and then, and ends when the answer changes.
    async fn linked_at(&self, _user: &Identity) -> Result<Option<u64>> {
        Ok(Some(0))
    }

    /// The stored token, or else the one that the caller is asked for.
    async fn token(&self, context: &Context, refused: Option<&Secret>) -> Result<Secret> {
        match self.stored(context, refused).await? {
            Some(token) => Ok(token),
            None => self.ask(context, refused).await,
        }
    }
}

/// Makes a [`LinkedAccount`] from settings.
pub trait Linker: Send + Sync + 'static {
    /// The account at the upstream `url`. Links are stored under `id`, and people see `name`.
    fn account(
        &self,
        id: &str,
        name: &str,
        url: &str,
        settings: &LinkSettings,
    ) -> Result<Arc<dyn LinkedAccount>>;
}

/// How each user links their own account: by OAuth, or by pasting a key. It needs sign-in.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[cfg_attr(
    feature = "clap",
    derive(clap::Args),
    command(about = None, long_about = None, next_help_heading = "Each user's own account (needs --sign-in)")
)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LinkSettings {
    /// Each user links their account at this OAuth issuer
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_issuer", long = "link-issuer", value_name = "URL")
    )]
    pub issuer: Option<String>,
    /// This server's client id there
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_client_id", long = "link-client-id", value_name = "ID")
    )]
    pub client_id: Option<String>,
    /// That client's secret, if it has one
    #[cfg_attr(
        feature = "clap",
        arg(
            id = "link_client_secret_file",
            long = "link-client-secret-file",
            value_name = "FILE",
            value_parser = |path: &str| Ok::<_, String>(SecretSource::File(path.into()))
        )
    )]
    pub client_secret: Option<SecretSource>,
    /// Ask for this scope
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_scope", long = "link-scope", value_name = "SCOPE", value_delimiter = ',')
    )]
    pub scope: Vec<String>,
    /// Ask for tokens for this resource [default: an MCP server's URL; none for an API]
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_resource", long = "link-resource", value_name = "URL")
    )]
    pub resource: Option<String>,
    /// Where users authorize, if the issuer publishes no metadata
    #[cfg_attr(
        feature = "clap",
        arg(
            id = "link_authorization_endpoint",
            long = "link-authorization-endpoint",
            value_name = "URL"
        )
    )]
    pub authorization_endpoint: Option<String>,
    /// Where tokens come from, if the issuer publishes no metadata
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_token_endpoint", long = "link-token-endpoint", value_name = "URL")
    )]
    pub token_endpoint: Option<String>,
    /// Each user pastes a personal key on this server's page instead
    #[cfg_attr(feature = "clap", arg(id = "link_key", long = "link-key"))]
    pub key: bool,
    /// What that page says about where to get the key
    #[cfg_attr(feature = "clap", arg(id = "link_help", long = "link-help", value_name = "TEXT"))]
    pub help: Option<String>,
    /// Where the token or key goes in a request, such as header:X-Api-Key
    #[cfg_attr(
        feature = "clap",
        arg(id = "link_place", long = "link-place", value_name = "PLACE")
    )]
    pub place: Option<String>,
}

impl LinkSettings {
    /// Linking by OAuth, as a client that is registered at `issuer`.
    pub fn oauth(issuer: &str, client_id: &str, client_secret: Option<SecretSource>) -> Self {
        let (issuer, client_id) = (Some(issuer.into()), Some(client_id.into()));
        Self { issuer, client_id, client_secret, ..Self::default() }
    }

    /// Linking by a pasted key. `help` says where to get one.
    pub fn pasted_key(help: &str) -> Self {
        Self { key: true, help: Some(help.into()), ..Self::default() }
    }

    /// Whether any setting is given.
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }
}

impl From<Arc<dyn LinkedAccount>> for Credential {
    fn from(account: Arc<dyn LinkedAccount>) -> Self {
        Self(Arc::new(account))
    }
}

#[async_trait]
impl CredentialSource for Arc<dyn LinkedAccount> {
    async fn get(&self, context: &Context, _: &str) -> Result<Secret> {
        self.token(context, None).await
    }

    async fn renew(&self, context: &Context, _: &str, refused: &Secret) -> Result<Secret> {
        self.token(context, Some(refused)).await
    }

    fn holder(&self) -> Holder {
        Holder::Stored
    }

    fn may_ask(&self) -> bool {
        true
    }
}
