//! Nothing runs before the person accepts, and one approval covers one run.

use crate::support::*;
use parking_lot::Mutex;
use sluicegate::rules::{ApprovalPage, PageAnswer};
use std::sync::Arc;

const RULES: &str =
    "write = ['anyone']\nconfirm_writes = true\nconfirm = ['balance']\nfixed.team = 'red'";

#[tokio::test]
async fn the_person_sees_the_exact_arguments_first() {
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        for (action, runs_expected) in [("accept", 1), ("decline", 0), ("cancel", 0)] {
            let runs = Runs::default();
            let seen = runs.clone();
            let client = Client::in_process(bank(RULES, &runs)).revision(revision).answer_with(
                move |_, params| {
                    let lines =
                        "\"amount\": 18446744073709551615\n\"force\": true\n\"team\": \"red\"";
                    assert_eq!(params["message"], format!("Allow this call?\n\npay\n\n{lines}"));
                    assert_eq!(
                        (seen.count(), &params["requestedSchema"]["properties"]),
                        (0, &json!({}))
                    );
                    Some(json!({ "action": action }))
                },
            );
            let client = client.connect().await.unwrap();
            let result = client.call("pay", json!({ "amount": u64::MAX })).await.unwrap();
            assert_eq!((runs.count(), result.is_error), (runs_expected, runs_expected == 0));
            assert_eq!(client.expect_text("hours", json!({})).await, "9 to 5");
        }
    }
}

#[tokio::test]
async fn no_argument_hides_from_the_person() {
    let client = Client::in_process(bank("confirm = ['balance']", &Runs::default())).answer_with(
        |_, params| {
            assert_has(params["message"].as_str().unwrap(), r#""team": "a\n\u202eb\udb40\udc41é""#);
            Some(json!({ "action": "accept" }))
        },
    );
    let team = "a\n\u{202e}b\u{e0041}é";
    assert_eq!(
        client.connect().await.unwrap().expect_text("balance", json!({ "team": team })).await,
        team
    );
}

#[tokio::test]
async fn an_approval_cannot_be_made_up_moved_or_spent_twice() {
    for (tool, arguments) in [("pay", json!({ "amount": 5 })), ("balance", json!({}))] {
        let runs = Runs::default();
        let client = Client::in_process(bank(RULES, &runs)).capability("elicitation", json!({}));
        let client = client.connect().await.unwrap();
        let yes = json!({ "confirm": { "action": "accept" } });
        let mut params = json!({ "name": tool, "arguments": arguments, "inputResponses": yes });
        let mut asked = client.request_once("tools/call", params.clone()).await.unwrap();
        assert_eq!((&asked["resultType"], runs.count()), (&json!("input_required"), 0));

        params["requestState"] = asked["requestState"].take();
        let mut other = params.clone();
        other["arguments"]["amount"] = 500.into();
        assert_has(
            client.request_once("tools/call", other).await.unwrap_err(),
            "not for this request",
        );
        for _ in 0..3 {
            let result = client.request_once("tools/call", params.clone()).await.unwrap();
            assert_has(&result["content"], "red");
        }
        assert_eq!(runs.count(), 1);
    }
}

#[derive(Clone, Default)]
struct Page(Arc<Mutex<Option<PageAnswer>>>);

#[sluicegate::async_trait]
impl ApprovalPage for Page {
    async fn ask(&self, _: &Context, _: &str) -> Result<PageAnswer> {
        Ok(self.0.lock().take().unwrap_or(PageAnswer::Pending("https://bank.test/approve".into())))
    }
}

#[tokio::test]
async fn a_client_that_cannot_ask_is_sent_to_the_page_or_refused() {
    let (runs, page, arguments) = (Runs::default(), Page::default(), json!({ "amount": 5 }));
    let with_page = || Client::in_process(bank(RULES, &runs).approval_page(page.clone()));
    for client in [Client::in_process(bank(RULES, &runs)).identity(ann(json!({}))), with_page()] {
        let client = client.connect().await.unwrap();
        assert_has(client.expect_error("pay", arguments.clone()).await, "cannot ask");
    }
    let client = with_page().identity(ann(json!({}))).connect().await.unwrap();
    assert_has(client.expect_error("pay", arguments.clone()).await, "https://bank.test/approve");
    *page.0.lock() = Some(PageAnswer::Declined);
    assert_has(client.expect_error("pay", arguments.clone()).await, "did not approve");
    assert_eq!(runs.count(), 0);
    *page.0.lock() = Some(PageAnswer::Approved);
    client.expect_text("pay", arguments.clone()).await;

    let answers = page.0.clone();
    let opener = with_page().identity(ann(json!({}))).answer_with(move |_, params| {
        assert_eq!(params["url"], "https://bank.test/approve");
        *answers.lock() = Some(PageAnswer::Approved);
        Some(json!({ "action": "accept" }))
    });
    let opener = opener.capability("elicitation", json!({ "url": {} })).connect().await.unwrap();
    opener.expect_text("pay", arguments).await;
    assert_eq!(runs.count(), 2);
}
