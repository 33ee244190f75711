//! A call in progress, as one stream of events that ends in its outcome.
//!
//! A handler puts events in an `Outbox`. Questions and tasks each wrap the call in another of the
//! same type, which takes the events that it handles and passes on the rest.

mod claim;
mod deadline;
mod event;
mod outbox;
mod running;
mod writes;

pub(crate) use claim::RoundClaim;
pub(crate) use deadline::Deadline;
pub(crate) use event::{AnswerResult, Event, Outcome, PendingQuestion, Progress};
pub(crate) use outbox::Outbox;
pub(crate) use running::{RunningCall, Started};
pub(crate) use writes::{Effect, PendingWrite, WriteLog};
