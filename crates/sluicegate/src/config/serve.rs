//! The standard serving settings, to flatten into a binary's own flags.

use super::auth::AuthArgs;
use super::doctor;
use super::egress::{EgressArgs, read_file};
use super::secret;
use crate::ask::KeyRing;
use crate::auth::{ClaimNames, Issuer};
use crate::error::Result;
use crate::limits::Limits;
use crate::secret::{Secret, SecretSource};
use crate::server::Server;
use crate::transport::engine::{Address, Hyper};
use clap::builder::BoolishValueParser as Switch;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;
use std::time::Duration;

/// The flags and environment variables with which any server is run.
///
/// ```no_run
/// # use sluicegate::{ServeArgs, prelude::*};
/// #[derive(clap::Parser)]
/// struct Options {
///     #[command(flatten)]
///     serve: ServeArgs,
/// }
///
/// #[tokio::main]
/// async fn main() -> Result {
///     let options = <Options as clap::Parser>::parse();
///     options.serve.run(Server::new("mine")).await
/// }
/// ```
///
/// The same struct can be read from a settings file. Secrets come from files or the environment, never from flags, which other users can see.
#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Serving")]
#[non_exhaustive]
pub struct ServeArgs {
    /// Serve HTTP instead of stdio, at HOST:PORT, PORT or unix:PATH
    #[arg(long, env = "SLUICEGATE_HTTP", value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8017")]
    pub http: Option<String>,
    /// Offer the tools that write
    #[arg(long, env = "SLUICEGATE_WRITABLE", value_parser = Switch::new())]
    pub writable: bool,
    /// Check the configuration, and serve nothing
    #[arg(long)]
    #[serde(skip)]
    pub doctor: bool,
    /// The URL at which clients reach this server
    #[arg(long, env = "SLUICEGATE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// Accept this name in the Host header
    #[arg(long, env = "SLUICEGATE_ALLOW_HOST", value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let browser pages at this origin call the server
    #[arg(long, env = "SLUICEGATE_ALLOW_WEB_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    allow_web_origin: Vec<String>,
    /// A gateway authenticates callers, so listening beyond loopback is safe
    #[arg(long, env = "SLUICEGATE_BEHIND_GATEWAY", value_parser = Switch::new())]
    pub behind_gateway: bool,
    /// That gateway names the caller in this header
    #[arg(long, env = "SLUICEGATE_USER_HEADER", value_name = "NAME")]
    user_header: Option<String>,
    /// That gateway lists the caller's groups in this header, with commas between them
    #[arg(long, env = "SLUICEGATE_GROUPS_HEADER", value_name = "NAME")]
    groups_header: Option<String>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "SLUICEGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "SLUICEGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Keys that replicas share to seal state, one to a line [or set SLUICEGATE_SEALING_KEYS]
    #[arg(long, env = "SLUICEGATE_SEALING_KEYS_FILE", value_name = "FILE")]
    sealing_keys_file: Option<PathBuf>,
    /// Keys that replicas share to seal state, one to a line
    #[arg(skip)]
    sealing_keys: Option<SecretSource>,
    /// Require the bearer token in this file for /metrics [or set SLUICEGATE_METRICS_TOKEN]
    #[arg(long, env = "SLUICEGATE_METRICS_TOKEN_FILE", value_name = "FILE")]
    metrics_token_file: Option<PathBuf>,
    /// Require this bearer token for /metrics
    #[arg(skip)]
    metrics_token: Option<SecretSource>,
    /// Give older clients a session even if nothing needs one
    #[arg(long, env = "SLUICEGATE_SESSIONS", value_parser = Switch::new())]
    sessions: bool,
    /// The most calls in flight [default: 8192]
    #[arg(long, env = "SLUICEGATE_MAX_CALLS", value_name = "N")]
    max_calls: Option<usize>,
    /// The most open connections [default: 65536]
    #[arg(long, env = "SLUICEGATE_MAX_CONNECTIONS", value_name = "N")]
    max_connections: Option<usize>,
    /// The most memory for bytes in flight [default: a quarter of the memory, at most 512]
    #[arg(long, env = "SLUICEGATE_MAX_MEMORY", value_name = "MIB")]
    max_memory: Option<usize>,
    /// The most calls by one caller in a minute [default: 1200000]
    #[arg(long, env = "SLUICEGATE_RATE_LIMIT", value_name = "N")]
    rate_limit: Option<u64>,
    /// After SIGTERM, fail /ready but go on serving for this long [default: 0]
    #[arg(long, env = "SLUICEGATE_SHUTDOWN_DELAY", value_name = "SECONDS")]
    shutdown_delay: Option<u32>,
    /// How long a call, and each request that it makes, may take [default: 300 for a call, 30 for a request]
    #[arg(long, env = "SLUICEGATE_CALL_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    call_timeout: Option<u32>,
    #[command(flatten)]
    #[serde(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
    #[serde(flatten)]
    egress: EgressArgs,
}

