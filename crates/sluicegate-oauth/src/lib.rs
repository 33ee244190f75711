//! Signs a server's users in through the identity provider that they already have, and keeps their
//! own accounts at its upstreams.
//!
//! The server becomes the OAuth authorization server that MCP clients expect. The provider needs
//! one registered client, and no dynamic registration.
//!
//! ```no_run
//! use sluicegate::prelude::*;
//! use sluicegate::upstream::{LinkSettings, Linker, Place};
//! use sluicegate_oauth::{Host, Settings};
//!
//! /// List your repositories.
//! #[tool(read_only)]
//! async fn repositories(git: Upstream) -> Result<Json<Value>> {
//!     // The first call sends the user to link their account. Later ones carry their token.
//!     Ok(Json(git.get(["user", "repos"]).send().await?.json().await?))
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result {
//!     let secret = Secret::from_env("OIDC_SECRET")?;
//!     let host = Host::new("https://mcp.example.com/mcp", "sluicegate", secret);
//!     let sign_in = Settings::new("https://id.example.com").start(host).await?;
//!
//!     let url = "https://git.example.com/api/v1";
//!     let link = LinkSettings::oauth("https://git.example.com", "mcp", None);
//!     let account = sign_in.account("git", "Gitea", url, &link)?;
//!     let git = Origin::new("Gitea", url)?.credential(Place::Bearer, account);
//!     sign_in.apply(Server::new("git")).upstream(git).tool(repositories).serve_http("8017").await
//! }
//! ```
//!
//! With the feature `clap`, [`Settings`] is also the flags, to flatten beside `ServeArgs`.

mod account;
mod admission;
mod approvals;
mod clients;
mod codec;
mod pages;
mod routes;
mod settings;
mod shared;
mod sign_in;
mod site;
mod storage;
mod token_endpoint;
mod tokens;
mod upstream;
mod verifier;
mod web;

pub use settings::{AllowedClient, ClientSettings, Host, Settings};
pub use sign_in::SignIn;
pub use storage::{Reencrypted, UserSummary, Users};
