//! Rewrites the control words of an RTF file that say how text is shown, and spells out its symbols.

use super::super::font::script_of_rise;
use crate::normalize::{SUBSCRIPT, SUPERSCRIPT};
use crate::worker::page::Gap;
use crate::worker::symbols::SymbolFont;
use std::collections::HashMap;

/// In half-points, for `\up` and `\dn` with no number.
const DEFAULT_RISE: i32 = 6;

/// What a group holds.
#[derive(Clone, Copy, Default, PartialEq)]
enum Content {
    #[default]
    Text,
    Fonts,
    FieldInstruction,
    /// Styles, pictures, list markers and whatever else is not the document's text.
    Other,
}

/// What holds until the end of a group.
#[derive(Clone, Copy, Default)]
struct State {
    script: Option<char>,
    rise: i32,
    is_hidden: bool,
    is_deleted: bool,
    font: Option<i32>,
    /// How many characters follow a `\u` for older readers, if not one.
    fallback_length: Option<i32>,
    content: Content,
}

impl State {
    /// Returns whether the word is one to replace.
    fn apply(&mut self, word: &[u8], number: Option<i32>) -> bool {
        let is_on = number != Some(0);
        match word {
            b"b" | b"i" => {}
            b"super" => self.script = is_on.then_some(SUPERSCRIPT),
            b"sub" => self.script = is_on.then_some(SUBSCRIPT),
            b"nosupersub" => self.script = None,
            b"up" => self.rise = number.unwrap_or(DEFAULT_RISE),
            b"dn" => self.rise = number.unwrap_or(DEFAULT_RISE).saturating_neg(),
            b"v" => self.is_hidden = is_on,
            b"deleted" => self.is_deleted = is_on,
            _ => {
                self.note(word, number);
                return false;
            }
        }
        true
    }

    fn note(&mut self, word: &[u8], number: Option<i32>) {
        match word {
            b"plain" => {
                let Self { fallback_length, content, .. } = *self;
                *self = Self { fallback_length, content, ..Self::default() };
            }
            b"f" => self.font = number,
            b"uc" => self.fallback_length = number,
            b"fonttbl" => self.content = Content::Fonts,
            b"fldinst" => self.content = Content::FieldInstruction,
            b"footnote" | b"shptxt" => self.content = Content::Text,
            b"*" | b"stylesheet" | b"pict" | b"listtext" | b"pntext" => {
                self.content = Content::Other
            }
            _ => {}
        }
    }

    fn gap(self) -> Option<Gap> {
        let hidden = self.is_hidden.then_some(Gap::HiddenText);
        self.is_deleted
            .then_some(Gap::Deletions)
            .or(hidden)
            .filter(|_| self.content == Content::Text)
    }

    fn control_words(self) -> &'static [u8] {
        match self.script.or(script_of_rise(self.rise)) {
            _ if self.gap().is_some() => br"\b\i ",
            Some(SUPERSCRIPT) => br"\b\i0 ",
            Some(_) => br"\b0\i ",
            None => br"\b0\i0 ",
        }
    }
}

#[derive(Default)]
struct Patcher {
    out: Vec<u8>,
    state: State,
    outer_states: Vec<State>,
    fonts: HashMap<Option<i32>, SymbolFont>,
    /// How many of the next characters only stand in for a `\u`.
    fallback_left: i32,
    /// The font's name or the field's instruction that is being read.
    pending: Vec<u8>,
}

pub(super) fn patch(mut rest: &[u8], gaps: &mut Vec<Gap>) -> Vec<u8> {
    let mut patcher = Patcher::default();
    while !rest.is_empty() {
        rest = &rest[patcher.read(rest)..];
        gaps.extend(patcher.state.gap().filter(|gap| !gaps.contains(gap)));
    }
    patcher.out
}

impl Patcher {
    /// Reads the brace, control or text that `rest` begins with, and returns its length.
    fn read(&mut self, rest: &[u8]) -> usize {
        match *rest {
            [b'{', ..] => self.outer_states.push(self.state),
            [b'}', ..] => self.state = self.outer_states.pop().unwrap_or_default(),
            [b'\\', b'\'', high, low, ..] if let Some(code) = hex(high, low) => {
                self.character(code, &rest[..4]);
                return 4;
            }
            [b'\\', ..] => return self.control(rest),
            _ => {
                let text = &rest[..memchr::memchr3(b'\\', b'{', b'}', rest).unwrap_or(rest.len())];
                self.text(text);
                return text.len();
            }
        }
        self.fallback_left = 0;
        self.out.push(rest[0]);
        1
    }

