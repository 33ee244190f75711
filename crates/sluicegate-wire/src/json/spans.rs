//! Finds where each token of a tape stands in its text, which the parser does not record.

use std::ops::Range;

/// The bytes of every value and member name in `json`, in the order that they begin.
///
/// `json` must be valid, and shorter than 4 GiB. The parser has checked both.
pub(super) fn find(json: &[u8], tokens: usize) -> Vec<Range<u32>> {
    let mut spans: Vec<Range<u32>> = Vec::with_capacity(tokens);
    let mut open_containers = Vec::with_capacity(8);
    let mut start = 0;
    while let Some(&byte) = json.get(start) {
        let mut end = start + 1;
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => {}
            b'{' | b'[' => {
                open_containers.push(spans.len());
                spans.push(start as u32..end as u32);
            }
            b'}' | b']' => {
                if let Some(container) = open_containers.pop() {
                    spans[container].end = end as u32;
                }
            }
            _ => {
                end = if byte == b'"' { string_end(json, end) } else { scalar_end(json, end) };
                spans.push(start as u32..end as u32);
            }
        }
        start = end;
    }
    spans
}

/// Whether `json` has more than `limit` values and names, without the memory that parsing takes.
pub fn has_more_values_than(json: &[u8], limit: usize) -> bool {
    // Each takes at least two bytes, with its separator.
    if json.len() / 2 < limit {
        return false;
    }
    let (mut count, mut at) = (0, 0);
    while let Some(&byte) = json.get(at) {
        at = if byte == b'"' { string_end(json, at + 1) } else { at + 1 };
        count += usize::from(matches!(byte, b',' | b':' | b'[' | b'{'));
    }
    count > limit
}

/// The bytes of what stands directly inside an array or object, where names and values take turns.
///
/// `json` must be valid, with no space around it.
pub(crate) fn children(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 1;
    std::iter::from_fn(move || {
        let start = end + json[end..].iter().position(|byte| !b" \t\r\n,:".contains(byte))?;
        end = match json[start] {
            b'}' | b']' => return None,
            b'{' | b'[' => container_end(json, start + 1),
            b'"' => string_end(json, start + 1),
            _ => scalar_end(json, start + 1),
        };
        Some(start..end)
    })
}

fn container_end(json: &[u8], mut at: usize) -> usize {
    let mut depth = 1_usize;
    while depth > 0 {
        at += 1;
        match json[at - 1] {
            b'"' => at = string_end(json, at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    at
}

/// The position after the first quote that is not escaped. `from` is just after the opening quote.
fn string_end(json: &[u8], from: usize) -> usize {
    let mut at = from;
    while let Some(distance) = memchr::memchr(b'"', &json[at..]) {
        let quote = at + distance;
        let backslashes = json[from..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
        if backslashes.is_multiple_of(2) {
            return quote + 1;
        }
        at = after_escaped_quotes(json, quote + 1);
    }
    json.len()
}

/// Passes over whole blocks in which every quote follows exactly one backslash. Code and JSON inside
/// a string have thousands of those, and the compiler turns this loop into vector instructions.
fn after_escaped_quotes(json: &[u8], mut at: usize) -> usize {
    const BLOCK: usize = 64;
    while let Some(window) = json[at - 2..].first_chunk::<{ BLOCK + 2 }>() {
        let mut may_end = false;
        for index in 0..BLOCK {
            let is_escaped = (window[index + 1] == b'\\') & (window[index] != b'\\');
            may_end |= (window[index + 2] == b'"') & !is_escaped;
        }
        if may_end {
            break;
        }
        at += BLOCK;
    }
    at
}

fn scalar_end(json: &[u8], from: usize) -> usize {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    from + json[from..].iter().take_while(is_part).count()
}
