//! A set of items that are added to a server together.

use crate::auth::Gate;
use crate::handler::{Draft, IntoItem};
use crate::wire::{PromptResult, ResourceResult, ToolResult};
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Tool,
    Prompt,
    Resource,
    Method,
}

/// Tools, prompts, resources and methods that belong together, such as those of one module.
///
/// ```
/// # use sluicegate::prelude::*;
/// let billing = Group::new().tool(Tool::new("balance", || "12.50")).prefix("billing").scope("billing");
/// let server = Server::new("shop").merge(billing); // lists billing_balance
/// ```
#[derive(Default)]
#[must_use]
pub struct Group {
    drafts: Vec<(Kind, Draft)>,
    gate: Gate,
    prefix: Option<String>,
}

impl Group {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    pub fn tool<M>(self, tool: impl IntoItem<ToolResult, M>) -> Self {
        self.with(Kind::Tool, tool.into_item().draft)
    }

    /// Adds a prompt.
    pub fn prompt<M>(self, prompt: impl IntoItem<PromptResult, M>) -> Self {
        self.with(Kind::Prompt, prompt.into_item().draft)
    }

    /// Adds a resource or a resource template.
    pub fn resource<M>(self, resource: impl IntoItem<ResourceResult, M>) -> Self {
        self.with(Kind::Resource, resource.into_item().draft)
    }

    /// Adds a raw JSON-RPC method.
    pub fn method<M>(self, method: impl IntoItem<Map<String, Value>, M>) -> Self {
        self.with(Kind::Method, method.into_item().draft)
    }

    /// Adds everything in another group.
    pub fn merge(mut self, other: Self) -> Self {
        self.drafts.extend(other.into_drafts());
        self
    }

    /// Lists each name in the group as `{prefix}_{name}`. URIs and methods stay as they are.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = Some(prefix.to_owned());
        self
    }

    /// Everything in the group also needs this scope.
    pub fn scope(mut self, scope: &str) -> Self {
        self.gate.scopes.push(scope.to_owned());
        self
    }

    /// Everything in the group also needs this role.
    pub fn role(mut self, role: &str) -> Self {
        self.gate.roles.push(role.to_owned());
        self
    }

    /// Everything in the group also needs this permission.
    pub fn permission(mut self, permission: &str) -> Self {
        self.gate.permissions.push(permission.to_owned());
        self
    }

    fn with(mut self, kind: Kind, draft: Draft) -> Self {
        self.drafts.push((kind, draft));
        self
    }

    pub(super) fn into_drafts(self) -> impl Iterator<Item = (Kind, Draft)> {
        self.drafts.into_iter().map(move |(kind, mut draft)| {
            draft.gate.merge(&self.gate);
            if let (Some(prefix), Some(Value::String(name))) =
                (&self.prefix, draft.definition.get_mut("name"))
            {
                *name = format!("{prefix}_{name}");
            }
            (kind, draft)
        })
    }
}