    fn symbol_font(&self) -> Option<SymbolFont> {
        self.fonts.get(&self.state.font).copied().filter(|_| self.state.content == Content::Text)
    }

    fn text(&mut self, text: &[u8]) {
        if self.symbol_font().is_some() {
            for &byte in text {
                match byte {
                    b'\r' | b'\n' => self.out.push(byte),
                    _ => self.character(byte, &[byte]),
                }
            }
            return;
        }
        self.fallback_left = 0;
        self.out.extend(text);
        if matches!(self.state.content, Content::Fonts | Content::FieldInstruction) {
            self.pending.extend(text);
        }
        if self.state.content == Content::Fonts && text.contains(&b';') {
            let name = String::from_utf8_lossy(&std::mem::take(&mut self.pending)).into_owned();
            let font = SymbolFont::named(name.trim().trim_end_matches(';'));
            self.fonts.extend(font.map(|font| (self.state.font, font)));
        }
    }

    fn character(&mut self, code: u8, source: &[u8]) {
        let font = self.symbol_font().filter(|_| self.fallback_left <= 0);
        self.fallback_left = self.fallback_left.saturating_sub(1);
        match font.and_then(|font| font.character(code.into())) {
            Some(shown) => self.write_character(shown),
            None => self.out.extend(source),
        }
    }

    fn write_character(&mut self, c: char) {
        self.out.extend(format!(r"{{\uc0\u{} }}", u32::from(c)).bytes());
    }

    fn control(&mut self, rest: &[u8]) -> usize {
        let (word, number, length) = control(rest);
        if self.state.apply(word, number) {
            self.out.extend(self.state.control_words());
            return length;
        }
        if let (b"u", Some(code), Some(font)) = (word, number, self.symbol_font()) {
            let code = u32::from(code as u16);
            let shown = char::from_u32(code).map_or(code, |c| font.shown(c).into());
            self.out.extend(format!(r"\u{shown} ").bytes());
            self.fallback_left = self.state.fallback_length.unwrap_or(1);
            return length;
        }
        self.out.extend(&rest[..length]);
        // Word saves an inserted symbol as a field whose result is empty.
        if word == b"fldrslt" {
            let instruction = std::mem::take(&mut self.pending);
            if let Some(symbol) = field_symbol(&instruction).filter(|_| is_empty(&rest[length..])) {
                self.write_character(symbol);
            }
        } else if word == b"field" {
            self.pending.clear();
        }
        length
    }
}

fn hex(high: u8, low: u8) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(&[high, low]).ok()?, 16).ok()
}

/// The character of an instruction such as `SYMBOL 109 \f "Symbol"`.
fn field_symbol(instruction: &[u8]) -> Option<char> {
    let arguments = str::from_utf8(instruction).ok()?.trim_start().strip_prefix("SYMBOL")?;
    let code = arguments.split_whitespace().next()?.parse().ok()?;
    let font = arguments.split('"').nth(1).and_then(SymbolFont::named);
    Some(font.and_then(|font| font.character(code)).unwrap_or('\u{fffd}'))
}

/// Whether nothing but control words comes before the end of the group.
fn is_empty(mut group: &[u8]) -> bool {
    loop {
        match group {
            [b'\r' | b'\n' | b'{', rest @ ..] => group = rest,
            [b'\\', b'a'..=b'z', ..] if control(group).0 != b"u" => {
                group = &group[control(group).2..]
            }
            _ => return group.starts_with(b"}"),
        }
    }
}

/// The word and the number after the backslash that `text` begins with, and the length of it all.
fn control(text: &[u8]) -> (&[u8], Option<i32>, usize) {
    let end_of = |start: usize, belongs: fn(&u8) -> bool| {
        start + text[start..].iter().take_while(|byte| belongs(byte)).count()
    };
    let word_end = end_of(1, u8::is_ascii_alphabetic);
    if word_end == 1 {
        // An escaped character, such as a brace.
        let length = text.len().min(2);
        return (&text[1..length], None, length);
    }
    let has_sign = matches!(text[word_end..], [b'-', b'0'..=b'9', ..]);
    let number_end = end_of(word_end + usize::from(has_sign), u8::is_ascii_digit);
    let number = str::from_utf8(&text[word_end..number_end]).ok().and_then(|it| it.parse().ok());
    let word = &text[1..word_end];
    let mut length = number_end + usize::from(text.get(number_end) == Some(&b' '));
    if let (b"bin", Some(raw_bytes @ 1_i32..)) = (word, number) {
        length = text.len().min(length + raw_bytes as usize);
    }
    (word, number, length)
}
