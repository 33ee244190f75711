//! Tells subscribers that a list or a resource has changed.

mod filter;
mod watcher;

pub(crate) use filter::Filter;
pub(crate) use watcher::{Subscriptions, Watcher};
