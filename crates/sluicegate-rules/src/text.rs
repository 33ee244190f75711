//! Names that servers confuse, and characters that people cannot see.

use regex::{Captures, Regex};
use std::borrow::Cow;
use std::sync::LazyLock;

/// A form that is equal for names which some server takes for one, such as `projectId` and `PROJECT_ID`.
pub fn fold(name: &str) -> String {
    // By way of capitals, the long s and the Kelvin sign become plain letters, as they do in Go.
    name.replace(['_', '-'], "").to_uppercase().to_lowercase()
}

/// Spells each character that is invisible, or that reorders text, as a JSON escape. Line feeds stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n]").expect("it is valid")
    });
    INVISIBLE.replace_all(text, |found: &Captures<'_>| {
        String::from_iter(found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")))
    })
}
