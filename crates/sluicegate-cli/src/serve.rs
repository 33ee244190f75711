//! `sluicegate serve`.

use crate::serving::Serving;
use crate::terminal;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches};
use sluicegate::{Error, Explain, Result};
use sluicegate_client::auth::{FileStore, OAuth};
use sluicegate_gateway::{Config, Gateway, Host, McpSettings, Text};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate serve mcp.json --http                 a client's servers, at one URL
  sluicegate serve https://mcp.example.com/mcp     a remote server on stdio, with sign-in
  sluicegate serve --http -- python server.py      a stdio server at a URL
  sluicegate serve sluicegate.toml                 MCP servers, REST APIs and documents

A tool is hidden until --writable, unless it or --treat-as-read says that it only reads.")]
pub(crate) struct Options {
    /// A .toml file, a client's JSON file of servers, or one server's URL [default: sluicegate.toml]
    #[arg(value_name = "FILE|URL", conflicts_with = "command")]
    target: Option<String>,
    /// The command that starts one stdio server
    #[arg(last = true)]
    command: Vec<String>,
    /// Send this header to the URL, as 'Name: value'. ${NAME} in it stands for an environment variable
    #[arg(short = 'H', long, value_name = "HEADER", conflicts_with = "command")]
    header: Vec<String>,
    /// Where sign-in tokens are kept [default: ~/.sluicegate/tokens.json]
    #[arg(long, value_name = "FILE", env = "SLUICEGATE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// When signing in, only print the URL to open
    #[arg(long)]
    no_browser: bool,
    /// List every tool, or a few that search all sources, as is the default past 128 from several
    #[arg(long, env = "SLUICEGATE_TOOLS", value_name = "MODE")]
    tools: Option<sluicegate_openapi::Mode>,
    /// Print the JSON Schema of a .toml file, and serve nothing
    #[arg(long)]
    schema: bool,
    #[command(flatten)]
    one: McpSettings,
    #[command(flatten)]
    serving: Serving,
}

impl Options {
    pub(crate) async fn run(mut self) -> Result {
        if self.schema {
            terminal::print_json(&sluicegate_gateway::file_schema::<Serving>());
            return Ok(());
        }
        if self.target.is_none() && self.command.is_empty() {
            if !Path::new(crate::SETTINGS_FILE).exists() {
                return Err(Error::new(
                    "there is no sluicegate.toml here; write one with `sluicegate init`, or name a file, a URL or a command",
                ));
            }
            self.target = Some(crate::SETTINGS_FILE.into());
        }
        let config = match self.target.clone().filter(|target| !crate::is_web_url(target)) {
            Some(file) => self.read(&std::path::absolute(file)?)?,
            None => self.single()?,
        };
        let mut host = Host::new(self.serving.flags.clone());
        host.api = crate::api::host(&self.serving).await?;
        host.oauth = self.oauth();
        host.tools = self.tools.or(self.serving.tools);
        host.rules = self.serving.rules.clone();
        let (gateway, server) = Gateway::start(config, host).await?;
        let examined = match self.serving.flags.doctor {
            true => crate::api::report(gateway.examine().await?),
            false => Ok(()),
        };
        gateway.run(self.serving.run(server)).await.and(examined)
    }

    fn single(&self) -> Result<Config> {
        let mut settings = self.one.clone();
        settings.url = self.target.clone().map(Text::Plain);
        settings.command.clone_from(&self.command);
        // A command that is typed in a shell is expected to get that shell's environment, unless
        // it is not trusted.
        settings.inherit_env = !self.command.is_empty() && settings.sandbox.is_none();
        for header in &self.header {
            let (name, value) =
                header.split_once(':').explain("write a header as 'Name: value'")?;
            settings.headers.insert(name.trim().to_owned(), Text::expanding(value.trim())?);
        }
        Config::single(settings)
    }

    fn read(&mut self, file: &Path) -> Result<Config> {
        let given = given_flags();
        let for_one = McpSettings::augment_args(clap::Command::new("one"));
        let mut ids = for_one.get_arguments().map(|flag| flag.get_id().as_str()).chain(["header"]);
        if let Some(id) = ids.find(|id| given.contains_id(id)) {
            let flag = id.replace('_', "-");
            return Err(Error::new(format!(
                "--{flag} is for one server; in a .toml file, each source has its own"
            )));
        }
        if Config::is_toml(file) {
            self.serving = serving_in(file)?;
        }
        Config::read(file)
    }

    /// Only on stdio is there a person at this machine to sign in.
    fn oauth(&self) -> Option<OAuth> {
        let store = self.token_file.as_ref().map(FileStore::new).or_else(FileStore::in_home)?;
        if self.serving.flags.http.is_some() || self.serving.flags.doctor {
            return Some(OAuth::stored(store));
        }
        Some(crate::login::person(!self.no_browser).store(store))
    }
}

/// The settings in a TOML file, under those of the command line.
pub(crate) fn serving_in(file: &Path) -> Result<Serving> {
    serving_under(file, &given_flags())
}

fn serving_under(file: &Path, given: &ArgMatches) -> Result<Serving> {
    let mut serving: Serving = sluicegate_gateway::file_settings(file)?;
    serving.update_from_arg_matches(given)?;
    // Its paths then mean the same wherever the gateway is started.
    std::env::set_current_dir(file.parent().unwrap_or(file))?;
    Ok(serving)
}

/// The settings of a file, for a command that takes no serving flags. Their environment variables
/// still apply.
pub(crate) fn serving_of(file: &Path) -> Result<Serving> {
    let variables = Serving::augment_args(clap::Command::new("sluicegate")).get_matches_from([""]);
    if Config::is_toml(file) {
        return serving_under(file, &without_defaults(variables));
    }
    Ok(Serving::from_arg_matches(&variables)?)
}

/// What the command line and the environment say, without the defaults, which must not override a file.
fn given_flags() -> ArgMatches {
    let (_, flags) =
        crate::Command::command().get_matches().remove_subcommand().unwrap_or_default();
    without_defaults(flags)
}

fn without_defaults(mut flags: ArgMatches) -> ArgMatches {
    for id in Vec::from_iter(flags.ids().cloned()) {
        if flags.value_source(id.as_str()) == Some(ValueSource::DefaultValue) {
            _ = flags.try_clear_id(id.as_str());
        }
    }
    flags
}
