//! The flags for outbound requests.

use crate::error::{Explain, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use sluicegate_egress::ClientBuilder;
use std::path::{Path, PathBuf};

/// Where a server may connect, and how. It is part of [`ServeArgs`](super::ServeArgs).
#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Outbound requests")]
pub struct EgressArgs {
    /// Also reach this origin, even if it is private or plain http
    #[arg(long, env = "SLUICEGATE_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Also reach this address range over https; metadata addresses stay refused
    #[arg(long, env = "SLUICEGATE_ALLOW_RANGE", value_name = "CIDR", value_delimiter = ',')]
    allow_range: Vec<String>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, env = "SLUICEGATE_CA_FILE", value_name = "FILE")]
    ca_file: Vec<PathBuf>,
    /// Tunnel https through this proxy, which must then keep private networks out itself
    #[arg(long, env = "SLUICEGATE_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,
}

impl EgressArgs {
    /// The settings for a client of one's own.
    pub fn settings(&self) -> Result<ClientBuilder> {
        Ok(self.onto(ClientBuilder::default(), self.certificates()?))
    }

    /// The contents of each CA file.
    pub fn certificates(&self) -> Result<Vec<Vec<u8>>> {
        self.ca_file.iter().map(|path| read_file(path)).collect()
    }

    pub(super) fn onto(
        &self,
        settings: ClientBuilder,
        certificates: Vec<Vec<u8>>,
    ) -> ClientBuilder {
        let settings = self.allow_origin.iter().fold(settings, ClientBuilder::allow_origin);
        let settings = self.allow_range.iter().fold(settings, ClientBuilder::allow_range);
        certificates
            .into_iter()
            .fold(self.proxy.iter().fold(settings, ClientBuilder::proxy), ClientBuilder::add_ca)
    }
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).explain(format!("cannot read {}", path.display()))
}

/// The proxy's URL may hold a password.
impl std::fmt::Debug for EgressArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EgressArgs").finish_non_exhaustive()
    }
}
