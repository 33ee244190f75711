//! The child process. It reads jobs on stdin, and keeps the last few documents open.

mod extract;
mod gaps;
mod html;
mod layout;
mod memory;
mod opened;
mod pdf;
mod search;

pub(crate) use opened::{HTML_EXTENSIONS, TEXT_EXTENSIONS};
pub(crate) use search::expression;

use crate::job::{Action, Job, Message};
use hashlink::LruCache;
use opened::Opened;
use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Marks a process as a worker, and holds its memory limit in bytes.
pub(crate) const MEMORY_VARIABLE: &str = "SLUICEGATE_DOCS_WORKER";
pub(crate) const DOCUMENTS_KEPT: usize = 4;
/// Open documents are let go past this much, so that a new one has the memory to itself.
const BYTES_KEPT: u64 = 24 << 20;

static IS_READY: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`. In a process that was started as a parser, it parses and never returns.
pub fn become_worker_if_asked() {
    let Some(memory) = std::env::var(MEMORY_VARIABLE).ok().and_then(|bytes| bytes.parse().ok())
    else {
        return IS_READY.store(true, Relaxed);
    };
    std::process::exit(i32::from(memory::confine(memory).and_then(|()| serve()).is_err()));
}

pub(crate) fn is_ready() -> bool {
    IS_READY.load(Relaxed)
}

fn say(message: &Message) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}

/// Tells the server which page is next, which also restarts its clock.
fn begin_page(page: u32, total: u32) {
    _ = say(&Message::At(page, total));
}

fn serve() -> io::Result<()> {
    let (mut stdin, mut line) = (io::stdin().lock(), String::new());
    let mut open: LruCache<(String, Option<String>), Opened> = LruCache::new(DOCUMENTS_KEPT);
    while stdin.read_line(&mut line)? > 0 {
        let job: Job = serde_json::from_str(&std::mem::take(&mut line))?;
        // The password is part of the key, so that one caller's does not unlock it for the next.
        let key = (job.document.version.clone(), job.query.password.clone());
        let opened = match open.remove(&key) {
            Some(opened) => Ok(opened),
            None => {
                if open.iter().map(|(_, opened)| opened.label.length).sum::<u64>()
                    + job.document.length
                    > BYTES_KEPT
                {
                    open.clear();
                }
                say(&Message::SendDocument)?;
                let mut bytes = vec![0; job.document.length as usize];
                stdin.read_exact(&mut bytes)?;
                guarded(|| Opened::new(job.document.clone(), bytes, job.query.password.as_deref()))
            }
        };
        let outcome = opened.and_then(|mut opened| {
            let outcome = guarded(|| perform(&job, &mut opened));
            open.insert(key, opened);
            outcome
        });
        if memory::is_bloated(job.document.length) {
            say(&Message::Bloated)?;
        }
        say(&Message::Done(outcome))?;
    }
    Ok(())
}

fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err("The parser failed on this document, which is probably malformed.".into())
    })
}

fn perform(job: &Job, opened: &mut Opened) -> Result<Value, String> {
    Ok(match &job.action {
        Action::Extract => json!(extract::run(opened, &job.query, job.room)?),
        Action::Search(expressions) => {
            json!(search::run(opened, expressions, job.query.pages.as_deref(), job.room)?)
        }
        Action::Info => json!(opened.facts(job.room)?),
        Action::Render(page) => {
            json!(opened.pdf().ok_or("Only a PDF can be rendered. Use extract.")?.render(*page)?)
        }
    })
}

/// Removes what would spoil a search or a terminal, spells ligatures out, and joins accents to their letters.
pub(crate) fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            ' '..='~' | '\n' | '\t' => cleaned.push(c),
            '\r' if characters.peek() == Some(&'\n') => {}
            '\r' | '\u{b}' | '\u{c}' | '\u{85}' => cleaned.push('\n'),
            'ﬀ'..='ﬆ' => {
                cleaned += ["ff", "fi", "fl", "ffi", "ffl", "st", "st"][c as usize - 'ﬀ' as usize]
            }
            '\u{ad}' | '\u{200b}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {}
            _ if c.is_control() => {}
            _ => cleaned.push(c),
        }
    }
    if is_nfc(&cleaned) { cleaned } else { cleaned.nfc().collect() }
}
