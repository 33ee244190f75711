//! The small part of JSON Schema that a client can show as a form.

use crate::error::Result;
use crate::schema::{Audience, Checker, Generator};
use crate::wire::Revision;
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde_json::{Value, json};
use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

const FORMATS: [&str; 4] = ["date", "date-time", "email", "uri"];

/// Each type's schema is derived and compiled once.
pub(super) fn checker_for<T: JsonSchema + 'static>() -> Result<Arc<Checker>> {
    static KNOWN: RwLock<BTreeMap<TypeId, Arc<Checker>>> = RwLock::new(BTreeMap::new());
    if let Some(known) = KNOWN.read().get(&TypeId::of::<T>()) {
        return Ok(known.clone());
    }
    let mut schema = Generator::schema_of::<T>(Audience::Input);
    if let Some(root) = schema.as_object_mut() {
        root.retain(|keyword, _| matches!(&**keyword, "type" | "properties" | "required"));
        root.entry("properties").or_insert(json!({}));
    }
    let checker = Arc::new(Checker::new(schema)?);
    KNOWN.write().insert(TypeId::of::<T>(), checker.clone());
    Ok(checker)
}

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
