//! The JSON files in which Claude, Cursor, VS Code and others list their servers.

use super::hints;
use super::mcp::{McpSettings, McpSource, Text};
use super::variables::{expand, with_braces};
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
pub(super) struct Entry {
    r#type: Option<String>,
    #[serde(alias = "transportType")]
    transport: Option<String>,
    pub(super) command: Option<String>,
    pub(super) args: Vec<Value>,
    env: BTreeMap<String, Value>,
    pub(super) env_file: Option<String>,
    pub(super) cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(super) url: Option<String>,
    headers: BTreeMap<String, Value>,
    disabled: bool,
    enabled: Option<bool>,
    #[serde(alias = "enabled_tools", alias = "include_tools")]
    include_tools: Option<Vec<String>>,
    #[serde(alias = "disabledTools", alias = "disabled_tools", alias = "exclude_tools")]
    exclude_tools: Vec<String>,
    /// Why it could not be read.
    #[serde(skip)]
    pub(super) problem: Option<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

/// A server that cannot be served is left out with a note, since its client may still use the file.
pub(super) fn parse(text: &str, path: &Path) -> Result<Config> {
    let (workspace, mut config) = (workspace_of(path)?, Config::of(BTreeMap::new()));
    for (name, entry) in entries(&json(text)?, path)? {
        if entry.is_off() {
            continue;
        }
        config.notes.extend(entry.unknown_keys().map(|note| format!("{name}: {note}")));
        match entry.resolve(&workspace) {
            Ok(source) => _ = config.sources.insert(name, Source::Mcp(source.into())),
            Err(error) => config.notes.push(format!("{name}: it is left out, because {error:?}")),
        }
    }
    Ok(config)
}

pub(super) fn json(text: &str) -> Result<Value> {
    // With the wider escapes, a Windows path would lose its backslashes without a word.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        let line = text.lines().nth(error.line_display().saturating_sub(1)).unwrap_or_default();
        Error::new(hints::with_hint(
            &format!("it is not valid JSON: {error}"),
            hints::for_json(text, line),
        ))
    })
}

pub(super) fn entries(file: &Value, path: &Path) -> Result<BTreeMap<String, Entry>> {
    let lists = [&file["mcpServers"], &file["servers"], &file["mcp"]["servers"]];
    let lists = Vec::from_iter(lists.into_iter().filter_map(Value::as_object));
    if lists.is_empty() {
        return Err(Error::new(r#"it has no "mcpServers" or "servers" object"#));
    }
    let is_geminis = std::path::absolute(path)?.parent().is_some_and(|it| it.ends_with(".gemini"));
    let mut entries = BTreeMap::new();
    for (name, entry) in lists.into_iter().flatten() {
        let mut entry = Entry::read(entry);
        for value in entry.env.values_mut().chain(entry.headers.values_mut()) {
            if is_geminis && let Value::String(text) = value {
                *text = with_braces(text);
            }
        }
        if entries.insert(name.clone(), entry).is_some() {
            return Err(Error::new(format!("it lists {name:?} twice")));
        }
    }
    Ok(entries)
}

/// The file's folder, or for `.vscode/mcp.json` and the like, the one above.
pub(super) fn workspace_of(path: &Path) -> Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    if [".vscode", ".cursor", ".gemini", ".roo", ".codex"].iter().any(|name| folder.ends_with(name))
    {
        folder.pop();
    }
    Ok(folder)
}

pub(super) fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::new("its args, env and headers must be strings")),
    }
}

impl Entry {
    fn read(entry: &Value) -> Self {
        let mut entry = entry.clone();
        if let Value::Object(members) = &mut entry {
            members.retain(|_, value| !value.is_null());
        }
        Self::deserialize(&entry)
            .unwrap_or_else(|error| Self { problem: Some(error.to_string()), ..Self::default() })
    }

    pub(super) fn is_off(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    pub(super) fn unknown_keys(&self) -> Option<String> {
        let known =
            ["command", "args", "env", "cwd", "url", "headers", "excludeTools", "includeTools"];
        let named = self.unknown.keys().map(|key| match hints::nearest(key, known.into_iter()) {
            Some(hint) => format!("{key} ({hint})"),
            None => key.clone(),
        });
        let keys = Vec::from_iter(named).join(", ");
        (!keys.is_empty()).then(|| format!("these keys have no effect here: {keys}"))
    }

    pub(super) fn is_sse(&self) -> Result<bool> {
        let transport = self.r#type.as_deref().or(self.transport.as_deref()).unwrap_or_default();
        match &*transport.to_ascii_lowercase().replace(['-', '_'], "") {
            "" | "stdio" | "local" | "http" | "streamablehttp" | "remote" => Ok(false),
            "sse" => Ok(true),
            _ => Err(Error::new(format!("the transport {transport:?} is not supported"))),
        }
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.env.iter().filter(|(_, value)| !value.is_null())
    }

    /// Some files also repeat the protocol's own headers, for clients that forget them.
    pub(super) fn own_headers(&self) -> impl Iterator<Item = (&String, &Value)> {
        let is_protocols =
            |name: &str| matches!(&*name.to_ascii_lowercase(), "accept" | "content-type");
        self.headers.iter().filter(move |(name, _)| !is_protocols(name))
    }

    /// The tools to serve, and those to leave out.
    pub(super) fn filters(&self) -> (Vec<String>, Vec<String>) {
        match &self.include_tools {
            Some(names) if names.is_empty() => (Vec::new(), vec!["*".into()]),
            names => (names.clone().unwrap_or_default(), self.exclude_tools.clone()),
        }
    }

    fn resolve(&self, workspace: &Path) -> Result<McpSource> {
        if let Some(problem) = &self.problem {
            return Err(Error::new(problem.clone()));
        }
        let expand = |text: &str| expand(text, workspace);
        let scalar = |value: &Value| expand(&scalar(value)?);
        let mut settings = McpSettings { sse: self.is_sse()?, ..McpSettings::default() };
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
        for (name, value) in self.variables() {
            settings.env.insert(name.clone(), Text::Plain(scalar(value)?));
        }
        for (name, value) in self.own_headers() {
            settings.headers.insert(name.clone(), Text::Plain(scalar(value)?));
        }
        settings.cwd = self.cwd.as_deref().map(expand).transpose()?.map(|cwd| workspace.join(cwd));
        settings.url = self.url.as_deref().map(expand).transpose()?.map(Text::Plain);
        (settings.name, settings.exclude_name) = self.filters();
        let mut source = settings.resolve()?;
        source.filters.may_be_stale = true;
        Ok(source)
    }
}
