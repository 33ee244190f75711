//! Serves requests, for any transport.
//!
//! `receive` takes a message or a batch, and `methods` routes each request. For an item, `invoke`
//! admits the call and polls its handler once, and `outcome` decides what the caller is told. Most
//! calls end there. The rest come back as an `Exchange`, which the transport polls.

mod admission;
mod blocking;
mod complete;
mod deferred;
mod describe;
mod exchange;
mod invoke;
mod list;
mod methods;
mod observe;
mod outcome;
mod rate;
mod receive;
mod request;
mod state;
mod subscribe;

pub(crate) use exchange::{Exchange, Outgoing};
pub(crate) use observe::observe_refusal;
pub use observe::{Observation, Observed, Observer};
pub(crate) use receive::{Received, Sender, parse, receive, signals_in};
pub(crate) use state::{ServerSettings, ServerState};
