//! Decides what a caller is told, once their handler has ended.
//!
//! This is the one place that reports writes. Whatever a handler makes of a failure, the caller
//! learns that a write may have happened, and gets no status that invites them to repeat it.

use crate::budget::{Permit, Pool, UNCOUNTED_BYTES, out_of_memory};
use crate::call::{Effect, Outcome};
use crate::caller::CallerKey;
use crate::catalog::{Policy, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::handler::{Context, Entry};
use crate::rejection::{RefusedCredential, Rejection};
use http::StatusCode;
use sluicegate_wire::{ErrorClass, Output, Payload, RpcError, ToolResult};
use std::sync::Arc;

pub(super) enum Ending {
    /// The handler came to its end.
    Returned(Result<Output>),
    /// It was cut off, at a point that nobody knows.
    Stopped(Error),
}

/// What is needed of a call to conclude it.
pub(super) struct CallInfo<'a> {
    pub(super) target: Target,
    pub(super) entry: &'a Arc<Entry>,
    pub(super) subject: &'a str,
    pub(super) context: Option<&'a Context>,
    pub(super) policy: &'a Arc<Policy>,
    /// The budget, and the share of it, that a large result counts against.
    pub(super) memory: (&'a Arc<Pool>, CallerKey),
    /// False if the result depends on the client's answers.
    pub(super) may_cache: bool,
}

/// A [`CallInfo`] for a call that outlives its request's message.
pub(super) struct OwnedCallInfo {
    target: Target,
    entry: Arc<Entry>,
    subject: String,
    pub(super) context: Option<Context>,
    policy: Arc<Policy>,
    memory: (Arc<Pool>, CallerKey),
    may_cache: bool,
}

impl OwnedCallInfo {
    pub(super) fn as_info(&self) -> CallInfo<'_> {
        CallInfo {
            target: self.target,
            entry: &self.entry,
            subject: &self.subject,
            context: self.context.as_ref(),
            policy: &self.policy,
            memory: (&self.memory.0, self.memory.1),
            may_cache: self.may_cache,
        }
    }
}

impl CallInfo<'_> {
    pub(super) fn to_owned(&self) -> OwnedCallInfo {
        OwnedCallInfo {
            target: self.target,
            entry: self.entry.clone(),
            subject: self.subject.to_owned(),
            context: self.context.cloned(),
            policy: self.policy.clone(),
            memory: (self.memory.0.clone(), self.memory.1),
            may_cache: self.may_cache,
        }
    }

    pub(super) fn conclude(&self, ending: Ending) -> Outcome {
        if let Some(context) = self.context {
            context.0.memory.lock().shrink_to(0);
        }
        let (result, was_stopped) = match ending {
            Ending::Returned(result) => (result, false),
            Ending::Stopped(error) => (Err(error), true),
        };
        let result =
            result.and_then(|output| self.entry.finish(output, self.subject, self.may_cache));
        let mut payload = match result {
            Ok(payload) => payload,
            Err(error) => return self.failure(error, was_stopped),
        };
        let effect = self.context.map_or(Effect::None, |context| context.0.writes.effect());
        if let Some(warning) = effect.warning(payload.is_tool_error()) {
            payload.push_text(warning);
        }
        match self.reserve(payload.size(), effect) {
            Ok(memory) => {
                Outcome { result: Ok(payload), may_have_written: effect != Effect::None, memory }
            }
            Err(error) => self.failure(error.into(), false),
        }
    }

    /// The result of a write exists nowhere else, so only that of a read is dropped for lack of room.
    fn reserve(&self, bytes: usize, effect: Effect) -> Result<Option<Permit>, RpcError> {
        let (pool, share) = self.memory;
        if bytes <= UNCOUNTED_BYTES {
            Ok(None)
        } else if self.entry.may_write || effect != Effect::None {
            Ok(Some(pool.force(share, bytes)))
        } else {
            pool.try_acquire(share, bytes).map(Some).ok_or_else(out_of_memory)
        }
    }

    fn failure(&self, error: Error, was_stopped: bool) -> Outcome {
        let mut error = error.mapped(&self.policy.error_mappers);
        if let Some(rules) = &self.entry.rules {
            error = error.rewrite_text(|text| rules.conceal_text(text));
        }
        let kind = without_futile_sign_in(error.report(&self.entry.key), self.context);
        let invites_repeat = match &kind {
            ErrorKind::Rejected(_) => true,
            ErrorKind::Protocol(error) => *error.class() != ErrorClass::InBand,
            _ => false,
        };
        let mut effect = match self.context.map(|context| &context.0.writes) {
            // Work that the handler spawned must not write after the client was invited to repeat it.
            Some(writes) if invites_repeat && writes.close_if_unwritten() => Effect::None,
            Some(writes) => writes.effect(),
            None => Effect::None,
        };
        if was_stopped && self.entry.may_write && effect == Effect::None {
            effect = Effect::Unknown;
        }
        let result = match kind {
            ErrorKind::Message(_) | ErrorKind::Arguments(_) | ErrorKind::Unexplained
                if self.target == Target::Tool =>
            {
                Ok(Payload::Output(Output::Tool(ToolResult::error(
                    effect.added_to(&kind.to_string()),
                ))))
            }
            kind => {
                let mut error = kind.into_protocol();
                error.message = effect.added_to(&error.message);
                Err(error)
            }
        };
        Outcome { result, may_have_written: effect != Effect::None, memory: None }
    }
}

/// The error for a failure before any handler ran.
pub(super) fn listing_error(error: Error, context: &Context) -> RpcError {
    without_futile_sign_in(error.report("listing items"), Some(context)).into_protocol()
}

/// A 401 sends a client to sign in, which replaces only its token. If the fault lies in another
/// header, the client would sign in for ever, so it is told which header that is instead.
fn without_futile_sign_in(kind: ErrorKind, context: Option<&Context>) -> ErrorKind {
    let (ErrorKind::Rejected(rejection), Some(context)) = (&kind, context) else { return kind };
    let can_sign_in = context.0.caller.http().is_some_and(|caller| caller.can_sign_in());
    match refused_header(rejection, context) {
        Some(header) if can_sign_in && rejection.status() == StatusCode::UNAUTHORIZED => {
            ErrorKind::Message(format!(
                "{} needs a valid credential in the {header} header, and got none. Signing in again will not help; \
             correct that header in your client's settings.",
                rejection.upstream()
            ))
        }
        _ => kind,
    }
}

fn refused_header(rejection: &Rejection, context: &Context) -> Option<String> {
    match rejection.credential() {
        RefusedCredential::Header(header) => Some(header.clone()),
        RefusedCredential::Unstated => {
            context.0.last_forwarded.lock().as_ref().map(ToString::to_string)
        }
        RefusedCredential::SignIn => None,
    }
}
