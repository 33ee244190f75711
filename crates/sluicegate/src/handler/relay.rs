//! Items that another server defines and runs.

use super::context::{Context, RelayedParts};
use super::entry::Entry;
use super::erased::Function;
use super::extract::Setup;
use super::function::HandlerFuture;
use super::item::{ItemSpec, TaskSupport};
use super::param::Input;
use crate::call::{Effect, Event};
use crate::error::{Error, Explain, Result};
use async_trait::async_trait;
use http::Extensions;
use serde_json::Value;
use serde_json::value::RawValue;
use sluicegate_wire::headers::MirroredArgument;
use sluicegate_wire::json::ObjectWriter;
use sluicegate_wire::{
    Definition, Level, ListKind, Output, RawJson, RawObject, Relayed, is_object_schema,
};
use std::sync::Arc;

/// Passes requests for an item on to the server that owns it. Add its items with
/// [`Group::relayed`](crate::Group::relayed).
///
/// Gates, middleware, limits and the audit apply as they do to any item. Arguments are neither
/// checked nor repaired, since only their own server knows what they mean.
#[async_trait]
pub trait Relay: Send + Sync + 'static {
    /// Gets the other server's result.
    async fn forward(&self, request: RelayRequest) -> Result<Relayed>;
}

/// A request for a relayed item.
#[derive(Clone)]
#[non_exhaustive]
pub struct RelayRequest {
    /// `tools/call`, `prompts/get`, `resources/read` or `completion/complete`.
    pub method: &'static str,
    /// The arguments as they were sent. For a completion, these are the whole params.
    pub arguments: RawJson,
    /// The request's `_meta`, as it was sent.
    pub meta: Option<RawJson>,
    /// Whether the resource is being read because the caller subscribes to it.
    pub is_subscribing: bool,
    /// The call.
    pub context: Context,
}

impl RelayRequest {
    /// The least severe log message that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<Level> {
        self.context.0.client.log_level
    }

    /// The capabilities that the client declared, as it wrote them.
    pub fn client_capabilities(&self) -> RawObject {
        let declared = RawJson::new(self.context.0.client.capabilities.to_string());
        declared.ok().and_then(|declared| declared.object()).unwrap_or_default()
    }

    /// Passes on the params of a log message, if the client wants its level.
    pub fn log(&self, level: Level, params: &RawValue) {
        if self.log_level().is_some_and(|least| level >= least) {
            let mut message = Vec::new();
            ObjectWriter::write(&mut message, |members| {
                members.splice(r#""jsonrpc":"2.0","method":"notifications/message""#);
                members.raw("params", params.get());
            });
            self.context.0.outbox.push(Event::Log(message));
        }
    }

    /// Gives the audit log the HTTP status with which the other server answered.
    pub fn record_status(&self, status: u16) {
        if let Some(record) = &self.context.0.record {
            record.set_upstream(&http::Method::POST, status.try_into().ok());
        }
    }

    /// Says that a write may have happened, although the call is about to fail.
    pub fn record_uncertain_effect(&self) {
        self.context.0.writes.record(Effect::Unknown);
    }
}

impl ItemSpec {
    /// A mistake in the definition is reported when the item is compiled.
    pub(crate) fn relayed(kind: ListKind, json: &RawValue, relay: Arc<dyn Relay>) -> Self {
        let definition: Definition = serde_json::from_str(json.get()).unwrap_or_default();
        let key = definition.get(key_member(kind)).and_then(Value::as_str).unwrap_or_default();
        let is_read_only =
            definition.get("annotations").is_some_and(|hints| hints["readOnlyHint"] == true);
        let is_tool = kind == ListKind::Tools;
        let prepare = if is_tool { prepare_tool } else { prepare_item };
        let function = Function::relaying(move |input| start(&relay, input), prepare);
        let mut spec = Self::new(key.to_owned(), function);
        spec.writes = is_tool && !is_read_only;
        spec.task = if is_tool { TaskSupport::Optional } else { TaskSupport::Never };
        spec.definition = definition;
        spec.relayed = Some((kind, json.get().into()));
        spec
    }
}

/// The other server decides whether a call becomes a task.
fn prepare_tool(setup: &mut Setup<'_>) -> Result {
    setup.needs.controls_task_start = true;
    prepare_item(setup)
}

/// The other server may ask questions.
fn prepare_item(setup: &mut Setup<'_>) -> Result {
    setup.needs.questions = true;
    Ok(())
}

fn start(relay: &Arc<dyn Relay>, input: &Input<'_>) -> Option<HandlerFuture> {
    let (relay, context) = (relay.clone(), input.context?.clone());
    let RelayedParts { method, meta, is_subscribing } = context.0.locals.get().cloned()?;
    let arguments = input.arguments.into();
    let request = RelayRequest { method, arguments, meta, is_subscribing, context };
    Some(Box::pin(async move { relay.forward(request).await.map(Output::Relayed) }))
}

fn key_member(kind: ListKind) -> &'static str {
    match kind {
        ListKind::Tools | ListKind::Prompts => "name",
        ListKind::Resources => "uri",
        ListKind::Templates => "uriTemplate",
    }
}

/// Refuses only what would make a client reject the whole list.
pub(crate) fn compile_relayed(
    spec: ItemSpec,
    kind: ListKind,
    shared: &Extensions,
) -> Result<Entry> {
    if spec.key.is_empty() || !spec.definition.get("name").is_some_and(Value::is_string) {
        return Err(Error::new(format!("it needs a name and a {}", key_member(kind))));
    }
    let may_write = spec.writes;
    let mut entry = Entry::compile(spec, shared, may_write)?;
    if kind == ListKind::Tools {
        let input = entry.definition.get("inputSchema").filter(|schema| is_object_schema(schema));
        let input = input.explain(r#"its inputSchema must have "type": "object""#)?;
        entry.mirrored = MirroredArgument::find_all(input).map_err(Error::new)?;
        let output = entry.definition.get("outputSchema");
        if output.is_some_and(|schema| !schema.is_object()) {
            return Err(Error::new("its outputSchema must be an object"));
        }
        entry.wraps_output = output.is_some_and(|schema| !is_object_schema(schema));
    }
    Ok(entry)
}
