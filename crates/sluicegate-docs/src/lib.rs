//! Tools that read PDFs, web pages, Office files and text: `extract`, `search`, `info`, `render`.
//!
//! The server only finds a document, under a root or through the guarded client. Parsing happens in
//! confined child processes with memory and time limits, which are this same program started again:
//!
//! ```no_run
//! # use sluicegate::prelude::*;
//! fn main() -> Result {
//!     sluicegate_docs::become_worker_if_asked();
//!     let tools = sluicegate_docs::Docs::new().root("manuals").build()?.tools();
//!     tokio::runtime::Runtime::new()?.block_on(Server::new("manuals").merge(tools).serve_stdio())
//! }
//! ```

mod document;
mod download;
mod file_type;
mod normalize;
mod pages;
mod pattern;
mod pool;
mod protocol;
mod reader;
mod roots;
mod semaphore;
mod settings;
mod tools;
mod worker;

pub use protocol::{Extract, Format, Query};
pub use reader::Reader;
pub use settings::Docs;
pub use worker::become_worker_if_asked;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use worker::read_unconfined;
