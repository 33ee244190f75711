//! What a server offers.
//!
//! A [`Group`] of items is checked and becomes a [`Catalog`]. A server has one catalog of its own,
//! and any [`Provider`] adds another for each caller. A `Snapshot` holds them with the rules that
//! apply, and a [`Handle`] swaps one snapshot for the next.

mod directory;
mod group;
mod handle;
mod items;
mod listed;
mod middleware;
mod policy;
mod provider;
mod snapshot;

pub(crate) use directory::ServedDirectory;
pub use directory::{Directory, Redirect};
pub use group::Group;
pub use handle::Handle;
pub use items::Catalog;
pub(crate) use items::{Found, NeedsSealingKey, ServerRules};
pub(crate) use listed::first_of_each_key;
pub use listed::{ListedTool, ListedTools};
pub(crate) use middleware::Middleware;
pub use middleware::{Invocation, Next, Target};
pub(crate) use policy::Policy;
pub use provider::Provider;
pub(crate) use snapshot::Snapshot;
