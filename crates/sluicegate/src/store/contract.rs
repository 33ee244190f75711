//! The behaviour that every backend must have, as checks to run from its own tests.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let store = sluicegate::store::MemoryStore::default();
//! sluicegate::store::contract::check(&store, &store.clone()).await;
//! # }
//! ```

use super::backend::{LogKey, Records, Replay, Store, Table};
use crate::error::Result;
use crate::secret::unguessable_id;
use bytes::Bytes;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LONG: Duration = Duration::from_secs(60);
const BRIEF: Duration = Duration::from_millis(400);

/// Runs every check on two handles to one backend, as two replicas would hold.
///
/// # Panics
/// At the first breach of the contract, saying which.
pub async fn check(one: &dyn Store, other: &dyn Store) {
    let checks = async {
        records(one, other).await?;
        expiry(one, other).await?;
        logs(one, other).await?;
        waiting(one, other).await?;
        bus(one, other).await
    };
    checks.await.expect("the store is reachable");
}

async fn records(one: &dyn Store, other: &dyn Store) -> Result {
    let (key, table) = (&unguessable_id(), Table::SESSIONS);
    assert!(!one.swap(table, key, b"", "x".into()).await?, "swap must not create a record");
    let create = |store, value| Records::create(store, table, key, Bytes::from_static(value), None);
    let (first, second) =
        tokio::try_join!(create(one, b"\xff\0first"), create(other, b"\xff\0first"))?;
    assert_ne!(first, second, "exactly one of two rival creations must win");
    assert!(!create(one, b"late").await?, "create must not replace a record");
    assert_eq!(other.get(Table::TASKS, key, None).await?, None, "tables must not share keys");
    assert!(!other.swap(table, key, b"stale", "x".into()).await?, "swap must compare");

    let swap = async |store: &dyn Store, value: &'static str| {
        store.swap(table, key, b"\xff\0first", value.into()).await
    };
    let (first, second) = tokio::try_join!(swap(one, "a"), swap(other, "b"))?;
    assert_ne!(first, second, "exactly one of two rival swaps must win");
    assert_eq!(other.get(table, key, None).await?, Some(if first { "a" } else { "b" }.into()));

    let (first, second) = tokio::try_join!(one.take(table, key), other.take(table, key))?;
    assert_ne!(first.is_some(), second.is_some(), "exactly one of two rivals must take a record");
    assert_eq!(one.get(table, key, Some(LONG)).await?, None, "a removed record must stay gone");
    Ok(())
}

async fn expiry(one: &dyn Store, other: &dyn Store) -> Result {
    let (renewed, swapped, table) = (&unguessable_id(), &unguessable_id(), Table::TASKS);
    let (extended, abandoned) =
        (LogKey { session: renewed, stream: 1 }, LogKey { session: renewed, stream: 2 });
    for key in [renewed, swapped] {
        one.create(table, key, "old".into(), Some(BRIEF)).await?;
    }
    one.create(Table::new("lasting"), renewed, "kept".into(), None).await?;
    for log in [extended, abandoned] {
        one.open(log, BRIEF).await?;
    }
    other.get(table, renewed, Some(LONG)).await?;
    other.swap(table, swapped, b"old", "new".into()).await?;
    one.append(extended, &[], false, LONG).await?;
    assert_eq!(
        (one.add(renewed, 2, BRIEF).await?, other.add(renewed, 3, LONG).await?),
        (2, 5),
        "a counter must add up"
    );
    sleep(BRIEF * 2).await;
    assert_eq!(one.add(renewed, 1, BRIEF).await?, 1, "a counter must keep its first expiry");
    assert!(one.get(table, renewed, None).await?.is_some(), "get must renew when asked to");
    assert_eq!(one.get(table, swapped, None).await?, None, "swap must keep the expiry");
    assert!(one.create(table, swapped, "new".into(), Some(BRIEF)).await?, "an expired key is free");
    let lasting = other.take(Table::new("lasting"), renewed).await?;
    assert_eq!(lasting, Some("kept".into()), "a record with no lifetime must stay");
    assert_eq!(other.read(extended, 0, Duration::ZERO).await?, Replay::Quiet, "append must renew");
    one.append(abandoned, &["late".into()], false, LONG).await?;
    assert_eq!(
        other.read(abandoned, 0, Duration::ZERO).await?,
        Replay::Lost,
        "an expired log must stay gone"
    );
    Ok(())
}

async fn logs(one: &dyn Store, other: &dyn Store) -> Result {
    let log = LogKey { session: &unguessable_id(), stream: u64::MAX };
    let all: Vec<Bytes> = (0..600).map(|number| number.to_string().into()).collect();
    one.open(log, LONG).await?;
    one.append(log, &all[..1], false, LONG).await?;
    one.append(log, &all[1..], true, LONG).await?;

    for start in [0, 1, 599, 600] {
        let (mut read, mut is_over) = (Vec::new(), false);
        while !is_over {
            let replay = other.read(log, (start + read.len()) as u64, LONG).await?;
            let Replay::Events { events, ended } = replay else {
                panic!("an ended log gave {replay:?}")
            };
            read.extend(events);
            is_over = ended;
        }
        assert_eq!(read, all[start..], "events must come in order, once each");
    }
    assert_eq!(
        other.read(log, 601, LONG).await?,
        Replay::Lost,
        "a position past the end is unknown"
    );
    for stranger in [LogKey { stream: 1, ..log }, LogKey { session: &unguessable_id(), ..log }] {
        assert_eq!(other.read(stranger, 0, LONG).await?, Replay::Lost, "logs must not be shared");
    }
    Ok(())
}

async fn waiting(one: &dyn Store, other: &dyn Store) -> Result {
    let log = LogKey { session: &unguessable_id(), stream: 7 };
    one.open(log, LONG).await?;
    assert_eq!(other.read(log, 0, BRIEF).await?, Replay::Quiet);
    for (after, events, ended) in [(0, vec![Bytes::from("late")], false), (1, Vec::new(), true)] {
        let write = async {
            sleep(BRIEF / 4).await;
            one.append(log, &events, ended, LONG).await
        };
        let (replay, ()) = tokio::try_join!(other.read(log, after, LONG), write)?;
        assert_eq!(replay, Replay::Events { events, ended }, "a waiting reader must be woken");
    }
    Ok(())
}

async fn bus(one: &dyn Store, other: &dyn Store) -> Result {
    let message = Bytes::from(unguessable_id());
    let (heard, mut hearings) = tokio::sync::mpsc::channel(8);
    for (name, store) in [("one", one), ("other", other)] {
        let (heard, expected) = (heard.clone(), message.clone());
        store.subscribe(Box::new(move |message| {
            if message == expected {
                _ = heard.try_send(name);
            }
        }));
    }
    one.publish(message).await?;
    let mut names = Vec::new();
    while let Ok(Some(name)) = timeout(BRIEF, hearings.recv()).await {
        names.push(name);
    }
    names.sort_unstable();
    assert_eq!(names, ["one", "other"], "each replica must hear each message once");
    Ok(())
}
