//! Reads JSON or YAML into a tree, leaving out the examples that make up much of a large description.

use crate::tree::{MAX_DEPTH, Tree};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::Spanned;
use sluicegate::{Error, Result};
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

/// How many times its own size a YAML file may grow to, and how much text in all.
const MAX_GROWTH: usize = 64;
const MAX_YAML_TEXT: usize = 256 << 20;

const UNUSED_KEYWORDS: &[&str] =
    &["example", "examples", "webhooks", "x-webhooks", "x-codeSamples", "externalDocs"];
/// Keywords whose values are data, in which the spelling of a number matters.
const LITERAL_KEYWORDS: &[&str] =
    &["const", "default", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// Keywords whose objects have keys that the API chose.
const NAMING_KEYWORDS: &[&str] = &[
    "$defs",
    "definitions",
    "encoding",
    "mapping",
    "parameters",
    "pathItems",
    "properties",
    "requestBodies",
    "responses",
    "schemas",
    "securityDefinitions",
    "securitySchemes",
    "variables",
];

pub(super) fn parse(bytes: &[u8]) -> Result<Tree> {
    let text = sluicegate::egress::text::decode(bytes, None).text;
    let strings = RefCell::default();
    let reader = |yaml| Reader { yaml, strings: &strings, place: Place::Keywords, depth: 0 };
    // YAML may open with a brace too, but then seldom quotes its keys.
    if text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        let mut json = serde_json::Deserializer::from_str(&text);
        let tree = reader(None).deserialize(&mut json).and_then(|tree| json.end().map(|()| tree));
        return tree.map_err(|error| Error::new(format!("it is not valid JSON: {error}")));
    }
    let options = serde_saphyr::options! {
        // The size of the file bounds the rest, but aliases could repeat a part of it any number of times.
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: (MAX_GROWTH * text.len()).min(MAX_YAML_TEXT),
            max_events: MAX_GROWTH * (text.len() + 1),
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_depth: MAX_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        // Otherwise a property named `on` or a value `NO` would become a boolean.
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        reader(Some(&text)).deserialize(yaml)
    })
    .map_err(|error| Error::new(format!("it is neither JSON nor usable YAML: {error}")))
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    /// The source, if it is YAML.
    yaml: Option<&'a str>,
    /// Descriptions repeat most of their strings, so each is kept once.
    strings: &'a RefCell<HashSet<Arc<str>>>,
    place: Place,
    depth: usize,
}

/// Which part of a description is being read: keywords, a map of names, an `enum` list, or plain data.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Keywords,
    Names,
    Enum,
    Data,
}

impl Reader<'_> {
    fn inner(self, key: &str) -> Self {
        let place = match self.place {
            Place::Data | Place::Enum => Place::Data,
            Place::Keywords if key == "enum" => Place::Enum,
            Place::Keywords if NAMING_KEYWORDS.contains(&key) => Place::Names,
            _ => Place::Keywords,
        };
        Self { place, depth: self.depth + 1, ..self }
    }

    fn intern(self, text: &str) -> Arc<str> {
        let mut strings = self.strings.borrow_mut();
        strings.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            strings.insert(text.clone());
            text
        })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Tree;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Tree, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format!("it nests deeper than {MAX_DEPTH} levels")));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_numbers {
    ($($method:ident($kind:ty)),*) => {
        $(fn $method<E>(self, number: $kind) -> Result<Tree, E> {
            Ok(Tree::Number(self.intern(&format!("{number:?}"))))
        })*
    };
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Tree;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    visit_numbers!(
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_bool<E>(self, flag: bool) -> Result<Tree, E> {
        Ok(Tree::Bool(flag))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::String(self.intern(text)))
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Tree, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = match self.place {
            Place::Enum => seq.next_element_seed(Literal(self))?,
            _ => seq.next_element_seed(self.inner(""))?,
        } {
            items.push(item);
        }
        Ok(Tree::Array(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
        let mut members = Vec::new();
        // YAML keys may be numbers, as in an unquoted `200:`.
        while let Some(key) = map.next_key_seed(self.inner(""))? {
            let key = match key {
                Tree::String(text) => text,
                Tree::Array(_) | Tree::Object(_) => {
                    return Err(de::Error::custom(
                        "a key is a list or a mapping; put it in quotes",
                    ));
                }
                scalar => scalar.text().into(),
            };
            let is_one_of =
                |keywords: &[&str]| self.place == Place::Keywords && keywords.contains(&&*key);
            if is_one_of(UNUSED_KEYWORDS) {
                map.next_value::<IgnoredAny>()?;
            } else if is_one_of(LITERAL_KEYWORDS) {
                members.push((key, map.next_value_seed(Literal(self))?));
            } else {
                let value = map.next_value_seed(self.inner(&key))?;
                members.push((key, value));
            }
        }
        Ok(Tree::object(members))
    }
}

/// Reads a value as it is spelt, so that `1.10` does not become `1.1`, nor `007` become `7`.
struct Literal<'a>(Reader<'a>);

impl<'de> DeserializeSeed<'de> for Literal<'_> {
    type Value = Tree;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Tree, D::Error> {
        let node = match self.0.yaml {
            None => {
                Tree::from_raw(&Box::<RawValue>::deserialize(deserializer)?).unwrap_or_default()
            }
            Some(source) => as_spelt(Spanned::deserialize(deserializer)?, source),
        };
        Ok(match node {
            Tree::String(text) => Tree::String(self.0.intern(&text)),
            other => other,
        })
    }
}

/// A number that JSON could not spell that way becomes a string, which the schema's type then reads.
fn as_spelt(spanned: Spanned<Data>, source: &str) -> Tree {
    let span = spanned.defined.span();
    let spelling = span.byte_offset().zip(span.byte_len());
    let spelling =
        spelling.and_then(|(start, len)| source.get(start as usize..(start + len) as usize));
    match (spanned.value.0, spelling) {
        (Tree::Number(_), Some(spelling)) => Tree::parse(spelling).unwrap_or(spelling.into()),
        (Tree::Bool(_), Some(spelling @ ("True" | "TRUE" | "False" | "FALSE"))) => spelling.into(),
        (other, _) => other,
    }
}

/// `Spanned` takes no seed, so this starts a reader of its own.
struct Data(Tree);

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reader =
            Reader { yaml: None, strings: &RefCell::default(), place: Place::Data, depth: 0 };
        reader.deserialize(deserializer).map(Self)
    }
}
