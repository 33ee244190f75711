//! Measures the CPU that our client and rmcp's spend on a call, and prints a Markdown table.
//!
//! `sluicegate-bench-client SERVER` takes the path of `sluicegate-bench-server`. Both clients call
//! its `echo`, decode the result into their own types, and compare the text. The server's CPU is
//! not counted.

use futures_util::future::try_join_all;
use nix::time::{ClockId, clock_gettime};
use rmcp::model::{CallToolRequestParams, ClientConfig, JsonObject, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use sluicegate_client::{Client, Command, Revision, Value};
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, BufReader};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(200);
const PROSE: &str =
    "The gate is raised a little, and the water runs \"as it will\" to the mill below.\n";

enum Contender {
    Ours(Client),
    Rmcp(RunningService<RoleClient, ClientConfig>),
}

impl Contender {
    async fn ours(server: &str, url: Option<&str>, revision: Revision) -> Result<Self> {
        let builder =
            url.map_or_else(|| Client::command(Command::new(server).args(["stdio"])), Client::http);
        Ok(Self::Ours(builder.revision(revision).connect().await?))
    }

    async fn rmcp(server: &str, url: Option<&str>, revision: Revision) -> Result<Self> {
        let (config, lifecycle) = if revision.is_stateless() {
            let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
            (ClientConfig::default(), ClientLifecycleMode::Discover { preferred_versions })
        } else {
            let config =
                ClientConfig::default().with_protocol_version(ProtocolVersion::V_2025_11_25);
            (config, ClientLifecycleMode::Initialize)
        };
        let Some(url) = url else {
            let mut command = tokio::process::Command::new(server);
            command.arg("stdio");
            return Ok(Self::Rmcp(
                config.serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?,
            ));
        };
        // rmcp's default opens a connection for each call. This is its faster set-up.
        let settings = StreamableHttpClientTransportConfig::with_uri(url);
        let transport =
            StreamableHttpClientTransport::with_client(reqwest::Client::new(), settings);
        Ok(Self::Rmcp(config.serve_with_lifecycle(transport, lifecycle).await?))
    }

    async fn echo(&self, text: &str) -> Result {
        let arguments = JsonObject::from_iter([("text".into(), text.into())]);
        let is_right = match self {
            Self::Ours(client) => {
                let result = client.call("echo", Value::Object(arguments)).await?;
                result.content[0].as_text() == Some(text)
            }
            Self::Rmcp(client) => {
                let result = client
                    .call_tool(CallToolRequestParams::new("echo").with_arguments(arguments))
                    .await?;
                result.content[0].as_text().is_some_and(|block| block.text == text)
            }
        };
        if is_right { Ok(()) } else { Err("the echo is wrong".into()) }
    }

    /// Microseconds of this process's CPU, user and system, for each call.
    async fn measure(&self, text: &str, in_flight: usize) -> Result<f64> {
        let (start, cpu_before) = (Instant::now(), cpu_time()?);
        let callers = (0..in_flight).map(|_| self.echo_until(text, start + ROUND_TIME));
        let calls: u32 = try_join_all(callers).await?.iter().sum();
        Ok((cpu_time()? - cpu_before).as_secs_f64() * 1e6 / f64::from(calls))
    }

    async fn echo_until(&self, text: &str, end: Instant) -> Result<u32> {
        let mut calls = 0;
        while Instant::now() < end {
            self.echo(text).await?;
            calls += 1;
        }
        Ok(calls)
    }
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?.into())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

async fn compare(server: String) -> Result {
    let mut listening = tokio::process::Command::new(&server);
    listening.args(["http", "127.0.0.1:0"]).stderr(Stdio::piped()).kill_on_drop(true);
    let mut listening = listening.spawn()?;
    let mut log = BufReader::new(listening.stderr.take().ok_or("no stderr")?).lines();
    let line = log.next_line().await?.ok_or("the server did not start")?;
    let url =
        line.split(' ').find(|word| word.starts_with("http://")).ok_or("the server gave no URL")?;

    let large = PROSE.repeat((64 << 10) / PROSE.len() + 1);
    println!(
        "| Transport | Revision | Text | In flight | Ours, µs | rmcp, µs | Ratio |\n|---|---|---|---|---|---|---|"
    );
    for (transport, url) in [("stdio", None), ("HTTP", Some(url))] {
        for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
            let ours = Contender::ours(&server, url, revision).await?;
            let theirs = Contender::rmcp(&server, url, revision).await?;
            for (size, text) in [("5 B", "hello"), ("64 KiB", &large[..64 << 10])] {
                for in_flight in [1, 16] {
                    let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
                    for _ in 0..ROUNDS {
                        our_times.push(ours.measure(text, in_flight).await?);
                        their_times.push(theirs.measure(text, in_flight).await?);
                    }
                    let (ours, theirs) = (median(our_times), median(their_times));
                    println!(
                        "| {transport} | {revision} | {size} | {in_flight} | {ours:.1} | {theirs:.1} | {:.2} |",
                        ours / theirs
                    );
                }
            }
        }
    }
    Ok(())
}

/// Both run on a worker, as they would inside a server.
#[tokio::main]
async fn main() -> Result {
    let server = std::env::args().nth(1).ok_or("usage: sluicegate-bench-client SERVER")?;
    tokio::spawn(compare(server)).await?
}
