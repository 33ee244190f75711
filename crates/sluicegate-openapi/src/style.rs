//! Writes a value as a parameter, in each of OpenAPI's styles.

use crate::operation::Location;
use serde_json::Value;
use sluicegate::upstream::encode;

/// What `allowReserved` lets through. The other reserved characters would end a query's value.
const RESERVED: &str = "/?!$'()*,";

#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) layout: Layout,
    allows_reserved: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// No style is stated: a list repeats its name, and an object is JSON.
    Plain,
    /// `a,b`, or with another delimiter.
    Joined(&'static str),
    /// `id=a&id=b` in a query. In a path or a header, `a,b`, or `k=v,k=v`.
    Exploded,
    /// `id[k]=v`.
    Deep,
    /// `.a,b`, or exploded, `.a.b`.
    Label(bool),
    /// `;id=a,b`, or exploded, `;id=a;id=b`.
    Matrix(bool),
    Json,
}

/// Makes text fit for its place in the request.
type Escape = fn(&str) -> String;

/// A scalar as text. Anything else has no style of its own, and is written as JSON.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn encoded(text: &str) -> String {
    encode(text).to_string()
}

fn encoded_but_reserved(text: &str) -> String {
    let is_escape = |at: usize| {
        text.as_bytes()
            .get(at + 1..at + 3)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let write = |(at, c): (usize, char)| {
        let stays = RESERVED.contains(c) || (c == '%' && is_escape(at));
        if stays { c.to_string() } else { encoded(&c.to_string()) }
    };
    text.char_indices().map(write).collect()
}

impl From<Layout> for Style {
    fn from(layout: Layout) -> Self {
        Self { layout, allows_reserved: false }
    }
}

impl Style {
    /// From a parameter, or from the `encoding` of a form's field.
    pub(crate) fn of(parameter: &Value, location: Location) -> Self {
        let is_form = matches!(location, Location::Query | Location::Cookie | Location::Field);
        let style = parameter["style"].as_str();
        let explodes = parameter["explode"]
            .as_bool()
            .unwrap_or(is_form && matches!(style, None | Some("form")));
        let layout = match style {
            Some("deepObject") => Layout::Deep,
            Some("label") => Layout::Label(explodes),
            Some("matrix") => Layout::Matrix(explodes),
            _ if explodes => Layout::Exploded,
            Some("spaceDelimited") => Layout::Joined(" "),
            Some("pipeDelimited") => Layout::Joined("|"),
            _ => Layout::Joined(","),
        };
        Self { layout, allows_reserved: parameter["allowReserved"] == true }
    }

    pub(crate) fn of_swagger(parameter: &Value) -> Self {
        Self::from(match parameter["collectionFormat"].as_str() {
            Some("multi") => Layout::Exploded,
            Some("ssv") => Layout::Joined(" "),
            Some("pipes") => Layout::Joined("|"),
            Some("tsv") => Layout::Joined("\t"),
            _ => Layout::Joined(","),
        })
    }

    /// Encoded `name=value` pairs, for a query, a form or a cookie.
    pub(crate) fn pairs(self, name: &str, value: &Value) -> impl Iterator<Item = String> {
        let escape = if self.allows_reserved { encoded_but_reserved } else { encoded };
        let pairs = self.layout.spread(name, value, escape);
        pairs.into_iter().map(|(name, value)| format!("{}={value}", encode(&name)))
    }
}

impl Layout {
    /// The names that a value goes under, as they are, each with its escaped text.
    pub(crate) fn spread(self, name: &str, value: &Value, escape: Escape) -> Vec<(String, String)> {
        let one = |text: String| vec![(name.to_owned(), text)];
        match (self, value) {
            (Self::Json, _) | (Self::Plain, Value::Object(_)) => one(escape(&value.to_string())),
            (Self::Deep, Value::Object(members)) => members
                .iter()
                .flat_map(|(key, member)| self.spread(&format!("{name}[{key}]"), member, escape))
                .collect(),
            (Self::Deep, Value::Array(items)) => (0..)
                .zip(items)
                .flat_map(|(at, item)| self.spread(&format!("{name}[{at}]"), item, escape))
                .collect(),
            (Self::Exploded, Value::Object(members)) => members
                .iter()
                .flat_map(|(key, member)| Self::Plain.spread(key, member, escape))
                .collect(),
            (Self::Exploded | Self::Plain, Value::Array(items)) => {
                items.iter().flat_map(|item| one(escape(&plain(item)))).collect()
            }
            (_, Value::Null) => one(String::new()),
            _ if is_empty(value) => Vec::new(),
            _ => one(self.joined(value, escape)),
        }
    }

    /// The encoded text that replaces `{name}` in a path.
    pub(crate) fn segment(self, name: &str, value: &Value) -> String {
        let (name, exploded) = (encode(name), || parts(value, true, encoded));
        match self {
            Self::Label(true) => format!(".{}", exploded().join(".")),
            Self::Label(false) => format!(".{}", self.joined(value, encoded)),
            Self::Matrix(true) if value.is_object() => format!(";{}", exploded().join(";")),
            Self::Matrix(true) => exploded().iter().map(|part| format!(";{name}={part}")).collect(),
            Self::Matrix(false) => format!(";{name}={}", self.joined(value, encoded)),
            _ => self.joined(value, encoded),
        }
    }

    /// `None` where there is nothing to send.
    pub(crate) fn header(self, value: &Value) -> Option<String> {
        (self == Self::Json || !is_empty(value)).then(|| self.joined(value, str::to_owned))
    }

    fn joined(self, value: &Value, escape: Escape) -> String {
        let delimiter = match self {
            Self::Json => return escape(&value.to_string()),
            Self::Joined(delimiter) if delimiter != "," => &escape(delimiter),
            _ => ",",
        };
        parts(value, matches!(self, Self::Exploded | Self::Deep), escape).join(delimiter)
    }
}

/// RFC 6570 takes an empty list or object for no value at all.
pub(crate) fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty)
}

fn parts(value: &Value, explodes: bool, escape: Escape) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().map(|item| escape(&plain(item))).collect(),
        Value::Object(members) if explodes => members
            .iter()
            .map(|(key, member)| format!("{}={}", escape(key), escape(&plain(member))))
            .collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| [escape(key), escape(&plain(member))]).collect()
        }
        scalar => vec![escape(&plain(scalar))],
    }
}
