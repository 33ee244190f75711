//! Decides whether a call may begin: by its rules and gate, the caller's rate, and the caller's share.

use super::request::RequestContext;
use crate::budget::{Permit, UNCOUNTED_BYTES, out_of_memory};
use crate::caller::CallerKey;
use crate::handler::Entry;
use sluicegate_wire::RpcError;

/// Roughly what a call holds while it waits, besides its arguments.
const WAITING_CALL_BYTES: usize = 4 << 10;

/// What a call holds of the budget while it waits.
pub(super) struct Slot {
    _call: Permit,
    _memory: Permit,
}

pub(super) fn admit_caller(context: &RequestContext<'_>, entry: &Entry) -> Result<(), RpcError> {
    let record = context.record();
    let admitted = context.snapshot.policy.admit(entry, context.caller.identity(), record);
    let admitted = admitted.and_then(|()| admit_rate(context));
    if let Some(record) = record {
        if let Some(source) = &entry.source {
            record.set_source(source.clone());
        }
        match &admitted {
            Ok(()) => record.decide(true, ""),
            Err(refusal) => record.decide(false, &refusal.message),
        }
    }
    admitted
}

fn admit_rate(context: &RequestContext<'_>) -> Result<(), RpcError> {
    let Some(caller) = context.caller.http() else { return Ok(()) };
    let is_known_by_address_only = context.share == CallerKey::of_address(caller.address);
    context.server.rate.admit(context.share, is_known_by_address_only)
}

/// Checks that the call would have room to wait, and reserves memory for large params.
///
/// Most calls never wait, so they take nothing. Once a handler has begun it may have written, and is
/// not refused any more.
pub(super) fn check_room(context: &RequestContext<'_>) -> Result<Option<Permit>, RpcError> {
    let budget = &context.server.budget;
    if !budget.calls.has_room(context.share, 1) {
        return Err(too_many_calls());
    }
    match context.request.params.decoded_size() {
        // Small calls are bounded by their number, and go on while large ones are refused.
        ..=UNCOUNTED_BYTES if !budget.memory.is_exhausted() => Ok(None),
        size => budget.memory.try_acquire(context.share, size).map(Some).ok_or_else(out_of_memory),
    }
}

/// The slot of a call that has passed [`check_room`], and must wait.
pub(super) fn force_slot(context: &RequestContext<'_>) -> Slot {
    let budget = &context.server.budget;
    Slot {
        _call: budget.calls.force(context.share, 1),
        _memory: budget.memory.force(context.share, WAITING_CALL_BYTES),
    }
}

pub(super) fn take_slot(context: &RequestContext<'_>) -> Result<Slot, RpcError> {
    let has_room = context.server.budget.calls.has_room(context.share, 1);
    has_room.then(|| force_slot(context)).ok_or_else(too_many_calls)
}

fn too_many_calls() -> RpcError {
    RpcError::unavailable(
        "The server has too many calls in flight, or your share is in use. Try again shortly.",
    )
}
