//! `sluicegate init`.

use crate::connect::find_variables;
use crate::terminal::{self, Progress};
use sluicegate::egress::Url;
use sluicegate::{EgressArgs, Error, Explain, Result};
use sluicegate_gateway::toml_string;
use sluicegate_openapi::Description;
use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Where frameworks put an API's description, below the API's own URL.
const USUAL_PLACES: [&str; 5] =
    ["openapi.json", "openapi.yaml", "swagger.json", "swagger.v1.json", "v3/api-docs"];

const HEAD: &str = r#"# The settings of `sluicegate serve`. `sluicegate settings` lists every key.

# With no address, each client starts a gateway of its own, on stdio.
# http = "127.0.0.1:8017"

# Tools that may write are hidden until this is true.
writable = false

# For a team: listen beyond this machine, and have people sign in at your identity provider.
# public_url = "https://mcp.example.com/mcp"
# sign_in = "https://id.example.com"
# client_id = "sluicegate"
# client_secret = { env = "OIDC_SECRET" }
# admit = ["group:staff"]

# Each table below is a source, and its tools' names begin with the table's name.
# A secret may be written as { env = "NAME" } or { file = "PATH" }.

"#;

const EXAMPLES: &str = r#"# Sources of other kinds:
#
# [sources.local]
# command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "/srv/shared"]
#
# [sources.remote]
# url = "https://wiki.example.com/mcp"
# bearer = { env = "WIKI_TOKEN" }
#
# [sources.rest]
# openapi = "https://git.example.com/swagger.v1.json"
#
# [sources.papers]
# documents = ["/srv/papers"]
"#;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate init .vscode/mcp.json             the servers that a client's file lists
  sluicegate init https://git.example.com      a REST API, whose description is looked for
  sluicegate init https://wiki.example.com/mcp a remote MCP server
  sluicegate init ~/papers                     a folder of documents

It never overwrites a file.")]
pub(crate) struct Options {
    /// A client's settings, an API's URL or description, an MCP server's URL, or a folder
    #[arg(value_name = "FROM")]
    from: Vec<String>,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = crate::SETTINGS_FILE)]
    output: PathBuf,
    /// Where the API is, if not where its description was fetched
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    #[command(flatten)]
    egress: EgressArgs,
}

/// The tables of the file, and what the operator must still do.
#[derive(Default)]
struct Draft {
    tables: String,
    count: usize,
    notes: Vec<String>,
}

impl Options {
    pub(crate) async fn run(self) -> Result {
        if !sluicegate_gateway::Config::is_toml(&self.output) {
            return Err(Error::new("the name of the file to write must end in .toml"));
        }
        let mut draft = Draft::default();
        for from in &self.from {
            self.add(from, &mut draft).await?;
        }
        let text = format!("{HEAD}{}{EXAMPLES}", draft.tables);
        let settings = toml::from_str(&text)
            .ok()
            .explain("two of the files list a server of the same name")?;
        let mut variables = BTreeSet::new();
        find_variables(&settings, &mut variables);
        let unset =
            Vec::from_iter(variables.into_iter().filter(|name| std::env::var_os(name).is_none()));
        if !unset.is_empty() {
            draft.notes.push(format!("Set {} in your environment first.", unset.join(", ")));
        }
        create(&self.output, &text)?;
        for note in &draft.notes {
            terminal::note(&note.replace('\n', " "));
        }
        let (file, count) = (self.output.display(), draft.count);
        terminal::note(&match count {
            0 => format!("Wrote {file}. Next, give it a source."),
            _ => format!(
                "Wrote {file}, with {count} source{}. Next:\n  \
                 sluicegate serve {file} --doctor   tries each one\n  \
                 sluicegate connect CLIENT {file}   prints a client's settings",
                if count == 1 { "" } else { "s" }
            ),
        });
        Ok(())
    }

