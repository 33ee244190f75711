//! A server under rules, and its callers.

pub(crate) use sluicegate::prelude::*;
pub(crate) use sluicegate_test::{Client, Revision};

use sluicegate::auth::BasicClaims;
use sluicegate_rules::RuleSettings;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Counts the runs of `pay` and `balance`.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<AtomicU32>);

impl Runs {
    pub(crate) fn count(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

#[tool(writes, tag = "money")]
fn pay(team: String, amount: u64, #[arg(default = true)] force: bool, runs: State<Runs>) -> String {
    runs.0.0.fetch_add(1, Relaxed);
    format!("{team} {amount} {force}")
}

#[tool(read_only, tag = "money")]
fn balance(team: String, runs: State<Runs>) -> String {
    runs.0.0.fetch_add(1, Relaxed);
    team
}

pub(crate) fn bank(rules: &str, runs: &Runs) -> Server {
    let page = Resource::new("bank://{team}/page", |team: String| team).args(["team"]);
    Server::new("bank")
        .state(runs.clone())
        .tool(pay)
        .tool(balance)
        .tool(Tool::new("hours", || "9 to 5").read_only())
        .tool(Tool::new("rename", || "renamed").writes())
        .prompt(Prompt::new("letter", |team: String| team).args(["team"]))
        .resource(Resource::new("bank://vault", || "gold"))
        .resource(page.complete("team", || vec!["red", "blue"]))
        .rules(rules.parse::<RuleSettings>().unwrap().build().unwrap())
}

/// The subject `ann`, with these claims.
pub(crate) fn ann(claims: Value) -> Identity {
    let list = |name: &str| serde_json::from_value(claims[name].clone()).unwrap_or_default();
    Identity::new(BasicClaims {
        subject: "ann".into(),
        roles: list("roles"),
        scopes: list("scopes"),
        token: claims.clone(),
        ..BasicClaims::default()
    })
}

pub(crate) async fn client(rules: &str, claims: Value) -> Client {
    Client::in_process(bank(rules, &Runs::default())).identity(ann(claims)).connect().await.unwrap()
}

pub(crate) async fn names(client: &Client) -> String {
    let tools = client.list("tools/list", "tools").await.unwrap();
    Vec::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap())).join(" ")
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {}", text.to_string());
}
