//! The small part of JSON Schema that a client can show as a form.

use crate::wire::Revision;
use serde_json::Value;

const FORMATS: [&str; 4] = ["date", "date-time", "email", "uri"];

/// The schema as the client gets it, or else what is wrong with it. The answer is still checked
/// against the whole schema.
pub(super) fn shown(schema: &Value, revision: Revision) -> Result<Value, &'static str> {
    const RULE: &str = "must be a struct of strings, numbers, booleans, enums and lists of enums";
    let mut shown = schema.clone();
    let fields = shown.get_mut("properties").and_then(Value::as_object_mut).ok_or(RULE)?;
    for field in fields.values_mut() {
        match field["type"].as_str() {
            Some("array") if !is_choice(&field["items"], "anyOf") => return Err(RULE),
            Some("array") if revision < Revision::V2025_11_25 => {
                return Err("has a list, which this client's revision cannot show");
            }
            Some("array" | "string" | "number" | "integer" | "boolean") => {}
            _ if is_choice(field, "oneOf") => field["type"] = "string".into(),
            _ => return Err(RULE),
        }
        if let Some(keywords) = field.as_object_mut() {
            keywords
                .retain(|key, value| key != "format" || FORMATS.iter().any(|name| value == name));
        }
    }
    Ok(shown)
}

fn is_choice(schema: &Value, union: &str) -> bool {
    let is_constant = |branch: &Value| branch["const"].is_string();
    schema["enum"].is_array()
        || schema[union].as_array().is_some_and(|all| all.iter().all(is_constant))
}
