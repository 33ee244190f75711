//! What tools, prompts, resources and raw methods have in common.

use super::arg::Arg;
use super::erased::Function;
use super::function::Handler;
use super::input_schema::InputSchema;
use super::rules::{ItemInfo, ItemRules};
use super::template::Template;
use crate::auth::Gate;
use crate::error::Result;
use crate::schema::AddValidator;
use serde_json::{Map, Value, json};
use sluicegate_wire::{Cache, Completion, Definition, Icon, ListKind};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// Something that a server offers: a [`Tool`](super::Tool), [`Prompt`](super::Prompt),
/// [`Resource`](super::Resource) or [`Method`]. `R` is its kind of result.
///
/// The attribute macros expand to these methods, so `#[tool(title = "Mail", blocking)]` is
/// `.title("Mail").blocking()`. Mistakes are reported when the server starts.
#[must_use = "an item does nothing until it is added to a server"]
pub struct Item<R> {
    pub(crate) spec: ItemSpec,
    result: PhantomData<fn() -> R>,
}

/// Whether a tool runs as a task.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TaskSupport {
    Never,
    Optional,
    Required,
}

/// An item as its author described it, not yet checked.
pub(crate) struct ItemSpec {
    /// The name, or a resource's URI.
    pub(crate) key: String,
    pub(crate) definition: Definition,
    pub(crate) gate: Gate,
    pub(super) function: Function,
    pub(super) completers: Vec<(String, Function)>,
    pub(super) timeout: Option<Duration>,
    pub(super) is_blocking: bool,
    pub(crate) writes: bool,
    pub(super) output_validator: Option<AddValidator>,
    pub(super) task: TaskSupport,
    pub(super) cache: Cache,
    pub(super) template: Option<Result<Template>>,
    /// For another server's item: its list, and its definition as that server wrote it.
    pub(crate) relayed: Option<(ListKind, Box<str>)>,
    pub(crate) source: Option<Arc<str>>,
    /// More than one is a mistake, which is reported when the item is compiled.
    pub(super) rules: Vec<Arc<dyn ItemRules>>,
}

impl ItemSpec {
    pub(super) fn new(key: String, function: Function) -> Self {
        Self {
            definition: Definition::from_iter([("name".into(), json!(key))]),
            key,
            gate: Gate::default(),
            function,
            completers: Vec::new(),
            timeout: None,
            is_blocking: false,
            writes: false,
            output_validator: None,
            task: TaskSupport::Never,
            cache: Cache::NONE,
            template: None,
            relayed: None,
            source: None,
            rules: Vec::new(),
        }
    }

    pub(crate) fn info(&self, kind: ListKind) -> ItemInfo {
        if let Some((kind, _)) = self.relayed {
            return ItemInfo::of(kind, &self.definition);
        }
        let mut info = ItemInfo::of(kind, &self.definition);
        info.arguments = self.function.argument_names();
        if info.is_resource {
            info.name.clone_from(&self.key);
        }
        info
    }

    pub(crate) fn add_rules(&mut self, rules: Arc<dyn ItemRules>) {
        if matches!(self.relayed, Some((ListKind::Tools, _))) && rules.reads_arguments() {
            let mut schema = self.definition.get("inputSchema").cloned().unwrap_or_default();
            // Some servers take `Owner` for `owner`, so only the names that they list may pass.
            let names = crate::schema::argument_names(&schema);
            if names.iter().any(|name| schema["properties"].get(name).is_none()) {
                // `additionalProperties` would not see the names in the schema's other parts.
                schema["propertyNames"] = serde_json::json!({ "enum": names });
            } else if !names.is_empty() {
                schema["additionalProperties"] = false.into();
            }
            self.function.schema = Some(InputSchema::given(schema));
        }
        self.rules.push(rules);
    }
}

impl<R> Item<R> {
    pub(super) fn named<M>(key: String, handler: impl Handler<R, M>) -> Self {
        Self { spec: ItemSpec::new(key, Function::new(handler)), result: PhantomData }
    }
}

/// # How it is listed
impl<R> Item<R> {
    /// Has the compiler name the cause if a function's output, or its future, does not fit. The macros
    /// call it, in a closure that never runs.
    #[doc(hidden)]
    pub fn check_output<M>(_output: impl super::function::HandlerOutput<R, M>) {}

    /// Replaces the name.
    pub fn name(self, name: &str) -> Self {
        self.member("name", name)
    }

    /// A name for people.
    pub fn title(self, title: &str) -> Self {
        self.member("title", title)
    }

    /// What it does, for the model. The macros take this from the doc comment.
    pub fn description(self, description: &str) -> Self {
        self.member("description", description)
    }

