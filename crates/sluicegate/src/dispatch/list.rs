//! One page of a list, across the server's own catalog and its providers'.

use super::describe::list_cache;
use super::request::RequestContext;
use crate::catalog::{Catalog, first_of_each_key};
use crate::handler::Entry;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sluicegate_wire::{ListKind, ListedItem, Payload, RpcError};
use std::sync::Arc;

pub(super) fn list(
    context: &RequestContext<'_>,
    kind: ListKind,
    provided: &[Catalog],
) -> Result<Payload, RpcError> {
    let cursor = match context.request.params.get_non_null("cursor") {
        Some(cursor) => {
            Some(cursor.as_str().ok_or_else(unknown_cursor)?).filter(|cursor| !cursor.is_empty())
        }
        None => None,
    };
    let snapshot = context.snapshot;
    if cursor.is_some() || !snapshot.is_the_same_for_all() {
        return page(context, kind, provided, cursor).map(Payload::Prepared);
    }
    let [for_older, for_anonymous, for_verified] = &snapshot.catalog.list(kind).first_pages;
    let kept = match context.caller.identity() {
        _ if !context.revision.is_stateless() => for_older,
        None => for_anonymous,
        Some(_) => for_verified,
    };
    if let Some(members) = kept.get() {
        return Ok(Payload::Prepared(members.clone()));
    }
    let members = page(context, kind, provided, None)?;
    Ok(Payload::Prepared(kept.get_or_init(|| members).clone()))
}

fn page(
    context: &RequestContext<'_>,
    kind: ListKind,
    provided: &[Catalog],
    cursor: Option<&str>,
) -> Result<Arc<str>, RpcError> {
    let snapshot = context.snapshot;
    if let Some(directory) = snapshot.directory.as_ref().filter(|_| kind == ListKind::Tools) {
        let listed = context.listed_tools(provided);
        if directory.stands_in_for(&listed) {
            return write_page(context, kind, directory.list(&listed), cursor);
        }
    }
    let all = first_of_each_key([&snapshot.catalog].into_iter().chain(provided), kind);
    let shown = all.filter(|entry| snapshot.policy.shows(entry, context.caller.identity()));
    write_page(context, kind, shown, cursor)
}

/// A cursor names the last item before its page, so it means the same on every replica.
fn write_page<'a>(
    context: &RequestContext<'_>,
    kind: ListKind,
    mut shown: impl Iterator<Item = &'a Arc<Entry>>,
    cursor: Option<&str>,
) -> Result<Arc<str>, RpcError> {
    if let Some(cursor) = cursor {
        let last = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
        shown.find(|entry| entry.key.as_bytes() == last).ok_or_else(unknown_cursor)?;
    }
    let entries: Vec<_> = shown.by_ref().take(context.server.limits.page).collect();
    let next =
        shown.next().and(entries.last()).map(|last| BASE64_URL_SAFE_NO_PAD.encode(&last.key));
    let items = entries.iter().map(|entry| ListedItem {
        definition: &entry.definition,
        json: entry.relayed.as_ref().map(|(_, json)| &**json),
        input_schema: (kind == ListKind::Tools).then(|| entry.handler.schema().json()),
    });
    Ok(kind.page(items, next, list_cache(context), context.revision))
}

fn unknown_cursor() -> RpcError {
    RpcError::invalid_params("The cursor is not one that this server gave. List again without it.")
}
