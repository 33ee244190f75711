//! A set of items that are added to a server together.

use crate::auth::Gate;
use crate::handler::rules::{ItemInfo, ItemRules, Rules};
use crate::handler::{IntoItem, ItemSpec};
use serde_json::{Map, Value};
use sluicegate_wire::{ListKind, PromptResult, ResourceResult, ToolResult};
use std::sync::Arc;
#[cfg(feature = "questions")]
use {crate::handler::Relay, serde_json::value::RawValue};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ItemKind {
    Tool,
    Prompt,
    Resource,
    Method,
    /// Serves the URIs that no resource does.
    #[cfg_attr(not(feature = "questions"), expect(dead_code, reason = "only a relay is one"))]
    Unlisted,
}

impl ItemKind {
    /// To rules, a raw method is like a prompt: it has a name, and it only reads.
    pub(super) fn list(self) -> ListKind {
        match self {
            Self::Tool => ListKind::Tools,
            Self::Prompt | Self::Method => ListKind::Prompts,
            Self::Resource | Self::Unlisted => ListKind::Resources,
        }
    }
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
    /// Each is boxed, so that the allocator can reuse its memory for the next entry.
    specs: Vec<(ItemKind, Box<ItemSpec>)>,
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
        self.with(ItemKind::Tool, tool.into_item().spec)
    }

    /// Adds a prompt.
    pub fn prompt<M>(self, prompt: impl IntoItem<PromptResult, M>) -> Self {
        self.with(ItemKind::Prompt, prompt.into_item().spec)
    }

    /// Adds a resource or a resource template.
    pub fn resource<M>(self, resource: impl IntoItem<ResourceResult, M>) -> Self {
        self.with(ItemKind::Resource, resource.into_item().spec)
    }

    /// Adds a raw JSON-RPC method.
    pub fn method<M>(self, method: impl IntoItem<Map<String, Value>, M>) -> Self {
        self.with(ItemKind::Method, method.into_item().spec)
    }

    /// Adds an item that another server owns. Its definition is listed as it is, with no prefix. A
    /// tool counts as writing unless its `readOnlyHint` is true.
    ///
    /// A template is only listed and completed. Read its URIs with [`unlisted`](Self::unlisted).
    #[cfg(feature = "questions")]
    pub fn relayed(self, list: ListKind, definition: &RawValue, relay: Arc<dyn Relay>) -> Self {
        let kind = match list {
            ListKind::Tools => ItemKind::Tool,
            ListKind::Prompts => ItemKind::Prompt,
            ListKind::Resources | ListKind::Templates => ItemKind::Resource,
        };
        self.with(kind, ItemSpec::relayed(list, definition, relay))
    }

    /// Has `relay` read every URI that nothing else in the catalog serves.
    #[cfg(feature = "questions")]
    pub fn unlisted(self, relay: Arc<dyn Relay>) -> Self {
        let definition = RawValue::from_string(r#"{"name":"unlisted","uri":"*"}"#.into());
        let definition = definition.expect("it is valid JSON");
        self.with(ItemKind::Unlisted, ItemSpec::relayed(ListKind::Resources, &definition, relay))
    }

    /// Adds everything in another group.
    pub fn merge(mut self, other: Self) -> Self {
        self.specs.extend(other.into_specs());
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

    /// Everything in the group also needs at least one of these roles.
    pub fn any_role(mut self, roles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.gate.require_any_role(roles);
        self
    }

    /// Everything in the group also needs this permission.
    pub fn permission(mut self, permission: &str) -> Self {
        self.gate.permissions.push(permission.to_owned());
        self
    }

    /// Puts what the group now holds under an operator's rules, which know each item by its name
    /// without this group's prefix.
    ///
    /// # Errors
    ///
    /// If a rule matches none of the items.
    pub fn rules(mut self, rules: &dyn Rules) -> crate::Result<Self> {
        let items = self.items();
        rules.verify(&items)?;
        for ((_, spec), item) in self.specs.iter_mut().zip(&items) {
            spec.add_rules(rules.for_item(item));
        }
        Ok(self)
    }

    /// Like [`rules`](Self::rules), with the same rules for each item.
    pub fn under(mut self, rules: Arc<dyn ItemRules>) -> Self {
        for (_, spec) in &mut self.specs {
            spec.add_rules(rules.clone());
        }
        self
    }

    /// Names the system behind what the group now holds, for the audit log.
    pub fn source(mut self, name: &str) -> Self {
        let name = Arc::<str>::from(name);
        for (_, spec) in &mut self.specs {
            spec.source = Some(name.clone());
        }
        self
    }

    pub(crate) fn items(&self) -> Vec<ItemInfo> {
        self.specs.iter().map(|(kind, spec)| spec.info(kind.list())).collect()
    }

    /// The names of the tools that it holds.
    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.specs.iter().filter(|(kind, _)| *kind == ItemKind::Tool).map(|(_, spec)| &*spec.key)
    }

    fn with(mut self, kind: ItemKind, spec: ItemSpec) -> Self {
        self.specs.push((kind, spec.into()));
        self
    }

    pub(super) fn into_specs(self) -> impl Iterator<Item = (ItemKind, Box<ItemSpec>)> {
        self.specs.into_iter().map(move |(kind, mut spec)| {
            spec.gate.merge(&self.gate);
            if let (Some(prefix), Some(Value::String(name))) =
                (&self.prefix, spec.definition.get_mut("name"))
            {
                *name = format!("{prefix}_{name}");
            }
            (kind, spec)
        })
    }
}
