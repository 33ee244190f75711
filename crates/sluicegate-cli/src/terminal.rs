//! All output goes through here, so that no server or document can drive the terminal.

use serde_json::Value;
use std::io::Write;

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
    writeln!(std::io::stdout(), "{}", defused(text)).is_ok()
}

/// Prints with nothing added at the end.
pub(crate) fn print_part(text: &str) -> bool {
    write!(std::io::stdout(), "{}", defused(text)).is_ok()
}

pub(crate) fn print_json(value: &Value) {
    print(&format!("{value:#}"));
}

/// Prints JSON as it was written. Outside its strings a carriage return is only white space.
pub(crate) fn print_raw_json(json: &impl ToString) {
    print(&json.to_string().replace('\r', ""));
}

pub(crate) fn note(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", defused(text));
}
