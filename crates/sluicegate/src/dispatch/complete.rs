//! Suggests values for an argument of a prompt, or a variable of a resource template.

use super::admission::admit_caller;
use super::invoke::{Job, invoke};
use super::request::RequestContext;
use crate::call::Started;
use crate::catalog::{Catalog, Target};
use crate::handler::Entry;
use serde::Deserialize;
use serde_json::{Value, json};
use sluicegate_wire::json::Tape;
use sluicegate_wire::{Completion, ListKind, Output, Payload, RpcError};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The params of `completion/complete`.
#[derive(Deserialize)]
pub(super) struct CompletionRequest {
    r#ref: Reference,
    argument: Argument,
    context: Option<FilledIn>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct FilledIn {
    arguments: Option<BTreeMap<String, String>>,
}

impl CompletionRequest {
    pub(super) fn subject(&self) -> &str {
        let (Reference::Prompt { name: subject } | Reference::Resource { uri: subject }) =
            &self.r#ref;
        subject
    }

    pub(super) fn find_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Entry>> {
        let lists: &[_] = match self.r#ref {
            Reference::Prompt { .. } => &[ListKind::Prompts],
            Reference::Resource { .. } => &[ListKind::Templates, ListKind::Resources],
        };
        lists.iter().find_map(|&kind| catalog.list(kind).get(self.subject()))
    }

    pub(super) fn unknown(&self) -> RpcError {
        let noun =
            if matches!(self.r#ref, Reference::Prompt { .. }) { "prompt" } else { "resource" };
        RpcError::invalid_params(format!("Unknown {noun}: {:.100}", self.subject()))
    }
}

/// Runs the item's own handler for the argument, or else offers the values of its enum.
pub(super) fn complete(
    context: &RequestContext<'_>,
    entry: &Arc<Entry>,
    asked: &CompletionRequest,
) -> Result<Started, RpcError> {
    // Suggestions depend on the other arguments, which no rule sees here.
    if entry.rules.as_ref().is_some_and(|rules| rules.reads_arguments()) {
        admit_caller(context, entry)?;
        return Ok(Payload::Output(Output::Completion(Completion::default())).into());
    }
    if entry.relayed.is_some() {
        let params = context.request.params;
        return invoke(context, Job::new(Target::Completion, entry, &entry.key, params));
    }
    let Argument { name, value } = &asked.argument;
    if let Some((_, handler)) = entry.completers.iter().find(|(argument, _)| argument == name) {
        let others =
            asked.context.as_ref().and_then(|filled| filled.arguments.clone()).unwrap_or_default();
        let partial = json!({ "value": value, "arguments": others });
        let mut tape = Tape::new();
        let job = Job::new(Target::Completion, entry, &entry.key, tape.hold(&partial));
        return invoke(context, Job { handler, ..job });
    }
    admit_caller(context, entry)?;
    let typed = value.to_lowercase();
    let choices =
        entry.handler.schema().tree()["properties"][name]["enum"].as_array().into_iter().flatten();
    let values = choices
        .filter_map(Value::as_str)
        .filter(|choice| choice.to_lowercase().starts_with(&typed));
    Ok(Payload::Output(Output::Completion(Completion { values: values.map(Into::into).collect() }))
        .into())
}
