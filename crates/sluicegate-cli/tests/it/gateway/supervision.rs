//! Sources fail and files change, and the gateway stays up.

use super::rig::*;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[tokio::test]
async fn slow_and_dead_sources_are_named_and_break_no_other() {
    let late = format!(
        "[sources.late]\ncommand = {}",
        json!([vec!["./late".to_owned()], fixture(NEW)].concat())
    );
    let slow = "[sources.slow]\ncommand = ['sleep', '600']";
    let gateway =
        Gateway::of(&format!("{}{late}\n{slow}", source("good", NEW, "name = ['echo']"))).await;
    let client = gateway.client(NEW).await;
    assert_eq!(text(&client, "good_echo", json!({ "text": "up" })).await, "up");
    assert_eq!(tool_names(&client).await, ["good_echo"]);
    assert_has(
        client.call("late_echo", json!({})).await.unwrap_err().message(),
        &["late is not available", "cannot start"],
    );
    let (code, table) = run(&mut sluicegate(&["status", &gateway.url]));
    assert_eq!(code, 1);
    assert_has(
        &table,
        &[
            "good    ready      2026-07-28      1",
            "late    down",
            "cannot start ./late",
            "slow    starting",
        ],
    );

    let mut changes = client.subscribe(Filter::tools()).await.unwrap();
    std::os::unix::fs::symlink("/usr/bin/env", gateway.folder.path("late")).unwrap();
    tokio::time::timeout(Duration::from_mins(1), changes.next()).await.unwrap().unwrap();
    assert_eq!(text(&client, "late_echo", json!({ "text": "back" })).await, "back");
}

#[tokio::test]
async fn a_lone_source_that_is_down_gives_an_error_and_not_an_empty_list() {
    let gateway = Gateway::of("sources.only.command = ['false']").await;
    assert_has(
        gateway.client(NEW).await.tools().await.unwrap_err().message(),
        &["only is not available"],
    );
}

#[tokio::test]
async fn an_expired_session_is_replaced() {
    let expired = Arc::new(Mutex::new(String::new()));
    let known = expired.clone();
    let server = showing(move |request| {
        let session = header(request, "mcp-session-id");
        if session == *known.lock().unwrap() { Err(404) } else { Ok(session.into()) }
    })
    .await;
    let gateway = Gateway::of(&format!("sources.s.url = {:?}", server.url())).await;
    let client = gateway.client(NEW).await;
    let first = text(&client, "s_show", json!({})).await;
    expired.lock().unwrap().clone_from(&first);
    assert_ne!(text(&client, "s_show", json!({})).await, first);
}

#[tokio::test]
async fn a_write_in_a_killed_child_is_reported_and_not_repeated() {
    let gateway = Gateway::of(&format!("writable = true\n{}", source("s", NEW, ""))).await;
    let client = gateway.client(NEW).await;
    let hanging = async || text(&client, "s_count", json!({ "name": "hanging" })).await;
    let write = tokio::spawn(client.call("s_hang_and_write", json!({})).into_future());
    eventually(async || hanging().await == "1").await;
    signal("KILL", text(&client, "s_pid", json!({})).await);
    assert_has(
        &write.await.unwrap().unwrap().text(),
        &["s is not available", "may have been applied"],
    );
    assert_eq!(hanging().await, "0");
}

