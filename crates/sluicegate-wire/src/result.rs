//! What handlers produce.

use crate::content::{Content, ResourceContents, Role};
use crate::json;
use crate::relayed::Relayed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

/// The result of any handler, as middleware sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Output {
    /// From a tool.
    Tool(ToolResult),
    /// From a prompt.
    Prompt(PromptResult),
    /// From a resource.
    Resource(ResourceResult),
    /// From a completion handler.
    Completion(Completion),
    /// From a raw method: the JSON-RPC `result`.
    Method(Map<String, Value>),
    /// From another server.
    Relayed(Relayed),
}

/// A tool's result in full. Most tools return something simpler that converts to it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// What the model reads.
    pub content: Vec<Content>,
    /// The result as JSON, for programs. It is not sent with an error.
    pub structured_content: Option<Box<RawValue>>,
    /// Whether the tool failed in a way that the model should see.
    pub is_error: bool,
    /// The result's `_meta`.
    #[serde(rename = "_meta")]
    pub meta: Map<String, Value>,
}

impl ToolResult {
    /// A success made of these blocks.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self { content: content.into_iter().collect(), ..Self::default() }
    }

    /// A failure that the model can read and act on.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new([Content::text(message)]) }
    }

    /// A structured success, repeated as text for clients that show only text.
    ///
    /// # Errors
    ///
    /// If the value holds NaN or an infinity, or fails to serialise.
    pub fn structured(value: &impl Serialize) -> serde_json::Result<Self> {
        let json = json::to_raw(value)?;
        let text = Content::text(json.get());
        Ok(Self { structured_content: Some(json), ..Self::new([text]) })
    }

    /// The structured content, decoded. If there is none, that is read as null.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.structured_content.as_deref().unwrap_or(RawValue::NULL).get())
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }
}

/// A prompt, filled in.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct PromptResult {
    /// What this filling is for.
    pub description: Option<String>,
    /// The conversation.
    pub messages: Vec<PromptMessage>,
}

/// One turn of a prompt, or of a conversation to sample from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptMessage {
    /// Who speaks.
    pub role: Role,
    /// What they say.
    pub content: Content,
}

impl PromptMessage {
    /// A turn of the person.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: Role::User, content: content.into() }
    }

    /// A turn of the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, content: content.into() }
    }
}

/// What reading a resource gave. No contents means that it was not found.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ResourceResult {
    /// Usually one item; a folder may give several.
    pub contents: Vec<ResourceContents>,
}

/// Suggestions for an argument, best first. The first 100 are sent.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Completion {
    /// The suggestions.
    pub values: Vec<String>,
}

macro_rules! outputs {
    ($($variant:ident($Result:ty))*) => {$(
        impl From<$Result> for Output {
            fn from(result: $Result) -> Self {
                Self::$variant(result)
            }
        }
    )*};
}

outputs! {
    Tool(ToolResult) Prompt(PromptResult) Resource(ResourceResult) Completion(Completion)
    Method(Map<String, Value>) Relayed(Relayed)
}
