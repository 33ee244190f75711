//! A spawned server, and the guard that cleans up after it.

use crate::DEFAULT_TIMEOUT;
use crate::error::{Error, ErrorKind, Result};
use crate::frames::Framing;
use crate::reaper::Family;
use crate::streams::{State, Streams};
use parking_lot::Mutex;
use serde_json::Value;
use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long a server gets to exit after its input is closed.
const GRACE: Duration = Duration::from_millis(200);

/// A running server with piped streams.
///
/// Dropping it closes the server's input, waits 200 ms, and then kills and reaps it with all its
/// descendants; off Unix, only the server itself. If the test is failing, the server's stderr is
/// shown. If the server wrote anything to stdout that is not protocol, and no error has said so
/// yet, the drop fails the test.
pub struct Process {
    family: Mutex<Family>,
    pub(crate) streams: Arc<Streams>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    framing: Framing,
    pub(crate) tolerates_stray: bool,
    timeout: Duration,
}

impl Process {
    /// Starts the command with newline framing.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_framed(command, Framing::Lines)
    }

    /// Starts the command, and speaks to it in this framing.
    pub fn spawn_framed(command: &mut Command, framing: Framing) -> Result<Self> {
        let spawned = Family::spawn(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
        );
        let mut family = spawned.map_err(|error| {
            Error::setup(format!("cannot start {}: {error}", command.get_program().display()))
        })?;
        let child = &mut family.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped");
        };
        let (streams, (sender, outgoing)) =
            (Arc::new(Streams::default()), mpsc::channel::<Vec<u8>>());
        streams.state.lock().stdin = Some(sender);
        let (for_stdout, for_stderr) = (streams.clone(), streams.clone());
        let threads = vec![
            thread::spawn(move || {
                _ = outgoing.iter().try_for_each(|bytes| stdin.write_all(&bytes))
            }),
            thread::spawn(move || for_stdout.read_stdout(stdout, framing)),
            thread::spawn(move || for_stderr.read_stderr(stderr)),
        ];
        Ok(Self {
            family: family.into(),
            streams,
            threads: threads.into(),
            framing,
            tolerates_stray: false,
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// Replaces the 30 seconds that each wait may last.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.family.lock().child.id()
    }

    /// Sends a message, framed. It never blocks.
    pub fn send(&self, message: impl ToString) {
        self.send_raw(self.framing.wrap(message.to_string().as_bytes()));
    }

    /// Sends bytes as they are.
    pub fn send_raw(&self, bytes: impl Into<Vec<u8>>) {
        self.streams.send(bytes.into());
    }

    /// The next message from the server.
    pub async fn receive(&self) -> Result<Value> {
        self.receive_where(|_| true).await
    }

    /// The first message that is `wanted`. Others stay for later.
    pub async fn receive_where(&self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        self.receive_within(self.timeout, wanted).await
    }

    pub(crate) async fn receive_within(
        &self,
        timeout: Duration,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let received = self.until(timeout, "a message", |state| {
            if let Some(stray) = state.stray.take_if(|_| !self.tolerates_stray) {
                return Some(Err(Error::stray(&stray)));
            }
            let found =
                state.inbox.iter().position(&wanted).and_then(|at| state.inbox.remove(at)).map(Ok);
            found.or_else(|| {
                state
                    .is_stdout_closed
                    .then(|| Err(Error::new(ErrorKind::Eof, "the server closed its stdout")))
            })
        });
        received.await
    }

    /// The first line of stderr that holds `text`, waiting for it if need be.
    pub async fn stderr_line(&self, text: &str) -> Result<String> {
        let found = self.until(self.timeout, text, |state| {
            let stderr = state.stderr();
            let line = stderr
                .split_inclusive('\n')
                .find(|line| line.ends_with('\n') && line.contains(text));
            let closed = || {
                state.is_stderr_closed.then(|| {
                    Err(Error::new(
                        ErrorKind::Eof,
                        format!("the server exited without saying {text:?}"),
                    ))
                })
            };
            line.map(|line| Ok(line.trim_end().to_owned())).or_else(closed)
        });
        found.await
    }

    /// The URL that a Sluicegate server says it is serving at, for one started on port 0.
    pub async fn url(&self) -> Result<String> {
        Ok(self
            .stderr_line("is serving MCP at")
            .await?
            .rsplit(' ')
            .next()
            .unwrap_or_default()
            .to_owned())
    }

    /// The last MiB of the server's stderr.
    pub fn stderr(&self) -> String {
        self.streams.state.lock().stderr()
    }

    /// Ends the server's input, after what has been sent.
    pub fn close_stdin(&self) {
        self.streams.state.lock().stdin = None;
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        self.family.lock().terminate();
    }

    /// Sends SIGKILL to the server and its descendants.
    pub fn kill(&self) {
        self.family.lock().end(Duration::ZERO);
    }

    /// Waits for the server to exit.
    pub async fn exit(&self) -> Result<ExitStatus> {
        self.exit_within(self.timeout).await
    }

    pub(crate) async fn exit_within(&self, timeout: Duration) -> Result<ExitStatus> {
        let start = Instant::now();
        while !self.family.lock().has_exited() {
            if start.elapsed() > timeout {
                return Err(self.explain(Error::timeout(timeout, "the server to exit")).await);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        self.family
            .lock()
            .end(Duration::ZERO)
            .ok_or_else(|| Error::setup("the server could not be reaped"))
    }

    /// Ends the server as a drop would, but returns stray output instead of failing the test.
    pub fn stop(&self) -> Option<String> {
        self.close_stdin();
        self.family.lock().end(GRACE);
        // The pipes close with their last writer. Only a descendant that escaped can hold them.
        let start = Instant::now();
        for thread in self.threads.lock().drain(..) {
            while !thread.is_finished() && start.elapsed() < Duration::from_secs(2) {
                thread::sleep(Duration::from_micros(100));
            }
        }
        self.streams.state.lock().stray.take()
    }

    async fn until<T>(
        &self,
        timeout: Duration,
        awaited: &str,
        mut check: impl FnMut(&mut State) -> Option<Result<T>>,
    ) -> Result<T> {
        let outcome = tokio::time::timeout(timeout, async {
            loop {
                let changed = self.streams.changed.notified();
                if let Some(outcome) = check(&mut self.streams.state.lock()) {
                    return outcome;
                }
                changed.await;
            }
        });
        match outcome.await.unwrap_or_else(|_| Err(Error::timeout(timeout, awaited))) {
            Err(error) => Err(self.explain(error).await),
            found => found,
        }
    }

    /// The error for output that is not protocol, the first time that it is asked for.
    pub(crate) fn take_stray(&self) -> Option<Error> {
        let stray = self.streams.state.lock().stray.take_if(|_| !self.tolerates_stray)?;
        Some(Error::stray(&stray))
    }

    pub(crate) async fn explain(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Eof {
            // A dying server's last words are the best evidence, and may be a moment behind.
            let closed = async {
                while !self.streams.state.lock().is_stderr_closed {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            _ = tokio::time::timeout(GRACE, closed).await;
        }
        error.with_evidence(self.evidence())
    }

    fn evidence(&self) -> String {
        self.streams.state.lock().evidence()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let stray = self.stop();
        if thread::panicking() {
            eprintln!("{}", self.evidence());
        } else if let Some(stray) = stray.filter(|_| !self.tolerates_stray) {
            panic!("{}{}", Error::stray(&stray), self.evidence());
        }
    }
}
