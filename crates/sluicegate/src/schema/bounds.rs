//! Refuses at start-up a constraint that could never hold.
//!
//! JSON Schema ignores a keyword on a value of another type: `minimum` says nothing about a string.
//! An author who wrote one would believe in a bound that nothing enforces.

use super::outline::{Kinds, Outline};
use serde_json::Value;

/// Checks that `keyword` constrains every value, other than null, that `schema` allows.
pub(crate) fn check_keyword_applies(keyword: &str, schema: &Value) -> Result<(), &'static str> {
    let outline = Outline::new(schema, true);
    let (constrained, advice) = match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" if outline.is_decimal() => {
            return Ok(());
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            (Kinds::NUMBER, "bounds only numbers; use max_length for text, or max_items for a list")
        }
        "minLength" | "maxLength" | "pattern" | "format" => (
            Kinds::STRING,
            "constrains only text; use max_items for a list, or a type of your own for its items",
        ),
        "minItems" | "maxItems" | "uniqueItems" => (Kinds::ARRAY, "constrains only lists"),
        "enum" | "const" if outline.is_decimal() => {
            return Err("cannot tell the spellings of a decimal apart; use min and max");
        }
        _ => return Ok(()),
    };
    if outline.kinds(Outline::ROOT).is_within(constrained.or(Kinds::NULL)) {
        Ok(())
    } else {
        Err(advice)
    }
}
