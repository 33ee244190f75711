//! Errors keep their meaning inside other errors, and an author's mistakes reach the operator.

use crate::servers::Word;
use crate::support::*;
use anyhow::Context as _;
use sluicegate::RpcError;
use sluicegate::ask::Form;
use sluicegate_test::Recorder;

#[derive(Debug, thiserror::Error)]
enum AppError {
    #[error("cannot sync")]
    From(#[from] Error),
    #[error(transparent)]
    Transparent(Error),
    #[error("cannot sync")]
    Source(#[source] Rejection),
    #[error("no such order")]
    NoOrder,
}

fn rejected() -> Result {
    Err(Rejection::unauthorized("the vault").into())
}

#[tokio::test]
async fn a_rejection_survives_any_wrapping() {
    let with_context = || rejected().map_err(anyhow::Error::from).context("while syncing");
    let tools = [
        Tool::new("from", || rejected().map_err(AppError::From)),
        Tool::new("transparent", || rejected().map_err(AppError::Transparent)),
        Tool::new("source", || {
            Err::<(), _>(AppError::Source(Rejection::unauthorized("the vault")))
        }),
        Tool::new("anyhow", with_context),
        Tool::new("boxed", || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            Ok(rejected()?)
        }),
        Tool::new("explain", move || with_context().explain("It failed.")),
        Tool::new("because", || {
            rejected().map_err(|error| Error::new("It failed.").because(error))
        }),
    ];
    let server = endpoint(tools.into_iter().fold(Server::new("s"), Server::tool));
    for era in ERAS {
        let client = client_of(&server, era).await;
        for tool in ["from", "transparent", "source", "anyhow", "boxed", "explain", "because"] {
            let error = client.call(tool, json!({})).await.unwrap_err();
            assert_eq!(error.status(), Some(401), "{tool}");
            assert_eq!(error.rejection().unwrap().upstream(), "the vault");
        }
    }
}

#[tokio::test]
async fn a_refused_url_survives_wrapping() {
    let fetch = async |egress: Egress| -> anyhow::Result<()> {
        egress.get("https://intranet.test/").send().await.context("while fetching").map(drop)
    };
    let network = Recorder::new().name("intranet.test", &["10.0.0.7"]);
    let server = Server::new("s").tool(Tool::new("t", fetch)).egress(|it| it.network(network));
    let error = connect(server).await.call("t", json!({})).await.unwrap_err();
    assert_eq!(error.data_code(), Some("SSRF_BLOCKED"));
}

#[tokio::test]
async fn an_authors_error_is_worded_once_for_every_tool() {
    let server = Server::new("s")
        .map_error(|error: &AppError| Error::new(format!("The shop says: {error}.")))
        .tool(Tool::new("plain", || -> Result { Err(AppError::NoOrder)? }))
        .tool(Tool::new("anyhow", || Err::<(), _>(AppError::NoOrder).context("a secret")))
        .tool(Tool::new("rejected", || rejected().map_err(AppError::From)));
    let client = connect(server).await;
    for tool in ["plain", "anyhow"] {
        assert_eq!(client.expect_error(tool, json!({})).await, "The shop says: no such order.");
    }
    assert_eq!(client.call("rejected", json!({})).await.unwrap_err().status(), Some(401));
}

#[tokio::test]
async fn a_header_that_signing_in_cannot_replace_is_named() {
    let upstream = MockUpstream::answering(401, json!({})).await;
    let fetch = async |vault: Upstream| vault.get(["item"]).send().await?.text().await;
    let server = Server::new("s")
        .authenticate(Trusting)
        .upstream(Origin::new("the vault", &upstream.url()).unwrap().forward("x-vault-key"))
        .tool(Tool::new("t", fetch));
    let signed_in = bearing(&endpoint(server), "ann");
    for era in ERAS {
        for caller in [signed_in.clone(), signed_in.clone().header("x-vault-key", "wrong")] {
            let error = client_of(&caller, era).await.expect_error("t", json!({})).await;
            assert_has(&error, "in the x-vault-key header");
        }
    }
}

#[tokio::test]
async fn a_misspelt_forwarded_header_is_not_the_callers_fault() {
    let tool = Tool::new("t", |sent: Forwarded| sent.require("x-api-kye", "the vault").map(drop));
    let client = connect(Server::new("s").forward("x-api-key").tool(tool)).await;
    assert_has(&client.expect_error("t", json!({})).await, "tell its operator");
}

#[test]
fn a_form_that_no_client_could_show_stops_the_start() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nested {
        #[serde(rename = "inner")]
        _inner: Word,
    }
    let server = Server::new("s").tool(Tool::new("t", |_: Form<Nested>| ()));
    assert_has(&start_up_error(server), "inner");
}

#[tokio::test]
async fn a_code_that_the_revision_reserves_is_named() {
    let tool = Tool::new("t", || Err::<(), _>(RpcError::new(-32050, "No.")));
    let server = endpoint(Server::new("s").tool(tool));
    let fail = async |era| client_of(&server, era).await.call("t", json!({})).await.unwrap_err();
    assert_eq!(fail(LEGACY).await.code(), Some(-32050));
    assert_has(fail(MODERN).await.message(), "Its code was -32050");
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_dropped_does_not_hold_the_deadline() {
    let tool = Tool::new("t", async |ask: Ask| {
        _ = futures_util::FutureExt::now_or_never(ask.confirm("Sure?"));
        std::future::pending::<()>().await
    });
    let server = endpoint(Server::new("s").tool(tool.timeout(Duration::from_secs(3))));
    for era in ERAS {
        let client = Client::at(server.clone()).revision(era).answers([accept("late")]);
        let (client, start) = (client.connect().await.unwrap(), tokio::time::Instant::now());
        assert_has(&client.expect_error("t", json!({})).await, "deadline");
        assert_eq!(start.elapsed().as_secs(), 3);
    }
}
