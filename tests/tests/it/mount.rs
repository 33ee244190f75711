//! An rmcp handler, mounted beside native tools.

use crate::support::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer};
use sluicegate::Rejection;
use sluicegate_rmcp::Mount;
use std::sync::Arc;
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

    #[rmcp::tool(description = "Refuses", annotations(read_only_hint = true))]
    async fn refuse(&self) -> Result<String, ErrorData> {
        Err(sluicegate_rmcp::error(Rejection::unauthorized("the vault")))
    }
}

#[rmcp::tool_handler(name = "guest", version = "1")]
impl rmcp::ServerHandler for Guest {
    async fn on_initialized(&self, _: NotificationContext<RoleServer>) {
        self.initialized.notify_one();
        std::future::pending().await
    }
}

async fn mounted(guest: Guest) -> Group {
    Mount::new(move || guest.clone()).group().await.unwrap().prefix("guest")
}

#[tokio::test]
async fn progress_questions_and_rejection_pass_through() {
    for era in ERAS {
        let server = interactive().merge(mounted(Guest::default()).await);
        let client = Client::in_process(server)
            .revision(era)
            .answers([accept("teal")])
            .connect()
            .await
            .unwrap();
        assert_eq!(client.expect_text("echo", json!({ "text": "native" })).await, "native");
        assert_eq!(client.expect_text("guest_shout", json!({ "word": "a" })).await, "A");
        assert_eq!(client.notifications()[0]["method"], "notifications/progress");
        assert_has(&client.expect_error("guest_shout", json!({})).await, "word");
        assert_eq!(client.expect_text("guest_ask", json!({})).await, "teal");
        assert_eq!(client.call("guest_refuse", json!({})).await.unwrap_err().status(), Some(401));
    }
}

#[tokio::test]
async fn cancellation_reaches_the_handler() {
    let guest = Guest::default();
    let endpoint = endpoint(plain().merge(mounted(guest.clone()).await));
    let client = client_of(&endpoint, MODERN).await;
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
    let endpoint = endpoint(
        plain().authenticate(Trusting).merge(mounted(Guest::default()).await.scope("guest")),
    );
    for (token, status) in [("ada", 403), ("ada.guest", 200)] {
        assert_eq!(
            post(&bearing(&endpoint, token), call(1, "guest_shout", json!({ "word": "a" })))
                .await
                .0,
            status
        );
    }
}

#[tokio::test]
async fn a_sessions_handler_hears_that_it_is_initialized() {
    let guest = Guest::default();
    let client =
        client_of(&endpoint(interactive().merge(mounted(guest.clone()).await)), LEGACY).await;
    assert_eq!(client.expect_text("guest_shout", json!({ "word": "a" })).await, "A");
    tokio::time::timeout(Duration::from_secs(10), guest.initialized.notified()).await.unwrap();
}
