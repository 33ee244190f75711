//! What the server and its workers say to each other, one line of JSON at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The form in which text is extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum Format {
    /// reading order (PDF default)
    Text,
    /// a web page's main content (its default)
    Markdown,
    /// the whole web page
    Full,
    /// keeps PDF table rows
    Layout,
    /// PDF blocks with page and box
    Json,
    /// HTML source
    Raw,
}

impl std::str::FromStr for Format {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

/// Which part of a document to extract, and how.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Query {
    /// Pages of a PDF, such as `1-5,7`. All by default.
    pub pages: Option<String>,
    /// The default suits the kind of document.
    pub format: Option<Format>,
    /// Opens a locked PDF.
    pub password: Option<String>,
    /// From an earlier [`Extract`]. It holds the pages and the format.
    pub cursor: Option<String>,
}

/// One budget's worth of a document.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extract {
    /// Which part this is, of how much.
    pub position: String,
    /// What could not be read, and what to do about it.
    pub notes: Vec<String>,
    /// The document's own words.
    pub text: String,
    /// Where to go on from, if any text remains.
    pub cursor: Option<String>,
    /// Whether the document is a web page.
    pub(crate) is_html: bool,
}

/// A document as the worker knows it. Its bytes follow only if the worker asks for them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    /// Changes whenever the bytes may have.
    pub(crate) version: String,
    pub(crate) length: u64,
    /// The file's name, or the URL's last segment.
    pub(crate) name: String,
    pub(crate) url: Option<String>,
    pub(crate) content_type: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) document: Label,
    pub(crate) query: Query,
    /// How many characters the outcome may take.
    pub(crate) room: usize,
    pub(crate) action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Action {
    Extract,
    /// Each regular expression is searched for separately.
    Search(Vec<String>),
    Info,
    Render(u32),
}

/// What one expression matched: the first hits that fit, and how many there are in all.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Hits {
    pub(crate) shown: Vec<String>,
    pub(crate) total: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Searched {
    pub(crate) hits: Vec<Hits>,
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    SendDocument,
    /// Work on this page, of so many, is beginning.
    At(u32, u32),
    /// It holds far more memory than its documents need, so it should get no further job.
    Bloated,
    Done(Result<serde_json::Value, String>),
}