    async fn add(&self, from: &str, draft: &mut Draft) -> Result {
        if crate::is_web_url(from) {
            return self
                .add_url(&Url::parse(from).explain("that is not a valid URL")?, draft)
                .await;
        }
        let advice =
            if from.contains(':') { "; a URL must begin with http:// or https://" } else { "" };
        let path = Path::new(from).canonicalize().explain(format!("cannot open {from}{advice}"))?;
        let location = path.to_str().explain(format!("the path of {from} is not Unicode"))?;
        if path.is_dir() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            draft.add(&name, &format!("documents = [{}]\n", toml_string(location)));
            return Ok(());
        }
        match (sluicegate_gateway::import(Path::new(from)), Description::read(&path)) {
            (_, Ok(description)) => self.add_api(location, &description, draft),
            (Ok(imported), _) => {
                draft.tables += &imported.tables;
                draft.count += imported.count;
                draft.notes.extend(imported.notes);
            }
            (Err(as_settings), Err(as_api)) => {
                return Err(Error::new(format!(
                    "{from} is neither a client's settings ({as_settings}) nor an API's description ({as_api})"
                )));
            }
        }
        Ok(())
    }

    async fn add_url(&self, url: &Url, draft: &mut Draft) -> Result {
        let path = url.path().trim_end_matches('/');
        if path.ends_with("/mcp") || path.ends_with("/sse") {
            let labels = url.domain().unwrap_or("remote").split('.');
            let name = labels.into_iter().find(|label| !matches!(*label, "mcp" | "www" | "api"));
            draft.add(name.unwrap_or("remote"), &format!("url = {}\n", toml_string(url.as_str())));
            return Ok(());
        }
        let _progress = Progress::start("Fetching the description");
        let client = self.egress.settings()?.allow_origin(url.as_str()).build()?;
        let mut first_error = None;
        let mut places = vec![url.clone()];
        // The URL that people have is often that of the API's documentation, or of one version.
        for folder in [path].into_iter().chain((!path.is_empty()).then_some("")) {
            for place in USUAL_PLACES {
                places.push(url.join(&format!("{folder}/{place}"))?);
            }
        }
        for place in places {
            match Description::fetch(&client, place.as_str()).await {
                Ok(description) => {
                    self.add_api(place.as_str(), &description, draft);
                    return Ok(());
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(Error::new(format!(
            "found no OpenAPI description at that URL ({}), nor at {} below it or its root. Give the description's own URL or file",
            first_error.map(|error| error.to_string()).unwrap_or_default(),
            USUAL_PLACES.join(", ")
        )))
    }

    fn add_api(&self, location: &str, description: &Description, draft: &mut Draft) {
        let name =
            draft.free_name(description.title().split_whitespace().next().unwrap_or_default());
        let mut keys = format!("openapi = {}\n", toml_string(location));
        match self.base_url.clone().or(description.vouched_base_url().map(String::from)) {
            Some(url) => keys += &format!("base_url = {}\n", toml_string(&url)),
            None => {
                let stated = toml_string(&description.stated_base_url());
                keys += "# The description names this address. Credentials will go there, so check it.\n";
                keys += &format!("# base_url = {stated}\n");
                draft.notes.push(format!("{name}: set its base_url, which only you can vouch for"));
            }
        }
        let variable = name.to_ascii_uppercase().replace('-', "_") + "_TOKEN";
        keys += &format!(
            "# Either one credential for all callers, or each caller's own:\n\
             # credential_env = [\"{variable}\"]\n\
             # forward_header = [\"authorization\"]\n"
        );
        draft.add(&name, &keys);
    }
}

impl Draft {
    fn add(&mut self, name: &str, keys: &str) {
        self.tables += &format!("[sources.{}]\n{keys}\n", self.free_name(name));
        self.count += 1;
    }

    /// A short name of plain characters that no table has yet.
    fn free_name(&self, wanted: &str) -> String {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let mut stem: String = wanted.to_lowercase().chars().filter(is_plain).take(20).collect();
        if stem.is_empty() {
            stem = "source".into();
        }
        let (mut name, mut number) = (stem.clone(), 1);
        while self.tables.contains(&format!("[sources.{name}]")) {
            number += 1;
            name = format!("{stem}{number}");
        }
        name
    }
}

/// Only its owner may read the file, since a client's settings often hold secrets.
fn create(path: &Path, text: &str) -> Result {
    let mut options = std::fs::File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.open(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::new(format!(
            "{} exists, and was left as it is; name another file with --output",
            path.display()
        ))),
        written => written.explain(format!("cannot write {}", path.display())),
    }
}
