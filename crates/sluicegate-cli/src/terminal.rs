//! All output goes through here, so that no server or document can drive the terminal.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

/// The line of progress that is showing, which other output must step around.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Shows a line of progress on stderr until it is dropped, if stderr is a terminal.
pub(crate) struct Progress;

impl Progress {
    pub(crate) fn start(what: &str) -> Self {
        let bar = ProgressBar::new_spinner();
        if !bar.is_hidden()
            && let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
            && let Ok(mut shown) = SHOWN.lock()
        {
            bar.set_style(style);
            bar.enable_steady_tick(Duration::from_millis(100));
            *shown = Some(bar);
        }
        Self::say(what);
        Self
    }

    /// Changes the line. It returns false if none is showing.
    pub(crate) fn say(what: &str) -> bool {
        shown().map(|bar| bar.set_message(defused(what).replace(['\n', '\t'], " "))).is_some()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = SHOWN.lock().ok().and_then(|mut shown| shown.take()) {
            bar.finish_and_clear();
        }
    }
}

fn shown() -> Option<ProgressBar> {
    SHOWN.lock().ok()?.clone()
}

fn write(mut stream: impl Write, text: &str) -> bool {
    let mut write = || stream.write_all(text.as_bytes()).and_then(|()| stream.flush()).is_ok();
    match shown() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Controls, and the marks that reorder text so that it reads as something else.
fn is_dangerous(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells them as JSON would, which also keeps JSON output exact.
fn defused(text: &str) -> String {
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.replace("\r\n", "\n").chars() {
        if is_dangerous(c) { safe += &format!("\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    safe
}

/// A reader that has gone, as after `| head`, is no reason to panic.
pub(crate) fn print(text: &str) -> bool {
    write(std::io::stdout(), &(defused(text) + "\n"))
}

/// Prints with nothing added at the end.
#[cfg(feature = "docs")]
pub(crate) fn print_part(text: &str) -> bool {
    write(std::io::stdout(), &defused(text))
}

pub(crate) fn print_json(value: &Value) {
    print(&format!("{value:#}"));
}

/// Prints JSON as it was written. Outside its strings a carriage return is only white space.
pub(crate) fn print_raw_json(json: &impl ToString) {
    print(&json.to_string().replace('\r', ""));
}

pub(crate) fn note(text: &str) {
    write(std::io::stderr(), &(defused(text) + "\n"));
}
