//! What the tests share.

pub(crate) use serde_json::{Value, json};
pub(crate) use sluicegate_test::wiremock::ResponseTemplate;
pub(crate) use sluicegate_test::{Client, Endpoint, MockUpstream, Process};
use std::process::Command;
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_sluicegate");

pub(crate) fn sluicegate(arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments);
    command
}

/// The exit code, and stdout followed by stderr.
pub(crate) fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

pub(crate) async fn serve(command: &mut Command) -> (Process, String) {
    let process = Process::spawn(command.args(["--http", "127.0.0.1:0"])).unwrap();
    let url = process.url().await.unwrap();
    (process, url)
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(tempfile::Builder::new().prefix("root").tempdir().unwrap());
        files.iter().for_each(|(name, bytes)| std::fs::write(folder.path(name), bytes).unwrap());
        folder
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub(crate) async fn docs(&self, options: &[&str]) -> Client {
        docs(&[&["--root", &self.path("")], options].concat()).await
    }
}

pub(crate) async fn docs(options: &[&str]) -> Client {
    let command = sluicegate(&[&["docs"], options].concat());
    Client::spawn(command).timeout(std::time::Duration::from_secs(60)).connect().await.unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
