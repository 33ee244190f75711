//! The sessions of clients that begin with `initialize`. A stateless request never comes here.

mod event_id;
mod record;
mod replay;
mod state;

pub(crate) use event_id::EventId;
pub(crate) use record::SessionRecord;
pub(crate) use replay::{Opened, ResumableStream, StreamEvent};
pub(crate) use state::{Session, Sessions};
