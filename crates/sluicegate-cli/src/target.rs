//! The server that `list`, `call` and `check` talk to.

use crate::login::Access;
use crate::outcome::Failure;
use crate::terminal::{self, Progress};
use sluicegate::Revision;
use sluicegate::egress::{AddressClass, Url};
use sluicegate_client::auth::OAuth;
use sluicegate_client::{Client, ClientBuilder, Command, Skipped};
use sluicegate_test::{self as kit, Endpoint, Error, Framing};
use std::time::Duration;

#[derive(clap::Args)]
pub(crate) struct Target {
    /// Print JSON, for scripts
    #[arg(long)]
    pub(crate) json: bool,
    /// Send this header, as 'Name: value'
    #[arg(short = 'H', long, value_name = "HEADER", value_parser = header)]
    header: Vec<(String, String)>,
    /// Speak this revision, such as 2025-11-25 [default: the newest that the server has]
    #[arg(long)]
    revision: Option<Revision>,
    /// Frame stdio messages with Content-Length
    #[arg(long)]
    content_length: bool,
    #[command(flatten)]
    access: Access,
    /// How long to wait for each message
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The command that starts a stdio server, instead of a URL
    #[arg(last = true)]
    command: Vec<String>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

enum Server<'a> {
    Url(&'a str),
    Command { program: &'a str, arguments: &'a [String] },
}

impl Target {
    pub(crate) fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    pub(crate) fn client(&self, url: Option<&str>) -> Result<ClientBuilder, Failure> {
        let mut client = match self.server(url)? {
            Server::Url(url) => {
                let mut client = Client::http(url).egress(self.access.egress()?);
                for (name, value) in &self.header {
                    client = client.header(name, value);
                }
                match self.stored_tokens(url) {
                    Some(oauth) => client.oauth(oauth),
                    None => client,
                }
            }
            Server::Command { program, arguments } => {
                // A command that is typed in a shell is expected to get that shell's environment.
                let mut command = Command::new(program).args(arguments).inherit_env();
                for (name, value) in &self.header {
                    command = command.env(kit::header_variable(name), value);
                }
                Client::command(command).framing(self.framing().into())
            }
        };
        if let Some(revision) = self.revision {
            client = client.revision(revision);
        }
        Ok(client.timeout(self.timeout()).on_skipped(|skipped| {
            if let Skipped::Text(text) = skipped {
                let text = String::from_utf8_lossy(text);
                terminal::note(&format!(
                    "warning: the server sent this, which is not protocol: {text:.400}"
                ));
            }
        }))
    }

    /// For `check`, which also sends what no real client would.
    pub(crate) async fn probing_client(
        &self,
        url: Option<&str>,
    ) -> Result<kit::ClientBuilder, Failure> {
        let mut client = match self.server(url)? {
            Server::Url(url) => {
                let endpoint = Endpoint::through(url, self.access.egress()?);
                let mut endpoint = endpoint.map_err(|error| self.failure(error))?;
                if self.stored_tokens(url).is_some() {
                    let header = self.client(Some(url))?.authorization().await;
                    if let Some(header) = header.map_err(|error| self.failure(error))? {
                        endpoint = endpoint
                            .header("authorization", &String::from_utf8_lossy(header.as_bytes()));
                    }
                }
                kit::Client::at(endpoint)
            }
            Server::Command { program, arguments } => {
                let mut command = std::process::Command::new(program);
                command.args(arguments);
                kit::Client::spawn(command).framing(self.framing())
            }
        };
        for (name, value) in &self.header {
            client = client.header(name, value);
        }
        Ok(client.timeout(self.timeout()))
    }

    pub(crate) fn failure(&self, error: impl Into<Error>) -> Failure {
        Failure::Server { error: error.into(), as_json: self.json }
    }

    /// Runs `work` on a connection, which is closed whatever comes of it.
    pub(crate) async fn with<T>(
        &self,
        client: ClientBuilder,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let _progress = Progress::start("Connecting");
        let client = client.connect().await.map_err(|error| self.failure(error))?;
        Progress::say("Waiting for the server");
        let outcome = work(&client).await;
        if let Err(error) = client.close().await {
            terminal::note(&format!("warning: {error}"));
        }
        outcome.map_err(|error| self.failure(error))
    }

    fn server<'a>(&'a self, url: Option<&'a str>) -> Result<Server<'a>, Failure> {
        match (url, &self.command[..]) {
            (Some(url), []) if crate::is_web_url(url) => Ok(Server::Url(url)),
            (None, [program, arguments @ ..]) => Ok(Server::Command { program, arguments }),
            _ => Err(Failure::Usage(
                "name one server: an http or https URL, or a command after `--`".into(),
            )),
        }
    }

    /// A credential on the command line wins, and no token crosses a network unencrypted.
    fn stored_tokens(&self, url: &str) -> Option<OAuth> {
        let has_own =
            self.header.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let is_secure = Url::parse(url)
            .is_ok_and(|url| url.scheme() == "https" || AddressClass::is_this_machine(&url));
        self.access.store().filter(|_| is_secure && !has_own).map(OAuth::stored)
    }

    fn framing(&self) -> Framing {
        if self.content_length { Framing::ContentLength } else { Framing::Lines }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}
