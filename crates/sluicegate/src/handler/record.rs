//! What becomes known about a call while it runs, for the audit log.

use http::{Method, StatusCode};
use parking_lot::Mutex;
use std::sync::Arc;

/// What became known about a call while it ran, for its [`Observer`](crate::Observer).
#[derive(Clone, Debug, Default)]
pub struct CallRecord(Arc<Mutex<Recorded>>);

#[derive(Debug, Default)]
struct Recorded {
    source: Option<Arc<str>>,
    item: Option<String>,
    operation: Option<String>,
    decision: Option<Decision>,
    approval: Option<&'static str>,
    upstream: Option<(Method, Option<StatusCode>)>,
    error_code: Option<i32>,
}

/// Whether a call was let through.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// False if a token check, a gate, a limit or a rule refused it.
    pub is_allowed: bool,
    /// Why, for the operator. It is empty if no rule had a say, and it quotes no argument.
    pub reason: String,
}

impl CallRecord {
    /// The [source](crate::Group::source) of the item that was called.
    pub fn source(&self) -> Option<Arc<str>> {
        self.0.lock().source.clone()
    }

    /// The item's name, if it was found only after the request had waited for a provider.
    pub fn late_item(&self) -> Option<String> {
        self.0.lock().item.clone()
    }

    /// What the handler passed to [`Context::set_operation`](crate::Context::set_operation).
    pub fn operation(&self) -> Option<String> {
        self.0.lock().operation.clone()
    }

    /// `None` for a request that names no item, such as a list.
    pub fn decision(&self) -> Option<Decision> {
        self.0.lock().decision.clone()
    }

    /// What became of the approval, if the call needed one: `accepted`, `declined`, `pending` or
    /// `unavailable`.
    pub fn approval(&self) -> Option<&'static str> {
        self.0.lock().approval
    }

    /// The method of the call's last write to an upstream, or else of its last request, and the
    /// status if a reply came.
    pub fn upstream(&self) -> Option<(Method, Option<StatusCode>)> {
        self.0.lock().upstream.clone()
    }

    /// The code of the JSON-RPC error that the call ended in.
    pub fn error_code(&self) -> Option<i32> {
        self.0.lock().error_code
    }

    pub(crate) fn set_source(&self, source: Arc<str>) {
        self.0.lock().source = Some(source);
    }

    pub(crate) fn set_late_item(&self, name: &str) {
        self.0.lock().item = Some(name.to_owned());
    }

    pub(crate) fn set_operation(&self, name: &str) {
        self.0.lock().operation = Some(name.to_owned());
    }

    /// Reasons to allow add up. The first reason to refuse replaces them, and is final.
    pub(crate) fn decide(&self, is_allowed: bool, reason: &str) {
        match &mut self.0.lock().decision {
            Some(earlier) if !earlier.is_allowed => {}
            Some(earlier) if is_allowed => {
                if !earlier.reason.is_empty() && !reason.is_empty() {
                    earlier.reason += "; ";
                }
                earlier.reason += reason;
            }
            decision => *decision = Some(Decision { is_allowed, reason: reason.to_owned() }),
        }
    }

    pub(super) fn set_approval(&self, approval: &'static str) {
        self.0.lock().approval = Some(approval);
    }

    pub(crate) fn set_error_code(&self, code: i32) {
        self.0.lock().error_code = Some(code);
    }

    #[cfg(any(feature = "upstream", feature = "questions"))]
    pub(crate) fn set_upstream(&self, method: &Method, status: Option<StatusCode>) {
        let upstream = &mut self.0.lock().upstream;
        if !method.is_safe() || upstream.as_ref().is_none_or(|(earlier, _)| earlier.is_safe()) {
            *upstream = Some((method.clone(), status));
        }
    }
}
