//! One call in progress: who made it, and what its handler has sent so far.

mod context;
mod extract;
mod forwarded;
mod outbox;

pub use context::Context;
pub(crate) use context::{Call, Caller, Peer, Rounds};
pub(crate) use extract::Needs;
pub use extract::{Extension, FromContext, RequestMeta, Setup, State};
pub use forwarded::Forwarded;
pub(crate) use forwarded::{AllowList, header_name};
pub(crate) use outbox::Frame;
#[cfg(feature = "questions")]
pub(crate) use outbox::Question;
