//! An rmcp handler to mount, written as the rmcp peer is.

use rmcp::handler::server::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use std::sync::LazyLock;

pub(crate) struct Echo;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

static TOOLS: LazyLock<ToolRouter<Echo>> = LazyLock::new(Echo::tool_router);

#[rmcp::tool_router]
impl Echo {
    #[rmcp::tool(description = "Echo text")]
    async fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        text
    }
}

#[rmcp::tool_handler(router = TOOLS)]
impl rmcp::ServerHandler for Echo {}
