//! The standard serving flags, to flatten into a binary's own.

mod auth;
mod doctor;
mod egress;

pub use egress::EgressArgs;

use crate::ask::KeyRing;
use crate::auth::Issuer;
use crate::builder::Server;
use crate::engine::Hyper;
use crate::error::{Explain, Result};
use crate::secret::Secret;
use auth::AuthArgs;
use clap::builder::BoolishValueParser as Switch;
use std::path::{Path, PathBuf};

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
/// Secrets come from files or the environment, never from flags, which other users can see.
#[derive(Clone, Debug, clap::Args)]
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
    behind_gateway: bool,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "SLUICEGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "SLUICEGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Keys that replicas share to seal state, one to a line [or set SLUICEGATE_SEALING_KEYS]
    #[arg(long, env = "SLUICEGATE_SEALING_KEYS_FILE", value_name = "FILE")]
    sealing_keys_file: Option<PathBuf>,
    /// Give older clients a session even if nothing needs one
    #[arg(long, env = "SLUICEGATE_SESSIONS", value_parser = Switch::new())]
    sessions: bool,
    /// The most calls in flight [default: 8192]
    #[arg(long, env = "SLUICEGATE_MAX_CALLS", value_name = "N")]
    max_calls: Option<usize>,
    /// The most open connections [default: 65536]
    #[arg(long, env = "SLUICEGATE_MAX_CONNECTIONS", value_name = "N")]
    max_connections: Option<usize>,
    /// The most calls by one caller in a minute [default: 1200000]
    #[arg(long, env = "SLUICEGATE_RATE_LIMIT", value_name = "N")]
    rate_limit: Option<u64>,
    /// After SIGTERM, fail /ready but go on serving for this long [default: 0]
    #[arg(long, env = "SLUICEGATE_SHUTDOWN_DELAY", value_name = "SECONDS")]
    shutdown_delay: Option<u32>,
    /// How long a call may run [default: 300]
    #[arg(long, env = "SLUICEGATE_CALL_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    call_timeout: Option<u32>,
    #[command(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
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
        server = self.allow_host.iter().fold(server, |server, host| server.allow_host(host));
        server = self
            .allow_web_origin
            .iter()
            .fold(server, |server, origin| server.allow_web_origin(origin));
        server = self.public_url.iter().fold(server, |server, url| server.public_url(url));
        server = if self.writable { server.writable(true) } else { server };
        server = if self.behind_gateway { server.behind_gateway() } else { server };
        server = if self.sessions { server.sessions(true) } else { server };
        if let Some(keys) = secret(self.sealing_keys_file.as_deref(), "SLUICEGATE_SEALING_KEYS")? {
            let keys = keys
                .expose()
                .split(|c: char| c == ',' || c.is_whitespace())
                .filter(|key| !key.is_empty());
            server = server.sealing_keys(KeyRing::new(keys.map(Secret::from))?);
        }
        let seconds = |given: Option<u32>| {
            given.map(|seconds| std::time::Duration::from_secs(seconds.into()))
        };
        server = server.limits(|limits| {
            limits.calls = self.max_calls.unwrap_or(limits.calls);
            limits.calls_per_minute = self.rate_limit.unwrap_or(limits.calls_per_minute);
            limits.shutdown_delay = seconds(self.shutdown_delay).unwrap_or(limits.shutdown_delay);
            limits.connections = self.max_connections.unwrap_or(limits.connections);
            limits.call_time = seconds(self.call_timeout).unwrap_or(limits.call_time);
        });
        let certificates = self.egress.certificates()?;
        server = server.egress(|settings| self.egress.onto(settings, certificates));
        let own_url = server.own_url(self.local_origin());
        self.auth.apply(server, self.issuer()?, own_url)
    }

    /// The issuer that the flags name, such as for token exchange.
    pub fn issuer(&self) -> Result<Option<Issuer>> {
        self.auth.issuer(&self.egress)
    }

    /// The flags for outbound requests.
    pub fn egress(&self) -> &EgressArgs {
        &self.egress
    }

    /// Without a public URL, only a loopback address with a fixed port says what clients will call it.
    fn local_origin(&self) -> Option<String> {
        let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
        match crate::engine::Address::parse(self.http.as_ref()?).ok()? {
            crate::engine::Address::Tcp(socket)
                if socket.ip().is_loopback() && socket.port() != 0 =>
            {
                Some(format!("{scheme}://{socket}"))
            }
            _ => None,
        }
    }

    fn engine(&self) -> Result<Hyper> {
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((chain, key)) => Hyper::tls(&read(chain)?, &read(key)?),
            None => Ok(Hyper::default()),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).explain(format!("cannot read {}", path.display()))
}

/// A variable that is set but empty is an error, since it would quietly switch a protection off.
fn secret(file: Option<&Path>, variable: &str) -> Result<Option<Secret>> {
    match file {
        Some(file) => Secret::from_file(file).map(Some),
        None => std::env::var_os(variable).map(|_| Secret::from_env(variable)).transpose(),
    }
}
