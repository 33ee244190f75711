//! A first server on Sluicegate: `hello-sluicegate [ADDRESS]`.

use sluicegate::prelude::*;

/// Greet someone
#[tool]
fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

#[tokio::main]
async fn main() -> Result {
    let server = Server::new("hello").tool(greet);
    match std::env::args().nth(1) {
        Some(address) => server.serve_http(&address).await,
        None => server.serve_stdio().await,
    }
}
