//! A document's fonts, each loaded once, and the characters that their codes stand for.
//!
//! Reading a font's outlines takes longer than all the rest of a typical page. A simple font's
//! dictionary nearly always gives the widths and characters, so its outlines wait until it does not.

use crate::worker::symbols::{SymbolFont, is_private_use};
use encoding_rs::{Encoding, MACINTOSH, WINDOWS_1252};
use pdfrum::{Array, Diagnostics, Dict, Name, ObjRef, Object};
use pdfrum_font::{CharCode, FontCache};
use pdfrum_parser::Document as File;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;

/// Some programs embed a new font for each page.
const MAX_CACHED: usize = 512;

#[derive(Default)]
pub(super) struct Fonts(HashMap<ObjRef, Option<Rc<Font>>>);

impl Fonts {
    /// `None` if the font is too damaged to use. A missing one is Helvetica, as in viewers.
    pub(super) fn load(&mut self, entry: Option<&Object>, file: &File) -> Option<Rc<Font>> {
        let load = || {
            let dict = entry.and_then(|entry| entry.resolve(file).ok()?.as_dict().cloned());
            let helvetica = || Dict::from_pairs([("BaseFont", Name::from("Helvetica"))]);
            Font::new(dict.unwrap_or_else(helvetica), file).map(Rc::new)
        };
        let Some(Object::Ref(reference)) = entry else { return load() };
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        self.0.entry(*reference).or_insert_with(load).clone()
    }
}

/// What one code of a font draws.
pub(super) struct Character {
    pub(super) text: String,
    /// In thousandths of the font size.
    pub(super) advance: f32,
    /// Whether nothing says what it is, so that `text` is only the likeliest character.
    pub(super) is_unmapped: bool,
    /// Whether the file calls it a space although it has an outline.
    is_false_space: bool,
}

pub(super) struct Font {
    dict: Dict,
    /// What can be had without the outlines: the widths, and the map to Unicode.
    light: pdfrum_font::Font,
    full: OnceCell<Option<pdfrum_font::Font>>,
    is_composite: bool,
    pub(super) is_type3: bool,
    /// How tall its letters are, as a multiple of the size that it is set in.
    pub(super) scale: f64,
    symbols: Option<SymbolFont>,
    base_encoding: Option<&'static Encoding>,
    glyph_names: HashMap<u32, Name>,
    /// The first 256 codes, once they have been used.
    known: Vec<OnceCell<Character>>,
    /// The code that was drawn last, if it stands for a mathematical letter, and that letter.
    last_math: Cell<Option<(u32, char)>>,
}

fn load_with_pdfrum(dict: &Dict, file: &File) -> Option<pdfrum_font::Font> {
    let limits = super::limits();
    pdfrum_font::load(dict, file, &FontCache::new(), &limits, &mut Diagnostics::with_limit(0))
}

impl Font {
    fn new(dict: Dict, file: &File) -> Option<Self> {
        let name_of =
            |dict: &Dict, key: &str| dict.byte_string(&key.into(), file).unwrap_or_default();
        let (subtype, name) = (name_of(&dict, "Subtype"), name_of(&dict, "BaseFont"));
        let is_type3 = subtype == b"Type3";
        // Some Chinese fonts claim to be simple, and are known only by their names.
        let light = if subtype == b"Type0" || is_type3 || !name.is_ascii() {
            load_with_pdfrum(&dict, file)?
        } else {
            // A Type 3 font has the same widths and map, and no outlines to read.
            let mut light = dict.clone();
            light.insert("Subtype", Name::from("Type3"));
            light.insert("FontMatrix", Array::of([0.001_f32, 0.0, 0.0, 0.001, 0.0, 0.0]));
            load_with_pdfrum(&light, file)?
        };
        let encoding = dict.dict(&"Encoding".into(), file);
        let base = encoding
            .as_ref()
            .map_or_else(|| name_of(&dict, "Encoding"), |it| name_of(it, "BaseEncoding"));
        let differences = encoding.and_then(|it| it.array(&"Differences".into(), file));
        Some(Self {
            is_composite: matches!(light, pdfrum_font::Font::Type0(_)),
            is_type3,
            scale: if is_type3 { type3_scale(&light) } else { 1.0 },
            symbols: SymbolFont::named(&String::from_utf8_lossy(&name)),
            base_encoding: match &base[..] {
                b"WinAnsiEncoding" => Some(WINDOWS_1252),
                b"MacRomanEncoding" => Some(MACINTOSH),
                _ => None,
            },
            glyph_names: glyph_names(&differences.unwrap_or_default()),
            known: std::iter::repeat_with(OnceCell::new).take(256).collect(),
            full: OnceCell::new(),
            last_math: Cell::new(None),
            light,
            dict,
        })
    }

    pub(super) fn is_vertical(&self) -> bool {
        self.light.is_vertical()
    }

    /// Calls `draw` for each character, saying also whether word spacing applies to it.
    /// The fonts of invisible text have outlines that mean nothing.
    pub(super) fn decode(
        &self,
        codes: &[u8],
        file: &File,
        is_invisible: bool,
        mut draw: impl FnMut(&Character, bool),
    ) {
        let mut each = |code: u32, is_word_space| {
            let uncached = OnceCell::new();
            let slot = self.known.get(code as usize).unwrap_or(&uncached);
            let character = slot.get_or_init(|| self.character(code, file));
            if (self.is_composite && self.repeats_math_letter(code, &character.text))
                || (character.is_false_space && !is_invisible)
            {
                let unknown =
                    Character { text: "\u{fffd}".into(), is_unmapped: true, ..*character };
                return draw(&unknown, is_word_space);
            }
            draw(character, is_word_space);
        };
        if self.is_composite {
            for item in self.light.decode(codes) {
                each(item.code.0, item.code.0 == 0x20 && codes.len() % 2 == 1);
            }
        } else {
            for &code in codes {
                each(code.into(), code == b' ');
            }
        }
    }

