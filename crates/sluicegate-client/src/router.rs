//! Gives each message on a shared channel to the request that it is about.
//!
//! Responses, progress and subscription events name their request. Logs, and the questions of
//! older servers, do not. They go to a call only when no other could have caused them.

use crate::error::{Error, Result};
use crate::event::Notification;
use crate::filter::Filter;
use hashlink::DefaultHashBuilder;
use sluicegate_wire::{Contents, Envelope, RawJson};
use std::collections::{HashMap, VecDeque};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::time::Instant;

/// How much may wait unread for one request, and for all. Responses always fit.
const MAX_BYTES_EACH: usize = 4 << 20;
const MAX_BYTES_IN_ALL: usize = 64 << 20;
/// What keeping a message costs, besides its text.
const MESSAGE_OVERHEAD: usize = 256;
/// For this long, a call that was dropped may still be the cause of a message.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) enum Role {
    Call {
        may_log: bool,
    },
    /// A `subscriptions/listen` request.
    Listen,
    /// A subscription to an older server, which has no request of its own.
    Changes(Filter),
}

/// A message that went to no request.
pub(crate) enum Unrouted {
    /// It names a request that is not in flight.
    Unmatched(Envelope),
    /// It names none.
    General(Envelope),
}

#[derive(Default)]
pub(crate) struct Router {
    slots: HashMap<u64, Slot, DefaultHashBuilder>,
    queued_bytes: usize,
    ambiguous_until: Option<Instant>,
    failure: Option<Error>,
}

struct Slot {
    role: Role,
    queue: VecDeque<Result<Envelope>>,
    queued_bytes: usize,
    is_answered: bool,
    has_missed: bool,
    waker: Option<Waker>,
}

impl Slot {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Router {
    pub(crate) fn insert(&mut self, id: u64, role: Role) {
        let slot = Slot {
            role,
            queue: VecDeque::new(),
            queued_bytes: 0,
            is_answered: false,
            has_missed: false,
            waker: None,
        };
        self.slots.insert(id, slot);
    }

    pub(crate) fn remove(&mut self, id: u64) {
        if let Some(slot) = self.slots.remove(&id) {
            self.queued_bytes -= slot.queued_bytes;
        }
    }

    /// Notes that a call was given up while the server may still be at work on it.
    pub(crate) fn note_abandoned(&mut self, now: Instant) {
        self.ambiguous_until = Some(now + LINGER);
    }

    pub(crate) fn ambiguous_until(&self) -> Option<Instant> {
        self.ambiguous_until
    }

    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.slots.values_mut().for_each(Slot::wake);
    }

    /// Ends one request, and says whether it was in flight.
    pub(crate) fn fail_one(&mut self, id: u64, error: Error) -> bool {
        let Some(slot) = self.slots.get_mut(&id).filter(|slot| !slot.is_answered) else {
            return false;
        };
        slot.is_answered = true;
        slot.queue.push_back(Err(error));
        slot.wake();
        true
    }

    /// Tells the subscriptions to an older server that changes may have been lost.
    pub(crate) fn note_gap(&mut self) {
        for slot in self.slots.values_mut().filter(|slot| matches!(slot.role, Role::Changes(_))) {
            slot.has_missed = true;
            slot.wake();
        }
    }

    /// Whether any subscription to an older server wants this resource.
    pub(crate) fn is_watched(&self, uri: &str) -> bool {
        self.slots
            .values()
            .any(|slot| matches!(&slot.role, Role::Changes(filter) if filter.watches(uri)))
    }

    /// The next message for a request. A subscription that lost some gets `None` in their place.
    pub(crate) fn poll(
        &mut self,
        id: u64,
        context: &Context<'_>,
    ) -> Poll<Option<Result<Envelope>>> {
        let slot = self.slots.get_mut(&id).expect("a slot lives as long as its reader");
        if let Some(message) = slot.queue.pop_front() {
            let bytes = message.as_ref().map_or(0, cost);
            slot.queued_bytes -= bytes;
            self.queued_bytes -= bytes;
            return Poll::Ready(Some(message));
        }
        if std::mem::take(&mut slot.has_missed) {
            return Poll::Ready(None);
        }
        slot.waker = Some(context.waker().clone());
        Poll::Pending
    }

