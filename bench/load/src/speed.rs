//! Measures each workload. Its servers take turns in each round, and the median counts.

use crate::Result;
use crate::load::{Load, Script};
use crate::rig::Rig;
use crate::server::Server;
use crate::table::{self, Row};
use crate::workload::{Measure, Workload};
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(200);
const ROUNDS: usize = 9;
const HEADLINE_ROUNDS: usize = 31;
const ROUND: Duration = Duration::from_millis(200);
const STARTS: usize = 41;

/// A row that fails does not stop the others, but fails the run after them.
pub(crate) async fn report<'a>(workloads: &'a [Workload], rig: &Rig) -> Result<Vec<Row<'a>>> {
    let (mut rows, mut omissions, mut has_failed) = (Vec::new(), Vec::new(), false);
    if !workloads.is_empty() {
        println!("{}", table::HEADER);
    }
    for workload in workloads {
        let name = &workload.name;
        if workload.needs_redis() && rig.redis.is_none() {
            omissions.push(format!("Skipped {name}: PATH has no valkey-server or redis-server."));
            continue;
        }
        match measure(workload, rig).await {
            Ok(row) => {
                println!("{row}");
                rows.push(row);
            }
            Err(error) => {
                omissions.push(format!("Failed {name}: {error}"));
                has_failed = true;
            }
        }
    }
    table::print_weakest(&rows);
    omissions.iter().for_each(|omission| println!("\n{omission}"));
    if has_failed { Err("some rows failed".into()) } else { Ok(rows) }
}

async fn measure<'a>(workload: &'a Workload, rig: &Rig) -> Result<Row<'a>> {
    let scripts = workload.lines().map(|line| Ok((line, Script::new(workload, &rig.upstream)?)));
    let scripts = scripts.collect::<Result<Vec<_>>>()?;
    let mut samples = vec![Vec::new(); scripts.len()];
    if workload.measure == Measure::StartUp {
        for _ in 0..STARTS {
            for ((line, script), samples) in scripts.iter().zip(&mut samples) {
                samples.push(blame(line, start_up(line, script, rig).await)?);
            }
        }
    } else {
        let mut loads = Vec::new();
        for (line, script) in &scripts {
            loads.push((line, blame(line, start(line, script, WARM_UP, rig).await)?));
        }
        for _ in 0..if workload.is_headline { HEADLINE_ROUNDS } else { ROUNDS } {
            for ((line, load), samples) in loads.iter_mut().zip(&mut samples) {
                samples.push(blame(line, round(load, workload.measure).await)?);
            }
        }
        for (_, load) in loads {
            load.server.stop().await?;
        }
    }
    let mut figures: Vec<_> = samples.into_iter().map(median).collect();
    if let (Measure::AddedLatency, Some((direct, gateways))) =
        (workload.measure, figures.split_last_mut())
    {
        for figure in gateways {
            *figure -= *direct;
        }
    }
    Ok(Row { workload, figures })
}

async fn start<'a>(
    line: &str,
    script: &'a Script<'a>,
    warm_up: Duration,
    rig: &Rig,
) -> Result<Load<'a>> {
    let server = Server::start_on(script.workload.cores, line, rig).await?;
    let mut load = Load::open(server, script).await?;
    load.run(warm_up).await?;
    Ok(load)
}

async fn start_up(line: &str, script: &Script<'_>, rig: &Rig) -> Result<f64> {
    let began = Instant::now();
    let load = start(line, script, Duration::ZERO, rig).await?;
    let milliseconds = began.elapsed().as_secs_f64() * 1e3;
    load.server.stop().await?;
    Ok(milliseconds)
}

async fn round(load: &mut Load<'_>, measure: Measure) -> Result<f64> {
    let (cpu_before, began) = (load.server.cpu()?, Instant::now());
    let jobs = load.run(ROUND).await? as f64;
    Ok(match measure {
        Measure::Rate => jobs / began.elapsed().as_secs_f64(),
        Measure::AddedLatency => began.elapsed().as_secs_f64() * 1e6 / jobs,
        Measure::Time => began.elapsed().as_secs_f64() * 1e3 / jobs,
        Measure::Memory => load.server.kib("VmHWM")? / 1024.0,
        _ => (load.server.cpu()? - cpu_before).as_secs_f64() * 1e6 / jobs,
    })
}

fn blame<T>(line: &str, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| format!("`{line}`: {error}").into())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
