//! What the server and its workers say to each other, one line of JSON at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Marks a process as a worker, and holds its memory limit in bytes.
pub(crate) const MEMORY_VARIABLE: &str = "SLUICEGATE_DOCS_WORKER";
/// How many documents a worker keeps open.
pub(crate) const DOCUMENTS_KEPT: usize = 4;

// The two failures that the server acts on.
pub(crate) const NOT_A_DOCUMENT: &str = "That is not a document: it holds binary data, and is not a PDF, Office, OpenDocument or EPUB file.";
pub(crate) const STALE_CURSOR: &str = "The document has changed since that cursor was given, or it is for another. Start again without it.";

/// The form in which text is extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum Format {
    /// reading order (PDF default)
    Text,
    /// with headings and tables; a web page's main content (default otherwise)
    Markdown,
    /// the whole web page
    Full,
    /// PDF text placed as on the page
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
    /// Pages, sheets, slides or chapters, such as `1-5,7`. All by default.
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
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Metadata {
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
    pub(crate) document: Metadata,
    pub(crate) query: Query,
    /// How many characters the outcome may take.
    pub(crate) budget: usize,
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

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SearchResult {
    /// One for each expression.
    pub(crate) hits: Vec<Hits>,
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rendering {
    pub(crate) caption: String,
    pub(crate) png_base64: String,
}

/// What a worker says while it does a job.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    SendDocument,
    /// Work on this page is beginning.
    Progress {
        page: u32,
        total: u32,
    },
    /// The worker holds much memory, which only its exit would give back.
    Bloated,
    Done(Result<serde_json::Value, String>),
}
