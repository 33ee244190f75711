//! The flags that every built-in server takes, which a gateway's file may also fill.

use sluicegate::store::Store;
use sluicegate::{Result, ServeArgs, Server, Stderr};
use sluicegate_oauth::{SignIn, Users};
use sluicegate_redis::StoreArgs;
use sluicegate_rules::RuleSettings;
use sluicegate_telemetry::TelemetryArgs;
use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

const ADVICE_DELAY: Duration = Duration::from_millis(200);
const DEFAULT_BUDGET: usize = 40_000;

#[derive(clap::Args, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Serving {
    /// The most characters in one result, 2000 or more
    #[arg(
        long,
        env = "SLUICEGATE_BUDGET",
        value_name = "N",
        default_value_t = DEFAULT_BUDGET,
        help_heading = "Serving"
    )]
    #[serde(default = "default_budget")]
    pub(crate) budget: usize,
    /// List every tool, or a few that search all sources, as is the default past 128 from several
    // `api` has a flag of this name too, so `serve` declares its own.
    #[arg(skip)]
    #[serde(default)]
    pub(crate) tools: Option<sluicegate_openapi::Mode>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) flags: ServeArgs,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) sign_in: sluicegate_oauth::Settings,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) rules: RuleSettings,
    #[command(flatten)]
    #[serde(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    #[serde(flatten)]
    telemetry: TelemetryArgs,
    #[arg(skip)]
    #[serde(skip)]
    opened: OnceCell<Opened>,
}

/// Sources need these before the server that they are part of is run.
#[derive(Clone)]
struct Opened {
    store: Option<Arc<dyn Store>>,
    sign_in: Option<SignIn>,
}

fn default_budget() -> usize {
    DEFAULT_BUDGET
}

impl Serving {
    pub(crate) async fn sign_in(&self) -> Result<Option<&SignIn>> {
        Ok(self.opened().await?.sign_in.as_ref())
    }

    /// Keeps the store and sign-in from being opened.
    pub(crate) fn stay_offline(&self) {
        _ = self.opened.set(Opened { store: None, sign_in: None });
    }

    /// The users in this server's storage. Nothing else about sign-in needs to be set.
    pub(crate) async fn users(&self) -> Result<Users> {
        let (store, keys) = (self.store.connect(&self.flags).await?, self.flags.key_ring()?);
        Users::open(self.sign_in.state_dir.as_deref(), store, keys).await
    }

    async fn opened(&self) -> Result<&Opened> {
        let open = async || {
            let store = self.store.connect(&self.flags).await?;
            let sign_in = self.sign_in.start_with(&self.flags, store.clone()).await?;
            Ok(Opened { store, sign_in })
        };
        self.opened.get_or_try_init(open).await
    }

    pub(crate) async fn run(&self, server: Server) -> Result {
        let (mut server, opened) =
            (server.version(env!("CARGO_PKG_VERSION")), self.opened().await?);
        if let Some(store) = &opened.store {
            server = server.shared_store(store.clone());
        }
        if let Some(sign_in) = &opened.sign_in {
            server = sign_in.apply(server);
        }
        let serve = async |server| {
            let mut serving = pin!(self.flags.run(server));
            // A server that cannot start says so at once, and then needs no advice.
            if let Ok(ended) = tokio::time::timeout(ADVICE_DELAY, &mut serving).await {
                return ended;
            }
            if let Some(advice) = self.advice() {
                _ = Stderr.write(format!("{advice}\n").as_bytes());
            }
            serving.await
        };
        self.telemetry.around(server, &self.flags, serve).await
    }

    /// What to do next.
    fn advice(&self) -> Option<&'static str> {
        match &self.flags.http {
            _ if self.flags.doctor => None,
            Some(_) => Some(
                "next: `sluicegate connect CLIENT URL` prints a client's settings, and `sluicegate list URL` shows the tools",
            ),
            None if std::io::stdin().is_terminal() => Some(
                "waiting for an MCP client on stdio; add --http to serve at a URL, or see `sluicegate connect`",
            ),
            None => None,
        }
    }
}
