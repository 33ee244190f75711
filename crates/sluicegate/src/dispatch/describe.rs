//! What a server says that it can do.

use super::request::RequestContext;
use crate::handler::{Entry, TaskSupport};
use serde_json::{Map, Value, json};
use sluicegate_wire::{Cache, ListKind, Payload, Revision, ServerDescription, StandardMethod};
use std::time::Duration;

/// How long clients may keep the lists of a server that never changes them.
const LIST_FRESHNESS: Duration = Duration::from_mins(5);
const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// Whether the server declares the capability that a method belongs to. It answers no other.
pub(super) fn offers(context: &RequestContext<'_>, method: StandardMethod) -> bool {
    let has = |kind| context.server.is_dynamic || !context.snapshot.catalog.list(kind).is_empty();
    match method {
        StandardMethod::GetPrompt | StandardMethod::List(ListKind::Prompts) => {
            has(ListKind::Prompts)
        }
        StandardMethod::ReadResource
        | StandardMethod::List(ListKind::Resources | ListKind::Templates) => {
            has(ListKind::Resources) || has(ListKind::Templates)
        }
        StandardMethod::Complete => has(ListKind::Prompts) || has(ListKind::Templates),
        StandardMethod::Subscribe | StandardMethod::Unsubscribe => context.server.is_dynamic,
        _ => true,
    }
}

/// How long this caller may keep a list or the server's description.
pub(super) fn list_cache(context: &RequestContext<'_>) -> Cache {
    let fresh_for = if context.server.is_dynamic { Duration::ZERO } else { LIST_FRESHNESS };
    let differs_by_caller = !context.snapshot.is_the_same_for_all();
    Cache::public(fresh_for).private_if(differs_by_caller || context.caller.identity().is_some())
}

/// The result of `initialize` or `server/discover`. `can_notify` is false for an older client with
/// no session, which has no stream to hear of changes on.
pub(super) fn describe(
    context: &RequestContext<'_>,
    revision: Revision,
    can_notify: bool,
) -> Payload {
    let instructions = context.snapshot.instructions_for(context.caller.identity());
    let description = ServerDescription {
        info: &context.server.info,
        capabilities: capabilities(context, can_notify && context.server.is_dynamic),
        extensions: extensions(context),
        instructions: instructions.as_deref(),
        cache: list_cache(context),
    };
    Payload::Prepared(description.members(revision))
}

fn capabilities(context: &RequestContext<'_>, notifies: bool) -> Value {
    let (lists, resources) = match notifies {
        true => (json!({ "listChanged": true }), json!({ "listChanged": true, "subscribe": true })),
        false => (json!({}), json!({})),
    };
    let mut capabilities = json!({ "tools": lists, "logging": {} });
    for (name, method, flags) in [
        ("prompts", StandardMethod::GetPrompt, lists),
        ("resources", StandardMethod::ReadResource, resources),
        ("completions", StandardMethod::Complete, json!({})),
    ] {
        if offers(context, method) {
            capabilities[name] = flags;
        }
    }
    capabilities
}

/// They follow from the items as they are now, so one that was added late counts too.
fn extensions(context: &RequestContext<'_>) -> Map<String, Value> {
    let (catalog, mut extensions) =
        (&context.snapshot.catalog, Map::clone(&context.snapshot.extensions));
    if catalog.list(ListKind::Tools).iter().any(|tool| tool.task != TaskSupport::Never) {
        extensions.entry(ServerDescription::TASKS).or_insert(json!({}));
    }
    let resources = [ListKind::Resources, ListKind::Templates].map(|kind| catalog.list(kind));
    if resources.iter().flat_map(|entries| entries.iter()).any(|resource| resource.is_app()) {
        extensions.entry(APPS_EXTENSION).or_insert(json!({ "mimeTypes": [Entry::APP_MIME_TYPE] }));
    }
    extensions
}
