//! Asking the client: forms, URLs, sampling and roots, through one API for both eras.
//!
//! A question always suspends its handler. In a session or a task, it is sent to the client and the
//! handler waits. Under revision 2026-07-28 it ends the round instead, and the client calls again
//! with the answers and some sealed state. What happens then depends on the handler:
//!
//! - One that only reads is dropped, and runs again from the start. Each answered question returns
//!   at once, since the earlier answers travel in the sealed state.
//! - Any other is parked. It stays alive on its replica, and the next round resumes it.

mod api;
mod binding;
mod digest;
mod form;
mod parked;
mod questions;
mod relay;
mod rounds;
mod sampling;
mod seal;

pub use api::{Answer, Ask, Form, Root};
pub(crate) use binding::Binding;
pub(crate) use parked::Parking;
pub(crate) use questions::Questions;
pub(crate) use rounds::{Round, Rounds};
pub use sampling::{Sampled, Sampling};
pub use seal::KeyRing;
