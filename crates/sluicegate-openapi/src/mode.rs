//! The choice between a tool for each operation and a search.

/// How operations are offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// One tool for each
    Each,
    /// `find_operations`, `describe_operation`, `read` and `write`
    Search,
}
