//! The small part of JSON Schema that a client can show as a form.

use crate::error::{Error, Result};
use crate::schema::{Audience, Checker, Generator, without_nulls};
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluicegate_wire::json::Node;
use sluicegate_wire::{RawJson, Revision};
use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

const FORMATS: [&str; 4] = ["date", "date-time", "email", "uri"];
const RULE: &str = "it must be a struct of strings, numbers, booleans, enums and lists of enums";

pub(super) struct FormSchema {
    shown: RawJson,
    has_list: bool,
    /// Holds the answer to the whole schema, and not only to what could be shown.
    checker: Checker,
}

impl FormSchema {
    pub(super) fn new(schema: Value) -> Result<Self> {
        Self::with_checker(schema.clone(), Checker::new(schema)?)
    }

    /// Each type's schema is derived and compiled once.
    pub(super) fn of<T: JsonSchema + 'static>() -> Result<Arc<Self>> {
        static KNOWN: RwLock<BTreeMap<TypeId, Arc<FormSchema>>> = RwLock::new(BTreeMap::new());
        if let Some(known) = KNOWN.read().get(&TypeId::of::<T>()) {
            return Ok(known.clone());
        }
        let schema = Generator::schema_of::<T>(Audience::Input);
        let mut shown = without_nulls(schema.clone());
        if let Some(root) = shown.as_object_mut() {
            root.retain(|keyword, _| matches!(&**keyword, "type" | "properties" | "required"));
            root.entry("properties").or_insert(json!({}));
        }
        let checker = Checker::unvalidated(schema, true).with_validator()?;
        let form = Arc::new(Self::with_checker(shown, checker)?);
        KNOWN.write().insert(TypeId::of::<T>(), form.clone());
        Ok(form)
    }

    fn with_checker(mut shown: Value, checker: Checker) -> Result<Self> {
        let is_object = shown.get("type").is_none_or(|kind| kind == "object");
        let fields =
            shown.get_mut("properties").and_then(Value::as_object_mut).filter(|_| is_object);
        let mut has_list = false;
        for (name, field) in fields.ok_or_else(|| Error::new(RULE))? {
            match field["type"].as_str() {
                Some("array") if is_choice(&field["items"], "anyOf") => has_list = true,
                Some("string" | "number" | "integer" | "boolean") => {}
                // A decimal keeps its digits only as text.
                None if field["type"] == json!(["string", "number"]) => {
                    field["type"] = "string".into()
                }
                None if is_choice(field, "oneOf") => field["type"] = "string".into(),
                _ => {
                    return Err(Error::new(format!(
                        "{RULE}, and its field `{name}` is none of those"
                    )));
                }
            }
            if let Some(keywords) = field.as_object_mut() {
                keywords.retain(|key, value| {
                    key != "format" || FORMATS.iter().any(|name| value == name)
                });
            }
        }
        Ok(Self { shown: shown.into(), has_list, checker })
    }

    /// The schema as a client of `revision` gets it.
    pub(super) fn shown(&self, revision: Revision) -> Result<RawJson> {
        if self.has_list && !revision.has_lists_in_forms() {
            return Err(Error::new("it has a list, which this client's revision cannot show"));
        }
        Ok(self.shown.clone())
    }

    /// Checks and decodes what the person filled in.
    pub(super) fn read<T: DeserializeOwned>(&self, sent: Node<'_>) -> Result<T, String> {
        let repaired = self.checker.repair(sent);
        self.checker
            .read_repaired(&repaired, |content| content.decode().map_err(|why| why.to_string()))
    }
}

fn is_choice(schema: &Value, union: &str) -> bool {
    let is_constant = |branch: &Value| branch["const"].is_string();
    schema["enum"].is_array()
        || schema[union].as_array().is_some_and(|all| all.iter().all(is_constant))
}
