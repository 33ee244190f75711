//! Routes a request by its method. Every request of both eras passes through here.

use super::complete::{CompletionRequest, complete};
use super::deferred::after_providers;
use super::describe::{describe, offers};
use super::invoke::{Job, invoke};
use super::list::list;
use super::request::RequestContext;
use super::subscribe::{listen, subscribe};
use crate::call::Started;
use crate::catalog::{Catalog, Found, ListedTools, Redirect, ServedDirectory, Target};
use crate::error::Error;
use crate::handler::Entry;
use crate::schema::MAX_DEPTH;
use crate::session::{Session, SessionRecord};
use crate::tasks::require_extension;
use serde::Deserialize;
use serde_json::value::RawValue;
use sluicegate_wire::json::{Node, ObjectWriter, Tape};
use sluicegate_wire::{Level, ListKind, Payload, RpcError, StandardMethod};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) fn route(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    use StandardMethod as Method;

    let request = context.request;
    let Some(method) = Method::parse(request.method) else { return call_own_method(context) };
    if !method.exists_in(context.revision) || !offers(context, method) {
        return Err(RpcError::unknown_method(request.method));
    }
    match method {
        Method::CallTool => call_tool(context),
        Method::GetPrompt => call_named(context, Target::Prompt, ListKind::Prompts),
        Method::ReadResource => read_resource(context),
        Method::List(kind) => match context.provided_catalogs(None) {
            Some(provided) => Ok(list(context, kind, &provided)?.into()),
            None => after_providers(context, None, route),
        },
        Method::Complete => {
            let asked: CompletionRequest = request.decode_params()?;
            let serve =
                |catalog: &Catalog| Some(complete(context, asked.find_in(catalog)?, &asked));
            serve_item(context, asked.subject(), serve, || asked.unknown())
        }
        Method::Discover => Ok(describe(context, context.revision, true).into()),
        Method::Initialize => initialize(context),
        Method::Ping => Ok(Payload::empty().into()),
        Method::SetLogLevel => set_log_level(context),
        Method::Listen => listen(context, route),
        Method::Subscribe => subscribe(context, route),
        Method::Unsubscribe => {
            let uri = request.required_subject()?.to_owned();
            Ok(update_session(context.session, move |record| {
                _ = record.filter.resource_subscriptions.remove(&uri)
            }))
        }
        Method::GetTask | Method::UpdateTask | Method::CancelTask => serve_task(context, method),
    }
}

/// Serves a request from the first catalog that has its item: the server's own, or a provider's.
fn serve_item(
    context: &RequestContext<'_>,
    subject: &str,
    serve: impl Fn(&Catalog) -> Option<Result<Started, RpcError>>,
    unknown: impl FnOnce() -> RpcError,
) -> Result<Started, RpcError> {
    if let Some(started) = serve(&context.snapshot.catalog) {
        return started;
    }
    match context.provided_catalogs(Some(subject)) {
        Some(provided) => provided.iter().find_map(serve).unwrap_or_else(|| Err(unknown())),
        None => after_providers(context, Some(subject), route),
    }
}

fn call_tool(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    let Some((served, entry)) = directory_tool(context) else {
        return call_named(context, Target::Tool, ListKind::Tools);
    };
    let subject = served.directory.subject(&entry.key, &context.request.arguments().into());
    let Some(provided) = context.provided_catalogs(subject.as_deref()) else {
        return after_providers(context, subject.as_deref(), route);
    };
    let listed = context.listed_tools(&provided);
    if listed.find(&entry.key).is_some() {
        return after_providers(context, None, call_as_listed);
    }
    call_directory(context, served, entry, &listed)
}

fn directory_tool<'a>(
    context: &RequestContext<'a>,
) -> Option<(&'a ServedDirectory, &'a Arc<Entry>)> {
    let served = context.snapshot.directory.as_ref()?;
    Some((served, served.tool(context.request.required_subject().ok()?)?))
}

/// For a name that both the directory and a catalog have. It means the one in this caller's list.
fn call_as_listed(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    let listed = context.listed_tools(context.provided.unwrap_or_default());
    match directory_tool(context).filter(|(served, _)| served.stands_in_for(&listed)) {
        Some((served, entry)) => call_directory(context, served, entry, &listed),
        None => call_named(context, Target::Tool, ListKind::Tools),
    }
}

