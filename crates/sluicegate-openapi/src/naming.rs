//! Names that every client accepts, and that stay the same when other operations change.

use sha2::{Digest, Sha256};

/// Clients add a prefix of their own, and the whole may have 64 characters.
const MAX_LENGTH: usize = 48;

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
    let name = words.join("_");
    if name.is_empty() || name.len() > MAX_LENGTH { distinguished(&name, text) } else { name }
}

/// The name, cut if need be, with a suffix that depends on `identity` alone.
pub(crate) fn distinguished(name: &str, identity: &str) -> String {
    let suffix: String =
        Sha256::digest(identity)[..3].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}_{suffix}", &name[..name.len().min(MAX_LENGTH - suffix.len() - 1)])
}

/// The first paragraph on one line, cut at the end of a sentence or a word.
pub(crate) fn brief(text: &str, limit: usize) -> String {
    // However long the text is, only its start is looked at.
    let text = &text[..text.floor_char_boundary(8 * limit)];
    let paragraph = text.trim_start().split("\n\n").next().unwrap_or_default();
    let paragraph = paragraph.replace("<p>", "").replace("</p>", " ");
    let line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= limit {
        return line;
    }
    let start = &line[..line.floor_char_boundary(limit)];
    match start.rfind(". ").filter(|&end| end > limit / 3) {
        Some(end) => start[..=end].to_owned(),
        None => format!("{}...", start.rsplit_once(' ').map_or(start, |(words, _)| words)),
    }
}
