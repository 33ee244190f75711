//! One process or session of a source, and who may see what it says without naming a call.
//!
//! On stdio, logs and an older server's questions name no call. The client gives one to a call only
//! while that is the only one in flight. Here is what else must hold on a process that callers share.

use parking_lot::Mutex;
use sluicegate::{Ask, CallerKey, Context, RelayRequest, Revision};
use sluicegate_client::Client;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// For this long, a call that was given up may still be the cause of a question.
const QUARANTINE: Duration = Duration::from_mins(10);

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) revision: Revision,
    pub(super) audience: Arc<Mutex<Audience<CallInFlight>>>,
    pub(super) roots: Arc<RootsRequest>,
    /// Whether it has answered a call, so that its end does not count as a failure to start.
    pub(super) has_served: AtomicBool,
}

/// How a call is sent a question or a log message that does not name it.
#[derive(Clone)]
pub(super) struct CallInFlight {
    pub(super) ask: Ask,
    pub(super) request: RelayRequest,
    /// Whether it wants logs, and the audience knows of every call that one could be about.
    pub(super) takes_any_log: bool,
}

/// Many older servers ask for roots as they start, when there is no client to ask.
#[derive(Default)]
pub(super) struct RootsRequest {
    /// Whether the source was last told that there are none, for want of a call.
    pub(super) is_outstanding: AtomicBool,
    pub(super) answered: Notify,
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

/// Who has used a connection.
#[derive(Clone, Copy, PartialEq)]
enum Users {
    OneClient,
    /// Several sessions of one identity or credential, or of one address that gave neither.
    OneCaller,
    SeveralCallers,
}

/// The callers of one connection. `T` is how a call is asked a question.
pub(super) struct Audience<T> {
    /// Whether one address may stand for several people.
    is_behind_gateway: bool,
    first: Option<Owner>,
    users: Users,
    last_abandoned: Option<Instant>,
    in_flight: BTreeMap<u64, T>,
    calls: u64,
}

impl<T: Clone> Audience<T> {
    pub(super) fn new(is_behind_gateway: bool) -> Self {
        Self {
            is_behind_gateway,
            first: None,
            users: Users::OneClient,
            last_abandoned: None,
            in_flight: BTreeMap::new(),
            calls: 0,
        }
    }

    /// Returns the number to [`leave`](Self::leave) with. `owner` is `None` on a caller's own connection.
    pub(super) fn enter(&mut self, owner: Option<Owner>, call: T) -> u64 {
        if let Some(owner) = owner {
            let first = self.first.get_or_insert_with(|| owner.clone());
            let is_unknown = self.is_behind_gateway && owner.caller == CallerKey::ANONYMOUS;
            let is_same_caller = (first.caller, first.share) == (owner.caller, owner.share);
            if !is_same_caller || (is_unknown && first.session != owner.session) {
                self.users = Users::SeveralCallers;
            } else if first.session != owner.session && self.users == Users::OneClient {
                self.users = Users::OneCaller;
            }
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
        self.users == Users::OneClient
    }

    /// Whether a question that came while a call was alone may be put to that call. Work that an
    /// earlier call left running can ask too, and nothing tells its question from the present call's.
    pub(super) fn may_be_asked(&self, now: Instant) -> bool {
        match self.users {
            Users::OneClient => true,
            Users::OneCaller => self.last_abandoned.is_none_or(|then| now > then + QUARANTINE),
            Users::SeveralCallers => false,
        }
    }

    /// Who gets a question or a log message that came during several calls. With one client, any of its calls will do.
    pub(super) fn newest_call(&self) -> Option<T> {
        self.in_flight.values().next_back().filter(|_| self.users == Users::OneClient).cloned()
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
    fn a_second_session_is_asked_only_what_is_likely_its_own() {
        let (mut audience, now) = (Audience::new(false), Instant::now());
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

    #[test]
    fn behind_a_gateway_each_session_with_no_credential_is_another_caller() {
        let mut audience = Audience::new(true);
        audience.enter(owner("a"), "first");
        audience.enter(owner("b"), "second");
        assert!(!audience.may_be_asked(Instant::now()));
    }
}
