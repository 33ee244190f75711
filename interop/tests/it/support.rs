//! Finds and starts the programs.

pub(crate) use serde_json::{Value, json};
pub(crate) use sluicegate_test::{Client, Endpoint, Process, Revision};
use std::path::PathBuf;
pub(crate) use std::process::Command;
use std::process::{Child, Stdio};
pub(crate) use std::time::Duration;
pub(crate) use tokio::time::sleep;

pub(crate) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

/// A path in the folder of our own binaries.
pub(crate) fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name)
}

pub(crate) fn command(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

pub(crate) fn script(program: &str, arguments: &[&str]) -> Command {
    let mut command = command(program, arguments);
    command.current_dir(built("../programs/scripts"));
    command
}

pub(crate) async fn output(command: Command) -> String {
    let shown = format!("{command:?}");
    let output = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(Duration::from_mins(5), output).await.unwrap().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{shown}\n{out}\n{err}");
    out.trim().to_owned()
}

pub(crate) async fn serve(command: &mut Command, address: &str) -> (Process, String) {
    let process =
        Process::spawn(command.args(["--http", address])).unwrap().timeout(Duration::from_mins(1));
    let url = process.url().await.unwrap();
    (process, url)
}

/// Runs a job with the official TypeScript client, or the Python one if its `sdk` says so.
pub(crate) async fn official(mut job: Value) -> Value {
    let [program, file] =
        if job["sdk"] == "python" { ["python", "client.py"] } else { ["node", "client.ts"] };
    job["era"] = job.get("era").cloned().unwrap_or(json!("modern"));
    output(script(program, &[file, &job.to_string()])).await.parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {}", text.to_string());
}

/// A port below the range that the system hands out, so that it stays free across a restart.
pub(crate) fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed));
    ports.find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// An outside server, which gets SIGTERM when this is dropped.
pub(crate) struct Daemon(Child);

impl Daemon {
    pub(crate) async fn start(command: &mut Command, port: u16) -> Self {
        let mut daemon = Self(command.stdout(Stdio::null()).spawn().unwrap());
        for _ in 0..1_200 {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?} ended");
            if std::net::TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return daemon;
            }
            sleep(Duration::from_millis(50)).await;
        }
        panic!("{command:?} never listened");
    }

    /// The balancer of `examples/replicas`, at `front`.
    pub(crate) async fn nginx(folder: &tempfile::TempDir, front: u16, ports: [u16; 3]) -> Self {
        let example =
            std::fs::read_to_string(format!("{ROOT}/examples/replicas/nginx.conf")).unwrap();
        let moves = [(8017, front), (8021, ports[0]), (8022, ports[1]), (8023, ports[2])];
        let settings = moves
            .iter()
            .fold(example, |text, (from, to)| text.replace(&format!(":{from}"), &format!(":{to}")));
        std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
        let mut nginx = command("nginx", &["-e", "stderr", "-c", "nginx.conf"]);
        // As root, nginx would change to a group that not every system has.
        nginx.args([
            "-g",
            if rustix::process::getuid().is_root() { "user root;" } else { "" },
            "-p",
        ]);
        Self::start(nginx.arg(folder.path()), front).await
    }

    pub(crate) async fn valkey(folder: &tempfile::TempDir, port: u16, options: &str) -> Self {
        let line = format!("--bind 127.0.0.1 --port {port} --rdbcompression no {options}");
        Self::start(
            Command::new("valkey-server").args(line.split_whitespace()).current_dir(folder),
            port,
        )
        .await
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        _ = self.0.wait();
    }
}
