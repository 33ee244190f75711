//! What a request did upstream, which a model must know before it repeats a write.

use http::StatusCode;
use sluicegate_egress::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    Unknown,
    Done,
}

impl Effect {
    pub(super) fn of_unanswered_write(error: &Error) -> Self {
        if matches!(error, Error::Transfer(_) | Error::Timeout(_)) {
            Self::Unknown
        } else {
            Self::None
        }
    }

    pub(super) fn of_answered_write(status: StatusCode, saw_other: bool) -> Self {
        match status.as_u16() {
            _ if saw_other || status.is_success() => Self::Done,
            // The upstream failed midway, or a gateway lost its answer.
            500 | 502 | 504 => Self::Unknown,
            _ => Self::None,
        }
    }

    /// What follows the first sentence of a failure's message.
    pub(super) fn warning(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Unknown => " The write may have been applied; check before you repeat it.",
            Self::Done => " The write was accepted; do not repeat it.",
        }
    }
}
