//! Builds the servers that the chosen rows run.

use crate::{Result, gateways};
use std::path::PathBuf;
use std::process::Command;

/// Our programs, and their packages.
const OURS: [(&str, &str); 4] = [
    ("sluicegate-bench-server", "sluicegate-bench-server"),
    ("sluicegate-bench-wide", "sluicegate-bench-wide"),
    ("sluicegate-bench-many", "sluicegate-bench-wide"),
    ("sluicegate", "sluicegate-cli"),
];

/// The programs in `bench/peers`, and the features that they need.
const THEIRS: [(&str, &str); 10] = [
    ("floor", ""),
    ("floor-relay", ""),
    ("peer-rmcp", ""),
    ("peer-rmcp-many", ""),
    ("peer-rmcp-wide", ""),
    ("peer-neva", ""),
    ("peer-neva-many", ""),
    ("peer-neva-wide", ""),
    ("peer-neva-older", "neva-older"),
    ("peer-neva-progress", "neva-progress"),
];

/// Builds the programs in these command lines, and returns their folder. Each is built by itself,
/// so that it has only the features that it asks for.
pub(crate) fn build(lines: &[&str]) -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("BENCH_BINARIES") {
        return Ok(folder.into());
    }
    let is_needed = |program| lines.iter().any(|line| line.split(' ').next() == Some(program));
    for (_, package) in OURS.into_iter().filter(|&(program, _)| is_needed(program)) {
        release(&["--package", package])?;
    }
    for (program, features) in THEIRS.into_iter().filter(|&(program, _)| is_needed(program)) {
        let manifest = "--manifest-path=bench/peers/Cargo.toml";
        release(&["--locked", manifest, "--bin", program, "--features", features])?;
    }
    if is_needed(gateways::PEER) {
        let install =
            "install mcp-proxy@0.6.0 --locked --features protocol-2026-07-28 --root target/peer";
        cargo(&Vec::from_iter(install.split(' ')))?;
        std::fs::copy("target/peer/bin/mcp-proxy", "target/release/mcp-proxy")?;
    }
    Ok("target/release".into())
}

fn release(arguments: &[&str]) -> Result {
    cargo(&[&["build", "--release", "--target-dir=target"], arguments].concat()).map(drop)
}

/// Returns what it printed.
pub(crate) fn cargo(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("cargo");
    let output = command.args(arguments).stderr(std::io::stderr()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
