//! Everything that an operator says about one API. Flags and files both fill this one struct.

use crate::mode::Mode;
#[cfg(feature = "clap")]
use clap::builder::BoolishValueParser as Switch;

/// The settings of one API. Each key is spelt as its flag, with `_` for `-`.
///
/// A credential's `PLACE` is the name of one of the description's security schemes, or `bearer`,
/// `basic`, `header:NAME`, `query:NAME` or `cookie:NAME`.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// A Swagger 2.0 or OpenAPI 3 description in JSON or YAML: a file or a URL
    #[cfg_attr(feature = "clap", arg(value_name = "DESCRIPTION"))]
    pub openapi: String,
    /// Where the API is. Paths are appended to it, and credentials go nowhere else
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_BASE_URL", value_name = "URL"))]
    pub base_url: Option<String>,
    /// One tool for each operation, or a few that search them, as is the default past 40
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_TOOLS", value_name = "MODE"))]
    pub tools: Option<Mode>,

    /// Send this header of each caller's as their credential. On stdio it comes from `SLUICEGATE_HEADER_<NAME>`
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_FORWARD_HEADER",
            value_name = "[PLACE=]NAME",
            value_delimiter = ',',
            help_heading = "The API's credentials"
        )
    )]
    pub forward_header: Vec<String>,
    /// Send this header of each caller's, which is not a credential
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_PASS_HEADER",
            value_name = "NAME",
            value_delimiter = ',',
            help_heading = "The API's credentials"
        )
    )]
    pub pass_header: Vec<String>,
    /// Let callers with no forwarded credential reach the API's public parts
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_OPTIONAL_CREDENTIAL", value_parser = Switch::new(), help_heading = "The API's credentials"))]
    pub optional_credential: bool,
    /// Send the server's own credential, from this environment variable
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_CREDENTIAL_ENV",
            value_name = "[PLACE=]VARIABLE",
            value_delimiter = ',',
            help_heading = "The API's credentials"
        )
    )]
    pub credential_env: Vec<String>,
    /// Send the server's own credential, from this file
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_CREDENTIAL_FILE",
            value_name = "[PLACE=]FILE",
            help_heading = "The API's credentials"
        )
    )]
    pub credential_file: Vec<String>,
    /// Exchange each caller's token at the issuer for one with this audience
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCHANGE_AUDIENCE",
            value_name = "NAME",
            help_heading = "The API's credentials"
        )
    )]
    pub exchange_audience: Option<String>,
    /// Ask for this scope in the exchange. With no audience, Entra's on-behalf-of grant is used
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCHANGE_SCOPE",
            value_name = "SCOPE",
            value_delimiter = ',',
            help_heading = "The API's credentials"
        )
    )]
    pub exchange_scope: Vec<String>,
    /// Place the credential as this security scheme of the description says
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_SECURITY_SCHEME",
            value_name = "NAME",
            help_heading = "The API's credentials"
        )
    )]
    pub security_scheme: Option<String>,
    /// Fetch the description with the credential in this environment variable
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_DESCRIPTION_CREDENTIAL_ENV",
            value_name = "[PLACE=]VARIABLE",
            help_heading = "The API's credentials"
        )
    )]
    pub description_credential_env: Option<String>,
    /// Allow an http base URL beyond this machine
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_ALLOW_PLAIN_HTTP", value_parser = Switch::new(), help_heading = "The API's credentials"))]
    pub allow_plain_http: bool,
    /// Report the API's 403 as a tool error, for clients that take it for a failed sign-in
    #[cfg_attr(feature = "clap", arg(long, env = "SLUICEGATE_FORBIDDEN_AS_TOOL_ERROR", value_parser = Switch::new(), help_heading = "The API's credentials"))]
    pub forbidden_as_tool_error: bool,

    /// Only those with this tag
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_TAG",
            value_name = "TAG",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub tag: Vec<String>,
    /// Only those at or below this path
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_PATH",
            value_name = "PATH",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub path: Vec<String>,
    /// Only those with this method
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_METHOD",
            value_name = "METHOD",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub method: Vec<String>,
    /// Only those with this name
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_NAME",
            value_name = "NAME",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub name: Vec<String>,
    /// None with this tag
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCLUDE_TAG",
            value_name = "TAG",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub exclude_tag: Vec<String>,
    /// None at or below this path
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCLUDE_PATH",
            value_name = "PATH",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub exclude_path: Vec<String>,
    /// None with this method
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCLUDE_METHOD",
            value_name = "METHOD",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub exclude_method: Vec<String>,
    /// None with this name
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_EXCLUDE_NAME",
            value_name = "NAME",
            value_delimiter = ',',
            help_heading = "Choosing operations"
        )
    )]
    pub exclude_name: Vec<String>,

    /// The POSTs with this name or path only read
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_TREAT_AS_READ",
            value_name = "OPERATION",
            value_delimiter = ',',
            help_heading = "Fitting the API"
        )
    )]
    pub treat_as_read: Vec<String>,
    /// The operations with this name or path write, whatever their method
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_TREAT_AS_WRITE",
            value_name = "OPERATION",
            value_delimiter = ',',
            help_heading = "Fitting the API"
        )
    )]
    pub treat_as_write: Vec<String>,
    /// This path parameter may hold slashes, which are sent as %2F
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_ENCODE_SLASHES",
            value_name = "[OPERATION.]PARAMETER",
            value_delimiter = ',',
            help_heading = "Fitting the API"
        )
    )]
    pub encode_slashes: Vec<String>,
    /// This path parameter may hold slashes, which are sent as they are
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_KEEP_SLASHES",
            value_name = "[OPERATION.]PARAMETER",
            value_delimiter = ',',
            help_heading = "Fitting the API"
        )
    )]
    pub keep_slashes: Vec<String>,
    /// What clients and errors call this API, instead of the description's title
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_SERVER_NAME",
            value_name = "NAME",
            help_heading = "Fitting the API"
        )
    )]
    pub server_name: Option<String>,
    /// What a model should know before it uses the tools
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            env = "SLUICEGATE_INSTRUCTIONS",
            value_name = "TEXT",
            help_heading = "Fitting the API"
        )
    )]
    pub instructions: Option<String>,
    /// Send each user's own token or key, which they link on this server's page
    #[cfg_attr(feature = "clap", command(flatten))]
    pub link: sluicegate::upstream::LinkSettings,
}
