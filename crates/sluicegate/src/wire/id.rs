//! Request ids and progress tokens, which go back with the type they came with.

use super::tape::{Node, Tape, View};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::RawValue;

/// An id is copied into every message of its call, so it must stay small.
pub(super) const MAX_BYTES: usize = 512;
/// The largest whole number that a float holds exactly.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum Id {
    Number(i128),
    Text(Box<str>),
}

impl Id {
    /// Reads a string or a whole number, however the number is written.
    pub(crate) fn read(node: Node<'_>) -> Option<Self> {
        match node.view() {
            View::String(text) if text.len() <= MAX_BYTES => Some(Self::Text(text.into())),
            View::Number(number) => {
                let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT;
                let whole = || number.as_f64().filter(is_whole).map(|float| float as i128);
                number.as_i128().or_else(whole).map(Self::Number)
            }
            _ => None,
        }
    }

    /// Whether the two are `7` and `"7"`, which some clients confuse when they cancel.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(number), Self::Text(text)) | (Self::Text(text), Self::Number(number)) => {
                text.parse() == Ok(*number)
            }
            _ => false,
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let id = Tape::new().read(json.as_bytes(), 1).ok().and_then(Self::read);
        id.ok_or_else(|| D::Error::custom("an id must be a string or a whole number"))
    }
}
