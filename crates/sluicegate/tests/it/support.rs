//! What the tests share.

use proptest::test_runner::{Config, RngSeed};
use sluicegate::auth::{BasicClaims, Verifier, async_trait, invalid_token};
use sluicegate::engine::HttpEngine;
use std::process::Command;
use tokio::sync::oneshot;

pub(crate) use crate::servers::{interactive, plain};
pub(crate) use sluicegate::prelude::*;
pub(crate) use sluicegate_test::{
    Client, ClientBuilder, Endpoint, ErrorKind, Framing, MockUpstream, Process, Revision, Wait,
};
pub(crate) use std::time::Duration;

pub(crate) const MODERN: Revision = Revision::V2026_07_28;
pub(crate) const LEGACY: Revision = Revision::V2025_11_25;
pub(crate) const ERAS: [Revision; 2] = [LEGACY, MODERN];

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8017), failure_persistence: None, ..Config::default() }
}

pub(crate) fn fixture(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate-fixture"));
    command.args(arguments);
    command
}

pub(crate) fn endpoint(server: Server) -> Endpoint {
    Endpoint::in_process(server.into_service().unwrap())
}

pub(crate) async fn connect(server: Server) -> Client {
    Client::in_process(server).connect().await.unwrap()
}

pub(crate) async fn client_of(endpoint: &Endpoint, revision: Revision) -> Client {
    Client::at(endpoint.clone()).revision(revision).connect().await.unwrap()
}

/// Clients of the interactive fixture: each era on each transport.
pub(crate) fn every_way() -> impl Iterator<Item = ClientBuilder> {
    ERAS.into_iter().flat_map(|era| {
        [Client::in_process(interactive()), Client::spawn(fixture(&["interactive"]))]
            .map(|way| way.revision(era))
    })
}

pub(crate) fn start_up_error(server: Server) -> String {
    format!("{:?}", server.into_service().err().expect("the server should not start"))
}

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub(crate) fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(
        id,
        "tools/call",
        json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": "p" } }),
    )
}

pub(crate) fn cancel(id: impl Into<Value>) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id.into() } })
}

pub(crate) fn accept(word: &str) -> Value {
    json!({ "action": "accept", "content": { "word": word } })
}

pub(crate) fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {response}"))
}

pub(crate) async fn post(endpoint: &Endpoint, body: impl ToString) -> (u16, Value) {
    let mut reply = endpoint.post(body).await.unwrap();
    (reply.status, reply.response().await.unwrap())
}

/// Waits until the fixture's tally of naps has this count.
pub(crate) async fn await_tally(client: &Client, counter: &str, count: u32) {
    for _ in 0..2_000 {
        if serde_json::from_str::<Value>(&client.expect_text("tally", json!({})).await).unwrap()
            [counter]
            == count
        {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("{counter} never reached {count}: {}", client.expect_text("tally", json!({})).await);
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// A server on a loopback port, on a thread of its own. It stops when this is dropped.
pub(crate) struct Running {
    pub(crate) address: std::net::SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    pub(crate) thread: std::thread::JoinHandle<()>,
}

impl Running {
    pub(crate) fn start(server: Server, engine: impl HttpEngine + Send + 'static) -> Self {
        let (bound, (stop, stopped)) = (server.bind("127.0.0.1:0").unwrap(), oneshot::channel());
        let address = bound.local_addr().unwrap();
        let thread = std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(bound.serve_until(engine, async { _ = stopped.await })).unwrap();
        });
        Self { address, stop: Some(stop), thread }
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint::new(&format!("http://{}/mcp", self.address)).unwrap()
    }

    pub(crate) fn stop(&mut self) {
        self.stop = None;
    }
}

/// Takes a token of the form `subject.grant.grant`, where each grant is a scope, a role and a permission.
pub(crate) struct Trusting;

#[async_trait]
impl Verifier for Trusting {
    async fn verify(&self, token: &str) -> Result<Identity> {
        let mut parts = token.split('.').map(str::to_owned);
        let (subject, grants) = (parts.next().unwrap_or_default(), Vec::from_iter(parts));
        match &*subject {
            "expired" => Err(invalid_token("it has expired")),
            "unknowable" => Err(std::io::Error::other("the directory is down").into()),
            _ => Ok(Identity::new(BasicClaims {
                subject,
                scopes: grants.clone(),
                roles: grants.clone(),
                permissions: grants,
                ..Default::default()
            })),
        }
    }
}

pub(crate) fn bearing(endpoint: &Endpoint, token: &str) -> Endpoint {
    endpoint.clone().header("authorization", &format!("Bearer {token}"))
}
