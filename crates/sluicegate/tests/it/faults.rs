//! One failure at each point of a tool that reads, asks and writes.

use crate::failing_store::{FailingStore, Fate};
use crate::retrying_client::{Mishap, RetryingClient};
use crate::support::*;
use sluicegate::ask::KeyRing;
use sluicegate::store::MemoryStore;
use sluicegate_test::wiremock::{Request, ResponseTemplate};
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

const PATIENCE: Duration = Duration::from_secs(2);

/// Each number counts from 0 among the requests of its kind.
#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The upstream answers with this status, or for 0 not in time.
    Upstream(u16, usize),
    Store(Fate, usize),
    Network(Mishap, usize),
}

/// How the tool's author treats the write's failure.
#[derive(Clone, Copy, Debug)]
enum Handling {
    PassOn,
    Reword,
    TryAgain,
}

fn refund(case: usize, fault: Fault, handling: Handling) -> Tool {
    Tool::new("refund", async move |bank: Upstream, ask: Ask| -> Result<&'static str> {
        let send = async |method, step: usize| {
            let status = match fault {
                Fault::Upstream(status, failing) if failing == step => status,
                _ => 200,
            };
            bank.request(method, (case, step, status)).timeout(PATIENCE).send().await.map(drop)
        };
        send(http::Method::GET, 0).await?;
        ask.confirm("Refund it?").await?;
        match (send(http::Method::POST, 1).await, handling) {
            (Err(_), Handling::Reword) => return Err(Error::new("The refund failed.")),
            (Err(_), Handling::TryAgain) => send(http::Method::POST, 1).await?,
            (outcome, _) => outcome?,
        }
        ask.confirm("Show the receipt?").await?;
        send(http::Method::GET, 2).await?;
        Ok("Refunded.")
    })
}

/// Fails the first request to each path in the way that the path's end names.
async fn bank() -> MockUpstream {
    let seen = Mutex::new(HashSet::new());
    MockUpstream::with(move |request: &Request| {
        let is_first = seen.lock().unwrap().insert(request.url.path().to_owned());
        match request.url.path().rsplit('/').next().unwrap().parse().unwrap() {
            0 if is_first => ResponseTemplate::new(200).set_delay(PATIENCE * 5),
            status if is_first => ResponseTemplate::new(status),
            _ => ResponseTemplate::new(200u16),
        }
    })
    .await
}

/// Returns what the caller was told last, and whether the fault struck.
async fn run(
    bank: &MockUpstream,
    case: usize,
    era: Revision,
    fault: Fault,
    handling: Handling,
) -> (String, bool) {
    let (shared, requests) = (MemoryStore::default(), Arc::new(AtomicUsize::new(0)));
    let counter = requests.clone();
    let store = FailingStore::new(&shared, move || match (fault, counter.fetch_add(1, SeqCst)) {
        (Fault::Store(fate, failing), number) if number == failing => fate,
        _ => Fate::Works,
    });
    let replicas = [(); 2].map(|()| {
        let server = Server::new("s")
            .upstream(Origin::new("the bank", &bank.url()).unwrap().forward("authorization"))
            .tool(refund(case, fault, handling))
            .sealing_keys(KeyRing::new(["k".repeat(32).into()]).unwrap())
            .store(store.clone());
        bearing(&endpoint(server), "ann")
    });
    let mishap = if let Fault::Network(mishap, at) = fault { Some((mishap, at)) } else { None };
    let client = RetryingClient {
        replicas: &replicas,
        era,
        random: (case as u64).into(),
        mishap: mishap.into(),
        wants_tasks: false,
    };
    // A model calls again after any failure, unless it is warned.
    for _ in 0..5 {
        let told =
            client.call("refund", json!({})).await.map_or_else(|lost| lost, |it| it.to_string());
        if told.contains("Refunded.") || told.contains("A write ") {
            let has_struck = match fault {
                Fault::Upstream(..) => true,
                Fault::Store(_, failing) => requests.load(SeqCst) > failing,
                Fault::Network(..) => client.mishap.get().is_none(),
            };
            return (told, has_struck);
        }
    }
    panic!("{era} {fault:?} {handling:?} never came to an end");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_single_failure_makes_a_write_happen_twice_or_go_untold() {
    const STORE_REQUESTS: usize = 30;
    let mut plans = Vec::new();
    for step in 0..3 {
        for handling in [Handling::PassOn, Handling::Reword, Handling::TryAgain] {
            plans.extend([401, 504, 0].map(|status| (Fault::Upstream(status, step), handling)));
        }
        plans.extend(
            [Mishap::Disconnect, Mishap::Resend]
                .map(|it| (Fault::Network(it, step), Handling::PassOn)),
        );
    }
    for number in 0..=STORE_REQUESTS {
        plans.extend(
            [Fate::Refused, Fate::ReplyLost].map(|it| (Fault::Store(it, number), Handling::PassOn)),
        );
    }
    let bank = &bank().await;
    let cases =
        Vec::from_iter(ERAS.into_iter().flat_map(|era| plans.iter().map(move |plan| (era, *plan))));
    let runs = cases
        .iter()
        .enumerate()
        .map(|(case, &(era, (fault, handling)))| run(bank, case, era, fault, handling));
    let outcomes = futures_util::StreamExt::buffered(futures_util::stream::iter(runs), 32);
    let outcomes: Vec<_> = futures_util::StreamExt::collect(outcomes).await;

    let received = bank.received().await;
    for (case, ((era, (fault, handling)), (told, has_struck))) in
        cases.iter().zip(outcomes).enumerate()
    {
        let label = format!("{era} {fault:?} {handling:?}: {told}");
        let is_write = |request: &&Request| request.url.path().starts_with(&format!("/{case}/1/"));
        // A write that got a 401 was not applied.
        let refused = usize::from(matches!(fault, Fault::Upstream(401, 1)));
        let applied = received.iter().filter(is_write).count() - refused;
        assert!(
            applied == 1 || (applied == 0 && told.contains("may have been")),
            "{applied} by {label}"
        );
        match fault {
            Fault::Store(_, STORE_REQUESTS) => {
                assert!(!has_struck, "a later request is untested: {label}")
            }
            Fault::Store(_, 9..) => {}
            _ => assert!(has_struck, "{label}"),
        }
    }
}
