//! A request for the client's model to write something, and its reply.

use serde::Deserialize;
use serde_json::{Value, json};
use sluicegate_wire::{PromptMessage, Role};

/// What to ask the client's model. A `&str` or `String` converts to one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampling(pub(super) Value);

impl Sampling {
    /// A conversation to continue, with room for 1,024 tokens.
    pub fn new(messages: impl IntoIterator<Item = PromptMessage>) -> Self {
        Self(json!({ "messages": Vec::from_iter(messages), "maxTokens": 1024 }))
    }

    /// The most tokens to generate.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.param("maxTokens", tokens)
    }

    /// The system prompt to suggest.
    pub fn system(self, prompt: &str) -> Self {
        self.param("systemPrompt", prompt)
    }

    /// Any other parameter of `sampling/createMessage`, such as `temperature` or `tools`.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }
}

impl From<String> for Sampling {
    fn from(prompt: String) -> Self {
        Self::new([PromptMessage::user(prompt)])
    }
}

impl From<&str> for Sampling {
    fn from(prompt: &str) -> Self {
        prompt.to_owned().into()
    }
}

/// What the client's model wrote.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sampled {
    /// Who spoke.
    pub role: Role,
    /// One content block, or an array of them, which may hold tool uses.
    pub content: Value,
    /// Which model it was.
    pub model: String,
    /// Why it stopped.
    pub stop_reason: Option<String>,
}

impl Sampled {
    /// The text of the reply.
    pub fn text(&self) -> String {
        let blocks =
            self.content.as_array().map_or(std::slice::from_ref(&self.content), Vec::as_slice);
        blocks.iter().filter_map(|block| block["text"].as_str()).collect()
    }
}
