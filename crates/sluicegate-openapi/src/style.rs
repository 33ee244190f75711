//! Writes a value as a parameter, in each of OpenAPI's styles.

use crate::tree::Tree;
use sluicegate::upstream::encode;

/// What `allowReserved` lets through. The other reserved characters would end a query's value.
const RESERVED: &str = "/?!$'()*,";

#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) layout: Layout,
    escape: Escape,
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
    Label {
        explodes: bool,
    },
    /// `;id=a,b`, or exploded, `;id=a;id=b`.
    Matrix {
        explodes: bool,
    },
    Json,
}

/// Makes text fit for its place in the request.
type Escape = fn(&str) -> String;

pub(crate) fn encoded(text: &str) -> String {
    encode(text).to_string()
}

fn encoded_but_reserved(text: &str) -> String {
    let mut written = String::new();
    for (at, c) in text.char_indices() {
        let digits = text.as_bytes().get(at + 1..at + 3);
        let is_escape =
            c == '%' && digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        if is_escape || RESERVED.contains(c) {
            written.push(c);
        } else {
            written += &encoded(c.encode_utf8(&mut [0; 4]));
        }
    }
    written
}

impl From<Layout> for Style {
    fn from(layout: Layout) -> Self {
        Self { layout, escape: encoded }
    }
}

impl Style {
    /// From a parameter, or from the `encoding` of a form's field.
    pub(crate) fn of(parameter: &Tree) -> Self {
        let default =
            if matches!(parameter["in"].str(), "path" | "header") { "simple" } else { "form" };
        let style = parameter["style"].as_str().unwrap_or(default);
        let explodes = match parameter["explode"] {
            Tree::Bool(explodes) => explodes,
            _ => matches!(style, "form" | "cookie"),
        };
        let layout = match style {
            "deepObject" => Layout::Deep,
            "label" => Layout::Label { explodes },
            "matrix" => Layout::Matrix { explodes },
            _ if explodes => Layout::Exploded,
            "spaceDelimited" => Layout::Joined(" "),
            "pipeDelimited" => Layout::Joined("|"),
            _ => Layout::Joined(","),
        };
        let escape: Escape = match style {
            "cookie" if parameter["in"].str() == "cookie" => str::to_owned,
            _ if parameter["allowReserved"].is_true() => encoded_but_reserved,
            _ => encoded,
        };
        Self { layout, escape }
    }

    pub(crate) fn of_swagger(parameter: &Tree) -> Self {
        Self::from(match parameter["collectionFormat"].str() {
            "multi" => Layout::Exploded,
            "ssv" => Layout::Joined(" "),
            "pipes" => Layout::Joined("|"),
            "tsv" => Layout::Joined("\t"),
            _ => Layout::Joined(","),
        })
    }

    /// Escaped `name=value` pairs, for a query, a form or a cookie.
    pub(crate) fn pairs(self, name: &str, value: &Tree) -> impl Iterator<Item = String> {
        let pairs = self.layout.spread(name, value, self.escape);
        pairs.into_iter().map(|(name, value)| format!("{}={value}", encode(&name)))
    }
}

impl Layout {
    /// The names that a value goes under, as they are, each with its escaped text.
    pub(crate) fn spread(self, name: &str, value: &Tree, escape: Escape) -> Vec<(String, String)> {
        let one = |text: String| vec![(name.to_owned(), text)];
        match (self, value) {
            (Self::Json, _) | (Self::Plain, Tree::Object(_)) => one(escape(&value.to_string())),
            (Self::Deep, Tree::Object(_)) => value
                .members()
                .flat_map(|(key, member)| self.spread(&format!("{name}[{key}]"), member, escape))
                .collect(),
            (Self::Deep, Tree::Array(items)) => items
                .iter()
                .enumerate()
                .flat_map(|(index, item)| self.spread(&format!("{name}[{index}]"), item, escape))
                .collect(),
            (Self::Exploded, Tree::Object(_)) => value
                .members()
                .flat_map(|(key, member)| Self::Plain.spread(key, member, escape))
                .collect(),
            (Self::Exploded | Self::Plain, Tree::Array(items)) => {
                items.iter().flat_map(|item| one(escape(&item.text()))).collect()
            }
            (_, Tree::Null) => one(String::new()),
            // RFC 6570 takes an empty list or object for no value at all.
            _ if value.is_empty() => Vec::new(),
            _ => one(self.joined(value, escape)),
        }
    }

    /// Whether `spread` would write nothing for an empty list or object in the value.
    pub(crate) fn loses_empty(self, value: &Tree) -> bool {
        match self {
            Self::Json => false,
            Self::Plain => value.is_array() && value.is_empty(),
            Self::Deep => {
                let mut children =
                    value.items().iter().chain(value.members().map(|(_, member)| member));
                value.is_empty() || children.any(|child| self.loses_empty(child))
            }
            _ => value.is_empty(),
        }
    }

    /// The encoded text that replaces `{name}` in a path.
    pub(crate) fn segment(self, name: &str, value: &Tree) -> String {
        let name = encode(name);
        let exploded = || parts(value, true, encoded);
        match self {
            Self::Label { explodes: true } => format!(".{}", exploded().join(".")),
            Self::Label { explodes: false } => format!(".{}", self.joined(value, encoded)),
            Self::Matrix { explodes: true } if value.is_object() => {
                format!(";{}", exploded().join(";"))
            }
            Self::Matrix { explodes: true } => {
                exploded().iter().map(|part| format!(";{name}={part}")).collect()
            }
            Self::Matrix { explodes: false } => format!(";{name}={}", self.joined(value, encoded)),
            _ => self.joined(value, encoded),
        }
    }

    /// `None` where there is nothing to send.
    pub(crate) fn header(self, value: &Tree) -> Option<String> {
        (self == Self::Json || !value.is_empty()).then(|| self.joined(value, str::to_owned))
    }

    fn joined(self, value: &Tree, escape: Escape) -> String {
        let delimiter = match self {
            Self::Json => return escape(&value.to_string()),
            Self::Joined(delimiter) if delimiter != "," => &escape(delimiter),
            _ => ",",
        };
        parts(value, matches!(self, Self::Exploded | Self::Deep), escape).join(delimiter)
    }
}

fn parts(value: &Tree, explodes: bool, escape: Escape) -> Vec<String> {
    if !value.is_object() {
        return value.one_or_many().iter().map(|item| escape(&item.text())).collect();
    }
    let pairs = value.members().map(|(key, member)| [escape(key), escape(&member.text())]);
    if explodes { pairs.map(|pair| pair.join("=")).collect() } else { pairs.flatten().collect() }
}