#[tokio::test]
async fn a_reload_keeps_what_is_unchanged_tells_clients_and_ignores_a_bad_file() {
    let kept = format!("writable = true\n{}", source("kept", NEW, ""));
    let gateway = Gateway::of(&(kept.clone() + &source("gone", NEW, ""))).await;
    let client = gateway.client(NEW).await;
    let (first, gone) =
        (text(&client, "kept_pid", json!({})).await, text(&client, "gone_pid", json!({})).await);
    let mut changes = client.subscribe(Filter::tools()).await.unwrap();
    let in_flight =
        tokio::spawn(client.call("gone_write", json!({ "milliseconds": 1500 })).into_future());

    gateway.rewrite(&(kept + &source("new", NEW, "")));
    tokio::time::timeout(Duration::from_secs(30), changes.next()).await.unwrap().unwrap();
    gateway.process.stderr_line("reloaded").await.unwrap();
    assert_eq!(text(&client, "new_echo", json!({ "text": "here" })).await, "here");
    assert_eq!(in_flight.await.unwrap().unwrap().text(), gone);
    eventually(async || !is_running(&gone)).await;

    gateway.rewrite("[sources.kept]\ncomand = []\nurl = 'https://example.com'");
    assert_has(
        &gateway.process.stderr_line("nothing was reloaded").await.unwrap(),
        &["line 2", "did you mean command"],
    );
    assert_eq!(text(&client, "kept_pid", json!({})).await, first);
}

/// One source is replaced by each reload while the other is killed, and both are under load.
#[tokio::test(flavor = "multi_thread")]
async fn reloads_and_kills_fail_only_the_calls_in_a_killed_child_and_leave_no_process() {
    const ROUNDS: usize = 100;
    let toml = |round: usize| {
        let reloaded = source("reloaded", NEW, &format!("env.ROUND = '{round}'"));
        format!("writable = true\n{reloaded}{}", source("killed", NEW, ""))
    };
    let (gateway, is_over) = (Gateway::of(&toml(0)).await, Arc::new(AtomicBool::new(false)));
    let mut callers = tokio::task::JoinSet::new();
    for (era, tool) in [
        (NEW, "reloaded_write"),
        (OLD, "reloaded_write"),
        (NEW, "killed_write"),
        (OLD, "killed_write"),
    ] {
        let (client, is_over) = (gateway.client(era).await, is_over.clone());
        callers.spawn(async move {
            let (mut calls, mut failures) = (0, 0);
            while !is_over.load(Relaxed) {
                let result = client.call(tool, json!({ "milliseconds": 2 })).await.unwrap();
                if result.is_error {
                    assert_has(
                        &result.text(),
                        &["killed is not available", "may have been applied"],
                    );
                    failures += 1;
                }
                calls += 1;
            }
            println!("{tool} in {era}: {failures} of {calls} calls failed");
            assert!(failures <= ROUNDS && calls > failures);
        });
    }
    let (client, mut processes) = (gateway.client(NEW).await, HashSet::new());
    for round in 1..=ROUNDS {
        let killed = text(&client, "killed_pid", json!({})).await;
        signal("KILL", &killed);
        gateway.rewrite(&toml(round));
        signal("HUP", gateway.process.id());
        eventually(async || {
            text(&client, "reloaded_env", json!({ "name": "ROUND" })).await == round.to_string()
        })
        .await;
        processes.extend([killed, text(&client, "reloaded_pid", json!({})).await]);
    }
    is_over.store(true, Relaxed);
    callers.join_all().await;
    processes.insert(text(&client, "killed_pid", json!({})).await);
    assert_eq!(processes.len(), 2 * ROUNDS + 1);
    eventually(async || processes.iter().filter(|process| is_running(process)).count() == 2).await;
    gateway.process.terminate();
    assert!(gateway.process.exit().await.unwrap().success());
    assert!(!processes.iter().any(|process| is_running(process)));
}

#[tokio::test]
async fn a_gateway_that_lists_itself_is_stopped() {
    let own = format!("[sources.own]\ncommand = {}\n", json!([PROGRAM, "serve", "gateway.toml"]));
    let good = source("good", NEW, "name = ['echo']");
    let gateway = Gateway::of(&(own + &good)).await;
    gateway.process.stderr_line("started by itself, in a loop").await.unwrap();

    let other = Gateway::of(&format!("sources.first.url = {:?}", gateway.url)).await;
    gateway.rewrite(&format!("{good}[sources.back]\nurl = {:?}", other.url));
    gateway.process.stderr_line("back: it leads back to this gateway").await.unwrap();
    assert_eq!(tool_names(&gateway.client(NEW).await).await, ["good_echo"]);
}
