//! Works around pdfrum 0.5, which gives a compressed inline image all the rest of its stream.
//!
//! It does find the end of hexadecimal data, so each such image is wrapped in that encoding.

use memchr::memmem;
use regex::bytes::{Captures, Regex};
use std::borrow::Cow;
use std::sync::LazyLock;

const MAX_HEADER_BYTES: usize = 8 << 10;

static FILTER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"/F(?:ilter)?\s*(?:(/(?:Fl|LZW|CC|DCT)\w*)|\[\s*(/(?:Fl|LZW|CC|DCT)[^\]]*)\])")
});
static PARAMETERS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"/D(?:P|ecodeParms)\s*(?:(<<[^>]*>>)|\[([^\]]*)\])"));

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

pub(super) fn repair(content: &[u8]) -> Cow<'_, [u8]> {
    let mut repaired = Vec::new();
    let mut copied = 0;
    for start in memmem::find_iter(content, b"BI") {
        if start < copied {
            continue;
        }
        let Some((header, data)) = split_header(&content[start..]) else { continue };
        if !FILTER.is_match(header) {
            continue;
        }
        // With no end in sight, pdfrum reports the loss.
        let Some(length) = data_length(data) else { break };
        let header = FILTER.replace(header, |found: &Captures<'_>| prepend("/F[/AHx", found));
        let header =
            PARAMETERS.replace(&header, |found: &Captures<'_>| prepend("/DP[null ", found));
        repaired.extend_from_slice(&content[copied..start]);
        repaired.extend_from_slice(&header);
        let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
        repaired
            .extend(data[..length].iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        repaired.extend_from_slice(b"> ");
        copied = content.len() - data.len() + length;
    }
    if copied == 0 {
        return Cow::Borrowed(content);
    }
    repaired.extend_from_slice(&content[copied..]);
    Cow::Owned(repaired)
}

/// Makes an array of `opening` and the value, or the array's items, that were found.
fn prepend(opening: &str, found: &Captures<'_>) -> Vec<u8> {
    let items = found.get(1).or(found.get(2)).map_or(&[][..], |items| items.as_bytes());
    [opening.as_bytes(), items, b"]"].concat()
}

/// Splits `BI /Key value … ID ` from what follows it.
fn split_header(image: &[u8]) -> Option<(&[u8], &[u8])> {
    let start = &image[..image.len().min(MAX_HEADER_BYTES)];
    if !start[2..].trim_ascii_start().starts_with(b"/") {
        return None;
    }
    let is_keyword = |&at: &usize| {
        start.get(at + 2).is_some_and(u8::is_ascii_whitespace)
            && !start[at - 1].is_ascii_uppercase()
    };
    let end = memmem::find_iter(start, b"ID").find(is_keyword)?;
    Some(image.split_at(end + if image[end + 2..].starts_with(b"\r\n") { 4 } else { 3 }))
}

/// The data may hold `EI` by chance, but then what follows is not more operators.
fn data_length(data: &[u8]) -> Option<usize> {
    memmem::find_iter(data, b"EI").find(|&at| {
        let after = &data[at + 2..data.len().min(at + 14)];
        let mut operators = after.iter().take_while(|&&byte| byte != b'(');
        after.first().is_none_or(u8::is_ascii_whitespace)
            && !after.trim_ascii_start().starts_with(b"(")
            && operators.all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_compressed_images_are_rewritten() {
        let image = b"q BI /W 1 /F /CCF /DP <</K -1>> ID \x01EI \xff\nEI Q (BI /F /Fl) Tj";
        let expected =
            "q BI /W 1 /F[/AHx/CCF] /DP[null <</K -1>>] ID 01454920ff0a> EI Q (BI /F /Fl) Tj";
        assert_eq!(String::from_utf8_lossy(&repair(image)), expected);
        assert!(matches!(repair(b"BI /W 1 /F /A85 ID z~> EI"), Cow::Borrowed(_)));
    }
}
