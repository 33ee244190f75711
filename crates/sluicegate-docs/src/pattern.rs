//! Turns what a model searches for into regular expressions.

use crate::normalize::normalize;
use regex::{Regex, RegexBuilder};
use sluicegate::{Error, Result};

/// One way to read a pattern.
pub(crate) struct Interpretation {
    pub(crate) name: &'static str,
    pub(crate) regex: String,
}

/// Matching takes linear time, whatever the pattern.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build();
    built.map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default();
        format!("`pattern` is not a valid regular expression: {cause}")
    })
}

/// The ways to read a pattern, in order of preference.
pub(crate) fn interpret(pattern: &str, is_regex: Option<bool>) -> Result<Vec<Interpretation>> {
    let words: Vec<_> = normalize(pattern).split_whitespace().map(literal_word).collect();
    if words.is_empty() {
        return Err(Error::new("`pattern` holds nothing to look for."));
    }
    let literal = Interpretation { name: "literal text", regex: words.join(r"\s+") };
    let regex = Interpretation { name: "a regular expression", regex: pattern.to_owned() };
    let has_syntax = pattern.contains(['\\', '|', '[', '*', '+', '?', '^', '$', '(', '{', '.']);
    Ok(match is_regex {
        Some(true) => compile(pattern).map(|_| vec![regex]).map_err(Error::new)?,
        None if has_syntax && compile(pattern).is_ok() => vec![literal, regex],
        _ => vec![literal],
    })
}

/// Also matches `H_{2}O` for `H2O`, and a word whose hyphen was at the end of a line.
fn literal_word(word: &str) -> String {
    let mut regex = String::new();
    let mut previous = ' ';
    let mut characters = word.chars().peekable();
    while let Some(c) = characters.next() {
        if previous.is_alphanumeric()
            && c.is_alphanumeric()
            && previous.is_numeric() != c.is_numeric()
        {
            regex += r"[_^{}]{0,2}";
        }
        regex += &regex::escape(c.encode_utf8(&mut [0; 4]));
        if c == '-' && previous != ' ' {
            let joins_letters =
                previous.is_alphabetic() && characters.peek().is_some_and(|c| c.is_alphabetic());
            regex += if joins_letters { r"?\s*" } else { r"\s*" };
        }
        previous = c;
    }
    regex
}
