//! The child process. It reads jobs on stdin, and keeps the last few documents open.

mod extract;
mod html;
mod limits;
mod office;
mod page;
mod parsed;
mod pdf;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod symbols;
mod writer;

use crate::protocol::{Action, DOCUMENTS_KEPT, Job, MEMORY_VARIABLE, Message};
use hashlink::LruCache;
use limits::MemoryGauge;
use parsed::Parsed;
use search::LastPatterns;
use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Open documents are closed past this size, so that a new one has the memory to itself.
const BYTES_KEPT: u64 = 24 << 20;

static CAN_START: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`. In a process that was started as a parser, it parses and never returns.
pub fn become_worker_if_asked() {
    match std::env::var(MEMORY_VARIABLE).ok().and_then(|bytes| bytes.parse().ok()) {
        Some(memory) => std::process::exit(i32::from(serve(memory).is_err())),
        None => CAN_START.store(true, Relaxed),
    }
}

/// The text of a document's first pages in several formats, parsed with no limit or confinement.
#[cfg(feature = "fuzzing")]
pub fn read_unconfined(name: &str, bytes: Vec<u8>) -> Vec<String> {
    use crate::protocol::{Format, Metadata};

    let (name, length) = (name.to_owned(), bytes.len() as u64);
    let metadata = Metadata { version: String::new(), length, name, url: None, content_type: None };
    let Ok(mut document) = Parsed::new(&metadata, bytes, None) else { return Vec::new() };
    let mut texts = Vec::from_iter(document.info(40_000));
    for number in 1..=document.page_count().min(3) {
        for format in [Format::Markdown, Format::Text, Format::Layout] {
            texts.extend(document.page(number, format).map(|page| page.text.clone()));
        }
    }
    texts
}

/// Whether starting this program again would give a worker.
pub(crate) fn can_start() -> bool {
    CAN_START.load(Relaxed)
}

fn send(message: &Message) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}

/// Tells the server which page is next, which also restarts its timeout.
fn report_progress(page: u32, total: u32) {
    _ = send(&Message::Progress { page, total });
}

fn serve(memory: u64) -> io::Result<()> {
    let mut jobs = io::stdin().lock();
    let mut line = String::new();
    let gauge = match limits::confine(memory) {
        Ok(gauge) => gauge,
        Err(error) => {
            jobs.read_line(&mut line)?;
            send(&Message::Done(Err(format!("The parser could not be confined: {error}."))))?;
            return Err(error);
        }
    };
    let (mut open, mut patterns) = (LruCache::new(DOCUMENTS_KEPT), LastPatterns::default());
    while jobs.read_line(&mut line)? > 0 {
        let job: Job = serde_json::from_str(&std::mem::take(&mut line))?;
        run(&job, &mut jobs, &mut open, &mut patterns, &gauge)?;
    }
    Ok(())
}

/// The password is part of the key, so that one caller's does not unlock a document for the next.
type OpenDocuments = LruCache<(String, Option<String>), Parsed>;

fn run(
    job: &Job,
    input: &mut impl Read,
    open: &mut OpenDocuments,
    patterns: &mut LastPatterns,
    gauge: &MemoryGauge,
) -> io::Result<()> {
    let key = (job.document.version.clone(), job.query.password.clone());
    let parsed = match open.remove(&key) {
        Some(parsed) => Ok(parsed),
        None => {
            let kept: u64 = open.iter().map(|(_, parsed)| parsed.length).sum();
            if kept + job.document.length > BYTES_KEPT {
                open.clear();
            }
            send(&Message::SendDocument)?;
            let mut bytes = vec![0; job.document.length as usize];
            input.read_exact(&mut bytes)?;
            catch_panic(|| Parsed::new(&job.document, bytes, job.query.password.as_deref()))
        }
    };
    let outcome = parsed.and_then(|mut parsed| {
        let outcome = catch_panic(|| perform(job, &mut parsed, patterns));
        open.insert(key, parsed);
        outcome
    });
    if gauge.is_bloated(job.document.length) {
        send(&Message::Bloated)?;
    }
    send(&Message::Done(outcome))
}

fn catch_panic<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err("The parser failed on this document, which is probably malformed.".into())
    })
}

fn perform(job: &Job, parsed: &mut Parsed, last: &mut LastPatterns) -> Result<Value, String> {
    let Job { query, budget, .. } = job;
    Ok(match &job.action {
        Action::Extract => json!(extract::run(parsed, query, *budget)?),
        Action::Search(patterns) => {
            json!(search::run(parsed, patterns, last, query.pages.as_deref(), *budget)?)
        }
        Action::Info => json!(parsed.info(*budget)?),
        Action::Render(page) => json!(parsed.render(*page)?),
    })
}
