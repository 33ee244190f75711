//! What a gateway says about its sources.

use serde::{Deserialize, Serialize};

/// The result of the method [`Status::METHOD`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// In the order of their names.
    pub sources: Vec<SourceStatus>,
    /// The ids of this gateway and of those behind it, by which a loop is noticed.
    pub gateways: Vec<String>,
}

impl Status {
    /// The JSON-RPC method that gives it.
    pub const METHOD: &str = "sluicegate/status";
}

/// One source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its name in the file.
    pub name: String,
    /// Whether it works.
    pub state: State,
    /// The revision that an MCP server speaks.
    pub revision: Option<String>,
    /// How many of its tools are offered. For an API, these are its operations.
    pub tools: usize,
    /// How many more `--writable` would offer.
    pub hidden: usize,
    /// How many callers have a process or a session of their own.
    pub callers: usize,
    /// How often it has failed.
    pub failures: u64,
    /// The id of its shared process.
    pub process_id: Option<u32>,
    /// Why it last failed, even if it works now.
    pub last_error: Option<String>,
}

/// Whether a source works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Calls wait for it.
    #[default]
    Starting,
    /// It answers.
    Ready,
    /// It is tried again now and then.
    Down,
    /// It starts only for a caller.
    OnDemand,
}

impl State {
    /// Its name, for people.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Down => "down",
            Self::OnDemand => "on demand",
        }
    }
}

impl SourceStatus {
    /// A sentence on what it offers.
    pub fn summary(&self) -> String {
        let offered = format!("{} tool{}", self.tools, if self.tools == 1 { "" } else { "s" });
        match self.hidden {
            0 => offered,
            hidden => format!("{offered}, and {hidden} that may write hidden until --writable"),
        }
    }
}
