//! The last step for text of every format, and for the patterns that are searched for in it.

use unicode_normalization::{UnicodeNormalization, is_nfc};

// Parsers put these noncharacters around raised and lowered text, and `normalize` spells them out.
pub(crate) const SUPERSCRIPT: char = '\u{fdd0}';
pub(crate) const SUBSCRIPT: char = '\u{fdd1}';
pub(crate) const END_SCRIPT: char = '\u{fdd2}';

/// Removes what would spoil a search or a terminal, spells out ligatures and scripts, and joins
/// accents to their letters.
pub(crate) fn normalize(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    loop {
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
        let (plain, special) = rest.split_at(rest.bytes().take_while(is_plain).count());
        out += plain;
        let Some(c) = special.chars().next() else { break };
        rest = &special[c.len_utf8()..];
        match c {
            '\r' if rest.starts_with('\n') => {}
            '\r' | '\u{b}' | '\u{c}' | '\u{85}' => out.push('\n'),
            'ﬀ'..='ﬆ' => out.extend(c.nfkc()),
            SUPERSCRIPT | SUBSCRIPT => rest = write_script(c, rest, &mut out),
            // Between digits, a soft hyphen was meant to be seen.
            '\u{ad}' if out.ends_with(char::is_numeric) && rest.starts_with(char::is_numeric) => {
                out.push('-');
            }
            '\u{ad}' | '\u{200b}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' | END_SCRIPT => {}
            _ if c.is_control() => {}
            _ => out.push(c),
        }
    }
    if out.is_ascii() || is_nfc(&out) { out } else { out.nfc().collect() }
}

/// Writes the script at the start of `text` as TeX does, and returns what follows it.
fn write_script<'a>(kind: char, mut text: &'a str, out: &mut String) -> &'a str {
    let mut script = String::new();
    // A word processor may split one script into several runs.
    loop {
        let end = text.find([SUPERSCRIPT, SUBSCRIPT, END_SCRIPT, '\n']).unwrap_or(text.len());
        script += &text[..end];
        text = text[end..].strip_prefix(END_SCRIPT).unwrap_or(&text[end..]);
        let Some(next) = text.strip_prefix(kind) else { break };
        text = next;
    }
    let script = normalize(&script);
    let (inner, sign) = (script.trim(), if kind == SUPERSCRIPT { '^' } else { '_' });
    let is_ordinal = matches!(inner, "st" | "nd" | "rd" | "th") && out.ends_with(char::is_numeric);
    let is_distinct = inner.starts_with('[') || !inner.contains(char::is_alphanumeric);
    let runs_on = text.trim_start_matches(['.', ',']).starts_with(char::is_alphanumeric);
    if is_ordinal || is_distinct {
        *out += &script;
        return text;
    }
    *out += &script[..script.len() - script.trim_start().len()];
    if inner.chars().all(char::is_alphanumeric) && !runs_on {
        *out += &format!("{sign}{inner}");
    } else {
        *out += &format!("{sign}{{{inner}}}");
    }
    *out += &script[script.trim_end().len()..];
    text
}

/// One short line, for a title or another piece of metadata.
pub(crate) fn one_line(text: &str) -> String {
    let line = normalize(text).split_whitespace().collect::<Vec<_>>().join(" ");
    sluicegate::truncate(&line, 1_000).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_never_run_into_their_neighbours() {
        for (marked, expected) in [
            ("10<6> l", "10^6 l"),
            ("H{2>O", "H_{2}O"),
            ("10<-><6>.", "10^{-6}."),
            ("x<2>.5", "x^{2}.5"),
            ("x{i><2>", "x_i^2"),
            ("1<st> Acme<®><[3]>", "1st Acme^{®[3]}"),
            ("a< 2 >b", "a ^{2} b"),
        ] {
            let mark = |c| match c {
                '<' => SUPERSCRIPT,
                '{' => SUBSCRIPT,
                '>' => END_SCRIPT,
                _ => c,
            };
            assert_eq!(normalize(&marked.chars().map(mark).collect::<String>()), expected);
        }
    }
}
