//! Finds where each token of a tape stands in its text, which the parser does not record.

use std::ops::Range;

/// The bytes of every value and member name in `json`, in the order that they begin.
///
/// `json` must be valid, and shorter than 4 GiB. The parser has checked both.
pub(super) fn find(json: &[u8]) -> Vec<Range<u32>> {
    let mut spans: Vec<Range<u32>> = Vec::new();
    let mut open_containers = Vec::new();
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

/// The position after the first quote that is not escaped.
fn string_end(json: &[u8], from: usize) -> usize {
    for quote in memchr::memchr_iter(b'"', &json[from..]) {
        let before = &json[from..from + quote];
        let backslashes = before.iter().rev().take_while(|&&byte| byte == b'\\').count();
        if backslashes.is_multiple_of(2) {
            return from + quote + 1;
        }
    }
    json.len()
}

fn scalar_end(json: &[u8], from: usize) -> usize {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    from + json[from..].iter().take_while(is_part).count()
}
