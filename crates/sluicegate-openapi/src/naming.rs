//! Names that every client accepts, and that stay the same when other operations change.

use sha2::{Digest, Sha256};

/// Clients add a prefix of their own, and the whole may have 64 characters.
const MAX_LENGTH: usize = 48;
/// Signs at the end of a name that make it a comparison, such as Twilio's `StartTime<`.
const COMPARISONS: [(&str, &str); 6] =
    [("<=", "_lte"), (">=", "_gte"), ("!=", "_ne"), ("<", "_lt"), (">", "_gt"), ("!", "_ne")];

/// Whether a name made from it would still say something.
pub(crate) fn is_legible(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_alphabetic())
}

/// Letters, digits, `_` and `-`, with one `_` for each run of anything else.
pub(crate) fn portable(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
        .filter(|word| !word.is_empty())
        .collect();
    let mut name = words.join("_");
    if let Some((_, word)) = COMPARISONS.iter().find(|(sign, _)| text.ends_with(sign)) {
        name += word;
    }
    if name.is_empty() || name.len() > MAX_LENGTH { with_digest(&name, text) } else { name }
}

/// The name, cut if need be, with a suffix that depends on `identity` alone.
pub(crate) fn with_digest(name: &str, identity: &str) -> String {
    let suffix = hex(&Sha256::digest(identity)[..3]);
    format!("{}_{suffix}", &name[..name.len().min(MAX_LENGTH - suffix.len() - 1)])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The text on one line, cut at the end of a sentence or a word.
pub(crate) fn brief(text: &str, limit: usize) -> String {
    // However long the text is, only its start is looked at.
    let text = &text[..text.floor_char_boundary(4 * limit)];
    let text = text.replace("<p>", "").replace("</p>", " ");
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= limit {
        return line;
    }
    let start = &line[..line.floor_char_boundary(limit)];
    match start.rfind(". ").filter(|&end| end > limit / 3) {
        Some(end) => start[..=end].to_owned(),
        None => format!("{}...", start.rsplit_once(' ').map_or(start, |(words, _)| words)),
    }
}