/// Runs the tool that one of the directory's stands for, or else that one itself.
fn call_directory(
    context: &RequestContext<'_>,
    served: &ServedDirectory,
    entry: &Arc<Entry>,
    listed: &ListedTools,
) -> Result<Started, RpcError> {
    let run = |entry: &Arc<Entry>, arguments: Node<'_>| {
        let job = Job::new(Target::Tool, entry, &entry.key, arguments);
        invoke(context, Job { listed_tools: Some(listed), ..job })
    };
    let sent = context.request.arguments();
    if let Some(Redirect { tool, arguments }) =
        served.directory.redirect(&entry.key, &sent.into(), listed)
        && let Some(tool) = listed.find(&tool)
    {
        let mut tape = Tape::new();
        let arguments = tape.read(arguments.as_bytes(), MAX_DEPTH);
        return run(
            tool.0,
            arguments.map_err(|error| RpcError::invalid_params(error.to_string()))?,
        );
    }
    run(entry, sent)
}

fn call_named(
    context: &RequestContext<'_>,
    target: Target,
    kind: ListKind,
) -> Result<Started, RpcError> {
    let name = context.request.required_subject()?;
    let call = |entry: &Arc<Entry>| {
        invoke(context, Job::new(target, entry, name, context.request.arguments()))
    };
    let noun = if target == Target::Tool { "tool" } else { "prompt" };
    let unknown = || RpcError::invalid_params(format!("Unknown {noun}: {name:.100}"));
    serve_item(context, name, |catalog| catalog.list(kind).get(name).map(call), unknown)
}

fn read_resource(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    let uri = context.request.required_subject()?;
    let read = |Found { entry, arguments }: Found<'_>| {
        invoke(context, Job::new(Target::Resource, entry, uri, Tape::new().hold(&arguments)))
    };
    serve_item(
        context,
        uri,
        |catalog| catalog.resource(uri).map(read),
        || RpcError::resource_not_found(uri),
    )
}

/// A method that the author added. Its arguments are the params, without `_meta`.
fn call_own_method(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    let request = context.request;
    let entry = context
        .snapshot
        .catalog
        .method(request.method)
        .ok_or_else(|| RpcError::unknown_method(request.method))?;
    let mut json = Vec::new();
    ObjectWriter::write(&mut json, |arguments| {
        for (name, value) in request.params.members().filter(|(name, _)| *name != "_meta") {
            arguments.raw(name, &value.json());
        }
    });
    let mut tape = Tape::new();
    let arguments =
        tape.read(&json, MAX_DEPTH).map_err(|error| RpcError::invalid_params(error.to_string()))?;
    invoke(context, Job::new(Target::Method, entry, request.method, arguments))
}

fn initialize(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    let record = SessionRecord::from_initialize(context.request, context.caller.owner())?;
    let description = describe(context, record.revision, context.session.is_some());
    if let Some(session) = context.session {
        session.restart_if_local(record);
    }
    Ok(description.into())
}

fn set_log_level(context: &RequestContext<'_>) -> Result<Started, RpcError> {
    #[derive(Deserialize)]
    struct Params {
        level: Level,
    }
    let Params { level } = context.request.decode_params()?;
    Ok(update_session(context.session, move |record| record.log_level = level))
}

/// With no session there is nothing to change. Clients send `logging/setLevel` unasked, and an error
/// would fail them, so that still succeeds.
fn update_session(
    session: Option<&Session>,
    change: impl Fn(&mut SessionRecord) + Send + Sync + 'static,
) -> Started {
    let Some(session) = session.cloned() else { return Payload::empty().into() };
    Started::from_future(async move {
        let updated = session.update(|record| {
            change(record);
            Ok(())
        });
        updated
            .await
            .map(|()| Payload::empty())
            .map_err(|error| error.into_protocol("updating a session"))
    })
}

fn serve_task(context: &RequestContext<'_>, method: StandardMethod) -> Result<Started, RpcError> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Update {
        input_responses: BTreeMap<String, Box<RawValue>>,
    }
    let request = context.request;
    require_extension(request.meta.capabilities)?;
    let id = request.required_subject()?.into();
    let update: Update = if method == StandardMethod::UpdateTask {
        request.decode_params()?
    } else {
        Update::default()
    };
    let (tasks, policy) = (context.server.tasks.clone(), context.snapshot.policy.clone());
    let caller = context.caller.identity().cloned();
    Ok(Started::from_future(async move {
        let (caller, scopes) = (caller.as_ref(), &policy.scopes);
        let served = match method {
            StandardMethod::UpdateTask => {
                tasks.answer(id, caller, scopes, update.input_responses).await
            }
            StandardMethod::CancelTask => tasks.cancel(id, caller, scopes).await,
            _ => tasks.get(id, caller, scopes).await,
        };
        served.map_err(|error: Error| error.into_protocol("serving a task"))
    }))
}
