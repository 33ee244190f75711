//! A real provider, a real browser, and official clients that have never been registered.

use crate::support::*;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

const PATIENCE: Duration = Duration::from_mins(2);

/// A script that takes and gives one JSON value a line, and ends with its input.
pub(crate) struct Script {
    child: Child,
    lines: Mutex<Lines<BufReader<ChildStdout>>>,
    input: Mutex<ChildStdin>,
}

impl Script {
    fn start(program: &str, arguments: &[&str]) -> Self {
        let mut command = tokio::process::Command::from(script(program, arguments));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().into();
        Self { input: child.stdin.take().unwrap().into(), lines, child }
    }

    pub(crate) async fn send(&self, line: Value) {
        self.input.lock().await.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// Null if nothing comes.
    pub(crate) async fn receive(&self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.lines.lock().await.next_line()).await;
        line.ok().and_then(Result::unwrap).map_or(Value::Null, |line| line.parse().unwrap())
    }

    pub(crate) async fn ask(&self, line: Value) -> Value {
        self.send(line).await;
        self.receive().await
    }
}

/// oidc-provider, with registration off. `provider.ts` says what it takes.
pub(crate) struct Provider {
    pub(crate) script: Script,
    pub(crate) url: String,
}

impl Provider {
    pub(crate) const SECRET: &str = "provider-secret";

    /// Its client `sluicegate` is the server at `origin`.
    pub(crate) async fn start(origin: &str) -> Self {
        let script = Script::start("node", &["provider.ts", &format!("{origin}/oauth/callback")]);
        Self { url: script.receive().await["issuer"].as_str().unwrap().into(), script }
    }
}

/// Chromium. `chromium.ts` says what a step can be.
pub(crate) struct Browser(Script);

impl Browser {
    pub(crate) fn start() -> Self {
        Self(Script::start("node", &["chromium.ts"]))
    }

    /// Returns the `text` of the last page, and the titles of all that were `passed`.
    pub(crate) async fn step(&self, user: &str, mut step: Value) -> Value {
        step["user"] = json!(user);
        let page = self.0.ask(step).await;
        assert_eq!(page["violations"], json!([]));
        page
    }

    /// Opens a URL, and approves, signs in and continues for as long as a page asks for that.
    pub(crate) async fn visit(&self, user: &str, url: &str) -> Value {
        self.step(user, json!({ "open": url })).await
    }
}

/// A user, at an official client.
pub(crate) struct Person {
    pub(crate) name: &'static str,
    pub(crate) client: Script,
    /// What they paste when a page asks for a key.
    pub(crate) key: &'static str,
}

/// How a call ended.
pub(crate) struct Ended {
    /// The result or the error, as JSON.
    pub(crate) text: String,
    /// The path of each page that the client opened.
    pub(crate) opened: Vec<String>,
}

impl Person {
    /// `sdk` is `typescript` or `python`, and `era` is `modern` or `legacy`.
    pub(crate) fn new(name: &'static str, sdk: &str, era: &str, url: &str) -> Self {
        let [program, file] =
            if sdk == "python" { ["python", "signed_in.py"] } else { ["node", "signed_in.ts"] };
        Self { name, client: Script::start(program, &[file, url, era]), key: "" }
    }

    /// Makes a call, and visits each page that the client opens for it.
    pub(crate) async fn call(&self, browser: &Browser, call: &Value) -> Ended {
        let (mut line, mut opened) = (self.client.ask(call.clone()).await, Vec::new());
        while let Some(url) = line["open"].as_str() {
            opened.push(url.parse::<http::Uri>().unwrap().path().to_owned());
            let page = browser.step(self.name, json!({ "open": url, "key": self.key })).await;
            line = self.client.receive().await;
            assert!(line.is_object(), "the client is stuck, and the browser is at {page}");
        }
        Ended { text: line.to_string(), opened }
    }
}

/// A client that waits for a sign-in does not see its input end.
impl Drop for Person {
    fn drop(&mut self) {
        _ = self.client.child.start_kill();
    }
}
