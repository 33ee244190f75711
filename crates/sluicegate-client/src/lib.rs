//! An MCP client for every revision from 2024-11-05 to 2026-07-28.
//!
//! ```no_run
//! use sluicegate_client::{Client, Command, json};
//!
//! # async fn run() -> sluicegate_client::Result {
//! let client = Client::command(Command::new("python").args(["server.py"])).connect().await?;
//! let sum = client.call("add", json!({ "a": 2, "b": 3 })).await?;
//! println!("{}", sum.text());
//! # Ok(()) }
//! ```
//!
//! Start from [`Client`]. It finds the server's era by itself, and one API serves both. Any number
//! of calls share a connection, and dropping a call cancels it.

mod attempt;
pub mod auth;
mod builder;
mod call;
mod client;
mod connection;
mod definition;
mod driver;
mod error;
mod event;
mod exchange;
mod filter;
mod handshake;
mod list;
mod mask;
mod options;
mod reconnect;
mod request;
mod router;
mod server;
mod subscription;
mod task;
mod transport;

pub use builder::ClientBuilder;
pub use call::Call;
pub use client::Client;
pub use definition::Definition;
pub use error::{Error, ErrorKind, Result};
pub use event::{Log, Notification, Progress, Question, Skipped};
pub use exchange::{Event, Exchange, Responder};
pub use filter::Filter;
pub use list::List;
pub use serde_json::{Value, json};
pub use server::ServerInfo;
pub use sluicegate_egress as egress;
pub use sluicegate_wire::framing::Framing;
pub use sluicegate_wire::{
    Block, Completion, Content, Level, ListKind, PromptResult, RawJson, RawObject, ResourceResult,
    Revision, RpcError, ToolResult,
};
pub use subscription::Subscription;
pub use transport::Command;
