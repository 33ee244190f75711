//! One server with a REST API, documents, questions and tasks, on the default limits.

use clap::Parser;
use sluicegate::ServeArgs;
use sluicegate::prelude::*;
use sluicegate_docs::{Docs, become_worker_if_asked};
use sluicegate_openapi::{Api, Description};
use std::path::PathBuf;
use std::time::Duration;

/// As in the `sluicegate` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// Holds api.json, and the documents
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    upstream: String,
    #[command(flatten)]
    serve: ServeArgs,
}

/// Returns its text.
#[tool(read_only)]
fn echo(text: String) -> String {
    text
}

/// Holds a value while it waits.
#[tool(read_only)]
async fn hold(value: Value, seconds: u64) -> bool {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    value.is_null()
}

/// Returns its text after a time.
#[tool(read_only, task)]
async fn work(text: String, seconds: u64) -> String {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    text
}

/// Asks whether to go on.
#[tool(read_only)]
async fn confirm(ask: Ask) -> Result<bool> {
    ask.confirm("Go on?").await
}

fn main() -> Result {
    become_worker_if_asked();
    let Options { folder, upstream, serve } = Options::parse();
    let origin = Origin::new("the API", &upstream)?;
    let api = Api::new(Description::read(folder.join("api.json"))?, &origin).build()?;
    let documents = Docs::new().root(&folder).fetch(true).build()?;
    let own = Group::new().tool(echo).tool(hold).tool(work).tool(confirm);
    let mut server = Server::new("overload")
        .upstream(origin)
        .merge(own)
        .merge(api.group)
        .merge(documents.tools());
    // With a handle the server can change, and so offers subscriptions.
    server.handle();
    tokio::runtime::Runtime::new()?.block_on(serve.run(server))
}
