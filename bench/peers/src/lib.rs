//! How each peer is served, in its fastest set-up. The arguments are `stdio` or `MODE PORT [COUNT]`.
//!
//! Both are run on a worker, which saves a hand-off between threads.

use axum::serve::ListenerExt;
use neva::App;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt};
use std::sync::Arc;

pub type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

pub fn is_mode(mode: &str) -> bool {
    std::env::args().nth(1).is_some_and(|given| given == mode)
}

/// Where to listen, unless the server is on stdio.
pub fn address() -> Option<String> {
    std::env::args().nth(2).map(|port| format!("127.0.0.1:{port}"))
}

/// The tools of a large server.
pub fn collections() -> impl Iterator<Item = work::Collection> {
    let count = std::env::args().nth(3).and_then(|count| count.parse().ok());
    (0..count.expect("a count of tools")).map(work::Collection)
}

/// The mode `sessions` gives older clients a session.
pub async fn serve_rmcp(handler: impl ServerHandler + Clone) -> Outcome {
    let serving = async move {
        let Some(address) = address() else {
            handler.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
            return Ok(());
        };
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(is_mode("sessions"))
            .with_json_response(true);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
        let listener = tokio::net::TcpListener::bind(address).await?;
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
    };
    tokio::spawn(serving).await?
}

/// An app on the transport that the arguments name.
pub fn neva_app() -> App {
    App::new().with_options(|options| match address() {
        Some(address) => options.with_http(|http| http.bind(address)),
        None => options.with_stdio(),
    })
}

pub async fn serve_neva(app: App) -> Outcome {
    Ok(tokio::spawn(app.without_greeting().run()).await?)
}
