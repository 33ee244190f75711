//! neva as it is built for the older era, with sessions and batches: `peer-neva-older http PORT`.

use neva::prelude::*;

#[tool(descr = "Echo text")]
async fn echo(text: String) -> String {
    text
}

#[tokio::main]
async fn main() -> peers::Outcome {
    peers::serve_neva(peers::neva_app()).await
}
