//! Sessions, questions and tasks on three replicas, while their store stops, freezes and is cut off.

use crate::failing_store::{FailingStore, Fate};
use crate::retrying_client::{RetryingClient, draw};
use crate::support::*;
use sluicegate::ask::KeyRing;
use sluicegate::store::MemoryStore;
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use tokio::time::{Instant, sleep};

const CALLS: u64 = 60;
const SPAN_SECONDS: u64 = 400;

#[derive(Clone, Copy)]
struct Outage {
    start: Instant,
    end: Instant,
    /// The one replica that is cut off, or `None` for all of them.
    replica: Option<u64>,
    fate: Fate,
}

/// Outages of up to a minute, with at least 20 seconds between them.
fn schedule(random: &Cell<u64>) -> Vec<Outage> {
    let (mut outages, mut end) = (Vec::new(), Instant::now());
    for _ in 0..7 {
        let start = end + Duration::from_secs(20 + draw(random, 20));
        end = start + Duration::from_secs(1 + draw(random, 60));
        let (replica, fate) = match draw(random, 4) {
            0 => (None, Fate::Refused),
            1 => (None, Fate::Frozen(Duration::ZERO)),
            2 => (Some(draw(random, 3)), Fate::Refused),
            _ => (Some(draw(random, 3)), Fate::ReplyLost),
        };
        outages.push(Outage { start, end, replica, fate });
    }
    outages
}

fn fate_of(replica: u64, outages: &[Outage]) -> Fate {
    let now = Instant::now();
    let applies = |outage: &&Outage| {
        (outage.start..outage.end).contains(&now) && outage.replica.is_none_or(|it| it == replica)
    };
    match outages.iter().find(applies) {
        Some(Outage { fate: Fate::Frozen(_), end, .. }) => Fate::Frozen(*end - now),
        Some(outage) => outage.fate,
        None => Fate::Works,
    }
}

/// The calls that have taken effect, each as often as it did.
type History = Arc<Mutex<Vec<u64>>>;

/// Asks, works, writes, and asks again.
#[tool(task)]
async fn transfer(
    number: u64,
    seconds: u64,
    ask: Ask,
    context: Context,
    history: State<History>,
) -> Result<String> {
    sleep(Duration::from_secs(seconds)).await;
    ask.confirm("Transfer it?").await?;
    sleep(Duration::from_secs(seconds)).await;
    context.record_effect();
    history.lock().unwrap().push(number);
    ask.confirm("Show the receipt?").await?;
    sleep(Duration::from_secs(seconds)).await;
    Ok(format!("Transferred {number}."))
}

#[tokio::test(start_paused = true)]
async fn whatever_was_acknowledged_takes_effect_once_and_its_caller_gets_the_result() {
    let mut failures = Vec::new();
    for seed in 0..8 {
        let (random, shared, history) =
            (Cell::new(seed), MemoryStore::default(), History::default());
        let outages = schedule(&random);
        let replicas = [0, 1, 2].map(|replica| {
            let outages = outages.clone();
            let store = FailingStore::new(&shared, move || fate_of(replica, &outages));
            let server = Server::new("s")
                .state(history.clone())
                .tool(transfer)
                .sealing_keys(KeyRing::new(["k".repeat(32).into()]).unwrap());
            endpoint(server.store(store.deaf_in_outages()))
        });
        let call = async |number: u64| {
            let (delay, seconds) = (draw(&random, SPAN_SECONDS * 1_000), draw(&random, 9));
            let client = RetryingClient {
                replicas: &replicas,
                era: if number.is_multiple_of(3) { LEGACY } else { MODERN },
                random: (seed * CALLS + number).into(),
                mishap: None.into(),
                wants_tasks: number % 3 == 1,
            };
            sleep(Duration::from_millis(delay)).await;
            client.call("transfer", json!({ "number": number, "seconds": seconds })).await
        };
        let outcomes = futures_util::future::join_all((0..CALLS).map(call)).await;
        // Anything that was left running has time to act.
        sleep(Duration::from_mins(20)).await;
        for (number, outcome) in (0..).zip(outcomes) {
            let effects = history.lock().unwrap().iter().filter(|it| **it == number).count();
            if effects != 1 || !format!("{outcome:?}").contains(&format!("Transferred {number}.")) {
                failures
                    .push(format!("seed {seed}, call {number}: {effects} effects, {outcome:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
