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
//! One binary serves every revision from 2024-11-05 to 2026-07-28.
//!
//! # Writing handlers
//!
//! | To | See |
//! |---|---|
//! | Make a tool, prompt or resource of a function | [`tool`], [`prompt`], [`resource`]; for methods, [`tools`] |
//! | Make one at run time | [`Tool`], [`Prompt`], [`Resource`] |
//! | Describe and constrain arguments | [`Arg`], [`Args`] |
//! | Get something from the server | [`Context`], [`State`], [`Identity`] |
//! | Write an extractor of your own | [`FromContext`], [`AsyncFromContext`] |
//! | Return a result | [`Json`], [`Content`], [`Untrusted`] |
//! | Fail | [`Error`], [`Explain`], [`Rejection`], [`Server::map_error`] |
//! | Call another system | [`upstream`]; with a client of your own, [`Forwarded`] |
//! | Ask the user or their model | [`ask`] |
//! | Run in the background | [`Task`] |
//!
//! # Putting a server together
//!
//! | To | See |
//! |---|---|
//! | Add items, alone or under one prefix or gate | [`Server`], [`Group`] |
//! | Say who may call | [`auth`] |
//! | Let an operator decide who may do what | [`Server::rules`], and the crate `sluicegate-rules` |
//! | Run code around every handler | [`Server::wrap`] |
//! | Offer each caller their own items | [`Provider`] |
//! | Change a running server | [`Handle`], [`Server::reload`] |
//!
//! # Running it
//!
//! | To | See |
//! |---|---|
//! | Serve stdio or HTTP | [`Server::serve_stdio`], [`Server::bind`], [`engine`] |
//! | Nest it in a web application | [`Server::into_service`] |
//! | Bound its memory, load and time | [`Limits`] |
//! | Run several replicas | [`store`] |
//! | Get logs, metrics and traces | [`Observer`], and the crate `sluicegate-telemetry` |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `hyper`, `http2` (default) | The default HTTP engine, and HTTP/2 in it |
//! | `validation` (default) | Arguments beyond plain types, and URI templates |
//! | `questions` (default) | The `ask` module |
//! | `upstream` (default) | The `upstream` module, and the guarded client |
//! | `anyhow` (default) | Handlers that return `anyhow::Result` |
//! | `oauth` | OAuth verification and token exchange |
//! | `tls` | HTTPS in the default engine |
//! | `clap` | `ServeArgs`, the standard serving flags |
//! | `tower`, `axum` | The server as a `tower::Service`; the axum engine |
//! | `store-contract` | The checks for a store backend of your own |
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "questions")]
pub mod ask;
pub mod auth;
mod budget;
mod call;
mod caller;
mod catalog;
#[cfg(feature = "clap")]
mod config;
mod dispatch;
mod error;
mod handler;
mod limits;
mod log;
mod rejection;
mod schema;
mod secret;
mod server;
mod session;
mod shutdown;
mod signals;
pub mod store;
mod subscriber;
mod subscriptions;
mod system;
mod tasks;
mod time;
mod transport;
mod untrusted;
#[cfg(feature = "upstream")]
pub mod upstream;

#[cfg(feature = "questions")]
pub use ask::{Answer, Ask};
pub use async_trait::async_trait;
pub use auth::Identity;
pub use caller::CallerKey;
pub use catalog::{
    Catalog, Directory, Group, Handle, Invocation, ListedTool, ListedTools, Next, Provider,
    Redirect, Target,
};
#[cfg(feature = "clap")]
pub use config::{EgressArgs, ServeArgs};
pub use dispatch::{Observation, Observed, Observer};
pub use error::{Error, Explain, Result};
pub use handler::rules;
pub use handler::{
    Arg, Args, AsyncFromContext, CallRecord, Context, Decision, Extension, ExtraMeta, Forwarded,
    FromContext, Handler, HandlerOutput, IntoItem, IntoResult, Item, Json, Method, Param, Partial,
    Prompt, RequestMeta, Resource, Setup, State, Tool,
};
#[cfg(feature = "questions")]
pub use handler::{Relay, RelayRequest};
pub use http;
pub use limits::Limits;
pub use log::Stderr;
pub use rejection::Rejection;
pub use schema::Checker;
pub use secret::{Secret, SecretSource};
pub use server::{Bound, Server};
#[cfg(feature = "client")]
pub use sluicegate_client as client;
#[cfg(feature = "upstream")]
pub use sluicegate_egress as egress;
pub use sluicegate_macros::{prompt, resource, tool, tools};
pub use sluicegate_wire::{
    Annotations, Block, Cache, Completion, Content, Icon, Id, InputRequest, Level, ListKind,
    Output, PromptMessage, PromptResult, RawJson, RawObject, Relayed, ResourceContents,
    ResourceResult, Revision, Role, RpcError, ToolResult,
};
pub use subscriber::Subscriber;
pub use tasks::Task;
pub use transport::{engine, stdio};
pub use untrusted::{Source, Untrusted, truncate};
#[cfg(feature = "upstream")]
pub use upstream::{Origin, Upstream};

/// What most servers use: `use sluicegate::prelude::*`.
pub mod prelude {
    #[cfg(feature = "questions")]
    pub use crate::{Answer, Ask};
    pub use crate::{
        Arg, Args, Content, Context, Error, Explain, Forwarded, Group, Handle, Identity, Json,
        Level, Partial, Prompt, PromptMessage, Rejection, Resource, Result, Secret, Server, Source,
        State, Task, Tool, ToolResult, Untrusted, prompt, resource, tool, tools,
    };
    #[cfg(feature = "upstream")]
    pub use crate::{Origin, Upstream, egress::Client as Egress};
    pub use serde_json::{Value, json};
}
