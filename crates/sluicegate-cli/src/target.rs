//! The server that `list`, `call` and `check` talk to, and how they end.

use crate::terminal;
use clap::error::ErrorKind as Usage;
use serde_json::json;
use sluicegate::egress::ClientBuilder as Egress;
use sluicegate::{Explain, Revision};
use sluicegate_test::{Client, ClientBuilder, Endpoint, Error, ErrorKind, Framing};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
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
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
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

pub(crate) enum Failure {
    Usage(String),
    Local(sluicegate::Error),
    /// With whether to print it as JSON.
    Server(Error, bool),
}

pub(crate) type Outcome = Result<ExitCode, Failure>;

impl Target {
    pub(crate) fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    pub(crate) fn client(&self, url: Option<&str>) -> Result<ClientBuilder, Failure> {
        let client = match (url, &self.command[..]) {
            (Some(url), []) if crate::is_web_url(url) => {
                let ca = self.ca_file.as_ref().map(|path| {
                    std::fs::read(path).explain(format!("cannot read {}", path.display()))
                });
                let settings = ca
                    .transpose()
                    .map_err(Failure::Local)?
                    .into_iter()
                    .fold(Egress::default(), Egress::add_ca);
                Client::at(Endpoint::through(url, settings).map_err(self.failure())?)
            }
            (None, [program, arguments @ ..]) => {
                let mut command = Command::new(program);
                command.args(arguments);
                Client::spawn(command).framing(if self.content_length {
                    Framing::ContentLength
                } else {
                    Framing::Lines
                })
            }
            _ => {
                return Err(Failure::Usage(
                    "name one server: an http or https URL, or a command after `--`".into(),
                ));
            }
        };
        let client =
            self.header.iter().fold(client, |client, (name, value)| client.header(name, value));
        Ok(self
            .revision
            .into_iter()
            .fold(client, ClientBuilder::revision)
            .timeout(Duration::from_secs(self.timeout.into())))
    }

    pub(crate) fn failure(&self) -> impl Fn(Error) -> Failure {
        |error| Failure::Server(error, self.json)
    }

    /// Runs `work` on a connection, which is closed whatever comes of it.
    pub(crate) async fn with<T>(
        &self,
        client: ClientBuilder,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let client = client.connect().await.map_err(self.failure())?;
        let outcome = work(&client).await;
        client
            .close()
            .await
            .err()
            .into_iter()
            .for_each(|error| terminal::note(&format!("warning: {error}")));
        outcome.map_err(self.failure())
    }
}

/// Ctrl-C drops the command, which ends any server that it started.
pub(crate) async fn conclude(
    command: impl Future<Output = Outcome>,
) -> sluicegate::Result<ExitCode> {
    let outcome = tokio::select! {
        outcome = command => outcome,
        _ = tokio::signal::ctrl_c() => Ok(ExitCode::from(130)),
    };
    let (error, as_json) = match outcome {
        Ok(code) => return Ok(code),
        Err(Failure::Local(error)) => return Err(error),
        Err(Failure::Usage(why)) => clap::Error::raw(Usage::InvalidValue, why + "\n").exit(),
        Err(Failure::Server(error, as_json)) => (error, as_json),
    };
    if as_json {
        let (kind, data) = (
            format!("{:?}", error.kind()).to_lowercase(),
            error.rpc().and_then(|rpc| rpc.data.as_ref()),
        );
        terminal::print_json(
            &json!({ "error": { "kind": kind, "message": error.message(), "code": error.code(), "data": data, "status": error.status() } }),
        );
    } else {
        terminal::note(&format!("error: {error}"));
    }
    let is_refusal = matches!(error.status(), Some(401 | 403)) || error.rejection().is_some();
    Ok(ExitCode::from(if is_refusal {
        4
    } else if error.kind() == ErrorKind::Rpc {
        1
    } else {
        3
    }))
}
