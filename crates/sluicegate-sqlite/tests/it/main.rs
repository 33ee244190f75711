//! The store contract, and what becomes of the file.

use sluicegate::store::{LogKey, Logs, Records, Replay, Table, contract};
use sluicegate_sqlite::SqliteStore;
use std::time::Duration;

const MINUTE: Duration = Duration::from_mins(1);

#[tokio::test]
async fn two_connections_to_one_file_pass_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let open = || SqliteStore::open(folder.path().join("state.db"));
    contract::check(&open().await.unwrap(), &open().await.unwrap()).await;
}

#[tokio::test]
async fn records_outlast_the_connection_in_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let first = SqliteStore::open(&path).await.unwrap();
    first.create(Table::TASKS, "it's", "kept".into(), Some(MINUTE)).await.unwrap();
    drop(first);
    let second = SqliteStore::open(&path).await.unwrap();
    assert_eq!(second.get(Table::TASKS, "it's", None).await.unwrap().unwrap(), "kept");
    #[cfg(unix)]
    for file in std::fs::read_dir(&folder).unwrap() {
        let mode = std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap());
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_long_log_loses_its_oldest_events_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("state.db")).await.unwrap();
    let (log, events) = (LogKey { session: "s", stream: 1 }, vec![vec![7; 3 << 20].into(); 3]);
    Logs::open(&store, log, MINUTE).await.unwrap();
    store.append(log, &events, true, MINUTE).await.unwrap();
    assert_eq!(store.read(log, 0, MINUTE).await.unwrap(), Replay::Lost);
    let kept = Replay::Events { events: events[1..].to_vec(), ended: true };
    assert!(store.read(log, 1, MINUTE).await.unwrap() == kept);
}

#[tokio::test]
async fn a_file_that_holds_anything_else_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [text, foreign, later] = ["text", "foreign", "later"].map(|name| folder.path().join(name));
    let run = |path, sql| rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
    std::fs::write(&text, "Notes that someone needs. ".repeat(9)).unwrap();
    run(&foreign, "CREATE TABLE orders (id)");
    run(&later, "PRAGMA application_id = 0x534c4754; PRAGMA user_version = 2");
    let cases =
        [(&text, "not a database"), (&foreign, "another program's"), (&later, "version is 2")];
    for (path, cause) in cases {
        let before = std::fs::read(path).unwrap();
        let error = format!("{:?}", SqliteStore::open(path).await.err().unwrap());
        assert!(error.contains(cause), "{error}");
        assert_eq!(std::fs::read(path).unwrap(), before);
    }
}
