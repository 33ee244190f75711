//! Runs Sluicegate beside its peers under checked load, and prints Markdown tables. Linux only.
//!
//! - `cargo xtask bench` measures everything, and draws `docs/speed.svg`.
//! - `cargo xtask bench image + 1 in flight + memory` measures the rows whose names hold any of these
//!   phrases. `headline` stands for the rows of the chart, and draws it.
//! - `cargo xtask bench build` measures the build of a first server.
//!
//! `BENCH_BINARIES` names a folder of servers to run in place of release builds. `FASTMCP_PYTHON`
//! names a Python that has FastMCP.

mod caller;
mod chart;
mod client;
mod documents;
mod gateways;
mod hello;
mod job;
mod load;
mod memory;
mod ports;
mod programs;
mod rig;
mod server;
mod sign_in;
mod speed;
mod table;
mod upstream;
mod workload;
mod workloads;

use rig::Rig;
use workload::Workload;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T = ()> = std::result::Result<T, Error>;

const CHART: &str = "docs/speed.svg";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let words = Vec::from_iter(std::env::args().skip(1)).join(" ").to_lowercase();
    if words == "build" {
        return hello::report();
    }
    let is_chosen = |name: &str| {
        words.is_empty()
            || words.split('+').map(str::trim).any(|phrase| name.to_lowercase().contains(phrase))
    };
    let mut workloads = workloads::all();
    workloads.retain(|row| is_chosen(&row.name) || (row.is_headline && is_chosen("headline")));
    let wants_memory = is_chosen("memory");
    if workloads.is_empty() && !wants_memory {
        return Err(format!("no row's name holds `{words}`").into());
    }

    let mut lines = Vec::from_iter(workloads.iter().flat_map(Workload::lines));
    if wants_memory {
        lines.extend(memory::SERVERS);
    }
    let wants_sources = lines.iter().any(|line| line.contains("SOURCES="));
    if wants_sources {
        lines.extend(gateways::SOURCES);
    }
    let binaries = programs::build(&lines)?;
    let rig =
        Rig::start(binaries, workloads.iter().any(Workload::needs_redis), wants_sources).await?;
    let rows = speed::report(&workloads, &rig).await?;
    if is_chosen("headline") {
        std::fs::write(CHART, chart::draw(rows.iter().filter(|row| row.workload.is_headline)))?;
    }
    if wants_memory {
        memory::report(&rig).await?;
    }
    Ok(())
}
