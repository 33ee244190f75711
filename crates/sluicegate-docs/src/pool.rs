//! The child processes that parse. One that fails, hangs, bloats or is cancelled is killed, never reused.

use crate::job::{Job, Message};
use crate::reader::Document;
use crate::worker::{DOCUMENTS_KEPT, MEMORY_VARIABLE};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sluicegate::prelude::*;
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;

const MAX_REPLY_BYTES: u64 = 64 << 20;

pub(crate) type Progress<'a> = &'a (dyn Fn(u32, u32) + Sync);

pub(crate) struct Pool {
    program: PathBuf,
    memory: u64,
    /// How long a worker may take to open a document, or to read one page.
    patience: Duration,
    places: Semaphore,
    idle: Mutex<Vec<Worker>>,
}

struct Worker {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    /// The versions of the documents that it probably still has open.
    recent: VecDeque<String>,
    is_bloated: bool,
}

impl Pool {
    pub(crate) fn new(memory: u64, patience: Duration) -> Result<Self> {
        // Unlike the program's path, this still works after an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let size = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        Ok(Self { program, memory, patience, places: Semaphore::new(size), idle: Mutex::default() })
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        job: &Job,
        document: &Document,
        progress: Progress<'_>,
    ) -> Result<T> {
        let _place = self.places.acquire().await?;
        let version = &job.document.version;
        let mut worker = self.take_idle(version).map_or_else(|| self.spawn(), Ok)?;
        let mut page = None;
        let outcome = worker.converse(job, document, self.patience, |at, total| {
            page = Some(at);
            progress(at, total);
        });
        let outcome = outcome.await.map_err(|error| self.failure(error, page))?;
        worker.recent.retain(|other| other != version);
        worker.recent.push_front(version.clone());
        worker.recent.truncate(DOCUMENTS_KEPT);
        if !worker.is_bloated {
            self.idle.lock().push(worker);
        }
        Ok(serde_json::from_value(outcome.map_err(Error::new)?)?)
    }

    fn take_idle(&self, version: &String) -> Option<Worker> {
        let mut idle = self.idle.lock();
        idle.retain_mut(|worker| matches!(worker.child.try_wait(), Ok(None)));
        let familiar = idle.iter().position(|worker| worker.recent.contains(version));
        familiar.or(idle.len().checked_sub(1)).map(|index| idle.remove(index))
    }

    /// It gets none of the server's environment, where secrets live.
    fn spawn(&self) -> Result<Worker> {
        let mut command = Command::new(&self.program);
        command.env_clear().env(MEMORY_VARIABLE, self.memory.to_string()).kill_on_drop(true);
        // Windows loads its own libraries from there.
        command.envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)));
        // Otherwise a program on mimalloc, as ours is, reserves a gigabyte before the limit is set.
        command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.explain("The server could not start its parser.")?;
        let (stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).explain("The parser has no pipes.")?;
        Ok(Worker {
            child,
            stdin,
            stdout: BufReader::with_capacity(64 << 10, stdout),
            recent: VecDeque::new(),
            is_bloated: false,
        })
    }

    fn failure(&self, error: io::Error, page: Option<u32>) -> Error {
        let cause = match error.kind() {
            io::ErrorKind::InvalidInput => {
                return Error::new("The file changed while it was being read. Try again.");
            }
            io::ErrorKind::TimedOut => format!("took longer than the limit of {:?}", self.patience),
            _ => format!("crashed or passed its memory limit of {} MiB", self.memory >> 20),
        };
        Error::new(match page {
            Some(page) => format!(
                "The parser {cause} on page {page}. Other pages may be readable: leave it out with `pages`."
            ),
            None => format!(
                "The parser {cause} on this document, which is too complex or malformed to read."
            ),
        })
    }
}

impl Worker {
    async fn converse(
        &mut self,
        job: &Job,
        document: &Document,
        patience: Duration,
        mut progress: impl FnMut(u32, u32),
    ) -> io::Result<Result<Value, String>> {
        let mut line = serde_json::to_vec(job)?;
        line.push(b'\n');
        self.stdin.write_all(&line).await?;
        loop {
            line.clear();
            let mut stdout = (&mut self.stdout).take(MAX_REPLY_BYTES);
            tokio::time::timeout(patience, stdout.read_until(b'\n', &mut line)).await??;
            match serde_json::from_slice(&line)? {
                Message::Done(outcome) => return Ok(outcome),
                Message::At(page, total) => progress(page, total),
                Message::Bloated => self.is_bloated = true,
                Message::SendDocument => {
                    tokio::time::timeout(patience, self.send(document)).await??
                }
            }
        }
    }

    async fn send(&mut self, document: &Document) -> io::Result<()> {
        let (mut file, length) = (document.file.lock().await, document.label.length);
        file.rewind().await?;
        let mut bytes =
            BufReader::with_capacity(length.min(1 << 20) as usize + 1, (&mut *file).take(length));
        if tokio::io::copy_buf(&mut bytes, &mut self.stdin).await? == length {
            Ok(())
        } else {
            Err(io::ErrorKind::InvalidInput.into())
        }
    }
}
