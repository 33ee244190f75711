//! The child processes that parse. One that fails, hangs or is cancelled is killed, never reused.

use crate::document::{Body, Document};
use crate::protocol::{DOCUMENTS_KEPT, Job, MEMORY_VARIABLE, Message};
use crate::semaphore::{FairSemaphore, Owner};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sluicegate::prelude::*;
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, timeout};

const MAX_REPLY_BYTES: u64 = 64 << 20;
/// Documents up to this size have their own queue, so they never wait behind long ones.
const SMALL_BYTES: u64 = 512 << 10;
/// How long a bloated worker waits to be asked for the next part of its document.
const BLOATED_IDLE_TIME: Duration = Duration::from_secs(60);

/// Hears which page is being read, and how many there are.
pub(crate) type Progress<'a> = &'a (dyn Fn(u32, u32) + Sync);

pub(crate) struct Pool {
    program: PathBuf,
    memory: u64,
    /// How long a worker may take to open a document, or to read one page.
    timeout: Duration,
    small_jobs: FairSemaphore,
    large_jobs: FairSemaphore,
    max_idle: usize,
    /// The least recently used comes first.
    idle: Arc<Mutex<Vec<Worker>>>,
}

struct Worker {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    /// The versions of the documents that it probably still has open, latest first.
    recent: VecDeque<String>,
    /// When to end it. Only a bloated worker has such a time, and it takes no other document.
    expires: Option<Instant>,
}

impl Pool {
    pub(crate) fn new(memory: u64, timeout: Duration) -> Result<Self> {
        // Unlike the program's path, this still works after an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let share = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
        Ok(Self {
            program,
            memory,
            timeout,
            small_jobs: FairSemaphore::new(share + 1, share),
            large_jobs: FairSemaphore::new(share + 1, share),
            max_idle: share + 2,
            idle: Arc::default(),
        })
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        job: &Job,
        document: &Document,
        owner: &Owner,
        progress: Progress<'_>,
    ) -> Result<T> {
        let is_small = job.document.length <= SMALL_BYTES;
        let queue = if is_small { &self.small_jobs } else { &self.large_jobs };
        let _permit = queue.acquire(owner).await?;
        let version = &job.document.version;
        let mut worker = self.take_idle(version).map_or_else(|| self.spawn(), Ok)?;
        let mut page = None;
        let outcome = worker.run(job, document, self.timeout, |at, total| {
            page = Some(at);
            progress(at, total);
        });
        let outcome = outcome.await.map_err(|error| self.explain(&error, page))?;
        worker.recent.retain(|other| other != version);
        worker.recent.push_front(version.clone());
        worker.recent.truncate(DOCUMENTS_KEPT);
        self.put_idle(worker);
        Ok(serde_json::from_value(outcome.map_err(Error::new)?)?)
    }

    fn take_idle(&self, version: &String) -> Option<Worker> {
        let mut idle = self.idle.lock();
        idle.retain_mut(|worker| matches!(worker.child.try_wait(), Ok(None)));
        let has_it_open = idle.iter().position(|worker| worker.recent.contains(version));
        let index = has_it_open.or_else(|| idle.iter().rposition(|it| it.expires.is_none()))?;
        Some(idle.remove(index))
    }

    fn put_idle(&self, mut worker: Worker) {
        if let Some(expires) = worker.expires {
            worker.recent.truncate(1);
            let idle = Arc::downgrade(&self.idle);
            tokio::spawn(async move {
                tokio::time::sleep_until(expires).await;
                if let Some(idle) = idle.upgrade() {
                    idle.lock().retain(|worker| worker.expires != Some(expires));
                }
            });
        }
        let mut idle = self.idle.lock();
        idle.push(worker);
        if idle.len() > self.max_idle {
            idle.remove(0);
        }
    }

    /// The worker gets none of the server's environment, where secrets live.
    fn spawn(&self) -> Result<Worker> {
        let mut command = Command::new(&self.program);
        command.env_clear().env(MEMORY_VARIABLE, self.memory.to_string()).kill_on_drop(true);
        // Windows loads its own libraries from there.
        if let Some(folder) = std::env::var_os("SystemRoot") {
            command.env("SystemRoot", folder);
        }
        // Otherwise a program on mimalloc, as ours is, reserves a gigabyte before the limit is set.
        command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().explain("The server could not start its parser.")?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.explain("The parser has no pipes.")?;
        let stdout = BufReader::with_capacity(64 << 10, stdout);
        Ok(Worker { child, stdin, stdout, recent: VecDeque::new(), expires: None })
    }

    fn explain(&self, error: &io::Error, page: Option<u32>) -> Error {
        let cause = match error.kind() {
            io::ErrorKind::InvalidInput => {
                return Error::new("The file changed while it was being read. Try again.");
            }
            io::ErrorKind::TimedOut => format!("took longer than the limit of {:?}", self.timeout),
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
    async fn run(
        &mut self,
        job: &Job,
        document: &Document,
        limit: Duration,
        mut progress: impl FnMut(u32, u32),
    ) -> io::Result<Result<Value, String>> {
        let mut line = serde_json::to_vec(job)?;
        line.push(b'\n');
        self.stdin.write_all(&line).await?;
        self.expires = None;
        loop {
            line.clear();
            let mut stdout = (&mut self.stdout).take(MAX_REPLY_BYTES);
            timeout(limit, stdout.read_until(b'\n', &mut line)).await??;
            match serde_json::from_slice(&line)? {
                Message::Done(outcome) => return Ok(outcome),
                Message::Progress { page, total } => progress(page, total),
                Message::Bloated => self.expires = Some(Instant::now() + BLOATED_IDLE_TIME),
                Message::SendDocument => timeout(limit, self.send(document)).await??,
            }
        }
    }

    async fn send(&mut self, document: &Document) -> io::Result<()> {
        let mut file = match &document.body {
            Body::Memory(bytes) => return self.stdin.write_all(bytes).await,
            Body::File(file) => file.lock().await,
        };
        file.rewind().await?;
        let length = document.metadata.length;
        let capacity = length.min(1 << 20) as usize + 1;
        let mut bytes = BufReader::with_capacity(capacity, (&mut *file).take(length));
        if tokio::io::copy_buf(&mut bytes, &mut self.stdin).await? != length {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(())
    }
}
