//! A JSON tree for descriptions and arguments.
//!
//! Unlike `serde_json::Value` it keeps each number's digits and the order of members, takes a
//! fraction of the memory, and shares its parts when it is cloned.

use crate::raw::children;
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

pub(crate) const MAX_DEPTH: usize = 120;

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Tree {
    #[default]
    Null,
    Bool(bool),
    /// A JSON number, as it was written.
    Number(Arc<str>),
    String(Arc<str>),
    Array(Arc<[Tree]>),
    /// Sorted by name.
    Object(Arc<[Member]>),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    pub(crate) name: Arc<str>,
    pub(crate) value: Tree,
    /// Where it was written among its siblings.
    position: usize,
}

impl Tree {
    /// `None` if the text is not JSON, or nests too deep.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::from_raw(serde_json::from_str(text).ok()?)
    }

    pub(crate) fn from_raw(raw: &RawValue) -> Option<Self> {
        Self::from_valid(raw.get(), 0)
    }

    fn from_valid(json: &str, depth: usize) -> Option<Self> {
        let inner = |json| Self::from_valid(json, depth + 1);
        Some(match json.as_bytes().first()? {
            _ if depth > MAX_DEPTH => return None,
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(json == "true"),
            b'"' => Self::String(serde_json::from_str(json).ok()?),
            b'[' => {
                Self::Array(children(json).map(|item| inner(item.value)).collect::<Option<_>>()?)
            }
            b'{' => {
                let mut members = Vec::new();
                for member in children(json) {
                    let name: Arc<str> =
                        serde_json::from_str(member.label.trim_end_matches(':')).ok()?;
                    members.push((name, inner(member.value)?));
                }
                Self::object(members)
            }
            _ => Self::Number(json.into()),
        })
    }

    /// Of two members with one name, the later stays.
    pub(crate) fn object(members: impl IntoIterator<Item = (impl Into<Arc<str>>, Self)>) -> Self {
        let mut members: Vec<_> = members
            .into_iter()
            .enumerate()
            .map(|(position, (name, value))| Member { name: name.into(), value, position })
            .collect();
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name).then(b.position.cmp(&a.position)));
        members.dedup_by(|a, b| a.name == b.name);
        Self::Object(members.into())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        let index = members.binary_search_by(|member| (*member.name).cmp(name)).ok()?;
        Some(&members[index].value)
    }

    /// A member by its name, or an item by its index.
    pub(crate) fn child(&self, key: &str) -> Option<&Self> {
        self.get(key).or_else(|| self.items().get(key.parse::<usize>().ok()?))
    }

    /// The items of what should be an array.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// The items of an array, or else the value itself.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// The members of what should be an object, in the order in which they were written.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let mut members = Vec::new();
        if let Self::Object(sorted) = self {
            members.extend(sorted.iter());
            members.sort_unstable_by_key(|member| member.position);
        }
        members.into_iter().map(|member| (&*member.name, &member.value))
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The text of what should be a string.
    pub(crate) fn str(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// A string's text, and anything else as JSON.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::String(text) | Self::Number(text) => Cow::Borrowed(text),
            other => other.to_string().into(),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub(crate) fn is_false(&self) -> bool {
        matches!(self, Self::Bool(false))
    }

    pub(crate) fn is_array(&self) -> bool {
        matches!(self, Self::Array(_))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// Whether it is `[]` or `{}`.
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Array(items) => items.is_empty(),
            Self::Object(members) => members.is_empty(),
            _ => false,
        }
    }

    /// Tells one object of a description from all the others. Its clones have the same address.
    pub(crate) fn address(&self) -> usize {
        if let Self::Object(members) = self { members.as_ptr().addr() } else { 0 }
    }

    /// The nearest `Value`, for use in a schema. `None` if a number is out of its range.
    pub(crate) fn to_value(&self) -> Option<Value> {
        serde_json::from_str(&self.to_string()).ok()
    }
}

impl From<&str> for Tree {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<Value> for Tree {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number.to_string().into()),
            Value::String(text) => Self::String(text.into()),
            Value::Array(items) => items.into_iter().map(Self::from).collect(),
            Value::Object(members) => {
                Self::object(members.into_iter().map(|(name, value)| (name, value.into())))
            }
        }
    }
}

impl FromIterator<Self> for Tree {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::Array(items.into_iter().collect())
    }
}

/// A member that is absent reads as null.
impl std::ops::Index<&str> for Tree {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        self.get(name).unwrap_or(&Self::Null)
    }
}

/// Compact JSON.
impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        let comma = |index| if index > 0 { "," } else { "" };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(text) => f.write_str(&quoted(text)?),
            Self::Array(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_char(']')
            }
            Self::Object(_) => {
                f.write_char('{')?;
                for (index, (name, value)) in self.members().enumerate() {
                    write!(f, "{}{}:{value}", comma(index), quoted(name)?)?;
                }
                f.write_char('}')
            }
        }
    }
}
