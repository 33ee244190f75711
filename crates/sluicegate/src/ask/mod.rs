//! Asking the client: forms, URLs, sampling and roots, through one API for both eras.
//!
//! In a session or a task, a question suspends the handler until the answer comes. Under revision
//! 2026-07-28 the call ends with its open questions, and the client calls again with the answers:
//! the handler runs from the start, and each answered question returns at once. Earlier answers
//! travel with the client, sealed.

mod api;
mod form;
mod interview;
mod sampling;
mod seal;

pub use api::{Answer, Ask, Root};
pub(crate) use interview::{Binding, Interview};
pub use sampling::{Sampled, Sampling};
pub use seal::KeyRing;
