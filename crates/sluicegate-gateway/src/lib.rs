//! MCP servers, REST APIs and documents behind one MCP address. This is `sluicegate serve`.
//!
//! ```no_run
//! # use sluicegate::{Result, ServeArgs};
//! # use sluicegate_gateway::{Config, Gateway, Host};
//! # #[tokio::main] async fn main() -> Result {
//! let (config, flags) = (Config::read("mcp.json".as_ref())?, ServeArgs::default());
//! let (gateway, server) = Gateway::start(config, Host::new(flags.clone())).await?;
//! gateway.run(flags.run(server)).await
//! # }
//! ```
//!
//! Each source is a [`Provider`](sluicegate::Provider), so its calls take the same path as those of
//! any other tool.

mod backoff;
mod config;
mod controls;
mod gateway;
mod host;
mod local;
mod lock;
mod loops;
mod names;
mod remote;
mod sandbox;
mod status;
mod watch;

pub use config::{
    Config, Imported, McpSettings, Text, file_schema, file_settings, import, toml_string,
    variable_name,
};
pub use gateway::Gateway;
pub use host::Host;
pub use lock::Lock;
pub use sandbox::{SandboxSettings, become_launcher_if_asked};
pub use status::{SourceStatus, State, Status};
