//! The plain server's 53 tools on rmcp: `peer-rmcp http PORT | sessions PORT | stdio`.

use rmcp::handler::server::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use std::sync::LazyLock;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Search {
    /// Words to look for
    query: String,
    /// Most records to return
    limit: u32,
    /// Match whole words only
    exact: bool,
}

#[derive(Clone)]
struct Peer;

static TOOLS: LazyLock<ToolRouter<Peer>> = LazyLock::new(Peer::tool_router);

seq_macro::seq!(N in 00..52 {
    #[rmcp::tool_router]
    impl Peer {
        #[rmcp::tool(description = "Echo text")]
        async fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
            text
        }

        #(
            #[rmcp::tool(description = "Search collection number 10 and return the matching records as text")]
            async fn search_~N(&self, Parameters(search): Parameters<Search>) -> String {
                format!("{}:{}:{}", search.query, search.limit, search.exact)
            }
        )*
    }
});

#[rmcp::tool_handler(router = TOOLS)]
impl rmcp::ServerHandler for Peer {}

#[tokio::main]
async fn main() -> peers::Outcome {
    peers::serve_rmcp(Peer).await
}