    /// Adds an icon.
    pub fn icon(mut self, icon: impl Into<Icon>) -> Self {
        if let Value::Array(icons) = self.spec.definition.entry("icons").or_insert(json!([])) {
            icons.push(json!(icon.into()));
        }
        self
    }

    /// Sets one key of the listed `_meta`.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.section("_meta")[key] = value.into();
        self
    }

    /// Adds a tag to `_meta.tags`, by which an operator's [rules](crate::Server::rules) can choose it.
    pub fn tag(mut self, tag: &str) -> Self {
        match &mut self.section("_meta")["tags"] {
            Value::Array(tags) => tags.push(tag.into()),
            tags => *tags = json!([tag]),
        }
        self
    }

    /// Sets any member of the listed definition, for what has no method here.
    pub fn member(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.spec.definition.insert(key.to_owned(), value.into());
        self
    }
}

/// # How it runs
impl<R> Item<R> {
    /// Names the function's arguments, in order. Extractors need no name.
    pub fn args<A: Into<Arg>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.spec.function.args = args.into_iter().map(Into::into).collect();
        self
    }

    /// Lists and enforces this schema instead of the one derived from the function.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.spec.function.schema = Some(InputSchema::given(schema));
        self
    }

    /// Runs the handler on a thread of its own, for work that computes or blocks for long.
    pub fn blocking(mut self) -> Self {
        self.spec.is_blocking = true;
        self
    }

    /// Replaces the server's [`call_time`](crate::Limits::call_time) for this item.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout = Some(timeout);
        self
    }
}

/// # Who may use it
impl<R> Item<R> {
    /// Admits only callers that have an identity.
    pub fn signed_in(mut self) -> Self {
        self.spec.gate.signed_in = true;
        self
    }

    /// Admits only callers that hold this scope. Repeat it to need several.
    pub fn scope(mut self, scope: &str) -> Self {
        self.spec.gate.scopes.push(scope.to_owned());
        self
    }

    /// Admits only callers that have this role.
    pub fn role(mut self, role: &str) -> Self {
        self.spec.gate.roles.push(role.to_owned());
        self
    }

    /// Admits only callers that have at least one of these roles.
    pub fn any_role(mut self, roles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.spec.gate.require_any_role(roles);
        self
    }

    /// Admits only callers that have this permission.
    pub fn permission(mut self, permission: &str) -> Self {
        self.spec.gate.permissions.push(permission.to_owned());
        self
    }
}

impl<R> Item<R> {
    pub(super) fn completed_by<M>(
        mut self,
        argument: &str,
        handler: impl Handler<Completion, M>,
    ) -> Self {
        self.spec.completers.push((argument.to_owned(), Function::new(handler)));
        self
    }

    /// A member of the definition that is itself an object.
    pub(super) fn section(&mut self, key: &str) -> &mut Value {
        let section = self.spec.definition.entry(key).or_insert(Value::Null);
        if !section.is_object() {
            *section = json!({});
        }
        section
    }
}

/// An item, or a function that an attribute macro has turned into one.
#[diagnostic::on_unimplemented(
    message = "this is not the kind of item that is being added",
    note = "mark the function with `#[tool]`, `#[prompt]` or `#[resource]`, or wrap it in `Tool::new` and the like",
    note = "for the methods under `#[tools]`, use `.merge(value.into_group())`"
)]
pub trait IntoItem<R, Marker> {
    /// The item.
    fn into_item(self) -> Item<R>;
}

// With two blanket impls to choose from, the compiler reports the message above rather than a
// wrong number of arguments.
#[diagnostic::do_not_recommend]
impl<R, T: Into<Item<R>>> IntoItem<R, Item<R>> for T {
    fn into_item(self) -> Item<R> {
        self.into()
    }
}

#[diagnostic::do_not_recommend]
impl<R, F: FnOnce() -> Item<R>> IntoItem<R, fn()> for F {
    fn into_item(self) -> Item<R> {
        self()
    }
}

/// A JSON-RPC method of your own. Its arguments are the request's `params`.
///
/// ```
/// # use sluicegate::{Method, prelude::*};
/// let count = Method::new("acme/count", |text: String| json!({ "words": text.split(' ').count() }));
/// let server = Server::new("acme").method(count.args(["text"]));
/// ```
pub type Method = Item<Map<String, Value>>;

impl Method {
    /// Serves the method `name`.
    pub fn new<M>(name: impl Into<String>, handler: impl Handler<Map<String, Value>, M>) -> Self {
        Self::named(name.into(), handler)
    }
}
