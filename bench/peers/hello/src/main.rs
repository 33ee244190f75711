//! A first server on rmcp: `hello-rmcp [ADDRESS]`.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{ServiceExt, schemars};
use std::sync::Arc;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Person {
    name: String,
}

struct Hello;

#[rmcp::tool_router(server_handler)]
impl Hello {
    #[rmcp::tool(description = "Greet someone")]
    fn greet(&self, Parameters(Person { name }): Parameters<Person>) -> String {
        format!("Hello, {name}!")
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(address) = std::env::args().nth(1) else {
        Hello.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Hello), sessions, Default::default());
    let listener = tokio::net::TcpListener::bind(address).await?;
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}
