//! Translates the keywords that hold no other schema. Each is kept only in a valid form, because
//! real descriptions hold many that are not.

use super::merged::Merged;
use crate::tree::Tree;
use serde_json::{Map, Number, Value};

pub(super) type Schema = Map<String, Value>;

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];

/// The values that a schema allows, with null apart from the rest.
pub(super) struct Allowed {
    /// Empty if any type will do.
    pub(super) types: Vec<&'static str>,
    /// Empty if any value will do.
    pub(super) values: Vec<Value>,
    pub(super) is_nullable: bool,
    pub(super) is_only_null: bool,
}

impl Allowed {
    pub(super) fn by(source: &Merged) -> Self {
        let mut types: Vec<_> = TYPES.into_iter().filter(|name| source.has_type(name)).collect();
        let listed = if source.has("const") {
            std::slice::from_ref(source.get("const"))
        } else {
            source.get("enum").items()
        };
        let values: Vec<_> = listed.iter().filter(|value| !value.is_null()).collect();
        let is_only_null = (source.has_type("null") && types.is_empty())
            || (values.is_empty() && !listed.is_empty());
        let is_nullable = source.get("nullable").is_true()
            || source.get("x-nullable").is_true()
            || source.has_type("null")
            || values.len() < listed.len();
        if source.get("format").str() == "int-or-string"
            || source.get("x-kubernetes-int-or-string").is_true()
        {
            types = vec!["string", "integer"];
        } else if types.is_empty() && !is_only_null {
            let are_strings =
                !values.is_empty() && values.iter().all(|value| value.as_str().is_some());
            if source.has("properties") {
                types.push("object");
            } else if source.has("items") {
                types.push("array");
            } else if source.is_binary() || are_strings {
                types.push("string");
            }
        }
        // One value that cannot be read leaves the whole list to the upstream.
        let values: Option<_> = values.into_iter().map(|value| as_type(value, &types)).collect();
        Self { values: values.unwrap_or_default(), types, is_nullable, is_only_null }
    }
}

/// A listed value, read as the type that its schema states. Authors often leave out quotes, or add them.
pub(super) fn as_type(value: &Tree, types: &[&str]) -> Option<Value> {
    match types {
        ["string"] => Some(value.text().into()),
        ["integer" | "number"] => number(value).map(Value::Number),
        ["boolean"] => value.text().to_ascii_lowercase().parse().ok().map(Value::Bool),
        // Many descriptions put here the values that the items may have.
        ["array"] if !value.is_array() => None,
        _ => value.to_value(),
    }
}

fn number(value: &Tree) -> Option<Number> {
    let (Tree::Number(text) | Tree::String(text)) = value else { return None };
    let whole = text.parse().ok().and_then(Number::from_i128);
    whole.or_else(|| Number::from_f64(text.parse().ok()?))
}

/// Adds the bounds on numbers, and those bounds on sizes that `keeps_count` accepts.
pub(super) fn add_bounds(source: &Merged, schema: &mut Schema, keeps_count: impl Fn(u64) -> bool) {
    for (inclusive, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
    {
        // Before OpenAPI 3.1, `exclusiveMinimum` is a flag beside `minimum`.
        let keyword = if source.get(exclusive).is_true() { exclusive } else { inclusive };
        for (keyword, bound) in
            [(keyword, source.get(inclusive)), (exclusive, source.get(exclusive))]
        {
            if let Some(bound) = number(bound) {
                schema.insert(keyword.into(), bound.into());
            }
        }
    }
    for keyword in COUNTS {
        if let Some(count) = count(source.get(keyword)).filter(|&count| keeps_count(count)) {
            schema.insert(keyword.into(), count.into());
        }
    }
}

/// Adds the checks that are enforced but not worth a model's attention.
pub(super) fn add_checks(source: &Merged, schema: &mut Schema, keeps_pattern: bool) {
    if let Some(pattern) = source.get("pattern").as_str().filter(|_| keeps_pattern) {
        schema.insert("pattern".into(), pattern.into());
    }
    if source.get("uniqueItems").is_true() {
        schema.insert("uniqueItems".into(), true.into());
    }
    // A fraction has no exact multiples in floating point.
    if let Some(factor) = count(source.get("multipleOf")).filter(|&factor| factor > 1) {
        schema.insert("multipleOf".into(), factor.into());
    }
}

fn count(value: &Tree) -> Option<u64> {
    number(value)?.as_u64()
}
