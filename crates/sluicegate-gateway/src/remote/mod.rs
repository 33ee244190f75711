//! Sources that are MCP servers.
//!
//! A [`RemoteSource`] has one shared `Link`, and one for each caller who must not share. A link keeps
//! one `Connection` to the server alive, and its latest `Listing`. A [`RemoteProvider`] turns a listing
//! into a catalog, whose items forward each request over the caller's link.

mod account;
mod connection;
mod dial;
mod failure;
mod forward;
mod item;
mod link;
mod listing;
mod pool;
mod provider;
mod screen;
mod source;
mod supervisor;
mod task;
mod unlisted;

pub(crate) use dial::{APPS, apps_settings};
pub(crate) use provider::RemoteProvider;
pub(crate) use source::RemoteSource;
pub(crate) use unlisted::UnlistedProvider;
