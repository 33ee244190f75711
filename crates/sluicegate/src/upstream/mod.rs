//! Acting on other systems for the caller.
//!
//! An [`Origin`] names a system and says which credential it gets. A handler takes an [`Upstream`]
//! and builds a request, whose credential goes to that origin alone. The reply is judged before
//! the handler sees it: a refusal of the caller's credential becomes a
//! [`Rejection`](crate::Rejection), and other failures become tool errors.

mod client;
mod credential;
mod effect;
#[cfg(feature = "oauth")]
mod exchange;
mod origin;
mod reply;
mod request;
mod verdict;

pub use client::Upstream;
#[cfg(feature = "clap")]
pub(crate) use client::Upstreams;
pub(crate) use client::Wanted;
pub use credential::{Credential, Place};
pub use origin::Origin;
pub use reply::Reply;
pub use request::{Request, encode};
