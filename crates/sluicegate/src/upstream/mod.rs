//! Acting on other systems for the caller.
//!
//! An [`Origin`] names a system and says which credential it gets. A handler takes an [`Upstream`]
//! and builds a request, whose credential goes to that origin alone. The reply is judged before
//! the handler sees it: a refusal of the caller's credential becomes a
//! [`Rejection`](crate::Rejection), and other failures become tool errors.

mod attached;
mod credential;
#[cfg(feature = "oauth")]
mod exchange;
mod extractor;
mod linked;
#[cfg(feature = "client")]
mod mcp;
mod origin;
mod path;
mod registry;
mod reply;
mod request;
mod status;

pub use credential::{Credential, Place};
#[cfg(feature = "oauth")]
pub use exchange::Grant;
pub use extractor::Upstream;
pub use linked::{LinkSettings, LinkedAccount, Linker};
#[cfg(feature = "client")]
pub use mcp::{McpCall, McpUpstream};
pub use origin::Origin;
pub use path::{EncodedSlashes, IntoPath, Segment, Subpath, encode};
pub(crate) use registry::UpstreamSettings;
#[cfg(feature = "clap")]
pub(crate) use registry::Upstreams;
pub use reply::Reply;
pub use request::Request;
