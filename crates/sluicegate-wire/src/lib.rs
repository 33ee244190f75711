//! The messages of the Model Context Protocol as bytes, in both directions.
//!
//! This crate does no I/O and needs no runtime. It is the only place that knows how the revisions
//! differ on the wire. Server authors use it through `sluicegate`, which re-exports what they need.
//!
//! | To | Use |
//! |---|---|
//! | Cut a stdio stream into messages | [`framing`] |
//! | Read a message from either side | [`parse`], on a [`json::Tape`] |
//! | Read a server's message, and keep what it carries as bytes | [`Envelope`], [`RawJson`] |
//! | Follow a list's pages, or a call's rounds | [`Pager`], [`InputRequired`] |
//! | Cut an HTTP body into events | [`sse`] |
//! | Write a request or a notification | [`outgoing`] |
//! | Write a response, in its revision's shape | [`Reply`] |
//! | Mirror a request in HTTP headers | [`headers`] |

mod content;
mod envelope;
mod error;
pub mod framing;
pub mod headers;
mod id;
mod input;
mod invalid;
pub mod json;
mod level;
mod listing;
mod message;
mod method;
pub mod outgoing;
mod paging;
mod payload;
mod raw;
mod relayed;
mod reply;
mod request;
mod result;
mod revision;
pub mod sse;

pub use content::{Annotations, Block, Content, Icon, ResourceContents, Role};
pub use envelope::{Contents, Envelope};
pub use error::{ErrorClass, RpcError, codes};
pub use id::Id;
pub use input::{InputRequest, InputRequired};
pub use invalid::InvalidMessage;
pub use level::Level;
pub use listing::{Cache, Definition, ListKind, ListedItem, ServerDescription, is_object_schema};
pub use message::{Incoming, Message, Notification, Response, parse};
pub use method::StandardMethod;
pub use paging::Pager;
pub use payload::{Payload, ServerInfo};
pub use raw::{RawJson, RawObject};
pub use relayed::Relayed;
pub use reply::{Replies, Reply};
pub use request::{Meta, Request, TraceContext};
pub use result::{Completion, Output, PromptMessage, PromptResult, ResourceResult, ToolResult};
pub use revision::Revision;
