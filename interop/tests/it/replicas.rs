//! Three replicas behind nginx, on one Valkey.

use crate::support::*;
use futures_util::future::join_all;
use std::cell::Cell;

const SECRET: &str = "marked-secret-0123";
const LEGACY: Revision = Revision::V2025_11_25;

struct Fleet {
    url: String,
    ports: [u16; 3],
    store_port: u16,
    replicas: Vec<Process>,
    _nginx: Daemon,
    valkey: Option<Daemon>,
    folder: tempfile::TempDir,
}

impl Fleet {
    async fn start() -> Self {
        let (folder, [front, store_port, ports @ ..]) =
            (tempfile::tempdir().unwrap(), [(); 5].map(|()| free_port()));
        let mut fleet = Self {
            url: format!("http://127.0.0.1:{front}/mcp"),
            ports,
            store_port,
            replicas: Vec::new(),
            _nginx: Daemon::nginx(&folder, front, ports).await,
            valkey: Some(Daemon::valkey(&folder, store_port, "").await),
            folder,
        };
        fleet.replicas = join_all((0..3).map(|index| fleet.replica(index))).await;
        fleet
    }

    async fn replica(&self, index: usize) -> Process {
        let store = format!("redis://127.0.0.1:{}", self.store_port);
        let mut replica = command(built("sluicegate-conformance"), &["--store", &store]);
        replica.env("SLUICEGATE_SEALING_KEYS", "a-key-that-the-replicas-of-this-test-share");
        serve(&mut replica, &format!("127.0.0.1:{}", self.ports[index])).await.0
    }

    fn client(&self) -> sluicegate_test::ClientBuilder {
        let answer = |content| json!({ "action": "accept", "content": content });
        let answers = [answer(json!({ "name": "Ada" })), answer(json!({ "color": "teal" }))];
        Client::http(&self.url)
            .header("authorization", &format!("Bearer {SECRET}"))
            .answers(answers)
            .timeout(Duration::from_mins(1))
    }
}

async fn greet(client: &Client, name: &str) -> sluicegate_test::Result {
    assert_eq!(
        client.call("greet", json!({ "name": name })).await?.text(),
        format!("Hello, {name}!")
    );
    Ok(())
}

#[tokio::test]
async fn the_suite_passes_and_the_store_holds_no_secret_and_no_lasting_key() {
    let mut fleet = Fleet::start().await;
    crate::conformance::pass_the_suite(&fleet.url).await;
    for client in [fleet.client().revision(LEGACY), fleet.client().tasks()] {
        let client = client.connect().await.unwrap();
        assert_eq!(
            client.call("test_input_required_result_multi_round", json!({})).await.unwrap().text(),
            "Ada likes teal."
        );
        client.call("slow_compute", json!({ "seconds": 0.5, "label": "the-label" })).await.unwrap();
        client.call("test_tool_with_progress", json!({})).await.unwrap();
    }
    let keyspace =
        output(command("valkey-cli", &["-p", &fleet.store_port.to_string(), "info", "keyspace"]))
            .await;
    let count = |name| keyspace.split_once(name).unwrap().1.split(',').next().unwrap();
    assert_eq!(count(":keys="), count("expires="));
    fleet.valkey = None;
    let dump =
        String::from_utf8_lossy(&std::fs::read(fleet.folder.path().join("dump.rdb")).unwrap())
            .into_owned();
    assert!(dump.contains("the-label") && !dump.contains(SECRET));
}

#[tokio::test]
async fn a_rolling_restart_fails_no_call() {
    let (mut fleet, is_done) = (Fleet::start().await, Cell::new(false));
    let clients = join_all((0..12).map(|index| {
        if index % 2 == 0 { fleet.client().revision(LEGACY) } else { fleet.client() }.connect()
    }))
    .await;
    let load = join_all(clients.iter().enumerate().map(async |(index, client)| {
        let (client, mut calls) = (client.as_ref().unwrap(), 0);
        while !is_done.get() {
            calls += 1;
            if index < 8 {
                greet(client, &format!("{index}-{calls}")).await.unwrap();
            } else {
                assert_eq!(
                    client.call("test_tool_with_progress", json!({})).await.unwrap().text(),
                    "Done."
                );
                assert_eq!(client.notifications().len(), 3);
            }
        }
        calls
    }));
    let restarts = async {
        for index in (0..3).cycle().take(9) {
            sleep(Duration::from_millis(300)).await;
            fleet.replicas[index].terminate();
            assert!(fleet.replicas[index].exit().await.unwrap().success());
            fleet.replicas[index] = fleet.replica(index).await;
        }
        is_done.set(true);
    };
    println!("{} calls through 9 restarts", tokio::join!(load, restarts).0.iter().sum::<u32>());
}

