//! Cuts a reply into parts that together hold all of it.
//!
//! A part of JSON is valid JSON: a run of whole values, inside the objects and lists that hold
//! them. Only a value that is too large for any part is itself divided.

use crate::raw::{brackets, children};

const MAX_DEPTH: usize = 32;
const MAX_NOTES: usize = 2;
const MAX_PATH_BYTES: usize = 40;

pub(super) struct Part {
    pub(super) text: String,
    /// Whether nothing comes before it.
    pub(super) is_first: bool,
    /// Where the next part starts, if there is one.
    pub(super) next: Option<usize>,
    /// What it holds, in words.
    pub(super) contents: String,
}

impl Part {
    pub(super) fn is_whole(&self) -> bool {
        self.is_first && self.next.is_none()
    }

    /// At most `room` bytes from `start`, ending with a line where it can.
    pub(super) fn of_text(text: &str, start: usize, room: usize) -> Self {
        let start = text.floor_char_boundary(start);
        let mut end = text.floor_char_boundary(start + room);
        if end < text.len()
            && let Some(line_end) = text[start..end].rfind('\n').filter(|&at| at > room / 2)
        {
            end = start + line_end + 1;
        }
        Self {
            text: text[start..end].into(),
            is_first: start == 0,
            next: (end < text.len()).then_some(end),
            contents: format!("bytes {start} to {end} of {}", text.len()),
        }
    }

    /// The part of compact JSON that `window` asks for. JSON that cannot be divided is cut as text.
    pub(super) fn of_json(json: &str, window: Window) -> Self {
        let mut cutter = Cutter {
            json,
            window,
            out: String::new(),
            first: None,
            next: None,
            path: Vec::new(),
            notes: Vec::new(),
        };
        cutter.divide(json);
        let Some(first) = cutter.first.filter(|_| cutter.out.len() <= window.room) else {
            return Self::of_text(json, window.start, window.room);
        };
        let end = cutter.next.unwrap_or(json.len());
        cutter.notes.truncate(MAX_NOTES);
        cutter.notes.push(format!(
            "bytes {} to {end} of {}",
            if window.start == 0 { 0 } else { first },
            json.len()
        ));
        Self {
            text: cutter.out,
            is_first: window.start == 0,
            next: cutter.next,
            contents: cutter.notes.join("; "),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) start: usize,
    /// The most that any part of this reply holds. It decides which values are divided, so it
    /// must be the same for all of them.
    pub(super) room: usize,
    /// How much this part should hold.
    pub(super) limit: usize,
    /// Whether to leave out an undivided value that begins before `start`.
    pub(super) skips_begun: bool,
}

struct Cutter<'a> {
    json: &'a str,
    window: Window,
    out: String,
    /// Where the first value that was copied begins.
    first: Option<usize>,
    next: Option<usize>,
    path: Vec<&'a str>,
    notes: Vec<String>,
}

impl<'a> Cutter<'a> {
    fn offset(&self, slice: &str) -> usize {
        slice.as_ptr().addr() - self.json.as_ptr().addr()
    }

    /// What can still be written, leaving enough to close what is open.
    fn left(&self) -> usize {
        self.window.limit.saturating_sub(self.out.len() + self.path.len() + 2)
    }

    /// Copies what fits of a large value. Returns whether that was anything.
    fn divide(&mut self, value: &'a str) -> bool {
        match brackets(value) {
            Some((open, close)) => {
                self.out.push(open);
                let copied = self.copy_children(value, open == '[');
                self.out.push(close);
                copied
            }
            None => value.starts_with('"') && self.copy_characters(value),
        }
    }

    fn copy_children(&mut self, container: &'a str, is_list: bool) -> bool {
        let Window { start, room, skips_begun, .. } = self.window;
        let (mut total, mut skipped, mut copied) = (0, 0, 0);
        for child in children(container) {
            total += 1;
            let begin = self.offset(child.value) - child.label.len();
            let length = child.label.len() + child.value.len();
            let is_large = length > room * 4 / 5
                && child.value.len() > child.label.len()
                && child.value.starts_with(['[', '{', '"'])
                && self.path.len() < MAX_DEPTH;
            if self.next.is_some() {
                continue;
            }
            if begin + length <= start || (skips_begun && begin < start && !is_large) {
                skipped += 1;
                continue;
            }
            // A large item starts a part of its own, and a large member goes on in this one.
            let needed = if is_large && !is_list {
                child.label.len() + self.window.limit / 4
            } else {
                length
            };
            if self.first.is_some() && needed > self.left() {
                self.next = Some(begin);
                continue;
            }
            let mark = self.out.len();
            self.out += if copied > 0 { "," } else { "" };
            self.out += child.label;
            if !is_large {
                self.out += child.value;
                self.first.get_or_insert(begin);
                copied += 1;
                continue;
            }
            self.path.push(if is_list { "[]" } else { child.name() });
            let has_copied = self.divide(child.value);
            self.path.pop();
            if has_copied {
                copied += 1;
            } else {
                self.out.truncate(mark);
                skipped += usize::from(self.next.is_none());
            }
        }
        if copied > 0 && copied < total {
            let noun = if is_list { "items" } else { "fields" };
            self.note(format!("{noun} {} to {} of {total}", skipped + 1, skipped + copied));
        }
        copied > 0
    }

    /// Cuts between characters, and never inside an escape or a surrogate pair.
    fn copy_characters(&mut self, string: &'a str) -> bool {
        let content = &string[1..string.len() - 1];
        let base = self.offset(content);
        let (mut begin, mut end) = (0, 0);
        let wanted = self.window.start.saturating_sub(base);
        let left = self.left().saturating_sub(2);
        while let Some(first) = content[end..].chars().next() {
            let step = match content.as_bytes()[end..] {
                [
                    b'\\',
                    b'u',
                    b'd' | b'D',
                    b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                    _,
                    _,
                    b'\\',
                    b'u',
                    ..,
                ] => 12,
                [b'\\', b'u', ..] => 6,
                [b'\\', ..] => 2,
                _ => first.len_utf8(),
            };
            if end + step <= wanted {
                begin = end + step;
            } else if end + step - begin > left && end > begin {
                self.next = Some(base + end);
                break;
            }
            end += step;
        }
        self.out.extend(["\"", &content[begin..end], "\""]);
        self.first.get_or_insert(base + begin);
        if end - begin < content.len() {
            self.note("a piece of the text".into());
        }
        true
    }

    /// The note stands outside the fence, so of the upstream's keys it keeps only plain characters.
    fn note(&mut self, what: String) {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-[]".contains(*c);
        let path: String =
            self.path.join(".").chars().filter(is_plain).take(MAX_PATH_BYTES).collect();
        self.notes.push(if path.is_empty() { what } else { format!("{what} in `{path}`") });
    }
}
