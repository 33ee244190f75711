//! The tasks extension: a tool call that outlives its request.
//!
//! The replica that took the call drives it, and writes its state to the store. Any replica can
//! answer `tasks/get`, and passes answers and cancellations on as signals.

mod driver;
mod extractor;
mod record;
mod service;

pub(crate) use driver::run_as_task;
pub(crate) use extractor::MayBecomeTask;
pub use extractor::Task;
pub(crate) use service::{Tasks, has_extension, require_extension};
