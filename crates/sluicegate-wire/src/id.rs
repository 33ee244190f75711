//! Request ids and progress tokens, which go back with the type they came with.

use crate::json::{Node, Tape, View};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::RawValue;

/// An id is copied into every message of its call, so it must stay small.
pub(crate) const MAX_BYTES: usize = 512;

/// The id of a request, or a progress token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Id {
    /// A whole number.
    Number(i128),
    /// A string.
    Text(Box<str>),
}

impl Id {
    /// Reads a string or a whole number, however the number is written.
    pub fn read(node: Node<'_>) -> Option<Self> {
        match node.view() {
            View::String(text) if text.len() <= MAX_BYTES => Some(Self::Text(text.into())),
            View::Number(number) => {
                let from_digits = || node.decimal()?.to_integer()?.parse().ok();
                number.as_i128().or_else(from_digits).map(Self::Number)
            }
            _ => None,
        }
    }

    /// Whether the two are `7` and `"7"`, which some clients confuse when they cancel.
    pub fn resembles(&self, other: &Self) -> bool {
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