    pub(crate) fn route(&mut self, message: Envelope, now: Instant) -> Option<Unrouted> {
        let named = match &message.contents {
            Contents::Response { id, outcome: Err(_) } if *id == RawJson::NULL => {
                self.sole_call(false, now)
            }
            Contents::Response { id, .. } => id.parse().ok(),
            Contents::Request { .. } => {
                return self.give(self.sole_call(false, now), message).map(Unrouted::General);
            }
            Contents::Notification { method, params } => match named_request(method, params) {
                Some(id) => id.parse().ok().filter(|id| {
                    // An older server also cancels its own questions, whose ids may equal ours.
                    method != Notification::CANCELLED
                        || self.slots.get(id).is_some_and(|slot| matches!(slot.role, Role::Listen))
                }),
                None if method == Notification::LOG => {
                    return self.give(self.sole_call(true, now), message).map(Unrouted::General);
                }
                None => {
                    let wants = |slot: &Slot| matches!(&slot.role, Role::Changes(filter) if filter.matches(method, params));
                    let listeners = self.slots.iter().filter(|(_, slot)| wants(slot));
                    for id in Vec::from_iter(listeners.map(|(&id, _)| id)) {
                        self.give(Some(id), message.clone());
                    }
                    return Some(Unrouted::General(message));
                }
            },
        };
        self.give(named, message).map(Unrouted::Unmatched)
    }

    fn sole_call(&self, is_log: bool, now: Instant) -> Option<u64> {
        if self.ambiguous_until.is_some_and(|end| now < end) {
            return None;
        }
        let mut calls = self.slots.iter().filter(|(_, slot)| {
            !slot.is_answered && matches!(slot.role, Role::Call { may_log } if may_log || !is_log)
        });
        let (&id, _) = calls.next()?;
        calls.next().is_none().then_some(id)
    }

    /// Returns the message if there is no such request. A slow reader never holds up the others.
    fn give(&mut self, id: Option<u64>, message: Envelope) -> Option<Envelope> {
        let slot = id.and_then(|id| self.slots.get_mut(&id));
        let Some(slot) = slot.filter(|slot| !slot.is_answered) else { return Some(message) };
        let bytes = cost(&message);
        let has_room = slot.queue.is_empty()
            || (slot.queued_bytes + bytes <= MAX_BYTES_EACH
                && self.queued_bytes + bytes <= MAX_BYTES_IN_ALL);
        slot.is_answered = matches!(message.contents, Contents::Response { .. });
        if has_room || slot.is_answered {
            slot.queue.push_back(Ok(message));
            slot.queued_bytes += bytes;
            self.queued_bytes += bytes;
        } else if matches!(message.contents, Contents::Request { .. }) {
            return Some(message);
        } else {
            slot.has_missed = !matches!(slot.role, Role::Call { .. });
        }
        slot.wake();
        None
    }
}

fn cost(message: &Envelope) -> usize {
    message.json.as_bytes().len() + MESSAGE_OVERHEAD
}

/// The id of the request that a notification says it is about.
fn named_request(method: &str, params: &RawJson) -> Option<RawJson> {
    match method {
        Notification::PROGRESS => params.get("progressToken"),
        Notification::CANCELLED => params.get("requestId"),
        _ => params.get("_meta")?.get("io.modelcontextprotocol/subscriptionId"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn message(mut members: Value) -> Envelope {
        members["jsonrpc"] = "2.0".into();
        Envelope::read_all(&members.to_string().into()).expect("a message").remove(0)
    }

    fn drain(router: &mut Router, id: u64) -> Vec<Option<Result<Envelope>>> {
        let context = Context::from_waker(Waker::noop());
        let next = || match router.poll(id, &context) {
            Poll::Ready(message) => Some(message),
            Poll::Pending => None,
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_question_goes_to_a_call_only_if_no_other_could_have_caused_it() {
        let question = || message(json!({ "id": 1, "method": "roots/list" }));
        let (mut router, now) = (Router::default(), Instant::now());
        router.insert(1, Role::Call { may_log: true });
        router.insert(2, Role::Call { may_log: true });
        assert!(matches!(router.route(question(), now), Some(Unrouted::General(_))));
        router.remove(2);
        router.note_abandoned(now);
        assert!(matches!(router.route(question(), now), Some(Unrouted::General(_))));
        assert!(router.route(question(), now + LINGER).is_none());
        assert_eq!(drain(&mut router, 1).len(), 1);
    }

    #[test]
    fn a_call_that_is_not_read_keeps_little_and_still_gets_its_response() {
        let (mut router, now) = (Router::default(), Instant::now());
        router.insert(1, Role::Call { may_log: true });
        let params = json!({ "progressToken": 1, "message": "x".repeat(1 << 16) });
        let progress = message(json!({ "method": Notification::PROGRESS, "params": params }));
        for _ in 0..200 {
            router.route(progress.clone(), now);
        }
        assert!(router.queued_bytes <= MAX_BYTES_EACH);
        router.route(message(json!({ "id": 1, "result": {} })), now);
        let last = drain(&mut router, 1).pop();
        assert!(matches!(
            last,
            Some(Some(Ok(Envelope { contents: Contents::Response { .. }, .. })))
        ));
        assert_eq!(router.queued_bytes, 0);
    }
}
