//! What an author waits for: the clean release build of a server with one tool.

use crate::Result;
use crate::programs::cargo;
use serde_json::Value;
use std::collections::HashSet;
use std::fs;
use std::time::Instant;

const SERVERS: [(&str, &str); 2] = [("Sluicegate", "bench/hello"), ("rmcp", "bench/peers/hello")];
const TARGET: &str = "target/hello";

pub(crate) fn report() -> Result {
    let rows = SERVERS.iter().map(|(name, folder)| Ok(format!("| {name} | {} |", cells(folder)?)));
    let rows = rows.collect::<Result<Vec<_>>>()?.join("\n");
    println!("| Hello world | Clean release build, s | Crates | Binary, MiB |\n|---|--:|--:|--:|");
    println!("{rows}");
    Ok(())
}

fn cells(folder: &str) -> Result<String> {
    let manifest = format!("--manifest-path={folder}/Cargo.toml");
    // Downloads are not part of the time.
    cargo(&["fetch", &manifest])?;
    if fs::exists(TARGET)? {
        fs::remove_dir_all(TARGET)?;
    }
    let (start, format) = (Instant::now(), "--message-format=json-render-diagnostics");
    let log = cargo(&["build", "--release", &manifest, "--target-dir", TARGET, format])?;
    let seconds = start.elapsed().as_secs_f64();

    let events = log.lines().map(str::parse).collect::<serde_json::Result<Vec<Value>>>()?;
    let crates: HashSet<_> =
        events.iter().filter_map(|event| event["package_id"].as_str()).collect();
    let binary = events.iter().find_map(|event| event["executable"].as_str()).ok_or("no binary")?;
    let mebibytes = fs::metadata(binary)?.len() as f64 / 1024.0 / 1024.0;
    Ok(format!("{seconds:.0} | {} | {mebibytes:.1}", crates.len()))
}
