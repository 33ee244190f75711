//! The settings of a source that is an MCP server.

use super::filters::ToolFilters;
use crate::sandbox::SandboxSettings;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use sluicegate::egress::{AddressClass, Url};
use sluicegate::http::{HeaderName, HeaderValue};
use sluicegate::upstream::LinkSettings;
use sluicegate::{Error, Explain, Result, SecretSource};
use sluicegate_rules::{Fixed, FixedValue, inline_table};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Headers that describe one hop, and that each hop builds anew.
const OWN_HEADERS: [&str; 6] =
    ["accept", "connection", "content-length", "content-type", "host", "transfer-encoding"];

/// An MCP server: a command to start, or a URL.
#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None, next_help_heading = "One server (in a file, each source has these as keys)")]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpSettings {
    /// The program and its arguments. No shell reads them
    #[arg(skip)]
    pub command: Vec<String>,
    /// The command's environment, besides PATH, HOME and the like
    #[arg(skip)]
    pub env: BTreeMap<String, Text>,
    /// Give the command the gateway's whole environment, with any secrets in it
    #[arg(skip)]
    pub inherit_env: bool,
    /// The command's working directory
    #[arg(skip)]
    pub cwd: Option<PathBuf>,
    /// The server's URL
    #[arg(skip)]
    pub url: Option<Text>,
    /// The server speaks only the older HTTP+SSE, so try nothing else
    #[arg(skip)]
    pub sse: bool,
    /// Headers to send with every request
    #[arg(skip)]
    pub headers: BTreeMap<String, Text>,
    /// Send this token in the Authorization header
    #[arg(skip)]
    pub bearer: Option<Text>,
    /// Whether names begin with the source's name [default: true]
    #[arg(skip)]
    pub prefix: Option<bool>,
    /// Send this header of each caller's as their credential. PLACE is bearer, header:NAME or env:NAME
    #[arg(long, value_name = "[PLACE=]NAME")]
    pub forward_header: Vec<String>,
    /// Over HTTP too, use the tokens that `sluicegate login` stored, for every caller
    #[arg(long)]
    pub login: bool,
    /// Allow an http URL beyond this machine
    #[arg(long)]
    pub allow_plain_http: bool,
    /// Report the server's 403 as a tool error, for clients that take it for a failed sign-in
    #[arg(long)]
    pub forbidden_as_tool_error: bool,
    /// Start the command once for each caller
    #[arg(long)]
    pub per_caller: bool,
    /// The most callers with a process or session of their own [default: 32 processes, 1024 sessions]
    #[arg(long, value_name = "N")]
    pub max_callers: Option<usize>,
    /// End a caller's process or session after this long with no call [default: 600]
    #[arg(long, value_name = "SECONDS")]
    pub idle_timeout: Option<u32>,
    /// Over HTTP too, show the command its callers' roots, which may widen what it lets them read
    #[arg(long)]
    pub roots: bool,
    /// On Linux, hold the command to these folders and hosts, as in '{ read = ["/srv"], network = ["example.com"] }'
    #[arg(long, value_name = "TABLE", num_args = 0..=1, default_missing_value = "{}", value_parser = inline_table::<SandboxSettings>)]
    pub sandbox: Option<SandboxSettings>,
    /// Only the tools with this name; * stands for anything
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub name: Vec<String>,
    /// No tool with this name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub exclude_name: Vec<String>,
    /// The tools with this name only read, whatever they say
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub treat_as_read: Vec<String>,
    /// The tools with this name write, whatever they say
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub treat_as_write: Vec<String>,
    /// Send each user's own token or key, which they link on this server's page
    #[command(flatten)]
    pub link: LinkSettings,
}

/// A value, or where it is kept if it is secret.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"write a string, { env = "NAME" } or { file = "PATH" }"#)]
pub enum Text {
    /// The value itself.
    Plain(String),
    /// Where it is kept.
    Secret(SecretSource),
}

impl Text {
    /// A value in which `${NAME}` stands for an environment variable.
    ///
    /// # Errors
    ///
    /// If that variable is not set.
    pub fn expanding(text: &str) -> Result<Self> {
        super::variables::expand(text, Path::new(".")).map(Self::Plain)
    }

    fn read(&self) -> Result<String> {
        match self {
            Self::Plain(text) => Ok(text.clone()),
            Self::Secret(source) => Ok(source.read()?.expose().to_owned()),
        }
    }
}

