//! Resident memory at rest, with many sessions and streams, and under overload.

use crate::Result;
use crate::client::{Call, Connection, STATELESS, messages};
use crate::load::{Load, Script};
use crate::rig::Rig;
use crate::server::Server;
use crate::workloads::{self, PLAIN, WIDE};
use futures_util::future::try_join_all;
use serde_json::json;
use std::time::Duration;

/// The benchmark allows 20,000 open files, and a server gives half of its files to connections.
const MANY: usize = 9_000;
const CALL_LIMIT: usize = 500;
pub(crate) const SERVERS: [&str; 4] = [PLAIN[0], PLAIN[1], PLAIN[2], WIDE];

pub(crate) async fn report(rig: &Rig) -> Result {
    println!("\n| Server | Peak under small calls, MiB |\n|---|--:|");
    let small_calls = workloads::small("memory");
    let script = Script::new(&small_calls, &rig.upstream)?;
    for line in PLAIN {
        let mut load = Load::open(Server::start(line, rig).await?, &script).await?;
        load.run(Duration::from_secs(1)).await?;
        let name = line.split(' ').next().unwrap_or_default();
        println!("| {name} | {:.1} |", load.server.kib("VmHWM")? / 1024.0);
    }

    let server = Server::start(&format!("{WIDE} --sessions"), rig).await?;
    let (mut connection, before) = (Connection::open(&server).await?, server.kib("VmRSS")?);
    for _ in 0..MANY {
        connection.initialize().await?;
    }
    println!(
        "\n- {MANY} idle sessions: {:.1} KiB each",
        (server.kib("VmRSS")? - before) / MANY as f64
    );
    streams(&Server::start(WIDE, rig).await?).await?;
    overload(&Server::start(&format!("{WIDE} --max-calls {CALL_LIMIT}"), rig).await?).await
}

async fn streams(server: &Server) -> Result {
    let listen = Call::new(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
        STATELESS,
    )?;
    let (before, mut open) = (server.kib("VmRSS")?, Vec::new());
    for _ in 0..MANY {
        let mut connection = Connection::open(server).await?;
        let reply = connection.send(&listen, Some(1)).await?;
        if reply.headers().get("content-type").is_none_or(|kind| kind != "text/event-stream") {
            return Err(format!("no stream after {}: {}", open.len(), reply.status()).into());
        }
        open.push((connection, reply));
    }
    println!(
        "- {MANY} open streams: {:.1} KiB each",
        (server.kib("VmRSS")? - before) / MANY as f64
    );
    Ok(())
}

async fn overload(server: &Server) -> Result {
    let params = json!({ "name": "slow", "arguments": { "text": "done" } });
    let (slow, mut connections) = (Call::new("tools/call", params, STATELESS)?, Vec::new());
    for _ in 0..10 * CALL_LIMIT {
        connections.push(Connection::open(server).await?);
    }
    for wave in 1..=5 {
        let calls = connections.iter_mut().map(async |connection| -> Result<bool> {
            let reply = connection.send(&slow, Some(wave)).await?;
            let is_refused = reply.status() == 503 && reply.headers().contains_key("retry-after");
            let messages = messages(reply).await?;
            if is_refused || messages[0]["result"]["content"][0]["text"] == "done" {
                return Ok(!is_refused);
            }
            Err(format!("an accepted call failed: {messages:?}").into())
        });
        let served =
            try_join_all(calls).await?.into_iter().filter(|&was_served| was_served).count();
        let (sent, peak) = (connections.len(), server.kib("VmHWM")? / 1024.0);
        println!(
            "- Overload wave {wave}: {served} of {sent} calls served, the rest refused; peak {peak:.0} MiB"
        );
    }
    Ok(())
}
