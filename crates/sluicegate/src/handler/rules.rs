//! Where an operator's rules meet lists and calls. The crate `sluicegate-rules` implements these
//! traits from settings.
//!
//! A call takes these steps, in order: [`admit`](ItemRules::admit), [`fix`](ItemRules::fix), the
//! check against the schema, [`check`](ItemRules::check), any middleware,
//! [`approve`](ItemRules::approve), the handler, and [`conceal`](ItemRules::conceal).

use super::context::Context;
use super::record::CallRecord;
use crate::auth::{Identity, ScopeHierarchy};
use crate::error::Result;
use crate::schema::argument_names;
use async_trait::async_trait;
use serde_json::Value;
use sluicegate_wire::json::Node;
use sluicegate_wire::{Definition, ListKind, Output, RawJson, RpcError};
use std::sync::Arc;

pub use crate::schema::root_parts;

/// The rules for a set of items. Give them to [`Server::rules`](crate::Server::rules) or
/// [`Group::rules`](crate::Group::rules).
pub trait Rules: Send + Sync + 'static {
    /// What holds for one item. It is asked once, when the item is added.
    fn for_item(&self, item: &ItemInfo) -> Arc<dyn ItemRules>;

    /// Checks the rules against all the items that they are for.
    ///
    /// # Errors
    ///
    /// If a rule matches none of them.
    fn verify(&self, items: &[ItemInfo]) -> Result;
}

/// What rules can choose an item by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemInfo {
    /// Its name with no prefix, or a resource's URI or template.
    pub name: String,
    /// Whether it is a resource or a template.
    pub is_resource: bool,
    /// See [`Item::tag`](crate::Item::tag).
    pub tags: Vec<String>,
    /// Whether it is a tool that is not declared read-only.
    pub may_write: bool,
    /// The names of its arguments.
    pub arguments: Vec<String>,
}

impl ItemInfo {
    /// Reads a definition as a server lists it.
    pub fn of(kind: ListKind, definition: &Definition) -> Self {
        let member = |name: &str| definition.get(name).unwrap_or(&Value::Null);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let name = match kind {
            ListKind::Tools | ListKind::Prompts => member("name"),
            ListKind::Resources => member("uri"),
            ListKind::Templates => member("uriTemplate"),
        };
        let meta = member("_meta");
        let tags = [&meta["tags"], &meta["fastmcp"]["tags"], &meta["_fastmcp"]["tags"]];
        let of_prompt = member("arguments").as_array().into_iter().flatten();
        Self {
            name: text(name).unwrap_or_default(),
            is_resource: matches!(kind, ListKind::Resources | ListKind::Templates),
            tags: tags.into_iter().filter_map(Value::as_array).flatten().filter_map(text).collect(),
            may_write: kind == ListKind::Tools && member("annotations")["readOnlyHint"] != true,
            arguments: argument_names(member("inputSchema"))
                .into_iter()
                .chain(of_prompt.filter_map(|argument| text(&argument["name"])))
                .collect(),
        }
    }
}

/// The rules for one item.
#[async_trait]
pub trait ItemRules: Send + Sync + 'static {
    /// Lets the caller use the item, or refuses.
    fn admit(&self, caller: Requester<'_>) -> Result<(), RpcError>;

    /// Whether the item is in the caller's lists.
    fn shows(&self, caller: Requester<'_>) -> bool {
        self.admit(caller.unrecorded()).is_ok()
    }

    /// Whether a tool that writes exists even if the server is not writable.
    fn allows_writing(&self) -> bool {
        false
    }

    /// Whether [`fix`](Self::fix) or [`check`](Self::check) does anything. Another server's tool is
    /// then held to its schema, so that it cannot read the arguments in another way.
    fn reads_arguments(&self) -> bool {
        false
    }

    /// Whether a call may ask the person, and so goes through [`approve`](Self::approve).
    fn needs_approval(&self) -> bool {
        false
    }

    /// The definition as callers see it, if that differs.
    fn listed(&self, _definition: &RawJson) -> Option<RawJson> {
        None
    }

    /// The arguments with the operator's own among them, as JSON, if they differ.
    fn fix(&self, _caller: Requester<'_>, _arguments: Node<'_>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Judges the arguments as the handler will get them, with their defaults.
    fn check(&self, _caller: Requester<'_>, _arguments: &str) -> Result {
        Ok(())
    }

    /// Succeeds once the person has accepted this run of the item `name`.
    async fn approve(&self, _context: &Context, _name: &str, _arguments: &str) -> Result {
        Ok(())
    }

    /// Removes from a result what must not leave.
    fn conceal(&self, output: Output) -> Output {
        output
    }

    /// Like [`conceal`](Self::conceal), for the text of an error. `None` leaves it as it is.
    fn conceal_text(&self, _text: &str) -> Option<String> {
        None
    }
}

/// A page on which a signed-in person approves a call, for clients that cannot ask them. Give one
/// to [`Server::approval_page`](crate::Server::approval_page).
#[async_trait]
pub trait ApprovalPage: Send + Sync + 'static {
    /// Says, without waiting, what this caller has answered to exactly this text. An answer is
    /// given out once.
    async fn ask(&self, context: &Context, text: &str) -> Result<PageAnswer>;
}

/// What an [`ApprovalPage`] knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PageAnswer {
    /// The person accepted.
    Approved,
    /// The person said no.
    Declined,
    /// The page at this URL waits for them.
    Pending(String),
}

impl Context {
    /// The server's page for approvals, if it has one.
    pub fn approval_page(&self) -> Option<&dyn ApprovalPage> {
        Some(&**self.0.shared.get::<Arc<dyn ApprovalPage>>()?)
    }
}

/// Who is asking, and where the decision about them is recorded.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    identity: Option<&'a Identity>,
    scopes: &'a ScopeHierarchy,
    record: Option<&'a CallRecord>,
}

impl<'a> Requester<'a> {
    pub(crate) fn new(
        identity: Option<&'a Identity>,
        scopes: &'a ScopeHierarchy,
        record: Option<&'a CallRecord>,
    ) -> Self {
        Self { identity, scopes, record }
    }

    /// The caller of a running call.
    pub fn of(context: &'a Context) -> Self {
        let scopes = context.0.shared.get().expect("every server is built with its scopes");
        Self::new(context.identity(), scopes, context.0.record.as_ref())
    }

    /// The same caller, for a decision that is not about the call itself, such as what to list.
    #[must_use]
    pub fn unrecorded(self) -> Self {
        Self { record: None, ..self }
    }

    /// The verified caller, if there is one.
    pub fn identity(self) -> Option<&'a Identity> {
        self.identity
    }

    /// Whether the caller holds this scope, or one that includes it.
    pub fn has_scope(self, scope: &str) -> bool {
        self.identity.is_some_and(|identity| self.scopes.grants(identity.scopes(), scope))
    }

    /// Gives the audit log a reason for letting the call through.
    pub fn record_allowed(self, reason: &str) {
        if let Some(record) = self.record {
            record.decide(true, reason);
        }
    }

    /// Gives the audit log the reason for refusing the call.
    pub fn record_refused(self, reason: &str) {
        if let Some(record) = self.record {
            record.decide(false, reason);
        }
    }

    /// Names the call's [source](CallRecord::source), where its item does not.
    pub fn record_source(self, source: &str) {
        if let Some(record) = self.record {
            record.set_source(source.into());
        }
    }

    /// See [`CallRecord::approval`].
    pub fn record_approval(self, approval: &'static str) {
        if let Some(record) = self.record {
            record.set_approval(approval);
        }
    }
}
