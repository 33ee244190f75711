//! The JSON files in which Claude, Cursor, VS Code and others list their servers.

use super::mcp::{McpSettings, McpSource, Text};
use super::variables::expand;
use super::{Config, Source};
use jsonc_parser::ParseOptions;
use serde::Deserialize;
use serde_json::Value;
use sluicegate::{Error, Explain, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One server, in any client's spelling.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    r#type: Option<String>,
    #[serde(alias = "transportType")]
    transport: Option<String>,
    command: Option<String>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    env_file: Option<String>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    disabled: bool,
    enabled: Option<bool>,
    include_tools: Option<Vec<String>>,
    #[serde(alias = "disabledTools")]
    exclude_tools: Vec<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

/// A server that cannot be served is left out with a note, since its client may still use the file.
pub(super) fn parse(text: &str, path: &Path) -> Result<Config> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let file: Value = jsonc_parser::parse_to_serde_value(text, &options)
        .map_err(|error| Error::new(error.to_string()))?;
    let lists = [&file["mcpServers"], &file["servers"], &file["mcp"]["servers"]];
    let lists = Vec::from_iter(lists.into_iter().filter_map(Value::as_object));
    if lists.is_empty() {
        return Err(Error::new(r#"it has no "mcpServers" or "servers" object"#));
    }
    let (workspace, mut config) = (workspace_of(path)?, Config::of(BTreeMap::new()));
    for (name, entry) in lists.into_iter().flatten() {
        let entry =
            Entry::deserialize(entry).map_err(|error| Error::new(format!("{name}: {error}")))?;
        if entry.disabled || entry.enabled == Some(false) {
            continue;
        }
        if !entry.unknown.is_empty() {
            let keys = Vec::from_iter(entry.unknown.keys().map(String::as_str)).join(", ");
            config.notes.push(format!("{name}: these keys have no effect here: {keys}"));
        }
        match entry.resolve(&workspace) {
            Ok(_) if config.sources.contains_key(name) => {
                return Err(Error::new(format!("it lists {name:?} twice")));
            }
            Ok(source) => _ = config.sources.insert(name.clone(), Source::Mcp(source.into())),
            Err(error) => config.notes.push(format!("{name}: it is left out, because {error:?}")),
        }
    }
    Ok(config)
}

/// The file's folder, or for `.vscode/mcp.json` and the like, the one above.
fn workspace_of(path: &Path) -> Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    if [".vscode", ".cursor", ".gemini", ".roo"].iter().any(|name| folder.ends_with(name)) {
        folder.pop();
    }
    Ok(folder)
}

impl Entry {
    fn resolve(self, workspace: &Path) -> Result<McpSource> {
        let expand = |text: &str| expand(text, workspace);
        let scalar = |value: &Value| match value {
            Value::String(text) => expand(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(Error::new("its args, env and headers must be strings")),
        };
        let mut settings = McpSettings::default();
        let transport = self.r#type.or(self.transport).unwrap_or_default();
        match &*transport.to_ascii_lowercase().replace(['-', '_'], "") {
            "" | "stdio" | "local" | "http" | "streamablehttp" | "remote" => {}
            "sse" => settings.sse = true,
            _ => return Err(Error::new(format!("the transport {transport:?} is not supported"))),
        }
        if let Some(program) = &self.command {
            let words = [expand(program)].into_iter().chain(self.args.iter().map(scalar));
            settings.command = words.collect::<Result<_>>()?;
        }
        if let Some(file) = &self.env_file {
            let file = workspace.join(expand(file)?);
            // The parser's own errors quote the line, which may hold a secret.
            let unreadable = || format!("its envFile {} cannot be read", file.display());
            let bytes = std::fs::read(&file).explain(unreadable())?;
            let text = sluicegate::egress::text::decode(&bytes, None).text;
            for line in dotenvy::from_read_iter(text.as_bytes()) {
                let (name, value) = line.ok().explain(unreadable())?;
                settings.env.insert(name, Text::Plain(value));
            }
        }
        for (name, value) in self.env.iter().filter(|(_, value)| !value.is_null()) {
            settings.env.insert(name.clone(), Text::Plain(scalar(value)?));
        }
        for (name, value) in &self.headers {
            // Some files repeat these for clients that forget them.
            if !matches!(&*name.to_ascii_lowercase(), "accept" | "content-type") {
                settings.headers.insert(name.clone(), Text::Plain(scalar(value)?));
            }
        }
        settings.cwd = self.cwd.as_deref().map(expand).transpose()?.map(|cwd| workspace.join(cwd));
        settings.url = self.url.as_deref().map(expand).transpose()?.map(Text::Plain);
        settings.exclude_name = self.exclude_tools;
        match self.include_tools {
            Some(names) if names.is_empty() => settings.exclude_name.push("*".into()),
            names => settings.name = names.unwrap_or_default(),
        }
        settings.resolve()
    }
}