/// Settings that have been checked, with their secrets. A reload restarts a source only if these differ.
#[derive(Clone, PartialEq)]
pub(crate) struct McpSource {
    pub(crate) address: Address,
    pub(crate) forwards: Vec<Forward>,
    pub(crate) link: Option<AccountLink>,
    /// The fixed headers whose values differ by caller.
    pub(crate) claim_headers: Vec<Fixed>,
    pub(crate) sandbox: Option<SandboxSettings>,
    pub(crate) has_prefix: bool,
    /// Whether each caller has a connection of their own from the start.
    pub(crate) is_per_caller: bool,
    pub(crate) max_callers: usize,
    pub(crate) idle_timeout: Duration,
    pub(crate) forbidden_as_tool_error: bool,
    pub(crate) filters: ToolFilters,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Command {
        words: Vec<String>,
        env: Vec<(String, String)>,
        inherits_env: bool,
        cwd: Option<PathBuf>,
        takes_roots: bool,
    },
    Url {
        url: Url,
        is_sse: bool,
        headers: Vec<(HeaderName, String)>,
        uses_login: bool,
    },
}

/// A caller's header, and where it goes.
#[derive(Clone, PartialEq)]
pub(crate) struct Forward {
    pub(crate) header: String,
    pub(crate) place: Place,
}

/// How each caller links their account, and where its token goes.
#[derive(Clone, PartialEq)]
pub(crate) struct AccountLink {
    pub(crate) settings: LinkSettings,
    pub(crate) token: Forward,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    Header(HeaderName),
    Bearer,
    Variable(String),
}

impl McpSettings {
    pub(super) fn resolve(&self) -> Result<McpSource> {
        let is_command = !self.command.is_empty();
        let address = match &self.url {
            None if is_command => self.command_address()?,
            Some(url) if !is_command => self.url_address(&url.read()?)?,
            _ => return Err(Error::new("give either a command or a url")),
        };
        let forwards = self.forward_header.iter().map(|text| Forward::parse(text, is_command));
        Ok(McpSource {
            address,
            forwards: forwards.collect::<Result<_>>()?,
            link: self.account_link(is_command)?,
            claim_headers: Vec::new(),
            sandbox: self.sandbox.as_ref().map(SandboxSettings::resolve).transpose()?,
            has_prefix: self.prefix.unwrap_or(true),
            is_per_caller: self.per_caller || !self.forward_header.is_empty() || self.link.is_set(),
            max_callers: self.max_callers.unwrap_or(if is_command { 32 } else { 1024 }),
            idle_timeout: Duration::from_secs(self.idle_timeout.unwrap_or(600).into()),
            forbidden_as_tool_error: self.forbidden_as_tool_error,
            filters: ToolFilters::new(
                &self.name,
                &self.exclude_name,
                &self.treat_as_read,
                &self.treat_as_write,
            ),
        })
    }

    fn account_link(&self, is_command: bool) -> Result<Option<AccountLink>> {
        if !self.link.is_set() {
            return Ok(None);
        }
        if !self.forward_header.is_empty() || self.bearer.is_some() || self.login {
            return Err(Error::new("give only one of link, forward_header, bearer and login"));
        }
        let place = self.link.place.as_deref().unwrap_or("bearer");
        let place = match (place.split_once(':'), is_command) {
            (Some(("env", variable)), true) if !variable.is_empty() => {
                Place::Variable(variable.into())
            }
            (Some(("header", name)), false) => Place::Header(header_name(name)?),
            (None, false) if place == "bearer" => Place::Bearer,
            _ => {
                return Err(Error::new(
                    "a link's place must be bearer or header:NAME for a url, and env:NAME for a command",
                ));
            }
        };
        let token = Forward { header: String::new(), place };
        Ok(Some(AccountLink { settings: self.link.clone(), token }))
    }

    fn command_address(&self) -> Result<Address> {
        if !self.headers.is_empty() || self.bearer.is_some() || self.sse || self.login {
            return Err(Error::new(
                "headers, bearer, sse and login are for a url; a command takes env",
            ));
        }
        let env = self.env.iter().map(|(name, value)| Ok((name.clone(), value.read()?)));
        Ok(Address::Command {
            words: self.command.clone(),
            env: env.collect::<Result<_>>()?,
            inherits_env: self.inherit_env,
            cwd: self.cwd.clone(),
            takes_roots: self.roots,
        })
    }

