//! Rules as an operator writes them. Flags and files both fill these structs.

use crate::fixed::{Fixed, FixedValue};
use clap::builder::BoolishValueParser as Switch;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use sluicegate::{Error, Result};
use std::collections::BTreeMap;
use std::str::FromStr;

/// The rules of one source, or of one server. Each key is spelt as its flag, with `_` for `-`.
///
/// `WHO` is `role:NAME`, `group:NAME`, `scope:NAME`, `permission:NAME`, `subject:NAME` or `anyone`.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None, next_help_heading = "Rules")]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RuleSettings {
    /// Who may read: any of role:NAME, group:NAME, scope:NAME, permission:NAME, subject:NAME and anyone
    #[arg(long, env = "SLUICEGATE_READ", value_name = "WHO", value_delimiter = ',')]
    pub read: Option<Vec<String>>,
    /// Who may write. It also offers them the tools that write
    #[arg(long, env = "SLUICEGATE_WRITE", value_name = "WHO", value_delimiter = ',')]
    pub write: Option<Vec<String>>,
    /// A CEL condition on `caller` and `arguments` that every call must meet
    #[arg(long, env = "SLUICEGATE_WHEN", value_name = "CONDITION")]
    pub when: Option<String>,
    /// Have the person accept each write before it is sent
    #[arg(long, env = "SLUICEGATE_CONFIRM_WRITES", value_parser = Switch::new())]
    pub confirm_writes: bool,
    /// Have the person accept each call of the tools or operations with this name
    #[arg(long, env = "SLUICEGATE_CONFIRM", value_name = "NAME", value_delimiter = ',')]
    pub confirm: Vec<String>,
    /// Set this argument wherever there is one, to a constant or to one of the caller's claims
    #[arg(long, env = "SLUICEGATE_FIXED", value_name = "NAME=VALUE|NAME=claim:CLAIM")]
    #[serde(deserialize_with = "from_table")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub fixed: Vec<Fixed>,
    /// Send this header to an API or a URL, with a constant or one of the caller's claims
    #[arg(long, env = "SLUICEGATE_FIXED_HEADER", value_name = "NAME=VALUE|NAME=claim:CLAIM")]
    #[serde(deserialize_with = "from_table")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub fixed_header: Vec<Fixed>,
    /// Remove the fields with this name, such as email or user.email, from every result
    #[arg(long, env = "SLUICEGATE_HIDDEN_FIELDS", value_name = "FIELD", value_delimiter = ',')]
    pub hidden_fields: Vec<String>,
    /// A rule for some tools or operations, such as '{ tag = ["admin"], read = ["role:admin"] }'
    #[arg(long, value_name = "TABLE", value_parser = inline_table::<Rule>)]
    pub rules: Vec<Rule>,
    /// Stop each call at the last moment, with an error that holds its arguments.
    #[arg(skip)]
    #[serde(skip)]
    pub dry_run: bool,
}

/// A rule for the items that it chooses. In a pattern, `*` stands for anything, and case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    /// The tools, operations and prompts with one of these names, without the source's prefix
    pub name: Vec<String>,
    /// Those with one of these tags
    pub tag: Vec<String>,
    /// The resources with one of these URIs
    pub uri: Vec<String>,
    /// Who may use those that read
    pub read: Option<Vec<String>>,
    /// Who may use those that write
    pub write: Option<Vec<String>>,
    /// A CEL condition on `caller` and `arguments` that each call must meet
    pub when: Option<String>,
    /// Whether the person must accept each call
    pub confirm: Option<bool>,
    /// Arguments to set, each to a constant or to { claim = "NAME" }
    #[serde(deserialize_with = "from_table")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub fixed: Vec<Fixed>,
    /// Fields to remove from their results
    pub hidden_fields: Vec<String>,
}

impl RuleSettings {
    /// Whether it holds no rule.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds what a gateway says of all its sources. The source's own `read` and `write` win.
    ///
    /// # Errors
    ///
    /// If `all` holds a setting that names one source's tools or arguments.
    pub fn with_defaults(mut self, all: &Self) -> Result<Self> {
        let for_one = [
            ("confirm", !all.confirm.is_empty()),
            ("fixed", !all.fixed.is_empty()),
            ("fixed_header", !all.fixed_header.is_empty()),
            ("rules", !all.rules.is_empty()),
        ];
        if let Some((key, _)) = for_one.iter().find(|(_, is_set)| *is_set) {
            return Err(Error::new(format!(
                "{key} is for one source; in a .toml file, each source has its own"
            )));
        }
        // Where a source narrows who may read, the gateway's writers must not get round that.
        if self.read.is_none() {
            self.read.clone_from(&all.read);
            self.write = self.write.or(all.write.clone());
        } else if self.write.is_none() && all.write.is_some() {
            return Err(Error::new(
                "it sets read, and write is set for all sources; give it a write of its own too",
            ));
        }
        self.when = match (&all.when, self.when) {
            (Some(first), Some(second)) => Some(format!("({first}\n) && ({second}\n)")),
            (first, second) => second.or(first.clone()),
        };
        self.confirm_writes |= all.confirm_writes;
        self.hidden_fields.extend_from_slice(&all.hidden_fields);
        self.dry_run |= all.dry_run;
        Ok(self)
    }
}

/// Reads TOML.
impl FromStr for RuleSettings {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        toml::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::new(error.to_string()))
    }
}

/// Reads a flag's value that a file would hold as a table, such as `{ read = ["/srv"] }`.
///
/// # Errors
///
/// If it is not TOML, or does not fit `T`.
pub fn inline_table<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let value = toml::de::ValueDeserializer::parse(text.trim());
    value.and_then(T::deserialize).map_err(|error| error.message().to_owned())
}

fn from_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Fixed>, D::Error> {
    let table = BTreeMap::<String, FixedValue>::deserialize(deserializer)?;
    Ok(table.into_iter().map(|(name, value)| Fixed { name, value }).collect())
}