    /// Word maps every letter of a word in a formula to the first, so that `Main` would read `MMMM`.
    fn repeats_math_letter(&self, code: u32, text: &str) -> bool {
        let letter = text.chars().next().filter(|&c| is_math_letter(c));
        match (self.last_math.replace(letter.map(|letter| (code, letter))), letter) {
            (Some((last_code, last)), Some(letter)) => last == letter && last_code != code,
            _ => false,
        }
    }

    /// Word maps the ligatures that it cannot name, such as `ti`, to a space.
    fn is_false_space(&self, code: u32, text: &str) -> bool {
        text == " "
            && self.is_composite
            && self.light.is_embedded()
            && self.light.cid_from_charcode(CharCode(code)).is_some_and(|cid| cid.0 != 0)
            && self.light.char_bbox(CharCode(code)).area().abs() > 0.0
    }

    fn full(&self, file: &File) -> Option<&pdfrum_font::Font> {
        if self.is_composite || self.is_type3 {
            return None;
        }
        self.full.get_or_init(|| load_with_pdfrum(&self.dict, file)).as_ref()
    }

    fn character(&self, code: u32, file: &File) -> Character {
        let vertical = self.light.vert_width(CharCode(code)).filter(|_| self.is_vertical());
        let mut advance = vertical.unwrap_or_else(|| self.light.char_width(CharCode(code)));
        if advance == 0.0
            && let Some(full) = self.full(file)
        {
            advance = full.char_width(CharCode(code));
        }
        let given = self.given_text(code, file);
        let first = given.as_ref().and_then(|text| text.chars().next());
        let symbol = self.symbols.and_then(|symbols| match first {
            Some(c) if is_private_use(c) => symbols.character(c.into()),
            Some(c) if c <= 'ÿ' && symbols.has_no_letters() => symbols.character(c.into()),
            None if !self.is_composite => symbols.character(code),
            _ => None,
        });
        let is_unmapped =
            symbol.is_none() && given.is_none() && (code != 0x20 || self.is_composite);
        let text = match (symbol, given, char::from_u32(code)) {
            (Some(symbol), ..) => symbol.into(),
            // It is drawn, so it is not soft.
            (_, Some(text), _) if text == "\u{ad}" && advance != 0.0 => "-".into(),
            (_, Some(text), _) => without_doubling(text),
            (.., Some(c @ ' '..='~')) if !self.is_composite => c.into(),
            _ => "\u{fffd}".into(),
        };
        let is_false_space = self.is_false_space(code, &text);
        Character { text, advance, is_unmapped, is_false_space }
    }

    /// What the file says that a code stands for, from the most reliable source that says anything.
    fn given_text(&self, code: u32, file: &File) -> Option<String> {
        let usable = |text: String| {
            let first = text.chars().next()?;
            (first != '\u{fffd}' && (!first.is_control() || matches!(first, '\t' | '\r' | '\n')))
                .then_some(text)
        };
        let mapped = |font: &pdfrum_font::Font| {
            usable(font.unicode_from_charcode(CharCode(code)).into_iter().collect())
        };
        let encoded = || match self.glyph_names.get(&code) {
            Some(name) => usable(read_fonts::ps::agl::name_to_chars(name.as_str()?).collect()),
            None if self.symbols.is_some() || code < 0x20 => None,
            None => usable(self.base_encoding?.decode_without_bom_handling(&[code as u8]).0.into()),
        };
        mapped(&self.light).or_else(encoded).or_else(|| mapped(self.full(file)?))
    }
}

/// A Type 3 font has units of its own. A typical letter is half as wide as it is tall.
fn type3_scale(font: &pdfrum_font::Font) -> f64 {
    let widths = (0..256).map(|code| f64::from(font.char_width(CharCode(code)).abs()));
    let widths: Vec<_> = widths.filter(|&width| width > 0.0).collect();
    let estimate = widths.iter().sum::<f64>() / widths.len().max(1) as f64 / 500.0;
    if estimate > 0.0 && !(0.4..2.6).contains(&estimate) { estimate } else { 1.0 }
}

/// In the array, a number is the code of the name after it, and the codes count up from there.
fn glyph_names(differences: &Array) -> HashMap<u32, Name> {
    let mut names = HashMap::new();
    let mut code = 0_u32;
    for item in differences.iter() {
        match item.as_name() {
            Some(name) => {
                names.insert(code, name.clone());
                code = code.saturating_add(1);
            }
            None => code = item.as_int().unwrap_or(0) as u32,
        }
    }
    names
}

fn is_math_letter(c: char) -> bool {
    ('\u{1d400}'..='\u{1d7ff}').contains(&c)
}

/// Word maps each mathematical letter to two of itself.
fn without_doubling(mut text: String) -> String {
    if let [a, b] = text.chars().collect::<Vec<_>>()[..]
        && a == b
        && is_math_letter(a)
    {
        text.pop();
    }
    text
}