    fn url_address(&self, url: &str) -> Result<Address> {
        if !self.env.is_empty() || self.cwd.is_some() || self.inherit_env || self.sandbox.is_some()
        {
            return Err(Error::new(
                "env, inherit_env, cwd and sandbox are for a command; a url takes headers",
            ));
        }
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.explain("its url must begin with http:// or https://")?;
        if url.scheme() == "http" && !AddressClass::is_this_machine(&url) && !self.allow_plain_http
        {
            return Err(Error::new(
                "its url is plain http beyond this machine; use https, or accept that with allow_plain_http",
            ));
        }
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            headers.push((header_name(name)?, value.read()?));
        }
        if let Some(token) = &self.bearer {
            headers.push((header_name("authorization")?, format!("Bearer {}", token.read()?)));
        }
        if let Some((name, _)) =
            headers.iter().find(|(_, value)| HeaderValue::from_str(value).is_err())
        {
            return Err(Error::new(format!(
                "the {name} header holds a character that a header cannot"
            )));
        }
        Ok(Address::Url { url, is_sse: self.sse, headers, uses_login: self.login })
    }
}

impl McpSource {
    /// Whether both send each caller's own credentials to the same places.
    pub(crate) fn has_same_recipient(&self, other: &Self) -> bool {
        let is_same_server = match (&self.address, &other.address) {
            (Address::Url { url, .. }, Address::Url { url: other, .. }) => url == other,
            (address, other) => address == other,
        };
        is_same_server
            && (&self.forwards, &self.link, &self.claim_headers, self.is_per_caller)
                == (&other.forwards, &other.link, &other.claim_headers, other.is_per_caller)
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.address, Address::Command { .. })
    }

    /// Where each of a caller's credentials goes: their forwarded headers, or their linked token.
    pub(crate) fn credential_places(&self) -> impl Iterator<Item = &Forward> {
        self.forwards.iter().chain(self.link.as_ref().map(|link| &link.token))
    }

    /// Whether the server is told who is calling, and so may list other items to each caller.
    pub(crate) fn differs_by_caller(&self) -> bool {
        !self.forwards.is_empty() || self.link.is_some() || !self.claim_headers.is_empty()
    }

    /// Adds a header that the operator has fixed.
    pub(crate) fn fix_header(&mut self, fixed: &Fixed) -> Result {
        let name = header_name(&fixed.name)?;
        let is_forwarded = |forward: &Forward| match &forward.place {
            Place::Header(other) => *other == name,
            _ => name == "authorization",
        };
        let holds_credential = self.credential_places().any(is_forwarded);
        let Address::Url { headers, .. } = &mut self.address else {
            return Err(Error::new("fixed_header is for a url; a command takes env"));
        };
        if holds_credential || headers.iter().any(|(other, _)| *other == name) {
            return Err(Error::new(format!(
                "the {name} header is fixed, and is also sent otherwise"
            )));
        }
        match &fixed.value {
            FixedValue::Constant(Value::String(text)) => headers.push((name, text.clone())),
            FixedValue::Constant(other) => headers.push((name, other.to_string())),
            FixedValue::Claim { .. } => {
                self.claim_headers.push(fixed.clone());
                self.is_per_caller = true;
            }
        }
        Ok(())
    }
}

impl Address {
    /// What to call a source that has no name. It holds no secret.
    pub(super) fn short_name(&self) -> String {
        match self {
            Self::Command { words, .. } => {
                Path::new(&words[0]).file_name().unwrap_or_default().display().to_string()
            }
            Self::Url { url, .. } => url.host_str().unwrap_or_default().to_owned(),
        }
    }
}

impl Forward {
    fn parse(text: &str, is_command: bool) -> Result<Self> {
        let (place, header) = text.split_once('=').unwrap_or(("", text));
        let name = header_name(header)?;
        let place = match (place.split_once(':').unwrap_or((place, "")), is_command) {
            (("env", variable), true) if !variable.is_empty() => Place::Variable(variable.into()),
            (("", _), false) => Place::Header(name.clone()),
            (("header", other), false) => Place::Header(header_name(other)?),
            (("bearer", ""), false) => Place::Bearer,
            (_, true) => {
                return Err(Error::new(format!("write forward_header as env:VARIABLE={header}")));
            }
            (_, false) => {
                return Err(Error::new(
                    "the place in forward_header must be bearer or header:NAME",
                ));
            }
        };
        Ok(Self { header: name.to_string(), place })
    }
}

fn header_name(name: &str) -> Result<HeaderName> {
    let name: HeaderName = name.parse().ok().explain(format!("{name:?} is not a header's name"))?;
    if OWN_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
        return Err(Error::new(format!("the gateway writes the {name} header itself")));
    }
    Ok(name)
}
