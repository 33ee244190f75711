//! What a font does to the meaning of its text.

use super::package::XmlExt;
use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT};
use crate::worker::symbols::SymbolFont;
use roxmltree::Node;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Font {
    pub(super) script: Option<char>,
    pub(super) is_struck: bool,
    pub(super) symbols: Option<SymbolFont>,
}

impl Font {
    /// From a `font` element of an XLSX file's styles.
    pub(super) fn from_xlsx(element: Node<'_, '_>) -> Self {
        let mut font = Self::default();
        element.children().for_each(|property| font.set(property.name(), property.attr("val")));
        font
    }

    /// Applies a property as XLSX names it.
    pub(super) fn set(&mut self, property: &str, value: Option<&str>) {
        match (property, value) {
            ("vertAlign", Some("superscript")) => self.script = Some(SUPERSCRIPT),
            ("vertAlign", Some("subscript")) => self.script = Some(SUBSCRIPT),
            ("strike", _) => self.is_struck = !matches!(value, Some("0" | "false")),
            ("name" | "rFont", Some(name)) => self.symbols = SymbolFont::named(name),
            _ => {}
        }
    }

    pub(super) fn show(self, mut text: String) -> String {
        if let Some(font) = self.symbols {
            text = text.chars().map(|c| font.shown(c)).collect();
        }
        if text.trim().is_empty() {
            return text;
        }
        if let Some(script) = self.script {
            text = format!("{script}{text}{END_SCRIPT}");
        }
        if self.is_struck { format!("~~{text}~~") } else { text }
    }
}

/// Word gives a rise in half-points. Smaller shifts only adjust the alignment.
pub(super) fn script_of_rise(rise: i32) -> Option<char> {
    match rise {
        6.. => Some(SUPERSCRIPT),
        ..=-6 => Some(SUBSCRIPT),
        _ => None,
    }
}
