//! Writes the servers of a client's file as tables of a TOML file.

use super::client_file::{self, Entry};
use super::{Config, in_file, read_bytes, variables};
use serde_json::{Value, json};
use sluicegate::egress::text::decode;
use sluicegate::{Error, Result};
use std::path::Path;

/// The servers of a client's file, in TOML.
#[derive(Default)]
#[non_exhaustive]
pub struct Imported {
    /// A `[sources.NAME]` table for each. One that is off, or cannot be converted, is a comment.
    pub tables: String,
    /// How many tables are not comments.
    pub count: usize,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

/// Converts the JSON file of Claude, Cursor, Gemini or VS Code, or the TOML file of Codex.
///
/// A variable stays a variable, so no secret moves from the environment into the text.
///
/// # Errors
///
/// If the file is not valid, or lists no server.
pub fn import(path: &Path) -> Result<Imported> {
    let bytes = read_bytes(path)?;
    let text = decode(&bytes, None).text;
    let file = if Config::is_toml(path) { codex_file(&text) } else { client_file::json(&text) };
    let entries = file.and_then(|file| client_file::entries(&file, path));
    let (workspace, mut imported) = (client_file::workspace_of(path)?, Imported::default());
    for (name, entry) in entries.map_err(|error| in_file(path, &error))? {
        let mut table =
            Table { workspace: &workspace, text: String::new(), problem: entry.problem.clone() };
        table.text = format!("[sources.{}]\n", toml_key(&name));
        table.add(&entry);
        imported.notes.extend(entry.unknown_keys().map(|note| format!("{name}: {note}")));
        if let Some(problem) = &table.problem {
            imported.notes.push(format!("{name}: it is commented out, because {problem}"));
        }
        match table.problem.or(entry.is_off().then(|| "it is turned off".to_owned())) {
            Some(reason) => {
                let reason = reason.replace(char::is_control, " ");
                imported.tables += &format!("# Left out, because {reason}.\n");
                imported.tables.extend(table.text.lines().map(|line| format!("# {line}\n")));
            }
            None => {
                imported.tables += &table.text;
                imported.count += 1;
            }
        }
        imported.tables.push('\n');
    }
    Ok(imported)
}

/// A TOML string. JSON's escapes are TOML's too, but TOML also escapes the delete character.
pub fn toml_string(text: &str) -> String {
    json!(text).to_string().replace('\u{7f}', "\\u007f")
}

fn toml_key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare && !name.is_empty() { name.to_owned() } else { toml_string(name) }
}

/// Respells Codex's settings as those of the other clients.
fn codex_file(text: &str) -> Result<Value> {
    // The parser's whole error quotes the line, which may hold a secret.
    let mut file: Value =
        toml::from_str(text).map_err(|error| Error::new(error.message().to_owned()))?;
    let Some(servers) = file.get_mut("mcp_servers").and_then(Value::as_object_mut) else {
        return Err(Error::new("it has no [mcp_servers] table"));
    };
    let variable = |name: &str| json!(format!("${{{name}}}"));
    for server in servers.values_mut().filter_map(Value::as_object_mut) {
        let mut take = |key: &str| server.remove(key).unwrap_or_default();
        let mut headers = take("http_headers").as_object().cloned().unwrap_or_default();
        for (header, name) in take("env_http_headers").as_object().into_iter().flatten() {
            headers.insert(header.clone(), variable(name.as_str().unwrap_or_default()));
        }
        if let Some(name) = take("bearer_token_env_var").as_str() {
            headers.insert("Authorization".into(), json!(format!("Bearer ${{{name}}}")));
        }
        let mut env = take("env").as_object().cloned().unwrap_or_default();
        for entry in take("env_vars").as_array().into_iter().flatten() {
            let name = entry.as_str().or(entry["name"].as_str()).unwrap_or_default();
            env.entry(name).or_insert(variable(name));
        }
        server.extend([("headers".into(), headers.into()), ("env".into(), env.into())]);
    }
    Ok(json!({ "mcpServers": servers }))
}

struct Table<'a> {
    workspace: &'a Path,
    text: String,
    /// The first thing that TOML cannot say.
    problem: Option<String>,
}

impl Table<'_> {
    fn add(&mut self, entry: &Entry) {
        if entry.command.is_some() == entry.url.is_some() {
            self.refuse("it needs either a command or a url".into());
        }
        if let Some(program) = &entry.command {
            let mut words = vec![self.string(program)];
            for argument in &entry.args {
                let word = self.scalar(argument);
                words.push(self.string(&word));
            }
            self.line("command", &format!("[{}]", words.join(", ")));
        }
        if let Some(url) = &entry.url {
            self.setting("url", url);
        }
        match entry.is_sse() {
            Ok(true) => self.line("sse", "true"),
            Ok(false) => {}
            Err(error) => self.refuse(error.to_string()),
        }
        if let Some(cwd) = &entry.cwd {
            let cwd = self.workspace.join(self.with_paths(cwd));
            self.line("cwd", &toml_string(&cwd.to_string_lossy()));
        }
        if let Some(file) = &entry.env_file {
            self.refuse(format!("it reads {file}; list those variables under env"));
        }
        for (name, value) in entry.variables() {
            let value = self.scalar(value);
            self.setting(&format!("env.{}", toml_key(name)), &value);
        }
        for (name, value) in entry.own_headers() {
            let value = self.scalar(value);
            match value.strip_prefix("Bearer ") {
                Some(token) if name.eq_ignore_ascii_case("authorization") => {
                    self.setting("bearer", token)
                }
                _ => self.setting(&format!("headers.{}", toml_key(name)), &value),
            }
        }
        let (included, excluded) = entry.filters();
        for (key, names) in [("name", included), ("exclude_name", excluded)] {
            if !names.is_empty() {
                let names = Vec::from_iter(names.iter().map(|name| toml_string(name)));
                self.line(key, &format!("[{}]", names.join(", ")));
            }
        }
    }

    fn line(&mut self, key: &str, value: &str) {
        self.text += &format!("{key} = {value}\n");
    }

    /// A key whose whole value may come from the environment.
    fn setting(&mut self, key: &str, text: &str) {
        let value = match variables::sole_variable(text) {
            Some(name) => format!("{{ env = {} }}", toml_string(&name)),
            None => self.string(text),
        };
        self.line(key, &value);
    }

    fn string(&mut self, text: &str) -> String {
        toml_string(&self.with_paths(text))
    }

    fn with_paths(&mut self, text: &str) -> String {
        variables::expand_paths(text, self.workspace).unwrap_or_else(|error| {
            self.refuse(error.to_string());
            text.to_owned()
        })
    }

    fn scalar(&mut self, value: &Value) -> String {
        client_file::scalar(value).unwrap_or_else(|error| {
            self.refuse(error.to_string());
            value.to_string()
        })
    }

    fn refuse(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }
}
