//! Prompts: templates that a person picks.

use super::entry::Entry;
use super::function::Handler;
use super::item::{Item, ItemSpec};
use crate::error::Result;
use http::Extensions;
use serde_json::{Value, json};
use sluicegate_wire::{Completion, PromptResult};

/// A prompt. Most are made with [`#[prompt]`](crate::prompt).
///
/// Clients send its arguments as strings, which are converted to the parameters' types.
///
/// ```
/// # use sluicegate::prelude::*;
/// let review = Prompt::new("review", |language: String| format!("Review my {language} code."))
///     .args(["language"])
///     .complete("language", || vec!["go", "rust"]);
/// ```
pub type Prompt = Item<PromptResult>;

impl Prompt {
    /// A prompt served by a sync or async function.
    pub fn new<M>(name: impl Into<String>, handler: impl Handler<PromptResult, M>) -> Self {
        Self::named(name.into(), handler)
    }

    /// Suggests values for an argument. The handler may take [`Partial`](super::Partial) and
    /// extractors. An enum argument is completed without one.
    pub fn complete<M>(self, argument: &str, handler: impl Handler<Completion, M>) -> Self {
        self.completed_by(argument, handler)
    }
}

pub(crate) fn compile_prompt(spec: ItemSpec, shared: &Extensions) -> Result<Entry> {
    let mut entry = Entry::compile_named(spec, shared, false)?;
    let schema = entry.handler.schema().tree();
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let mut properties: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    // Some clients fill arguments by position, so the required ones come first, as declared.
    properties.sort_by_key(|(name, _)| {
        required.iter().position(|other| other == name).unwrap_or(usize::MAX)
    });
    let mut arguments = Vec::new();
    for (name, property) in properties {
        let mut argument = json!({ "name": name, "required": required.contains(&&**name) });
        if let Some(description) = property.get("description") {
            argument["description"] = description.clone();
        }
        arguments.push(argument);
    }
    entry.definition.entry("arguments").or_insert(arguments.into());
    Ok(entry)
}
