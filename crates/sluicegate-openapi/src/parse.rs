//! Reads JSON or YAML into a tree, leaving out the examples that make up much of a large description.

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use sluicegate::{Error, Result};

/// How many times its own size a YAML file may grow to, and how much text in all.
const MAX_GROWTH: usize = 64;
const MAX_YAML_TEXT: usize = 256 << 20;

pub(crate) fn parse(bytes: &[u8]) -> Result<Value> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // YAML may open with a brace too, but then seldom quotes its keys.
    if text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        let mut json = serde_json::Deserializer::from_str(&text);
        let tree = Lean::KEYWORDS.deserialize(&mut json).and_then(|tree| json.end().map(|()| tree));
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
            max_depth: Lean::MAX_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        // Otherwise a property named `on` or a value `NO` would become a boolean.
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        Lean::KEYWORDS.deserialize(yaml)
    })
    .map_err(|error| Error::new(format!("it is neither JSON nor usable YAML: {error}")))
}

#[derive(Clone, Copy)]
struct Lean {
    /// Whether an object's keys here are names that the API chose, rather than keywords.
    has_names: bool,
    depth: usize,
}

impl Lean {
    const KEYWORDS: Self = Self { has_names: false, depth: 0 };
    const MAX_DEPTH: usize = 120;

    fn inner(self, key: &str) -> Self {
        let holds_names = matches!(
            key,
            "properties"
                | "schemas"
                | "definitions"
                | "$defs"
                | "parameters"
                | "requestBodies"
                | "pathItems"
                | "securitySchemes"
                | "securityDefinitions"
                | "variables"
                | "encoding"
                | "default"
                | "const"
        );
        Self { has_names: holds_names && !self.has_names, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Lean {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > Self::MAX_DEPTH {
            return Err(serde::de::Error::custom(format!(
                "it nests deeper than {} levels",
                Self::MAX_DEPTH
            )));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($kind:ty)),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Lean {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(self.inner(""))? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        // YAML keys may be numbers, as in an unquoted `200:`.
        while let Some(key) = map.next_key_seed(self.inner(""))? {
            let key = match key {
                Value::String(text) => text,
                Value::Array(_) | Value::Object(_) => {
                    return Err(serde::de::Error::custom(
                        "a key is a list or a mapping; put it in quotes",
                    ));
                }
                scalar => scalar.to_string(),
            };
            if !self.has_names
                && matches!(
                    &*key,
                    "example"
                        | "examples"
                        | "webhooks"
                        | "x-webhooks"
                        | "x-codeSamples"
                        | "externalDocs"
                )
            {
                map.next_value::<IgnoredAny>()?;
            } else {
                let value = map.next_value_seed(self.inner(&key))?;
                members.insert(key, value);
            }
        }
        Ok(members.into())
    }
}
