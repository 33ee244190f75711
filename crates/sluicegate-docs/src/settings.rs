//! The settings of `sluicegate docs`.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use sluicegate::{Error, Result};
use std::path::PathBuf;
use std::time::Duration;

const MIN_BUDGET: usize = 2_000;
const MAX_BUDGET: usize = 8_000_000;
const MIN_PARSER_MEMORY: u64 = 32 << 20;

/// The settings of a [`Reader`](crate::Reader). With no root it reads no local file.
///
/// Set them with the methods, or deserialize them. Each key is spelt as its flag, with underscores,
/// and has the flag's unit:
///
/// ```
/// let json = r#"{ "root": ["papers"], "max_document": 16, "parser_timeout": 5 }"#;
/// let docs: sluicegate_docs::Docs = serde_json::from_str(json)?;
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "Documents under some folders, or on the web.")]
#[must_use]
pub struct Docs {
    /// Folders whose documents may be read.
    pub(crate) root: Vec<PathBuf>,
    /// Fetch from the public web although there is a root.
    fetch: bool,
    /// Refuse all URLs.
    no_fetch: bool,
    /// The most characters in one result.
    pub(crate) budget: usize,
    #[serde(deserialize_with = "mebibytes")]
    #[schemars(
        with = "u32",
        skip_serializing_if = "is_in_other_units",
        description = "The largest document, in MiB."
    )]
    pub(crate) max_document: u64,
    #[serde(deserialize_with = "mebibytes")]
    #[schemars(
        with = "u32",
        skip_serializing_if = "is_in_other_units",
        description = "The memory of each parser process, in MiB."
    )]
    pub(crate) parser_memory: u64,
    #[serde(deserialize_with = "seconds")]
    #[schemars(
        with = "u32",
        skip_serializing_if = "is_in_other_units",
        description = "The seconds to open a document, or to read one page."
    )]
    pub(crate) parser_timeout: Duration,
}

/// Which URLs may be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetch {
    Nothing,
    NamedOrigins,
    PublicWeb,
}

impl Default for Docs {
    fn default() -> Self {
        Self {
            root: Vec::new(),
            fetch: false,
            no_fetch: false,
            budget: 40_000,
            max_document: 128 << 20,
            parser_memory: 1 << 30,
            parser_timeout: Duration::from_secs(20),
        }
    }
}

impl Docs {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder that may be read.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.root.push(folder.into());
        self
    }

    /// Allows the public web, or refuses every URL.
    ///
    /// By default the public web is allowed only if there is no root, since a model could put a
    /// private file's text into a URL. Origins that the guarded client names are allowed either way.
    pub fn fetch(self, fetch: bool) -> Self {
        Self { fetch, no_fetch: !fetch, ..self }
    }

    /// The most characters in one result: 40,000 by default.
    pub fn budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// The size of the largest document: 128 MiB by default.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_document: bytes, ..self }
    }

    /// The bytes of memory that each parser may use: 1 GiB by default.
    pub fn parser_memory(self, bytes: u64) -> Self {
        Self { parser_memory: bytes, ..self }
    }

    /// How long a parser may take to open a document or read one page: 20 seconds by default.
    pub fn parser_time(self, timeout: Duration) -> Self {
        Self { parser_timeout: timeout, ..self }
    }

    /// What may be read and what may not, as a phrase for the operator.
    pub fn reach(&self) -> String {
        let folders = Vec::from_iter(self.root.iter().map(|root| root.display().to_string()));
        let files = match folders.join(", ") {
            folders if folders.is_empty() => "no local file".to_owned(),
            folders => format!("the documents under {folders}"),
        };
        match self.fetch_policy() {
            Fetch::Nothing => format!("{files}, and no URL"),
            Fetch::NamedOrigins => format!("{files}; the public web is withheld until --fetch"),
            Fetch::PublicWeb => format!("the public web, and {files}"),
        }
    }

    pub(crate) fn fetch_policy(&self) -> Fetch {
        if self.no_fetch {
            Fetch::Nothing
        } else if self.fetch || self.root.is_empty() {
            Fetch::PublicWeb
        } else {
            Fetch::NamedOrigins
        }
    }

    pub(crate) fn validate(&self) -> Result {
        let problem = if self.fetch && self.no_fetch {
            "fetch and no-fetch cannot both be set".to_owned()
        } else if !(MIN_BUDGET..=MAX_BUDGET).contains(&self.budget) {
            format!("the budget must be from {MIN_BUDGET} to {MAX_BUDGET} characters")
        } else if self.parser_memory < MIN_PARSER_MEMORY {
            format!("the parser memory must be at least {} MiB", MIN_PARSER_MEMORY >> 20)
        } else if self.root.iter().any(|root| root.starts_with("~") && !root.exists()) {
            "only a shell knows what ~ means; write the folder's full path".to_owned()
        } else if self.parser_timeout.is_zero() {
            "the parser timeout must be more than zero".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(problem))
    }
}

/// Keeps a default that is not in its key's unit out of the schema.
fn is_in_other_units<T>(_: &T) -> bool {
    true
}

fn mebibytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    u32::deserialize(deserializer).map(|mebibytes| u64::from(mebibytes) << 20)
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    u32::deserialize(deserializer).map(|seconds| Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    #[test]
    fn keys_have_the_names_and_units_of_the_flags() {
        let docs: Docs = from_value(json!({ "max_document": 2, "parser_timeout": 3 })).unwrap();
        assert_eq!((docs.max_document, docs.parser_timeout.as_secs()), (2 << 20, 3));
        assert!(from_value::<Docs>(json!({ "roots": [] })).is_err());
        let both: Docs = from_value(json!({ "fetch": true, "no_fetch": true })).unwrap();
        assert!(both.validate().is_err());
    }

    #[test]
    fn a_root_closes_the_public_web_unless_it_is_asked_for() {
        assert!(Docs::new().fetch_policy() == Fetch::PublicWeb);
        assert!(Docs::new().root("a").fetch_policy() == Fetch::NamedOrigins);
        assert!(Docs::new().root("a").fetch(true).fetch_policy() == Fetch::PublicWeb);
    }
}