impl ServeArgs {
    /// Applies the flags, and serves on stdio or the default engine, or runs the doctor.
    pub async fn run(&self, server: Server) -> Result {
        let (server, engine) = (self.apply(server)?, self.engine()?);
        match &self.http {
            _ if self.doctor => doctor::examine(server, self.http.as_deref()).await,
            Some(address) => server.bind(address)?.serve(engine).await,
            None => server.serve_stdio().await,
        }
    }

    /// Applies the flags, for a binary that picks its own engine. What was not given stays as it is.
    pub fn apply(&self, mut server: Server) -> Result<Server> {
        for host in &self.allow_host {
            server = server.allow_host(host);
        }
        for origin in &self.allow_web_origin {
            server = server.allow_web_origin(origin);
        }
        if let Some(url) = &self.public_url {
            server = server.public_url(url);
        }
        if self.writable {
            server = server.writable(true);
        }
        if self.behind_gateway {
            server = server.behind_gateway();
        }
        if let Some(header) = &self.user_header {
            server = server.user_header(header);
        }
        if let Some(header) = &self.groups_header {
            server = server.groups_header(header);
        }
        if self.sessions {
            server = server.sessions(true);
        }
        if let Some(keys) = self.key_ring()? {
            server = server.sealing_keys(keys);
        }
        let metrics_token = self.metrics_token_file.as_deref();
        if let Some(token) =
            secret::find(metrics_token, self.metrics_token.as_ref(), "SLUICEGATE_METRICS_TOKEN")?
        {
            server = server.metrics_token(token);
        }
        server = server.limits(|limits| self.apply_limits(limits));
        let certificates = self.egress.certificates()?;
        server = server.egress(|settings| {
            let settings = self.egress.onto(settings, certificates);
            // An operator who gives a call more time means its request to have it too.
            match self.call_timeout.map(seconds) {
                Some(timeout) => settings.timeout(timeout),
                None => settings,
            }
        });
        let own_url = server.own_url(self.local_origin());
        self.auth.apply(server, self.issuer()?, own_url)
    }

    fn apply_limits(&self, limits: &mut Limits) {
        limits.calls = self.max_calls.unwrap_or(limits.calls);
        limits.connections = self.max_connections.unwrap_or(limits.connections);
        limits.memory =
            self.max_memory.map_or(limits.memory, |mebibytes| mebibytes.saturating_mul(1 << 20));
        limits.calls_per_minute = self.rate_limit.unwrap_or(limits.calls_per_minute);
        limits.shutdown_delay = self.shutdown_delay.map_or(limits.shutdown_delay, seconds);
        limits.call_time = self.call_timeout.map_or(limits.call_time, seconds);
    }

    /// The sealing keys that the settings name.
    pub fn key_ring(&self) -> Result<Option<KeyRing>> {
        let found = secret::find(
            self.sealing_keys_file.as_deref(),
            self.sealing_keys.as_ref(),
            "SLUICEGATE_SEALING_KEYS",
        )?;
        let Some(all) = found else { return Ok(None) };
        let keys = all.expose().split(|c: char| c == ',' || c.is_whitespace());
        KeyRing::new(keys.filter(|key| !key.is_empty()).map(Secret::from)).map(Some)
    }

    /// The issuer that the flags name, such as for token exchange.
    pub fn issuer(&self) -> Result<Option<Issuer>> {
        self.auth.issuer(&self.egress)
    }

    /// This server's client id and secret at its identity provider.
    pub fn client(&self) -> Result<Option<(&str, Secret)>> {
        self.auth.client()
    }

    /// Which claims hold a caller's subject, roles, permissions and groups.
    pub fn claim_names(&self) -> ClaimNames {
        self.auth.claim_names()
    }

    /// Whether the settings name an issuer or a bearer token.
    pub fn names_verifier(&self) -> Result<bool> {
        self.auth.names_verifier()
    }

    /// The public URL, or else the URL of `/mcp` at a fixed port on loopback.
    pub fn public_url(&self) -> Option<String> {
        self.public_url.clone().or_else(|| Some(self.local_origin()? + "/mcp"))
    }

    /// The flags for outbound requests.
    pub fn egress(&self) -> &EgressArgs {
        &self.egress
    }

    /// Without a public URL, only a loopback address with a fixed port says what clients will call it.
    fn local_origin(&self) -> Option<String> {
        let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
        match Address::parse(self.http.as_ref()?).ok()? {
            Address::Tcp(socket) if socket.ip().is_loopback() && socket.port() != 0 => {
                Some(format!("{scheme}://{socket}"))
            }
            _ => None,
        }
    }

    fn engine(&self) -> Result<Hyper> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => Hyper::tls(&read_file(chain)?, &read_file(key)?),
            (None, None) => Ok(Hyper::default()),
            _ => Err(crate::Error::new("tls_cert and tls_key must be set together")),
        }
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
