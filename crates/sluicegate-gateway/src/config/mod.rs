//! What a gateway serves, from a file or from the command line.

mod client_file;
mod filters;
mod hints;
mod import;
mod mcp;
mod toml_file;
mod variables;

pub(crate) use filters::UnmatchedFilter;
pub use import::{Imported, import, toml_string};
pub(crate) use mcp::{Address, McpSource, Place};
pub use mcp::{McpSettings, Text};
pub use toml_file::{file_schema, file_settings};
pub use variables::variable_name;

use crate::lock::Lock;
use crate::names;
use crate::watch::Contents;
use schemars::JsonSchema;
use serde::Deserialize;
use sluicegate::egress::text::decode;
use sluicegate::{Error, Explain, Result};
use sluicegate_rules::RuleSettings;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A gateway's sources. Their secrets have been read, and nothing has been started.
pub struct Config {
    pub(crate) sources: BTreeMap<String, Source>,
    /// What a client's file says that cannot be honoured.
    pub(crate) notes: Vec<String>,
    /// The rules of the sources that have any.
    pub(crate) controls: BTreeMap<String, ControlSettings>,
    pub(crate) lock: Option<Lock>,
    /// The file, and what it and its lock file held.
    pub(crate) file: Option<(PathBuf, Contents)>,
    /// The settings that only a restart applies, in a form to compare.
    pub(crate) serving: toml::Table,
}

/// The keys that every kind of source takes.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ControlSettings {
    #[serde(flatten)]
    pub(crate) rules: RuleSettings,
    /// Whether the lock file holds for this source [default: true]
    pub(crate) pin: Option<bool>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Source {
    Mcp(Box<McpSource>),
    Local(Box<LocalSource>),
}

/// A source whose tools run in this process.
#[derive(Clone)]
pub(crate) struct LocalSource {
    pub(crate) kind: LocalKind,
    pub(crate) has_prefix: bool,
    /// Its table in the file.
    written: toml::Table,
}

#[derive(Clone)]
pub(crate) enum LocalKind {
    Api(Box<sluicegate_openapi::Settings>),
    #[cfg(feature = "docs")]
    Documents(sluicegate_docs::Docs),
}

impl LocalSource {
    #[cfg(feature = "docs")]
    pub(crate) fn sets(&self, key: &str) -> bool {
        self.written.contains_key(key)
    }

    pub(crate) fn instructions(&self) -> Option<String> {
        match &self.kind {
            LocalKind::Api(settings) => settings.instructions.clone(),
            #[cfg(feature = "docs")]
            LocalKind::Documents(_) => None,
        }
    }
}

impl PartialEq for LocalSource {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written && self.has_prefix == other.has_prefix
    }
}

impl Config {
    /// One server, whose names stay as they are.
    ///
    /// # Errors
    ///
    /// If the settings do not agree, or a secret cannot be read.
    pub fn single(mut settings: McpSettings) -> Result<Self> {
        settings.prefix = Some(false);
        let source = settings.resolve()?;
        let name = source.address.short_name();
        Ok(Self::of([(name, Source::Mcp(source.into()))].into()))
    }

    /// Reads a `.toml` file of ours, or else a client's JSON file.
    ///
    /// # Errors
    ///
    /// If it is not valid, or names no source that can be served.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_bytes(path)?;
        let text = decode(&bytes, None).text;
        let config = if Self::is_toml(path) {
            toml_file::parse(&text)
        } else {
            client_file::parse(&text, path)
        };
        let config = config.and_then(Self::checked).map_err(|error| in_file(path, &error))?;
        config.check_sandboxes(path).map_err(|error| in_file(path, &error))?;
        let lock_path = Lock::path_for(path);
        let lock_bytes = Lock::read_bytes(&lock_path)?;
        let lock = lock_bytes.as_deref().map(Lock::parse).transpose();
        let lock = lock.map_err(|error| in_file(&lock_path, &error))?;
        Ok(Self { lock, file: Some((path.to_owned(), [Some(bytes), lock_bytes])), ..config })
    }

    /// What the sources are pinned to, if the file has a lock file.
    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    /// A server that could rewrite the file could let itself out, at the next reload.
    fn check_sandboxes(&self, path: &Path) -> Result {
        let places = [path.canonicalize()?, std::path::absolute(path)?];
        for (name, source) in &self.sources {
            if let Source::Mcp(source) = source
                && let Some(sandbox) = &source.sandbox
                && places.iter().any(|place| sandbox.may_write(place))
            {
                return Err(Error::new(format!(
                    "the sandbox of {name} may write to the folder that holds this file; give it a folder of its own"
                )));
            }
        }
        Ok(())
    }

    /// Whether a file is one of ours, which may also hold serving settings.
    pub fn is_toml(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    fn of(sources: BTreeMap<String, Source>) -> Self {
        Self {
            sources,
            notes: Vec::new(),
            controls: BTreeMap::new(),
            lock: None,
            file: None,
            serving: toml::Table::new(),
        }
    }

    fn checked(self) -> Result<Self> {
        if self.sources.is_empty() {
            let notes = String::from_iter(self.notes.iter().map(|note| format!("\n{note}")));
            return Err(Error::new(format!("it names no source that can be served{notes}")));
        }
        let mut prefixes = BTreeMap::new();
        for name in self.sources.keys() {
            if let Some(other) = prefixes.insert(names::prefix(name), name) {
                return Err(Error::new(format!(
                    "the sources {other:?} and {name:?} would have the same prefix; rename one"
                )));
            }
        }
        Ok(self)
    }

    /// What a gateway that serves the same thing would also say.
    pub(crate) fn target(&self) -> String {
        match (&self.file, self.sources.values().next()) {
            (Some((path, _)), _) => {
                path.canonicalize().unwrap_or(path.clone()).display().to_string()
            }
            (None, Some(Source::Mcp(source))) => match &source.address {
                Address::Command { words, .. } => words.join("\0"),
                Address::Url { url, .. } => url.to_string(),
            },
            (None, _) => String::new(),
        }
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).explain(format!("cannot read {}", path.display()))
}

fn in_file(path: &Path, error: &Error) -> Error {
    Error::new(format!("{}: {error:?}", path.display()))
}
