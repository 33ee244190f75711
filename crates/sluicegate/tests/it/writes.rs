//! A write happens at most once, and its caller learns that it may have happened.

use crate::support::*;
use sluicegate_test::wiremock::{Request, ResponseTemplate};

const UNKNOWN: &str = "A write may have been applied";

/// Answers with the status that the path names, and to `/slow` only after a minute.
async fn bank() -> MockUpstream {
    MockUpstream::with(|request: &Request| match request.url.path()[1..].parse::<u16>() {
        Ok(status) => ResponseTemplate::new(status),
        Err(_) => ResponseTemplate::new(200).set_delay(Duration::from_mins(1)),
    })
    .await
}

async fn posts(bank: &MockUpstream) -> usize {
    bank.received().await.iter().filter(|request| request.method == "POST").count()
}

async fn client_for(bank: &MockUpstream, tool: Tool, era: Revision, answers: &[&str]) -> Client {
    let origin = Origin::new("the bank", &bank.url()).unwrap().forward("authorization");
    let server = bearing(&endpoint(Server::new("s").upstream(origin).tool(tool)), "ann");
    let answers = Vec::from_iter(answers.iter().map(|action| json!({ "action": action })));
    Client::at(server).revision(era).answers(answers).connect().await.unwrap()
}

#[tokio::test]
async fn no_wording_hides_an_uncertain_write() {
    let explained = async |bank: Upstream| {
        bank.post(["504"]).send().await.explain("The payment failed.").map(drop)
    };
    let swallowed = async |bank: Upstream| match bank.post(["504"]).send().await {
        Ok(_) => "Paid.",
        Err(_) => "Nothing was paid.",
    };
    let retried = async |bank: Upstream| {
        _ = bank.post(["504"]).send().await;
        bank.post(["504"]).send().await.map(drop)
    };
    for era in ERAS {
        for tool in [Tool::new("t", explained), Tool::new("t", swallowed), Tool::new("t", retried)]
        {
            let bank = bank().await;
            let client = client_for(&bank, tool, era, &[]).await;
            assert_has(&client.call_json("t", json!({})).await.unwrap().to_string(), UNKNOWN);
            assert_eq!(posts(&bank).await, 1);
        }
    }
}

#[tokio::test]
async fn a_deadline_after_a_write_says_so() {
    let tool = Tool::new("t", async |context: Context| {
        context.record_effect();
        std::future::pending::<()>().await
    });
    let client = connect(Server::new("s").tool(tool.timeout(Duration::from_millis(20)))).await;
    assert_has(&client.expect_error("t", json!({})).await, "A write was accepted");
}

#[tokio::test]
async fn a_401_beside_a_write_in_flight_invites_no_retry() {
    let both = async |bank: Upstream| {
        tokio::try_join!(bank.post(["slow"]).send(), bank.get(["401"]).send()).map(drop)
    };
    for era in ERAS {
        let bank = bank().await;
        let client = client_for(&bank, Tool::new("t", both), era, &[]).await;
        assert_has(client.call("t", json!({})).await.unwrap_err().message(), UNKNOWN);
        assert_eq!(
            post(
                &client.endpoint().unwrap().without("mcp-protocol-version"),
                call(1, "t", json!({}))
            )
            .await
            .0,
            200
        );
    }
}

#[tokio::test]
async fn questions_with_one_key_are_each_asked() {
    let thrice = async |ask: Ask| -> Result<String> {
        let mut answers = Vec::new();
        for _ in 0..3 {
            answers.push(ask.confirm("Delete it?").await?);
        }
        Ok(format!("{answers:?}"))
    };
    let bank = bank().await;
    for era in ERAS {
        for tool in [Tool::new("t", thrice), Tool::new("t", thrice).read_only()] {
            let client = client_for(&bank, tool, era, &["accept", "decline", "accept"]).await;
            assert_eq!(client.expect_text("t", json!({})).await, "[true, false, true]");
        }
    }
}

#[tokio::test]
async fn a_write_before_a_question_is_sent_once() {
    let reserve = async |bank: Upstream, ask: Ask| -> Result<String> {
        bank.post(["200"]).send().await?;
        Ok(ask.confirm("Keep it?").await?.to_string())
    };
    for era in ERAS {
        // Even a tool that wrongly claims to only read is not run again.
        for tool in [Tool::new("t", reserve), Tool::new("t", reserve).read_only()] {
            let bank = bank().await;
            let client = client_for(&bank, tool, era, &["accept"]).await;
            assert_eq!(client.expect_text("t", json!({})).await, "true");
            assert_eq!(posts(&bank).await, 1);
        }
    }
}

#[tokio::test]
async fn nothing_is_written_while_a_question_is_open() {
    let careless = async |bank: Upstream, ask: Ask| match ask.confirm("Refund?").await {
        Ok(false) => Ok("Left."),
        Ok(true) | Err(_) => bank.post(["200"]).send().await.map(|_| "Refunded."),
    };
    let hasty = async |bank: Upstream, ask: Ask| {
        tokio::join!(ask.confirm("Refund?"), bank.post(["200"]).send()).1.map(drop)
    };
    for era in ERAS {
        let bank = bank().await;
        let client = client_for(&bank, Tool::new("t", careless), era, &["decline"]).await;
        assert_eq!(client.expect_text("t", json!({})).await, "Left.");
        let client = client_for(&bank, Tool::new("t", hasty), era, &["decline"]).await;
        assert_has(&client.expect_error("t", json!({})).await, "is still open");
        assert_eq!(posts(&bank).await, 0);
    }
}

#[tokio::test]
async fn the_last_round_works_once_however_often_it_is_sent() {
    let refund = async |bank: Upstream, ask: Ask| {
        ask.confirm("Refund?").await?;
        bank.post(["200"]).send().await.map(|_| "Refunded.")
    };
    for (tool, resent) in
        [(Tool::new("t", refund), "Refunded."), (Tool::new("t", refund).read_only(), "sent before")]
    {
        let bank = bank().await;
        let client = client_for(&bank, tool, MODERN, &[]).await;
        let asked = client.request_once("tools/call", json!({ "name": "t" })).await.unwrap();
        let round = json!({
            "name": "t",
            "requestState": asked["requestState"],
            "inputResponses": { "confirm": { "action": "accept" } },
        });
        for expected in ["Refunded.", resent, resent] {
            let result = client.request_once("tools/call", round.clone()).await.unwrap();
            assert_has(&result["content"].to_string(), expected);
        }
        assert_eq!(posts(&bank).await, 1);
    }
}
