//! A server that runs as a child process.

use super::process_group::ProcessGroup;
use crate::error::{Error, ErrorKind, Result};
use crate::mask::Mask;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long a child gets to exit after its input closes, and again after SIGTERM.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// How much of stderr is kept, which is also the longest line that a handler is given.
const STDERR_BYTES: usize = 4 << 10;

/// What programs need in order to run at all. None of these holds a secret.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "TMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

type LineHandler = Arc<dyn Fn(&str) + Send + Sync>;

/// The command that starts a server on stdio. No shell reads it.
///
/// The child's environment holds only `PATH`, `HOME` and the like, and what is named here.
#[derive(Clone)]
#[must_use]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    folder: Option<PathBuf>,
    on_stderr: Option<LineHandler>,
    pub(crate) mask: Mask,
}

impl Command {
    /// A program, by its path or by its name on `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        let inherited =
            INHERITED.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        Self {
            program: program.into(),
            arguments: Vec::new(),
            environment: inherited.collect(),
            folder: None,
            on_stderr: None,
            mask: Mask::default(),
        }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Passes on this process's whole environment, with any secrets in it.
    pub fn inherit_env(mut self) -> Self {
        self.environment.splice(..0, std::env::vars_os());
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Shows each line of the child's stderr to `handler`, which must not block.
    pub fn on_stderr(mut self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(handler));
        self
    }

    /// Starts the child, which is ended when `stop` is cancelled.
    pub(crate) fn spawn(
        &self,
        stop: CancellationToken,
    ) -> Result<(Child, ChildStdout, ChildStdin)> {
        let mut command = tokio::process::Command::new(self.locate());
        command.args(&self.arguments).env_clear().envs(self.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let mut group = ProcessGroup::spawn(command).map_err(|error| {
            let program = self.program.display();
            let message = match self.folder.as_ref().filter(|folder| !folder.is_dir()) {
                Some(folder) => {
                    format!("cannot start {program} in {}, which is not a folder", folder.display())
                }
                None if self.program.as_encoded_bytes().contains(&b' ') => {
                    format!(
                        "cannot start {program}: {error}; give each argument as an item of its own"
                    )
                }
                None => format!("cannot start {program}: {error}"),
            };
            Error::new(ErrorKind::Connect, message)
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) = group.take_pipes() else {
            unreachable!("all three streams are piped");
        };
        let (exit_sender, exit) = watch::channel(None);
        let child = Child { id: group.id(), stderr: Arc::default(), exit };
        let mut drain = tokio::spawn(drain(
            stderr,
            child.stderr.clone(),
            self.on_stderr.clone(),
            self.mask.clone(),
        ));
        tokio::spawn(async move {
            let status = supervise(group, &stop).await;
            // A descendant that left the group can hold the pipe open for ever.
            _ = timeout(EXIT_WAIT, &mut drain).await;
            drain.abort();
            exit_sender.send_replace(status);
        });
        Ok((child, stdout, stdin))
    }

    /// Windows looks only for `.exe` by itself, and `npx` is `npx.cmd` there.
    #[cfg(windows)]
    fn locate(&self) -> PathBuf {
        let path = self.environment.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let folder = self.folder.clone().unwrap_or_else(|| ".".into());
        which::which_in(&self.program, path.map(|(_, value)| value), folder)
            .unwrap_or_else(|_| self.program.clone().into())
    }

    #[cfg(not(windows))]
    fn locate(&self) -> PathBuf {
        self.program.clone().into()
    }
}

#[derive(Clone)]
pub(crate) struct Child {
    pub(crate) id: Option<u32>,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    /// Its sender is dropped once the whole group has ended.
    exit: watch::Receiver<Option<ExitStatus>>,
}

impl Child {
    /// Waits until the child and its group have ended.
    pub(crate) async fn ended(&self) -> Option<ExitStatus> {
        let mut exit = self.exit.clone();
        _ = exit.changed().await;
        *exit.borrow()
    }

    /// Why the child's output ended.
    pub(crate) async fn exit_error(&self) -> Error {
        let error = match timeout(EXIT_WAIT, self.ended()).await {
            Ok(Some(status)) => Error::closed(format!("the server exited ({status})")),
            _ => Error::closed("the server closed its stdout"),
        };
        let mut stderr = self.stderr.lock();
        error.with_stderr(String::from_utf8_lossy(stderr.make_contiguous()).trim_end().to_owned())
    }
}

/// Waits for the child to exit or to be stopped, and then ends whatever is left of its group.
async fn supervise(mut group: ProcessGroup, stop: &CancellationToken) -> Option<ExitStatus> {
    let has_exited = stop.run_until_cancelled(group.wait()).await.is_some();
    if !has_exited && timeout(EXIT_WAIT, group.wait()).await.is_err() {
        group.terminate();
        _ = timeout(EXIT_WAIT, group.wait()).await;
    }
    group.kill().await.ok()
}

/// A child blocks once its stderr pipe is full, so it is always read.
async fn drain(
    stderr: ChildStderr,
    tail: Arc<Mutex<VecDeque<u8>>>,
    handler: Option<LineHandler>,
    mask: Mask,
) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(STDERR_BYTES as u64).read_until(b'\n', &mut line).await {
        let line = mask.apply(std::mem::take(&mut line).into());
        if let Some(handler) = &handler {
            handler(String::from_utf8_lossy(&line).trim_end());
        }
        let mut tail = tail.lock();
        tail.extend(line);
        let excess = tail.len().saturating_sub(STDERR_BYTES);
        tail.drain(..excess);
    }
}