#[tokio::test]
async fn a_killed_replica_loses_no_stored_event_and_hangs_no_call() {
    let fleet = Fleet::start().await;
    let session = fleet.client().revision(LEGACY).connect().await.unwrap();
    let balanced = session.endpoint().unwrap();
    let doomed = Endpoint::new(&format!("http://127.0.0.1:{}/mcp", fleet.ports[0])).unwrap();
    let tasker = Client::at(doomed).tasks().connect().await.unwrap();
    let task = tasker
        .request_once(
            "tools/call",
            json!({ "name": "slow_compute", "arguments": { "seconds": 3000 } }),
        )
        .await
        .unwrap();

    // Round robin gives each replica one of these.
    let mut streams = Vec::new();
    for _ in 0..3 {
        let call = session.message(
            "tools/call",
            json!({ "name": "test_tool_with_progress", "arguments": { "steps": 100 } }),
        );
        let mut reply = balanced.post(call).await.unwrap();
        streams.push(reply.event().await.unwrap().unwrap().id.unwrap());
    }
    sleep(Duration::from_millis(500)).await;
    fleet.replicas[0].kill();
    fleet.replicas[0].exit().await.unwrap();
    let endings = join_all(streams.iter().map(async |primer| {
        let (mut reply, mut next) =
            (balanced.clone().header("last-event-id", primer).get().await.unwrap(), 0.0);
        loop {
            let message = reply.message().await.unwrap().unwrap();
            let Some(progress) = message["params"]["progress"].as_f64() else {
                return (message.get("error").is_some(), next);
            };
            assert_eq!(progress, next);
            next += 1.0;
        }
    }));
    let (died, finished): (Vec<_>, Vec<_>) =
        endings.await.into_iter().partition(|(failed, _)| *failed);
    assert_eq!(finished, [(false, 101.0); 2]);
    assert!(died[0].1 > 1.0, "the events from before the kill should arrive");
    greet(&session, "again").await.unwrap();

    let watcher = Client::http(&fleet.url).tasks().connect().await.unwrap();
    let status = async || {
        watcher.request_once("tasks/get", json!({ "taskId": task["taskId"] })).await.unwrap()["status"].take()
    };
    for _ in 0..1_200 {
        if status().await != "working" {
            break;
        }
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(status().await, "failed");
}

#[tokio::test]
async fn without_the_store_stateless_calls_go_on_and_the_rest_recover() {
    let mut fleet = Fleet::start().await;
    let (session, stateless) = (
        fleet.client().revision(LEGACY).connect().await.unwrap(),
        fleet.client().connect().await.unwrap(),
    );
    fleet.valkey = None;
    for _ in 0..3 {
        greet(&stateless, "still").await.unwrap();
        assert_eq!(
            fleet.client().revision(LEGACY).connect().await.err().unwrap().status(),
            Some(503)
        );
    }
    fleet.valkey = Some(Daemon::valkey(&fleet.folder, fleet.store_port, "").await);
    let mut streak = 0;
    for _ in 0..300 {
        streak = if greet(&session, "back").await.is_ok() { streak + 1 } else { 0 };
        sleep(Duration::from_millis(10)).await;
    }
    assert!(streak > 6);
    assert_eq!(
        session.call("test_input_required_result_multi_round", json!({})).await.unwrap().text(),
        "Ada likes teal."
    );
}

/// Also prints the replicas' memory and descriptors as it goes, for `cargo xtask soak`.
#[tokio::test]
async fn mixed_load_leaves_no_descriptor_behind() {
    let (fleet, seconds) =
        (Fleet::start().await, std::env::var("SOAK_SECONDS").unwrap().parse().unwrap());
    let usage = || {
        Vec::from_iter(fleet.replicas.iter().map(|replica| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", replica.id())).unwrap();
            let kib = status
                .split_once("VmRSS:")
                .unwrap()
                .1
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap();
            (kib, std::fs::read_dir(format!("/proc/{}/fd", replica.id())).unwrap().count())
        }))
    };
    let round = async |index: usize| {
        let client = [fleet.client().revision(LEGACY), fleet.client().tasks()]
            .into_iter()
            .nth(index % 2)
            .unwrap();
        let client = client.connect().await.unwrap();
        let _listener = client.subscribe(&["test://watched-resource"]).await.unwrap();
        greet(&client, "soak").await.unwrap();
        for tool in [
            "test_input_required_result_multi_round",
            "test_tool_with_progress",
            "test_trigger_resource_update",
        ] {
            assert!(!client.call(tool, json!({})).await.unwrap().is_error);
        }
        assert!(!client.call("slow_compute", json!({ "seconds": 0.01 })).await.unwrap().is_error);
    };
    let (before, start, mut rounds) = (usage(), std::time::Instant::now(), 0);
    for tenth in 1..=10 {
        while start.elapsed() < Duration::from_secs(seconds) * tenth / 10 {
            rounds += join_all((0..8).map(round)).await.len();
        }
        println!("{:.0?}, {rounds} clients: KiB and descriptors {:?}", start.elapsed(), usage());
    }
    for _ in 0..300 {
        if usage().iter().zip(&before).all(|(after, before)| after.1 <= before.1) {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("{before:?} became {:?}", usage());
}
