//! Messages as bytes: parsing what clients send, and shaping what they get by revision.
//!
//! This module does no I/O and imports no runtime. It is the only one that knows how the
//! revisions differ on the wire.

mod ambiguity;
mod content;
mod decode;
mod error;
mod id;
pub(crate) mod json;
mod listing;
mod message;
pub(crate) mod notice;
mod reply;
mod result;
mod revision;
mod salvage;
mod tape;

pub(crate) use ambiguity::ambiguous_name;
pub use content::{Annotations, Block, Content, Icon, ResourceContents, Role};
pub use error::RpcError;
pub(crate) use error::{Verdict, codes};
pub(crate) use id::Id;
pub use listing::Cache;
pub(crate) use listing::{Definition, Greeting, List, is_object_schema};
pub(crate) use message::{Incoming, Invalid, Message, Notification, Request, Response, parse};
pub use notice::Level;
pub(crate) use reply::{Answer, Body, Reply, Signature};
pub use result::{Completion, Output, PromptMessage, PromptResult, ResourceResult, ToolResult};
pub use revision::Revision;
pub(crate) use salvage::{oversized, refused};
#[cfg(feature = "validation")]
pub(crate) use tape::{Items, Members, View};
pub(crate) use tape::{Node, Tape};
