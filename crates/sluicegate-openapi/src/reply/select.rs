//! Rewrites valid JSON: without spaces, with only some fields, or with its paging members last.

use crate::raw::{Child, brackets, children};

/// Deeper values are copied whole.
const MAX_DEPTH: usize = 32;
/// How many objects may wrap a reply's main list.
const MAX_ENVELOPES: usize = 4;
const PAGING_WORDS: &[&str] = &[
    "next",
    "cursor",
    "page",
    "paging",
    "pagination",
    "link",
    "continu",
    "after",
    "marker",
    "meta",
    "offset",
];

pub(super) fn compact(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    write_compact(json, &mut out);
    out
}

fn write_compact(json: &str, out: &mut String) {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut copied = 0;
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b' ' | b'\t' | b'\n' | b'\r' if !in_string => {
                *out += &json[copied..at];
                copied = at + 1;
            }
            _ => {}
        }
    }
    *out += &json[copied..];
}

pub(super) struct Selection {
    pub(super) json: String,
    /// For each path, whether the reply has it, or could have had it in a list that is empty.
    pub(super) found: Vec<bool>,
}

/// Keeps the fields at these dotted paths, which pass through lists.
pub(super) fn select(json: &str, paths: &[String]) -> Selection {
    let mut selection = Selection { json: String::new(), found: vec![false; paths.len()] };
    let wanted: Vec<_> = paths.iter().map(String::as_str).enumerate().collect();
    selection.copy(json.trim(), &wanted, 0);
    selection
}

impl Selection {
    /// `wanted` holds each path's index, and what is left of it.
    fn copy(&mut self, json: &str, wanted: &[(usize, &str)], depth: usize) {
        let is_blank = json == "null" || (json.starts_with('[') && json[1..].trim_start() == "]");
        for &(index, rest) in wanted {
            self.found[index] |= rest.is_empty() || is_blank;
        }
        let is_wanted_whole = wanted.iter().any(|(_, rest)| rest.is_empty());
        let Some((open, close)) = brackets(json).filter(|_| !is_wanted_whole && depth < MAX_DEPTH)
        else {
            for &(index, _) in wanted.iter().filter(|_| is_wanted_whole) {
                self.found[index] = true;
            }
            return write_compact(json, &mut self.json);
        };
        self.json.push(open);
        let start = self.json.len();
        for child in children(json) {
            let below: Vec<_> = match open {
                '[' => wanted.to_vec(),
                _ => wanted
                    .iter()
                    .filter_map(|&(index, path)| Some((index, after(path, child.name())?)))
                    .collect(),
            };
            if !below.is_empty() {
                if self.json.len() > start {
                    self.json.push(',');
                }
                write_compact(child.label, &mut self.json);
                self.copy(child.value, &below, depth + 1);
            }
        }
        self.json.push(close);
    }
}

/// The rest of a path that starts with this name, which may hold dots itself.
fn after<'p>(path: &'p str, name: &str) -> Option<&'p str> {
    let rest = path.strip_prefix(name)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// The member that makes up most of an object.
fn main_member(json: &str) -> Option<Child<'_>> {
    children(json).find(|child| json.starts_with('{') && child.value.len() > json.len() / 2)
}

pub(super) struct MainList<'a> {
    /// Its path, with a dot after it unless it is empty.
    pub(super) prefix: String,
    pub(super) json: &'a str,
}

/// The list that makes up most of a reply.
pub(super) fn main_list(mut json: &str) -> Option<MainList<'_>> {
    let mut prefix = String::new();
    for _ in 0..=MAX_ENVELOPES {
        if json.starts_with('[') {
            return Some(MainList { prefix, json });
        }
        let member = main_member(json)?;
        prefix += &format!("{}.", member.name());
        json = member.value;
    }
    None
}

/// Moves members such as `next` behind the others, so that they come in a reply's last part.
pub(super) fn with_paging_last(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    write_paging_last(json, 0, &mut out);
    out
}

fn write_paging_last(json: &str, depth: usize, out: &mut String) {
    let Some(main) = main_member(json).filter(|_| depth < MAX_ENVELOPES) else {
        return *out += json;
    };
    let is_main = |child: &Child<'_>| std::ptr::eq(child.value, main.value);
    let is_paging = |child: &Child<'_>| {
        let name = child.name().to_ascii_lowercase();
        !is_main(child) && PAGING_WORDS.iter().any(|word| name.contains(word))
    };
    let (paging, others): (Vec<_>, Vec<_>) = children(json).partition(is_paging);
    for (index, child) in others.iter().chain(&paging).enumerate() {
        out.push(if index == 0 { '{' } else { ',' });
        *out += child.label;
        if is_main(child) {
            write_paging_last(child.value, depth + 1, out);
        } else {
            *out += child.value;
        }
    }
    out.push('}');
}
