//! Many tools on rmcp: `peer-rmcp-many http PORT COUNT`.

use rmcp::handler::server::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::Tool;
use std::sync::LazyLock;
use work::Collection;

#[derive(serde::Deserialize)]
struct Search {
    query: String,
    limit: u32,
    exact: bool,
}

#[derive(Clone)]
struct Peer;

static TOOLS: LazyLock<ToolRouter<Peer>> = LazyLock::new(|| {
    peers::collections().map(search).fold(ToolRouter::new(), ToolRouter::with_route)
});

fn search(collection: Collection) -> ToolRoute<Peer> {
    let tool = Tool::new(collection.name(), collection.description(), collection.schema());
    ToolRoute::new(tool, move |Parameters(search): Parameters<Search>| {
        collection.search(&search.query, search.limit, search.exact)
    })
}

#[rmcp::tool_handler(router = TOOLS)]
impl rmcp::ServerHandler for Peer {}

#[tokio::main]
async fn main() -> peers::Outcome {
    peers::serve_rmcp(Peer).await
}
