//! The revisions of the protocol, and what each can do.

use crate::error::{ErrorClass, RpcError, codes};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::fmt;

/// A revision of the Model Context Protocol. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[non_exhaustive]
pub enum Revision {
    /// The first public revision.
    V2024_11_05,
    /// Adds Streamable HTTP, audio and batches.
    V2025_03_26,
    /// Adds elicitation and structured output, and drops batches.
    V2025_06_18,
    /// The last revision with `initialize` and sessions.
    V2025_11_25,
    /// The first stateless revision: each request describes its own client.
    V2026_07_28,
}

impl Revision {
    /// Every revision served, newest first.
    pub const ALL: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    /// The newest revision.
    pub const LATEST: Self = Self::ALL[0];

    /// What the specification says to assume of a client that names no revision.
    pub const UNSTATED: Self = Self::V2025_03_26;

    /// The date that names the revision on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether requests stand alone, with no handshake and no session.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07_28
    }

    /// Whether a message may be an array of several.
    pub fn has_batches(self) -> bool {
        self <= Self::V2025_03_26
    }

    /// Whether a form may have a field in which several choices are made.
    pub fn has_lists_in_forms(self) -> bool {
        self >= Self::V2025_11_25
    }

    /// Whether clients expect an SSE event with an id and no data. Older ones parse it as JSON.
    pub fn primes_streams(self) -> bool {
        self == Self::V2025_11_25
    }

    /// The answer to `initialize`: what was asked for, or else the newest that has a handshake.
    pub fn negotiate(requested: &str) -> Self {
        requested.parse().unwrap_or(Self::V2025_11_25).min(Self::V2025_11_25)
    }
}

impl std::str::FromStr for Revision {
    type Err = RpcError;

    fn from_str(name: &str) -> Result<Self, RpcError> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == name).ok_or_else(|| {
            RpcError::new(codes::UNSUPPORTED_REVISION, "Unsupported protocol version")
                .with_data(json!({ "supported": Self::ALL, "requested": name }))
                .with_class(ErrorClass::Malformed)
        })
    }
}

impl TryFrom<String> for Revision {
    type Error = RpcError;

    fn try_from(name: String) -> Result<Self, RpcError> {
        name.parse()
    }
}

impl From<Revision> for &str {
    fn from(revision: Revision) -> Self {
        revision.as_str()
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
