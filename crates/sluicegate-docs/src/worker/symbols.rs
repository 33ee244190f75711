//! Symbol fonts, whose characters are often stored as letters or as private-use code points.

/// The Symbol font's characters from 0x20 to 0x7E, and from 0xA1 to 0xE5.
const SYMBOL_LOW: &str = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str = "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑";
const TEX_BRACKETS: &str = "()[]⌊⌋⌈⌉{}⟨⟩|‖/\\()()[]⌊⌋⌈⌉{}⟨⟩/\\()[]⌊⌋⌈⌉{}⟨⟩/\\/\\";
const TEX_OPERATORS: &str = "∮∮⨀⨀⨁⨁⨂⨂∑∏∫⋃⋂⨄⋀⋁";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SymbolFont {
    Symbol,
    Wingdings,
    Wingdings2,
    ZapfDingbats,
    /// TeX's mathematical symbols, and its large operators and brackets.
    TexSymbols,
    TexExtension,
}

impl SymbolFont {
    pub(super) fn named(name: &str) -> Option<Self> {
        // A PDF puts a tag before the name of a font that it holds only part of.
        let name = name.rsplit('+').next()?.to_ascii_lowercase().replace([' ', '-'], "");
        match &*name {
            "symbol" | "symbolmt" => Some(Self::Symbol),
            "wingdings" | "wingdingsregular" => Some(Self::Wingdings),
            "wingdings2" => Some(Self::Wingdings2),
            "zapfdingbats" | "zapfdingbatsitc" => Some(Self::ZapfDingbats),
            _ if name.starts_with("cmsy") || name.starts_with("lmmathsym") => {
                Some(Self::TexSymbols)
            }
            _ if name.starts_with("cmex") || name.starts_with("lmmathext") => {
                Some(Self::TexExtension)
            }
            _ => None,
        }
    }

    /// Whether a letter that is said to be in this font must really be one of its pictures.
    pub(super) fn has_no_letters(self) -> bool {
        matches!(self, Self::Wingdings | Self::Wingdings2 | Self::ZapfDingbats)
    }

    /// What a character of a text in this font shows, or itself if that is not known.
    pub(super) fn shown(self, c: char) -> char {
        self.character(c.into()).filter(|_| c <= 'ÿ' || is_private_use(c)).unwrap_or(c)
    }

    /// What a code shows. Of the picture fonts, only boxes, ticks, bullets and arrows are known.
    pub(super) fn character(self, code: u32) -> Option<char> {
        let code = u8::try_from(code.checked_sub(0xf000).unwrap_or(code)).ok()?;
        Some(match (self, code) {
            (Self::TexSymbols, b'0') => '′',
            (Self::TexSymbols, b'6') => '\u{338}',
            (Self::TexSymbols, b'7') => '|',
            (Self::TexSymbols, b'k') => '‖',
            (Self::TexExtension, 0..0x30) => TEX_BRACKETS.chars().nth(code.into())?,
            (Self::TexExtension, b'H'..=b'W') => {
                TEX_OPERATORS.chars().nth(usize::from(code - b'H'))?
            }
            (Self::TexExtension, b'X'..=b'_') => {
                TEX_OPERATORS.chars().nth(usize::from(code - b'P'))?
            }
            (Self::TexExtension, b'h'..=b'o') => {
                "[]⌊⌋⌈⌉{}".chars().nth(usize::from(code - b'h'))?
            }
            (Self::TexExtension, b'p'..=b't') => '√',
            (_, b' ') => ' ',
            (Self::Symbol, 0x21..=0x7e) => SYMBOL_LOW.chars().nth(usize::from(code - 0x20))?,
            (Self::Symbol, 0xa1..) => SYMBOL_HIGH.chars().nth(usize::from(code - 0xa1))?,
            (Self::Wingdings, 0x6f..=0x72 | 0xa8) | (Self::Wingdings2, 0xa3) => '☐',
            (Self::Wingdings, 0xfe) | (Self::Wingdings2, 0x52) => '☑',
            (Self::Wingdings, 0x78 | 0xfd) | (Self::Wingdings2, 0x51 | 0x53 | 0x54) => '☒',
            (Self::Wingdings, 0xfc) | (Self::Wingdings2, 0x50) => '✓',
            (Self::Wingdings, 0xfb) | (Self::Wingdings2, 0x4f) => '✗',
            (Self::Wingdings, 0x6c | 0x9f) | (Self::ZapfDingbats, b'l') => '●',
            (Self::Wingdings, 0x6e | 0xa7) | (Self::ZapfDingbats, b'n') => '■',
            (Self::Wingdings, 0x75..=0x77) | (Self::ZapfDingbats, b'u') => '◆',
            (Self::Wingdings, 0xd8) => '➢',
            (Self::Wingdings, 0xdf | 0xe7) => '←',
            (Self::Wingdings, 0xe0 | 0xe8) => '→',
            (Self::ZapfDingbats, b'3' | b'4') => '✓',
            (Self::ZapfDingbats, b'5'..=b'8') => '✗',
            (Self::ZapfDingbats, b'H') => '★',
            (Self::ZapfDingbats, b'o'..=b'r') => '☐',
            _ => return None,
        })
    }
}

pub(super) fn is_private_use(c: char) -> bool {
    ('\u{e000}'..='\u{f8ff}').contains(&c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_symbol_tables_line_up() {
        let shown =
            [0x6d, 0xf07e, 0xb1, 0xf0b3, 0xe5].map(|code| SymbolFont::Symbol.character(code));
        assert_eq!(shown, ['μ', '∼', '±', '≥', '∑'].map(Some));
    }
}
