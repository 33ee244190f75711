//! What an operator says about sign-in. Flags and files both fill one struct.

use schemars::JsonSchema;
use serde::Deserialize;
use sluicegate::ask::KeyRing;
use sluicegate::auth::ClaimNames;
use sluicegate::egress::ClientBuilder;
use sluicegate::store::Store;
use sluicegate::{Secret, SecretSource};
use std::path::PathBuf;
use std::sync::Arc;

/// The settings of sign-in. Each key is spelt as its flag, with `_` for `-`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[cfg_attr(
    feature = "clap",
    derive(clap::Args),
    command(about = None, long_about = None, next_help_heading = "Sign-in"),
    group(id = "sign_in_settings")
)]
#[serde(default)]
#[schemars(rename = "SignInSettings")]
#[non_exhaustive]
pub struct Settings {
    /// Sign users in through this OpenID Connect provider, or `https://github.com`
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_SIGN_IN", value_name = "URL", group = "identity_provider")
    )]
    pub sign_in: Option<String>,
    /// Admit only these: subject:ID, email:ADDRESS, domain:NAME, group:NAME, role:NAME, or anyone
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_ADMIT", value_name = "WHO", value_delimiter = ',')
    )]
    pub admit: Vec<String>,
    /// Ask the provider for these scopes [default: openid, and those of profile, email, groups and offline_access that it has]
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_PROVIDER_SCOPE", value_name = "SCOPE", value_delimiter = ',')
    )]
    pub provider_scope: Vec<String>,
    /// For a provider with plain OAuth: where users authorize
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_AUTHORIZATION_ENDPOINT", value_name = "URL")
    )]
    pub authorization_endpoint: Option<String>,
    /// For a provider with plain OAuth: where tokens come from
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_TOKEN_ENDPOINT", value_name = "URL"))]
    pub token_endpoint: Option<String>,
    /// For a provider with plain OAuth: what describes a token's user
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_USER_ENDPOINT", value_name = "URL"))]
    pub user_endpoint: Option<String>,
    /// For a provider with plain OAuth: what lists that user's organisations, which become groups
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_GROUPS_ENDPOINT", value_name = "URL")
    )]
    pub groups_endpoint: Option<String>,
    /// Know this MCP client without registration; or the URL of its metadata document
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_ALLOW_CLIENT",
            value_name = "ID=REDIRECT_URI",
            value_delimiter = ',',
            value_parser = |text: &str| Ok::<_, String>(AllowedClient::Brief(text.into()))
        )
    )]
    pub allow_client: Vec<AllowedClient>,
    /// Refuse every MCP client but those
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_ONLY_ALLOWED_CLIENTS",
            value_parser = clap::builder::BoolishValueParser::new()
        )
    )]
    pub only_allowed_clients: bool,
    /// Let clients return to URIs of this scheme, such as cursor, besides https and loopback
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_ALLOW_REDIRECT_SCHEME",
            value_name = "SCHEME",
            value_delimiter = ','
        )
    )]
    pub allow_redirect_scheme: Vec<String>,
    /// How long an access token lasts, and so how soon a removal at the provider is noticed [default: 900]
    #[cfg_attr(
        feature = "clap",
        arg(long, env = "SLUICEGATE_TOKEN_LIFETIME", value_name = "SECONDS")
    )]
    pub token_lifetime: Option<u32>,
    /// Where sign-ins and their key are kept, unless a store and keys are given [default: ~/.sluicegate]
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_STATE_DIR", value_name = "DIR"))]
    pub state_dir: Option<PathBuf>,
}

/// An MCP client that the operator lists.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AllowedClient {
    /// `ID=REDIRECT_URI`, or the URL of a metadata document.
    Brief(String),
    /// With a name, a secret or several redirect URIs.
    Full(ClientSettings),
}

/// All that the operator can say of an MCP client.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientSettings {
    /// Its client id.
    pub id: String,
    /// What users see.
    pub name: Option<String>,
    /// Where it may send users back to.
    pub redirect_uris: Vec<String>,
    /// Its secret, if it can keep one.
    pub secret: Option<SecretSource>,
}

/// What sign-in takes from the server that it is part of.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// The URL at which clients reach the MCP endpoint.
    pub public_url: String,
    /// The server's client id at the provider.
    pub client_id: String,
    /// That client's secret.
    pub client_secret: Secret,
    /// For reaching the provider, upstream issuers and clients' metadata documents.
    pub egress: ClientBuilder,
    /// Which of the provider's claims hold the subject, roles, permissions and groups.
    pub claim_names: ClaimNames,
    /// Where users are kept. By default, in a SQLite file in the state folder.
    pub store: Option<Arc<dyn Store>>,
    /// What encrypts them. By default, a key in the state folder; a store of your own needs these.
    pub keys: Option<KeyRing>,
}

impl Host {
    /// A host with the default storage and outbound settings.
    pub fn new(public_url: &str, client_id: &str, client_secret: Secret) -> Self {
        Self {
            public_url: public_url.into(),
            client_id: client_id.into(),
            client_secret,
            egress: ClientBuilder::default(),
            claim_names: ClaimNames::default(),
            store: None,
            keys: None,
        }
    }
}

impl Settings {
    /// Sign-in through the provider with this issuer URL.
    pub fn new(provider: &str) -> Self {
        Self { sign_in: Some(provider.into()), ..Self::default() }
    }
}
