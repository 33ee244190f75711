//! What a call has changed, which decides whether it may be repeated and what its caller is told.
#![cfg_attr(not(feature = "upstream"), allow(dead_code, reason = "upstreams are what writes"))]

use parking_lot::Mutex;

/// What a call's writes came to. A later variant outweighs an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    #[default]
    None,
    /// A write was accepted.
    Applied,
    /// A write was sent whose reply only the handler can judge.
    Attempted,
    /// A write may or may not have been applied.
    Unknown,
}

impl Effect {
    /// What the caller must be told, besides the result.
    pub(crate) fn warning(self, has_failed: bool) -> Option<&'static str> {
        match (self, has_failed) {
            (Self::Unknown, _) | (Self::Attempted, true) => {
                Some("A write may have been applied; check before you repeat it.")
            }
            (Self::Applied, true) => {
                Some("A write was accepted before this failure; do not repeat it.")
            }
            (Self::None, _) | (_, false) => None,
        }
    }

    /// The message of a failure, with any warning after it.
    pub(crate) fn added_to(self, failure: &str) -> String {
        match self.warning(true) {
            Some(warning) if failure.contains('\n') => format!("{failure}\n{warning}"),
            Some(warning) => format!("{failure} {warning}"),
            None => failure.to_owned(),
        }
    }
}

/// The writes of one call.
#[derive(Default)]
pub(crate) struct WriteLog(Mutex<State>);

#[derive(Default)]
struct State {
    settled: Effect,
    in_flight: usize,
    /// The fingerprints of writes whose effect is unknown, and which must not be sent again.
    uncertain: Vec<u64>,
    open_questions: usize,
    /// Is set once the client has been invited to repeat the call.
    is_closed: bool,
}

/// A write that may have left. Dropped before it is settled, its effect is unknown.
#[must_use]
pub(crate) struct PendingWrite<'a> {
    log: &'a WriteLog,
    fingerprint: Option<u64>,
    effect: Effect,
}

/// Forbids writes until it is dropped.
#[cfg(any(feature = "questions", test))]
#[must_use]
pub(crate) struct OpenQuestion<'a>(&'a WriteLog);

impl WriteLog {
    /// Counts a write from now on, or says why it may not be made. `fingerprint` tells it from other
    /// writes, and is `None` if it is safe to send twice.
    pub(crate) fn begin(&self, fingerprint: Option<u64>) -> Result<PendingWrite<'_>, &'static str> {
        let mut state = self.0.lock();
        if state.is_closed {
            return Err("The write was not sent, because its call has ended and may be repeated.");
        }
        if state.open_questions > 0 {
            return Err("The write was not sent, because a question to the user is still open.");
        }
        if fingerprint.is_some_and(|fingerprint| state.uncertain.contains(&fingerprint)) {
            return Err("The write was not sent again.");
        }
        state.in_flight += 1;
        Ok(PendingWrite { log: self, fingerprint, effect: Effect::Unknown })
    }

    pub(crate) fn record(&self, effect: Effect) {
        let mut state = self.0.lock();
        state.settled = state.settled.max(effect);
    }

    #[cfg(any(feature = "questions", test))]
    pub(crate) fn open_question(&self) -> OpenQuestion<'_> {
        self.0.lock().open_questions += 1;
        OpenQuestion(self)
    }

    #[cfg(feature = "questions")]
    pub(crate) fn has_open_questions(&self) -> bool {
        self.0.lock().open_questions > 0
    }

    pub(crate) fn effect(&self) -> Effect {
        self.0.lock().effect()
    }

    /// Forbids any later write, if there has been none, and says whether the call may be repeated.
    pub(crate) fn close_if_unwritten(&self) -> bool {
        let mut state = self.0.lock();
        state.is_closed = state.effect() == Effect::None;
        state.is_closed
    }
}

impl State {
    fn effect(&self) -> Effect {
        if self.in_flight > 0 { Effect::Unknown } else { self.settled }
    }
}

impl PendingWrite<'_> {
    pub(crate) fn settle(mut self, effect: Effect) {
        self.effect = effect;
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        let mut state = self.log.0.lock();
        state.in_flight -= 1;
        state.uncertain.extend(self.fingerprint.filter(|_| self.effect == Effect::Unknown));
        state.settled = state.settled.max(self.effect);
    }
}

#[cfg(any(feature = "questions", test))]
impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.0.lock().open_questions -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_counts_from_the_moment_it_may_leave() {
        let log = WriteLog::default();
        let refused = log.begin(None).unwrap();
        assert!(!log.close_if_unwritten());
        refused.settle(Effect::None);
        assert_eq!(log.effect(), Effect::None);
        drop(log.begin(None).unwrap());
        log.begin(None).unwrap().settle(Effect::Applied);
        assert_eq!(log.effect(), Effect::Unknown);
    }

    #[test]
    fn nothing_is_written_during_a_question_or_after_an_invitation_to_repeat() {
        let log = WriteLog::default();
        let question = log.open_question();
        assert!(log.begin(None).is_err());
        drop(question);
        log.begin(None).unwrap().settle(Effect::None);
        assert!(log.close_if_unwritten());
        assert!(log.begin(None).is_err());
    }
}
