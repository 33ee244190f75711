//! `sluicegate login` and `sluicegate logout`.

use crate::outcome::{Failure, Outcome};
use crate::terminal;
use sluicegate::egress::ClientBuilder as Egress;
use sluicegate::{Explain, Secret};
use sluicegate_client::auth::{FileStore, OAuth, open_browser};
use sluicegate_client::{Client, ClientBuilder, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

/// How a server and its issuer are reached, and where their tokens are.
#[derive(clap::Args)]
pub(crate) struct Access {
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Let sign-in reach this origin, such as an issuer on a private network
    #[arg(long, value_name = "URL")]
    allow_origin: Vec<String>,
    /// Where tokens are kept [default: ~/.sluicegate/tokens.json]
    #[arg(long, value_name = "FILE", env = "SLUICEGATE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

impl Access {
    pub(crate) fn egress(&self) -> sluicegate::Result<Egress> {
        let mut settings = Egress::default();
        if let Some(path) = &self.ca_file {
            settings = settings
                .add_ca(std::fs::read(path).explain(format!("cannot read {}", path.display()))?);
        }
        Ok(self.allow_origin.iter().fold(settings, Egress::allow_origin))
    }

    pub(crate) fn store(&self) -> Option<FileStore> {
        self.token_file.as_ref().map(FileStore::new).or_else(FileStore::in_home)
    }

    fn client(
        &self,
        url: &str,
        oauth: impl FnOnce(FileStore) -> OAuth,
    ) -> Result<ClientBuilder, Failure> {
        if !crate::is_web_url(url) {
            return Err(Failure::Usage("name the server by its http or https URL".into()));
        }
        let store = self
            .store()
            .ok_or(Failure::Usage("there is no home folder; give --token-file".into()))?;
        Ok(Client::http(url).egress(self.egress()?).oauth(oauth(store)))
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate login https://mcp.example.com/mcp
  sluicegate login https://mcp.example.com/mcp --client-id cli --redirect-port 8976 --scope files:write
  sluicegate login https://mcp.example.com/mcp --client-credentials --client-id job --client-secret-file job.secret")]
pub(crate) struct Login {
    /// The server's URL
    url: String,
    /// Also ask for this scope
    #[arg(long)]
    scope: Vec<String>,
    /// Use this registered client [default: register one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The file that holds that client's secret
    #[arg(long, value_name = "FILE", requires = "client_id")]
    client_secret_file: Option<PathBuf>,
    /// Sign in as that client itself, with no person
    #[arg(long, requires = "client_secret_file")]
    client_credentials: bool,
    /// Use this Client ID Metadata Document, if the issuer takes one
    #[arg(long, value_name = "URL", conflicts_with = "client_id")]
    metadata_document: Option<String>,
    /// Refuse any other authorization server
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// Take the browser's answer at http://127.0.0.1:PORT/callback [default: any free port]
    #[arg(long, value_name = "PORT")]
    redirect_port: Option<u16>,
    /// Only print the URL to open
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    access: Access,
}

impl Login {
    pub(crate) async fn run(self) -> Outcome {
        let oauth = self.oauth()?;
        self.access
            .client(&self.url, |store| oauth.store(store))?
            .log_in()
            .await
            .map_err(failure)?;
        terminal::note(&format!("Signed in to {}.", self.url));
        Ok(ExitCode::SUCCESS)
    }

    fn oauth(&self) -> sluicegate::Result<OAuth> {
        let person = person(!self.no_browser);
        let mut oauth = match &self.client_id {
            Some(id) if self.client_credentials => OAuth::client_credentials(id),
            Some(id) => person.client_id(id),
            None => person,
        };
        if let Some(path) = &self.client_secret_file {
            oauth = oauth.client_secret(Secret::from_file(path)?.expose());
        }
        if let Some(url) = &self.metadata_document {
            oauth = oauth.metadata_document(url);
        }
        if let Some(issuer) = &self.issuer {
            oauth = oauth.issuer(issuer);
        }
        if let Some(port) = self.redirect_port {
            oauth = oauth.redirect_port(port);
        }
        Ok(self.scope.iter().fold(oauth, |oauth, scope| oauth.scope(scope)))
    }
}

/// Sends a person to sign in, and says where on stderr.
pub(crate) fn person(opens_browser: bool) -> OAuth {
    OAuth::loopback(move |url| async move {
        terminal::note(&format!("Sign in at: {url}"));
        if opens_browser && let Err(error) = open_browser(&url) {
            terminal::note(&format!("No browser opened ({error}), so open that URL yourself."));
        }
        Ok(())
    })
}

#[derive(clap::Args)]
pub(crate) struct Logout {
    /// The server's URL
    url: String,
    #[command(flatten)]
    access: Access,
}

impl Logout {
    pub(crate) async fn run(self) -> Outcome {
        let had_tokens =
            self.access.client(&self.url, OAuth::stored)?.log_out().await.map_err(failure)?;
        let state = if had_tokens { "Signed out of" } else { "You were not signed in to" };
        terminal::note(&format!("{state} {}.", self.url));
        Ok(ExitCode::SUCCESS)
    }
}

fn failure(error: sluicegate_client::Error) -> Failure {
    match error.kind() {
        ErrorKind::Connect => Failure::Server { error: error.into(), as_json: false },
        _ => Failure::Local(sluicegate::Error::new(format!("{error:?}"))),
    }
}
