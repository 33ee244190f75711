//! The plain server's 53 tools on neva: `peer-neva http PORT | stdio`.

use neva::prelude::*;

#[tool(descr = "Echo text")]
async fn echo(text: String) -> String {
    text
}

seq_macro::seq!(N in 00..52 {
    #[tool(descr = "Search collection number 10 and return the matching records as text")]
    async fn search_~N(query: String, limit: u32, exact: bool) -> String {
        format!("{query}:{limit}:{exact}")
    }
});

#[tokio::main]
async fn main() -> peers::Outcome {
    peers::serve_neva(peers::neva_app()).await
}
