//! Spawn, call and check any MCP server from a test, whatever it is written in.
//!
//! [`Client`] speaks either era over three ways in: in process, a spawned command, and HTTP.
//! Beneath it, [`Process`] and [`Endpoint`] send raw bytes. Every wait is bounded.
//!
//! ```
//! use sluicegate::prelude::*;
//! use sluicegate_test::{Client, Wait};
//!
//! let add = Tool::new("add", |a: i64, b: i64| a + b).args(["a", "b"]).description("Add.").read_only();
//! let client = Client::in_process(Server::new("sums").tool(add)).connect().wait()?;
//!
//! assert_eq!(client.call("add", json!({ "a": 2, "b": 3 })).wait()?.text(), "5");
//! client.tools().wait()?.assert_sound().assert_read_only().assert_smaller_than(1_000);
//! # Ok::<(), sluicegate_test::Error>(())
//! ```
//!
//! In an async test, write `.await` for `.wait()`.

pub mod check;
mod client;
mod connect;
mod endpoint;
mod error;
mod frames;
mod lint;
#[cfg(feature = "mock")]
mod mock;
mod network;
mod process;
mod reaper;
mod reply;
mod script;
mod streams;
mod tools;

pub use client::{Client, Subscription};
pub use connect::ClientBuilder;
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind, Result};
pub use frames::Framing;
#[cfg(feature = "mock")]
pub use mock::MockUpstream;
pub use network::{Recorder, Tripwire};
pub use process::Process;
pub use reply::{Event, HttpReply};
pub use sluicegate::Revision;
pub use sluicegate_client::RawJson;
pub use tools::ToolList;
#[cfg(feature = "mock")]
pub use wiremock;

use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// How long any wait lasts unless it is told otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The environment variable that a Sluicegate server on stdio reads in place of this header.
pub fn header_variable(header: &str) -> String {
    format!("SLUICEGATE_HEADER_{}", header.to_ascii_uppercase().replace('-', "_"))
}

/// Runs any of this crate's futures from a plain `#[test]`.
pub trait Wait: Future + Sized {
    /// Blocks until it completes. Inside an async test, use `.await` instead.
    fn wait(self) -> Self::Output {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
            Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()
                .expect("a runtime can be started")
        });
        RUNTIME.block_on(self)
    }
}

impl<F: Future> Wait for F {}
