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
//!
//! [`Settings`] holds the same choices as data, as `sluicegate api` takes them.

mod api;
mod credentials;
mod description;
mod directory;
mod doctor;
mod filter;
mod load;
mod media;
mod mode;
mod naming;
mod operation;
mod pins;
mod raw;
mod reply;
mod request;
mod rules;
mod schema;
mod search;
mod settings;
mod style;
mod template;
mod tools;
mod tree;

pub use api::{Api, Tools};
pub use async_trait::async_trait;
pub use description::Description;
pub use directory::{Operations, SearchDirectory};
pub use doctor::{Doctor, Finding};
pub use filter::Filter;
pub use load::{Host, Loaded};
pub use mode::Mode;
pub use reply::DocumentReader;
pub use settings::Settings;
