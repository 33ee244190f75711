//! `sluicegate connect`.

use crate::serving::Serving;
use crate::terminal;
use serde_json::{Map, Value, json};
use sluicegate::egress::text::decode;
use sluicegate::{Error, Explain, Result};
use sluicegate_gateway::{Config, toml_string};
use std::collections::BTreeSet;
use std::path::Path;

const TOKEN_VARIABLE: &str = "SLUICEGATE_TOKEN";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate connect cursor                               for sluicegate.toml in this folder
  sluicegate connect codex https://mcp.example.com/mcp    for a gateway that is running

It prints the settings on stdout and their place on stderr, and changes no file.")]
pub(crate) struct Options {
    #[arg(ignore_case = true)]
    client: Client,
    /// The gateway's file, or its URL
    #[arg(value_name = "FILE|URL", default_value = crate::SETTINGS_FILE)]
    target: String,
    /// What the client is to call it
    #[arg(long, default_value = "sluicegate")]
    name: String,
    /// Have the client send the bearer token in this environment variable
    #[arg(long, value_name = "VARIABLE", value_parser = variable_name)]
    token_env: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    #[value(alias = "code", alias = "vs-code")]
    Vscode,
    Cursor,
    Codex,
    Gemini,
}

/// How a client reaches the gateway.
enum Route {
    /// It starts `sluicegate` with these arguments, and passes these variables on.
    Start {
        arguments: Vec<String>,
        variables: BTreeSet<String>,
    },
    Http {
        url: String,
        token_variable: Option<String>,
    },
}

fn variable_name(name: &str) -> Result<String, &'static str> {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { Ok(name.to_owned()) } else { Err("write the variable's name, without $") }
}

impl Options {
    pub(crate) fn run(self) -> Result {
        let route = self.route()?;
        let advice = route.advice(self.client);
        let route = if self.client == Client::ClaudeDesktop { route.bridged() } else { route };
        let entry = self.client.entry(route)?;
        terminal::note(&format!("Add this to {}:\n", self.client.place()));
        match self.client {
            Client::Codex => {
                let mut table = format!("[mcp_servers.{}]", toml_string(&self.name));
                table.extend(entry.iter().map(|(key, value)| format!("\n{key} = {value}")));
                terminal::print(&table);
            }
            Client::Vscode => terminal::print_json(&json!({ "servers": { self.name: entry } })),
            _ => terminal::print_json(&json!({ "mcpServers": { self.name: entry } })),
        }
        if let Some(advice) = advice {
            terminal::note(&format!("\n{advice}"));
        }
        Ok(())
    }

    fn route(&self) -> Result<Route> {
        if self.target.contains("${") {
            return Err(Error::new("a client would take the ${ in that for a variable"));
        }
        if crate::is_web_url(&self.target) {
            return Ok(Route::Http {
                url: self.target.clone(),
                token_variable: self.token_env.clone(),
            });
        }
        let path = std::path::absolute(&self.target)?;
        let bytes = std::fs::read(&path).explain(format!(
            "cannot read {}; write one with `sluicegate init`, or give a URL",
            self.target
        ))?;
        let mut settings = Value::Null;
        if Config::is_toml(&path) {
            sluicegate_gateway::file_settings::<Serving>(&path)?;
            settings = toml::from_str(&decode(&bytes, None).text)?;
        }
        if settings["http"].is_null() {
            let mut variables = BTreeSet::new();
            find_variables(&settings, &mut variables);
            return Ok(Route::Start {
                arguments: vec!["serve".into(), text_of(&path)?],
                variables,
            });
        }
        let has_token =
            ["bearer_token", "bearer_token_file"].iter().any(|key| !settings[key].is_null());
        let token_variable = self.token_env.clone().or(has_token.then(|| TOKEN_VARIABLE.into()));
        Ok(Route::Http { url: url_of(&settings)?, token_variable })
    }
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains("${"));
    Ok(text.explain(format!("a client cannot be given the path {}", path.display()))?.to_owned())
}

