//! MCP tools from a Swagger 2.0 or OpenAPI 3 description.
//!
//! ```no_run
//! # use sluicegate::prelude::*;
//! # use sluicegate_openapi::{Api, Description};
//! # #[tokio::main] async fn main() -> Result {
//! let description = Description::read("gitea.json")?;
//! let origin = Origin::new("Gitea", "https://git.example.com/api/v1")?.forward("authorization");
//! let tools = Api::new(description, &origin).build()?;
//! Server::new("gitea").upstream(origin).merge(tools.group).serve_http("8017").await
//! # }
//! ```

mod api;
mod body;
mod bundle;
mod call;
mod description;
mod merged;
mod naming;
mod operation;
mod parse;
mod payload;
mod plan;
mod reply;
mod schema;
mod search;
mod security;
mod servers;
mod shrink;
mod style;
mod template;
mod tools;
mod walk;

pub use api::{Api, Filter, Mode, Tools};
pub use description::Description;
