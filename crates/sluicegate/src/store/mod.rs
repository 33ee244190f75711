//! What replicas share: records, replay logs and a message bus.
//!
//! A backend stores opaque bytes and knows nothing of MCP. [`MemoryStore`] is the default. A plain
//! stateless call never touches the store. A backend's errors should be
//! [`Error::unavailable`](crate::Error::unavailable), which clients get as 503.

mod backend;
#[cfg(feature = "store-contract")]
pub mod contract;
mod memory;
mod memory_logs;
mod storage;

pub use crate::time::unix_time;
pub use async_trait::async_trait;
pub(crate) use backend::is_full;
pub use backend::{Bus, LogKey, Logs, Receiver, Records, Replay, Store, Table, full};
pub use memory::MemoryStore;
pub use memory_logs::Capacity;
pub(crate) use storage::Storage;