fn url_of(settings: &Value) -> Result<String> {
    if let Some(url) = settings["public_url"].as_str() {
        return Ok(url.to_owned());
    }
    let address = settings["http"].as_str().unwrap_or_default();
    let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
    if address.starts_with("unix:") || !port.parse::<u16>().is_ok_and(|port| port > 0) {
        return Err(Error::new("that address has no fixed URL; set public_url, or give the URL"));
    }
    let host = if matches!(host, "" | "0.0.0.0" | "[::]") { "127.0.0.1" } else { host };
    let scheme = if settings["tls_cert"].is_null() { "http" } else { "https" };
    Ok(format!("{scheme}://{host}:{port}/mcp"))
}

/// Most clients give a command only the environment variables that its entry names.
pub(crate) fn find_variables(settings: &Value, found: &mut BTreeSet<String>) {
    for (key, value) in settings.as_object().into_iter().flatten() {
        if key == "env" || key.ends_with("credential_env") {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let names = values.iter().filter_map(|value| value.as_str()?.rsplit('=').next());
            found.extend(names.filter_map(|name| variable_name(name).ok()));
        }
        find_variables(value, found);
    }
}

impl Route {
    /// Claude Desktop's file can only start commands, so `serve` carries its messages to the URL.
    fn bridged(self) -> Self {
        let Self::Http { url, token_variable } = self else { return self };
        // The gateway at the URL decides what may be written.
        let mut arguments = vec!["serve".into(), url, "--writable".into()];
        if let Some(name) = &token_variable {
            arguments.extend(["-H".into(), format!("Authorization: Bearer ${{{name}}}")]);
        }
        Self::Start { arguments, variables: token_variable.into_iter().collect() }
    }

    fn advice(&self, client: Client) -> Option<String> {
        let variables = match self {
            Self::Start { variables, .. } => Vec::from_iter(variables.iter().map(String::as_str)),
            Self::Http { token_variable, .. } => Vec::from_iter(token_variable.as_deref()),
        };
        match (variables.join(", "), client) {
            (names, _) if names.is_empty() => None,
            (names, Client::ClaudeDesktop) => Some(format!("Fill in the value of {names}.")),
            (names, _) => Some(format!("Set {names} in the client's environment.")),
        }
    }
}

impl Client {
    fn place(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".mcp.json in your project",
            Self::ClaudeDesktop => {
                "claude_desktop_config.json (Settings, Developer, Edit Config), and restart Claude"
            }
            Self::Vscode => ".vscode/mcp.json in your workspace",
            Self::Cursor => "~/.cursor/mcp.json, or .cursor/mcp.json in your project",
            Self::Codex => "~/.codex/config.toml",
            Self::Gemini => "~/.gemini/settings.json, or .gemini/settings.json in your project",
        }
    }

    /// How its file refers to an environment variable.
    fn variable(self, name: &str) -> String {
        match self {
            Self::Vscode | Self::Cursor => format!("${{env:{name}}}"),
            Self::ClaudeDesktop => "FILL_IN".into(),
            _ => format!("${{{name}}}"),
        }
    }

    fn entry(self, route: Route) -> Result<Map<String, Value>> {
        let mut entry = Map::new();
        let mut set = |key: &str, value: Value| _ = entry.insert(key.to_owned(), value);
        match route {
            Route::Start { arguments, variables } => {
                if matches!(self, Self::ClaudeCode | Self::Vscode | Self::Cursor) {
                    set("type", json!("stdio"));
                }
                // A client's PATH is seldom the shell's.
                set("command", json!(text_of(&std::env::current_exe()?)?));
                set("args", json!(arguments));
                match self {
                    _ if variables.is_empty() => {}
                    Self::Codex => set("env_vars", json!(variables)),
                    _ => set(
                        "env",
                        variables.iter().map(|name| (name, self.variable(name))).collect(),
                    ),
                }
            }
            Route::Http { url, token_variable } => {
                if matches!(self, Self::ClaudeCode | Self::Vscode) {
                    set("type", json!("http"));
                }
                // Gemini takes a `url` to mean the older HTTP+SSE.
                set(if self == Self::Gemini { "httpUrl" } else { "url" }, json!(url));
                match token_variable {
                    Some(name) if self == Self::Codex => set("bearer_token_env_var", json!(name)),
                    Some(name) => {
                        set(
                            "headers",
                            json!({ "Authorization": format!("Bearer {}", self.variable(&name)) }),
                        );
                    }
                    None => {}
                }
            }
        }
        Ok(entry)
    }
}
