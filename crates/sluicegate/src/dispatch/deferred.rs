//! Serves a request after a wait, when the message that it came in is gone.

use super::request::{RequestContext, Tracing};
use super::state::ServerState;
use crate::budget::{Permit, out_of_memory};
use crate::call::{Outbox, Outcome, RunningCall, Started};
use crate::caller::{Caller, CallerKey};
use crate::catalog::{Catalog, Snapshot};
use crate::schema::MAX_DEPTH;
use crate::session::Session;
use crate::time::within;
use futures_util::future::try_join_all;
use sluicegate_wire::json::Tape;
use sluicegate_wire::{Id, Request, Revision, RpcError};
use std::sync::Arc;

/// Serves a request, as `methods::route` does.
pub(super) type Route = fn(&RequestContext<'_>) -> Result<Started, RpcError>;

/// A [`RequestContext`] that owns what it refers to, apart from the method and params.
pub(super) struct OwnedContext {
    pub(super) server: Arc<ServerState>,
    id: Id,
    snapshot: Arc<Snapshot>,
    revision: Revision,
    caller: Caller,
    share: CallerKey,
    session: Option<Session>,
    tracing: Option<Tracing>,
    is_subscribing: bool,
    memory: Permit,
}

impl OwnedContext {
    /// `bytes` is the size of whatever else is kept of the request.
    pub(super) fn new(context: &RequestContext<'_>, bytes: usize) -> Result<Self, RpcError> {
        let memory =
            context.server.budget.memory.try_acquire(context.share, size_of::<Self>() + bytes);
        Ok(Self {
            server: context.server.clone(),
            id: context.request.id.clone(),
            snapshot: context.snapshot.clone(),
            revision: context.revision,
            caller: context.caller.clone(),
            share: context.share,
            session: context.session.cloned(),
            tracing: context.tracing.cloned(),
            is_subscribing: context.is_subscribing,
            memory: memory.ok_or_else(out_of_memory)?,
        })
    }

    /// Lets go of everything but the request's id, and the permit that counts what is kept of it.
    pub(super) fn into_id(self) -> (Id, Permit) {
        (self.id, self.memory)
    }

    /// Starts a request as if this caller had just sent it.
    pub(super) fn start(
        &self,
        method: &str,
        params: &str,
        provided: Option<&[Catalog]>,
        route: Route,
    ) -> Started {
        let mut tape = Tape::new();
        let params = tape
            .read(params.as_bytes(), MAX_DEPTH)
            .map_err(|error| RpcError::internal(error.to_string()));
        let started = params.and_then(|params| {
            route(&RequestContext {
                server: &self.server,
                snapshot: &self.snapshot,
                request: &Request::new(self.id.clone(), method, params)?,
                revision: self.revision,
                caller: &self.caller,
                share: self.share,
                session: self.session.as_ref(),
                tracing: self.tracing.as_ref(),
                provided,
                is_subscribing: self.is_subscribing,
            })
        });
        started.unwrap_or_else(|error| Started::Done(Err(error).into()))
    }
}

/// Asks the providers that may have `subject` for their catalogs, and then routes the request again.
pub(super) fn after_providers(
    context: &RequestContext<'_>,
    subject: Option<&str>,
    route: Route,
) -> Result<Started, RpcError> {
    let slot = super::admission::take_slot(context)?;
    let (method, params) =
        (context.request.method.to_owned(), context.request.params.json().into_owned());
    let owned = OwnedContext::new(context, params.len())?;
    let asking = context.call_context(subject.unwrap_or_default(), Default::default(), false);
    let mut providers = context.snapshot.providers.clone();
    providers.retain(|provider| subject.is_none_or(|subject| provider.may_offer(subject)));

    let outbox = Outbox::new(context.memory());
    Ok(Started::Running(RunningCall::new(Some(outbox.clone()), async move {
        let catalogs = try_join_all(providers.iter().map(|provider| provider.catalog(&asking)));
        let catalogs = match within(owned.server.limits.call_time, catalogs).await {
            Some(Ok(catalogs)) => catalogs,
            Some(Err(error)) => {
                return Outcome::from(Err(super::outcome::listing_error(error, &asking)));
            }
            None => {
                return Err(RpcError::unavailable(
                    "The server's items could not be listed in time.",
                ))
                .into();
            }
        };
        drop(slot);
        let started = owned.start(&method, &params, Some(&catalogs), route);
        drop((owned, params));
        started.finish(|event| outbox.push(event)).await
    })))
}
