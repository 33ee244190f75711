//! `sluicegate api`.

use crate::serving::Serving;
use crate::terminal;
use clap::builder::BoolishValueParser as Switch;
use sluicegate::upstream::Credential;
use sluicegate::{Error, Explain, Origin, Result, Server};
use sluicegate_openapi::{Api, Description, Filter, Mode};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  Each caller brings their own token:
    sluicegate api gitea.json --base-url https://git.example.com/api/v1 --forward-header authorization --http
  One key for everyone, over stdio, and only some operations:
    sluicegate api stripe.yaml --base-url https://api.stripe.com --credential-env STRIPE_KEY --path /v1/customers
  Callers sign in, and their tokens are exchanged:
    sluicegate api api.json --base-url https://api.example.com --http --issuer https://id.example.com \\
      --client-id mcp --exchange-audience https://api.example.com

In a filter, * stands for anything.")]
pub(crate) struct Options {
    /// A Swagger 2.0 or OpenAPI 3 description in JSON or YAML: a file or a URL
    description: String,
    /// Where the API is. Paths are appended to it, and credentials go nowhere else
    #[arg(long, env = "SLUICEGATE_BASE_URL", value_name = "URL")]
    base_url: Option<String>,
    /// One tool for each operation, or four that search them [default: search past 40]
    #[arg(long, env = "SLUICEGATE_TOOLS", value_name = "MODE", value_parser = ["each", "search"])]
    tools: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    serving: Serving,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The API's credentials")]
struct Credentials {
    /// Send this header of each caller's as their credential. On stdio it comes from SLUICEGATE_HEADER_<NAME>
    #[arg(long, env = "SLUICEGATE_FORWARD_HEADER", value_name = "NAME", value_delimiter = ',')]
    forward_header: Vec<String>,
    /// Send this header of each caller's, which is not a credential
    #[arg(long, env = "SLUICEGATE_PASS_HEADER", value_name = "NAME", value_delimiter = ',')]
    pass_header: Vec<String>,
    /// Let callers with no forwarded credential reach the API's public parts
    #[arg(long, env = "SLUICEGATE_OPTIONAL_CREDENTIAL", value_parser = Switch::new())]
    optional_credential: bool,
    /// Send the server's own credential, from this environment variable
    #[arg(long, env = "SLUICEGATE_CREDENTIAL_ENV", value_name = "VARIABLE", group = "held")]
    credential_env: Option<String>,
    /// Send the server's own credential, from this file
    #[arg(long, env = "SLUICEGATE_CREDENTIAL_FILE", value_name = "FILE", group = "held")]
    credential_file: Option<PathBuf>,
    /// Exchange each caller's token at the issuer for one with this audience
    #[arg(long, env = "SLUICEGATE_EXCHANGE_AUDIENCE", value_name = "NAME", group = "held")]
    exchange_audience: Option<String>,
    /// Place the credential as this security scheme of the description says
    #[arg(long, env = "SLUICEGATE_SECURITY_SCHEME", value_name = "NAME")]
    security_scheme: Option<String>,
    /// Allow an http base URL beyond this machine
    #[arg(long, env = "SLUICEGATE_ALLOW_PLAIN_HTTP", value_parser = Switch::new())]
    allow_plain_http: bool,
    /// Report the API's 403 as a tool error, for clients that take it for a failed sign-in
    #[arg(long, env = "SLUICEGATE_FORBIDDEN_AS_TOOL_ERROR", value_parser = Switch::new())]
    forbidden_as_tool_error: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing operations")]
struct Filters {
    /// Only those with this tag
    #[arg(long, env = "SLUICEGATE_TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Only those at or below this path
    #[arg(long, env = "SLUICEGATE_PATH", value_delimiter = ',')]
    path: Vec<String>,
    /// Only those with this method
    #[arg(long, env = "SLUICEGATE_METHOD", value_delimiter = ',')]
    method: Vec<String>,
    /// Only those with this name
    #[arg(long, env = "SLUICEGATE_NAME", value_delimiter = ',')]
    name: Vec<String>,
    /// None with this tag
    #[arg(long, env = "SLUICEGATE_EXCLUDE_TAG", value_name = "TAG", value_delimiter = ',')]
    exclude_tag: Vec<String>,
    /// None at or below this path
    #[arg(long, env = "SLUICEGATE_EXCLUDE_PATH", value_name = "PATH", value_delimiter = ',')]
    exclude_path: Vec<String>,
    /// None with this method
    #[arg(long, env = "SLUICEGATE_EXCLUDE_METHOD", value_name = "METHOD", value_delimiter = ',')]
    exclude_method: Vec<String>,
    /// None with this name
    #[arg(long, env = "SLUICEGATE_EXCLUDE_NAME", value_name = "NAME", value_delimiter = ',')]
    exclude_name: Vec<String>,
}

impl Options {
    pub(crate) async fn run(self) -> Result {
        let description = if crate::is_web_url(&self.description) {
            let client =
                self.serving.flags.egress().settings()?.allow_origin(&self.description).build()?;
            Description::fetch(&client, &self.description).await?
        } else {
            Description::read(&self.description)?
        };
        let base_url = self.base_url.clone().or_else(|| Some(description.vouched_base_url()?.into())).ok_or_else(|| {
            let stated = description.stated_base_url();
            Error::new(format!("say where the API is with --base-url. The description suggests {stated:.200}, but only you can vouch for that"))
        })?;
        let stated = description.stated_base_url();
        let after_host =
            stated.split_once("//").map(|(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        let stated_path = after_host.unwrap_or(&stated).trim_end_matches('/');
        if !base_url.trim_end_matches('/').ends_with(stated_path) {
            terminal::note(&format!(
                "the description puts the API under {stated_path:.200}, and the base URL does not end in that"
            ));
        }
        let title: String =
            description.title().chars().filter(|c| !c.is_control()).take(60).collect();
        let origin =
            self.credentials.apply(Origin::new(&title, &base_url)?, &description, &self.serving)?;

        let mut api = self
            .filters
            .apply(Api::new(description, &origin))
            .writable(self.serving.flags.writable)
            .budget(self.serving.budget);
        if let Some(mode) = &self.tools {
            api = api.mode(if mode == "each" { Mode::Each } else { Mode::Search });
        }
        let tools = api.build()?;
        tools
            .skipped
            .iter()
            .for_each(|line| terminal::note(&format!("skipped {}", line.replace('\n', " "))));
        terminal::note(&format!(
            "{title}: {} operations served {}, {} withheld until --writable, {} filtered out, {} skipped",
            tools.served,
            if tools.mode == Mode::Each { "as one tool each" } else { "through search" },
            tools.withheld,
            tools.filtered,
            tools.skipped.len(),
        ));
        self.serving
            .run(Server::new("sluicegate-api").title(&title).upstream(origin).merge(tools.group))
            .await
    }
}

impl Credentials {
    fn apply(
        &self,
        mut origin: Origin,
        description: &Description,
        serving: &Serving,
    ) -> Result<Origin> {
        let scheme = self.security_scheme.as_deref();
        let held = match (&self.credential_env, &self.credential_file, &self.exchange_audience) {
            (Some(variable), ..) => Some(Credential::from_env(variable)?),
            (_, Some(file), _) => Some(Credential::from_file(file)?),
            (.., Some(audience)) => Some(Credential::exchanged(
                serving.flags.issuer()?.explain("--exchange-audience needs --issuer")?,
                audience,
            )?),
            _ => None,
        };
        // The scheme has one place, so with more than one credential, forwarded headers keep their names.
        origin = match (&self.forward_header[..], held) {
            ([only], None) => description.forward(origin, only, scheme)?,
            (several, held) => {
                let place = description.credential_place(scheme)?;
                let origin = several.iter().fold(origin, |origin, header| origin.forward(header));
                held.into_iter().fold(origin, |origin, held| origin.credential(place.clone(), held))
            }
        };
        origin = self.pass_header.iter().fold(origin, |origin, header| origin.pass(header));
        origin = if self.optional_credential { origin.allow_anonymous() } else { origin };
        origin = if self.allow_plain_http { origin.allow_plain_http() } else { origin };
        Ok(if self.forbidden_as_tool_error { origin.forbidden_as_tool_error() } else { origin })
    }
}

impl Filters {
    fn apply(self, api: Api) -> Api {
        let filters = |tags: Vec<_>, paths: Vec<_>, methods: Vec<_>, names: Vec<_>| {
            let by_place =
                tags.into_iter().map(Filter::Tag).chain(paths.into_iter().map(Filter::Path));
            by_place
                .chain(methods.into_iter().map(Filter::Method))
                .chain(names.into_iter().map(Filter::Name))
        };
        let api = filters(self.tag, self.path, self.method, self.name).fold(api, Api::only);
        filters(self.exclude_tag, self.exclude_path, self.exclude_method, self.exclude_name)
            .fold(api, Api::except)
    }
}
