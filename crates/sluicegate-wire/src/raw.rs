//! JSON that is kept as the bytes it came in, to be passed on untouched.

use crate::json::{self, Node, ObjectWriter};
use bytes::Bytes;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

/// One valid JSON value, as it was written: with its key order, its digits and its escapes.
///
/// Clones and parts share the bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct RawJson(Bytes);

impl RawJson {
    /// `null`.
    pub const NULL: Self = Self(Bytes::from_static(b"null"));
    /// `{}`.
    pub const EMPTY: Self = Self(Bytes::from_static(b"{}"));

    /// Checks that the bytes are one JSON value.
    ///
    /// # Errors
    ///
    /// If they are not.
    pub fn new(json: impl Into<Bytes>) -> serde_json::Result<Self> {
        let json = json.into();
        Ok(Self::part(&json, serde_json::from_slice(&json)?))
    }

    /// A JSON string that holds `text`.
    pub fn string(text: &str) -> Self {
        let mut out = Vec::new();
        json::write_text(&mut out, text);
        Self(out.into())
    }

    /// `part` must have been parsed from `whole`.
    pub(crate) fn part(whole: &Bytes, part: &RawValue) -> Self {
        Self(whole.slice_ref(part.get().as_bytes()))
    }

    /// For bytes that a parser has already accepted.
    pub(crate) fn checked(json: Bytes) -> Self {
        Self(json)
    }

    /// The JSON text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).expect("JSON is UTF-8")
    }

    /// The JSON text.
    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    /// Decodes it.
    ///
    /// # Errors
    ///
    /// If it does not fit `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }

    /// Whether it is the string `text`.
    pub fn is_string(&self, text: &str) -> bool {
        is_string(&self.0, text)
    }

    /// Whether it is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Its members, if it is an object.
    pub fn object(&self) -> Option<RawObject> {
        let mut members = Vec::with_capacity(4);
        for (name, value) in self.members()? {
            members.push((unquoted(name)?.into_owned().into(), Self(self.0.slice(value))));
        }
        Some(RawObject(members))
    }

    /// Its items, if it is an array.
    pub fn array(&self) -> Option<Vec<Self>> {
        let items = self.0.starts_with(b"[").then(|| json::children(&self.0))?;
        Some(items.map(|item| Self(self.0.slice(item))).collect())
    }

    /// One member, unless it is null. For several, take the [`object`](Self::object) once.
    pub fn get(&self, name: &str) -> Option<Self> {
        let (_, value) = self.members()?.filter(|(key, _)| is_string(key, name)).last()?;
        Some(Self(self.0.slice(value))).filter(|value| *value != Self::NULL)
    }

    /// Each member's quoted name, and where its value stands.
    fn members(&self) -> Option<impl Iterator<Item = (&[u8], Range<usize>)>> {
        let mut children = self.is_object().then(|| json::children(&self.0))?;
        Some(std::iter::from_fn(move || Some((&self.0[children.next()?], children.next()?))))
    }
}

fn is_string(json: &[u8], text: &str) -> bool {
    unquoted(json).is_some_and(|held| held == text)
}

/// The text of a JSON string.
fn unquoted(json: &[u8]) -> Option<Cow<'_, str>> {
    match json {
        [b'"', plain @ .., _] if !plain.contains(&b'\\') => {
            str::from_utf8(plain).ok().map(Cow::from)
        }
        escaped => serde_json::from_slice::<String>(escaped).ok().map(Cow::from),
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        let mut out = Vec::with_capacity(128);
        json::write_value(&mut out, value);
        Self(out.into())
    }
}

impl From<Value> for RawJson {
    fn from(value: Value) -> Self {
        Self::from(&value)
    }
}

impl From<Node<'_>> for RawJson {
    fn from(node: Node<'_>) -> Self {
        // A long text is not checked for UTF-8 a second time.
        node.source_bytes()
            .map_or_else(|| node.to_value().into(), |json| Self(json.to_vec().into()))
    }
}

impl From<Box<RawValue>> for RawJson {
    fn from(value: Box<RawValue>) -> Self {
        Self(String::from(Box::<str>::from(value)).into())
    }
}

impl From<RawObject> for RawJson {
    fn from(object: RawObject) -> Self {
        let mut out = Vec::with_capacity(object.byte_len());
        ObjectWriter::write(&mut out, |writer| object.write(writer));
        Self(out.into())
    }
}

impl FromIterator<RawJson> for RawJson {
    /// An array of these items.
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let items = Vec::from_iter(items.into_iter().map(Self::into_bytes));
        Self([b"[", &items.join(&b',')[..], b"]"].concat().into())
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from)
    }
}

impl fmt::Display for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An object's members in their order, for changing some while the rest stay untouched.
#[derive(Clone, Debug, Default)]
pub struct RawObject(Vec<(Cow<'static, str>, RawJson)>);

impl RawObject {
    /// One member, unless it is null. Of two with one name it gives the last, as most parsers do.
    pub fn get(&self, name: &str) -> Option<&RawJson> {
        let (_, value) = self.0.iter().rfind(|(key, _)| key == name)?;
        (*value != RawJson::NULL).then_some(value)
    }

    /// One member, if it is there and fits `T`.
    pub fn parse<T: de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// Whether a member is there, and is the string `text`.
    pub fn has_string(&self, name: &str, text: &str) -> bool {
        self.get(name).is_some_and(|value| value.is_string(text))
    }

    /// Sets a member. A new one comes last.
    pub fn insert(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<RawJson>) {
        let name = name.into();
        let Some(place) = self.0.iter().position(|(key, _)| *key == name) else {
            return self.0.push((name, value.into()));
        };
        self.0.retain(|(key, _)| *key != name);
        self.0.insert(place, (name, value.into()));
    }

    /// Removes a member, and returns it unless it was null.
    pub fn remove(&mut self, name: &str) -> Option<RawJson> {
        let value = self.get(name).cloned();
        self.0.retain(|(key, _)| key != name);
        value
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawJson)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how long its JSON is.
    pub fn byte_len(&self) -> usize {
        2 + self.iter().map(|(name, value)| name.len() + value.0.len() + 4).sum::<usize>()
    }

    /// Adds the members to an object that is being written.
    pub fn write(&self, writer: &mut ObjectWriter<'_>) {
        for (name, value) in self.iter() {
            writer.escaped_key(name).extend_from_slice(&value.0);
        }
    }
}
