//! Servers that run as child processes.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use sluicegate_client::Command;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// Answers every request with a result that holds `$text`.
const SERVE: &str = r#"
while read -r line; do
  id=${line#*\"id\":}
  case $line in *'"name":"crash"'*) echo 'last words' >&2; exit 7;; esac
  printf '{"jsonrpc":"2.0","id":%s,"result":{"supportedVersions":["2026-07-28"],"content":[{"type":"text","text":"%s"}]}}\n' "${id%%,*}" "$text"
done
"#;

/// Neither it nor its child ends when asked to, and `$text` holds their process ids.
const STUBBORN: &str = "trap '' TERM; sleep 600 & text=\"$$ $!\"";

fn shell(before: &str, after: &str) -> Command {
    Command::new("sh").args(["-c", &format!("{before}\n{SERVE}\n{after}")])
}

async fn say(client: &Client) -> String {
    client.call("say", json!({})).await.unwrap().text()
}

fn is_running(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

#[tokio::test]
async fn a_child_gets_only_the_basics_and_what_is_named() {
    let name = std::env::var("CARGO_PKG_NAME").expect("cargo runs this test");
    let command = shell("text=\"$NAMED,$CARGO_PKG_NAME,${PATH:+path}\"", "").env("NAMED", "yes");
    let clean = Client::command(command.clone()).connect().await.unwrap();
    assert_eq!(say(&clean).await, "yes,,path");
    let inheriting = Client::command(command.inherit_env()).connect().await.unwrap();
    assert_eq!(say(&inheriting).await, format!("yes,{name},path"));
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_nothing_and_only_its_end_is_kept() {
    let lines = Log::new();
    let log = lines.clone();
    let command = shell("head -c 3000000 /dev/zero | tr '\\0' x >&2; echo >&2", "")
        .on_stderr(move |line| log.push(line.len()));
    let client = Client::command(command).connect().await.unwrap();
    let error = client.call("crash", json!({})).await.unwrap_err();
    assert_has(&error, "exit status: 7");
    assert!(error.stderr().ends_with("last words") && error.stderr().len() <= 4096);
    assert!(!error.to_string().contains("last words") && error.is_outcome_unknown());
    assert_eq!(lines.all().iter().sum::<usize>(), 3_000_000 + "last words".len());
}

#[tokio::test]
async fn a_server_that_exits_on_the_probe_is_started_again() {
    let script = r#"read -r line; case $line in *server/discover*) exit 1;; esac
        echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18"}}'; cat >/dev/null"#;
    let client = Client::command(Command::new("sh").args(["-c", script])).connect().await.unwrap();
    assert_eq!(client.revision(), Revision::V2025_06_18);
}

#[tokio::test]
async fn a_program_that_is_missing_is_named() {
    let error = Client::command(Command::new("no-such-program")).connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connect);
    assert_has(error, "cannot start no-such-program");
}

#[tokio::test]
async fn after_a_crash_the_group_is_gone_and_many_calls_start_one_child() {
    let starts = Log::new();
    let log = starts.clone();
    let command = shell(&format!("echo start >&2; {STUBBORN}"), "")
        .on_stderr(move |line| log.push(line.to_owned()));
    let client = Client::command(command).connect().await.unwrap();
    let first = say(&client).await;
    client.call("crash", json!({})).await.unwrap_err();
    eventually(|| !first.split(' ').any(is_running)).await;
    let answers = futures_util::future::join_all((0..20).map(|_| say(&client))).await;
    assert!(answers.iter().all(|ids| *ids == answers[0] && *ids != first));
    client.close().await.unwrap();
    assert_eq!(starts.count("start"), 2);
}

#[tokio::test]
async fn closing_or_dropping_ends_a_stubborn_group() {
    let end = async |closes| {
        let client = Client::command(shell(STUBBORN, "wait")).connect().await.unwrap();
        let (ids, child) = (say(&client).await, format!("/proc/{}", client.process_id().unwrap()));
        assert!(ids.split(' ').all(is_running));
        if closes {
            client.close().await.unwrap();
            assert!(!std::fs::exists(&child).unwrap(), "the child was not reaped");
        }
        drop(client);
        eventually(|| !ids.split(' ').any(is_running) && !std::fs::exists(&child).unwrap()).await;
    };
    tokio::join!(end(true), end(false));
}

/// The test runs itself again, as the parent that is killed.
#[tokio::test]
async fn the_group_ends_when_its_parent_is_killed() {
    if std::env::var_os("BE_THE_PARENT").is_some() {
        let client = Client::command(shell(STUBBORN, "wait")).connect().await.unwrap();
        eprintln!("{}", say(&client).await);
        return sleep(Duration::from_mins(1)).await;
    }
    let mut parent = std::process::Command::new(std::env::current_exe().unwrap());
    parent
        .args(["the_group_ends_when_its_parent_is_killed", "--nocapture"])
        .env("BE_THE_PARENT", "1");
    let mut parent = parent.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let ids = BufReader::new(parent.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(ids.split(' ').all(is_running), "{ids}");
    kill_process(Pid::from_child(&parent), Signal::KILL).unwrap();
    parent.wait().unwrap();
    eventually(|| !ids.split(' ').any(is_running)).await;
}

#[tokio::test]
async fn a_masked_secret_is_in_nothing_that_the_child_says() {
    let lines = Log::new();
    let (stderr, stray) = (lines.clone(), lines.clone());
    let script = r#"text='the\/secret'; echo 'bad the/secret' >&2; echo 'at ?key=the%2Fsecret'"#;
    let command = shell(script, "").on_stderr(move |line| stderr.push(line.to_owned()));
    let builder = Client::command(command).mask("the/secret").on_skipped(move |skipped| {
        if let sluicegate_client::Skipped::Text(text) = skipped {
            stray.push(String::from_utf8_lossy(text).trim().to_owned());
        }
    });
    let client = builder.connect().await.unwrap();
    assert_eq!(say(&client).await, "[credential]");
    eventually(|| lines.count("bad [credential]") + lines.count("at ?key=[credential]") == 2).await;
    let error = client.call("crash", json!({})).await.unwrap_err();
    assert_has(error.stderr(), "bad [credential]");
}
