//! One process or session of a source, and who may see what it says without naming a call.
//!
//! On stdio, logs and an older server's questions name no call. The client gives one to a call only
//! while that is the only one in flight. Here is what else must hold on a process that callers share.

use parking_lot::Mutex;
use sluicegate::{Ask, CallerKey, Context, Revision};
use sluicegate_client::Client;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// For this long, a call that was given up may still be the cause of a question.
const QUARANTINE: Duration = Duration::from_mins(10);

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) revision: Revision,
    pub(super) audience: Arc<Mutex<Audience<Ask>>>,
    /// Whether it has answered a call, so that its end does not count as a failure to start.
    pub(super) has_served: AtomicBool,
}

/// Tells callers apart as finely as can be done: by identity or credential, address and session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub(super) caller: CallerKey,
    pub(super) share: CallerKey,
    pub(super) session: Option<String>,
}

impl Owner {
    pub(super) fn of(context: &Context) -> Self {
        let session = context.session_id().map(str::to_owned);
        Self { caller: context.caller_key(), share: context.share_key(), session }
    }
}

/// The callers of one connection. `T` is how a call is asked a question.
pub(super) struct Audience<T> {
    first: Option<Owner>,
    is_mixed: bool,
    last_abandoned: Option<Instant>,
    in_flight: BTreeMap<u64, T>,
    calls: u64,
}

impl<T: Clone> Audience<T> {
    pub(super) fn new() -> Self {
        Self {
            first: None,
            is_mixed: false,
            last_abandoned: None,
            in_flight: BTreeMap::new(),
            calls: 0,
        }
    }

    /// Returns the number to [`leave`](Self::leave) with. `owner` is `None` on a caller's own connection.
    pub(super) fn enter(&mut self, owner: Option<Owner>, call: T) -> u64 {
        if let Some(owner) = owner {
            self.is_mixed |= *self.first.get_or_insert_with(|| owner.clone()) != owner;
        }
        self.calls += 1;
        self.in_flight.insert(self.calls, call);
        self.calls
    }

    pub(super) fn leave(&mut self, call: u64, is_answered: bool, now: Instant) {
        self.in_flight.remove(&call);
        if !is_answered {
            self.last_abandoned = Some(now);
        }
    }

    /// A log message may be about a call that ended long ago.
    pub(super) fn may_see_logs(&self) -> bool {
        !self.is_mixed
    }

    /// Whether a question that came while a call was alone must be that call's.
    pub(super) fn may_be_asked(&self, now: Instant) -> bool {
        !self.is_mixed || self.last_abandoned.is_none_or(|then| now > then + QUARANTINE)
    }

    /// Who gets a question that came during several calls. With one caller, any of their calls will do.
    pub(super) fn newest_call(&self) -> Option<T> {
        self.in_flight.values().next_back().filter(|_| !self.is_mixed).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(session: &str) -> Option<Owner> {
        let anyone = CallerKey::ANONYMOUS;
        Some(Owner { caller: anyone, share: anyone, session: Some(session.into()) })
    }

    #[test]
    fn a_second_caller_ends_all_guessing() {
        let (mut audience, now) = (Audience::new(), Instant::now());
        let first = audience.enter(owner("a"), "first");
        audience.enter(owner("a"), "second");
        audience.leave(first, false, now);
        assert!(audience.may_see_logs() && audience.may_be_asked(now));
        assert_eq!(audience.newest_call(), Some("second"));

        audience.enter(owner("b"), "third");
        assert!(!audience.may_see_logs() && !audience.may_be_asked(now));
        assert_eq!(audience.newest_call(), None);
        assert!(audience.may_be_asked(now + QUARANTINE * 2));
    }
}
