//! The older era, and the one door through which both transports hand over messages.
//!
//! `receive` takes a parsed message or batch, answers the methods that concern a session itself,
//! and passes the rest to the server. What does not finish at once comes back as an `Exchange`.

mod event_id;
mod exchange;
mod receive;
mod replay;
mod state;

pub(crate) use event_id::EventId;
pub(crate) use exchange::{Exchange, Step};
pub(crate) use receive::{Received, Sender, receive};
pub(crate) use replay::{Event, Opened, Stream};
pub(crate) use state::Session;
