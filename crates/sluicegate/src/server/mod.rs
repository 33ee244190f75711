//! Serves requests, knowing nothing of the transport that brought them.
//!
//! `dispatch` routes a request by its method. `invoke` gates a handler and polls it once, and most
//! calls end there with a reply. One that must wait, or that sent something first, becomes a
//! `Running`, which its transport polls.

mod blocking;
mod catalog;
mod changes;
mod core;
mod dispatch;
mod group;
mod handle;
mod invoke;
mod middleware;
mod observe;
mod rate;
mod running;
mod switchboard;
mod task_record;
mod tasks;

pub(crate) use self::core::{Core, Settings};
pub(crate) use changes::{Filter, Watcher};
pub(crate) use dispatch::Asked;
pub use group::Group;
pub use handle::Handle;
pub use middleware::{Invocation, Next, Target};
pub use observe::{Observation, Observed, Observer};
pub(crate) use running::{Emitted, Running, Started};
pub(crate) use switchboard::{Line, Signal, Ticket};
pub use tasks::Task;
