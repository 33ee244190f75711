//! A framework for MCP servers that act on other systems for their callers.
//!
//! ```no_run
//! use sluicegate::prelude::*;
//!
//! /// List the newest messages in a folder.
//! #[tool(read_only)]
//! async fn list_mail(folder: String, limit: Option<u32>, mail: Upstream) -> Result<Json<Value>> {
//!     // The caller's own credential goes along, and a 401 from there becomes this server's 401.
//!     let reply = mail.get(["folders", &folder, "messages"]).query("limit", limit).send().await?;
//!     Ok(Json(reply.json().await?))
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result {
//!     let mail = Origin::new("mail server", "https://mail.example.com/v1")?.forward("authorization");
//!     Server::new("mail").upstream(mail).tool(list_mail).serve_http("127.0.0.1:8017").await
//! }
//! ```
//!
//! Start from [`Server`]. One binary serves every revision from 2024-11-05 to 2026-07-28.

#[cfg(feature = "clap")]
mod args;
#[cfg(feature = "questions")]
pub mod ask;
pub mod auth;
mod builder;
mod call;
pub mod engine;
mod error;
mod handler;
mod http;
mod limits;
mod log;
mod rejection;
mod schema;
mod secret;
mod server;
mod session;
pub mod stdio;
pub mod store;
mod untrusted;
#[cfg(feature = "upstream")]
pub mod upstream;
mod wait;
mod wire;

#[cfg(feature = "clap")]
pub use args::{EgressArgs, ServeArgs};
#[cfg(feature = "questions")]
pub use ask::{Answer, Ask};
pub use auth::Identity;
pub use builder::{Bound, Server};
pub use call::{Context, Extension, Forwarded, FromContext, RequestMeta, Setup, State};
pub use error::{Error, Explain, Result};
pub use handler::{
    Arg, Args, Handler, IntoItem, IntoResult, Item, Json, Method, Param, Partial, Prompt, Resource,
    Tool,
};
pub use limits::Limits;
pub use rejection::Rejection;
pub use schema::Checker;
pub use secret::Secret;
pub use server::{Group, Handle, Invocation, Next, Observation, Observed, Observer, Target, Task};
#[cfg(feature = "upstream")]
pub use sluicegate_egress as egress;
pub use sluicegate_macros::{prompt, resource, tool};
pub use untrusted::{Source, Untrusted, truncate};
#[cfg(feature = "upstream")]
pub use upstream::{Origin, Upstream};
pub use wire::{
    Annotations, Block, Cache, Completion, Content, Icon, Level, Output, PromptMessage,
    PromptResult, ResourceContents, ResourceResult, Revision, Role, RpcError, ToolResult,
};

/// What most servers use: `use sluicegate::prelude::*`.
pub mod prelude {
    #[cfg(feature = "questions")]
    pub use crate::{Answer, Ask};
    pub use crate::{
        Arg, Args, Content, Context, Error, Explain, Forwarded, Group, Handle, Identity, Json,
        Level, Partial, Prompt, PromptMessage, Rejection, Resource, Result, Secret, Server, Source,
        State, Task, Tool, ToolResult, Untrusted, prompt, resource, tool,
    };
    #[cfg(feature = "upstream")]
    pub use crate::{Origin, Upstream, egress::Client as Egress};
    pub use serde_json::{Value, json};
}
