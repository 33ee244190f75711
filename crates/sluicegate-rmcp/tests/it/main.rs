//! An rmcp handler, mounted beside native tools.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer};
use sluicegate::prelude::*;
use sluicegate_rmcp::Mount;
use sluicegate_test::{Client, Endpoint, Revision};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use tokio::sync::Notify;

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Word {
    word: String,
}
rmcp::elicit_safe!(Word);

#[derive(Clone, Default)]
struct Guest {
    cancelled: Arc<Notify>,
    initialized: Arc<Notify>,
    has_greeted: Arc<AtomicBool>,
}

async fn report(context: &RequestContext<RoleServer>) {
    let token = context.meta.get_progress_token().unwrap();
    context.peer.notify_progress(ProgressNotificationParam::new(token, 1.0)).await.unwrap();
}

#[rmcp::tool_router]
impl Guest {
    #[rmcp::tool(description = "Shouts", annotations(read_only_hint = true))]
    async fn shout(
        &self,
        Parameters(Word { word }): Parameters<Word>,
        context: RequestContext<RoleServer>,
    ) -> String {
        report(&context).await;
        word.to_uppercase()
    }

    #[rmcp::tool(description = "Asks", annotations(read_only_hint = true))]
    async fn ask(&self, context: RequestContext<RoleServer>) -> String {
        context.peer.elicit::<Word>("A word?").await.unwrap().unwrap().word
    }

    #[rmcp::tool(description = "Waits", annotations(read_only_hint = true))]
    async fn wait(&self, context: RequestContext<RoleServer>) {
        report(&context).await;
        context.ct.cancelled().await;
        self.cancelled.notify_one();
    }

    #[rmcp::tool(description = "Has no hints")]
    async fn is_greeted(&self) -> String {
        self.has_greeted.load(SeqCst).to_string()
    }

    #[rmcp::tool(description = "Refuses", annotations(read_only_hint = true))]
    async fn refuse(&self) -> Result<String, ErrorData> {
        Err(sluicegate_rmcp::error(Rejection::unauthorized("the vault")))
    }
}

#[rmcp::tool_handler(name = "guest", version = "1")]
impl rmcp::ServerHandler for Guest {
    async fn initialize(
        &self,
        _: rmcp::model::InitializeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<rmcp::model::InitializeResult, ErrorData> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.has_greeted.store(true, SeqCst);
        Ok(self.get_info())
    }

    async fn on_initialized(&self, _: NotificationContext<RoleServer>) {
        self.initialized.notify_one();
        std::future::pending().await
    }
}

const LEGACY: Revision = Revision::V2025_11_25;
const MODERN: Revision = Revision::V2026_07_28;

async fn mounted(guest: Guest) -> Group {
    Mount::new(move || guest.clone()).group().await.unwrap().prefix("guest")
}

fn native() -> Server {
    Server::new("host").tool(Tool::new("echo", |text: String| text).args(["text"]))
}

async fn connect(server: Server, revision: Revision) -> Client {
    Client::in_process(server).revision(revision).connect().await.unwrap()
}

#[tokio::test]
async fn progress_questions_and_rejection_pass_through() {
    for era in [LEGACY, MODERN] {
        let server = native().merge(mounted(Guest::default()).await);
        let client = Client::in_process(server)
            .revision(era)
            .answers([json!({ "action": "accept", "content": { "word": "teal" } })])
            .connect()
            .await
            .unwrap();
        assert_eq!(client.expect_text("echo", json!({ "text": "native" })).await, "native");
        assert_eq!(client.expect_text("guest_shout", json!({ "word": "a" })).await, "A");
        assert_eq!(client.notifications()[0]["method"], "notifications/progress");
        assert!(client.expect_error("guest_shout", json!({})).await.contains("word"));
        assert_eq!(client.expect_text("guest_ask", json!({})).await, "teal");
        assert_eq!(client.call("guest_refuse", json!({})).await.unwrap_err().status(), Some(401));
    }
}

#[tokio::test]
async fn cancellation_reaches_the_handler() {
    let guest = Guest::default();
    let server = native().merge(mounted(guest.clone()).await);
    let endpoint = Endpoint::in_process(server.into_service().unwrap());
    let client = Client::at(endpoint.clone()).revision(MODERN).connect().await.unwrap();
    let message = client
        .message("tools/call", json!({ "name": "guest_wait", "_meta": { "progressToken": 1 } }));
    let endpoint = endpoint
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "guest_wait");
    let mut reply = endpoint.post(message).await.unwrap();
    assert_eq!(reply.message().await.unwrap().unwrap()["method"], "notifications/progress");
    drop(reply);
    tokio::time::timeout(Duration::from_secs(10), guest.cancelled.notified()).await.unwrap();
}

#[tokio::test]
async fn gates_hold() {
    let client =
        connect(native().merge(mounted(Guest::default()).await.scope("guest")), MODERN).await;
    let refusal = client.call("guest_shout", json!({ "word": "a" })).await.unwrap_err();
    assert_eq!(refusal.status(), Some(401));
}

#[tokio::test]
async fn a_tool_with_no_hints_is_a_write_unless_the_host_says_otherwise() {
    let client = connect(native().merge(mounted(Guest::default()).await), MODERN).await;
    let refusal = client.call("guest_is_greeted", json!({})).await.unwrap_err();
    assert!(refusal.message().contains("writable"));

    let vouched = Mount::new(Guest::default).read_only(["is_greeted"]).group().await.unwrap();
    let client = connect(native().merge(vouched), MODERN).await;
    assert_eq!(client.expect_text("is_greeted", json!({})).await, "false");
}

#[tokio::test]
async fn no_call_overtakes_the_handshake() {
    let client =
        connect(native().writable(true).merge(mounted(Guest::default()).await), LEGACY).await;
    let call = || client.expect_text("guest_is_greeted", json!({}));
    assert_eq!(tokio::join!(call(), call()), ("true".into(), "true".into()));
}

#[tokio::test]
async fn a_sessions_handler_hears_that_it_is_initialized() {
    let guest = Guest::default();
    let client = connect(native().merge(mounted(guest.clone()).await), LEGACY).await;
    assert_eq!(client.expect_text("guest_shout", json!({ "word": "a" })).await, "A");
    tokio::time::timeout(Duration::from_secs(10), guest.initialized.notified()).await.unwrap();
}
