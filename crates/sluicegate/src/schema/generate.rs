//! Turns what schemars derives into the plain subset that clients and model APIs agree on.

use schemars::generate::{SchemaGenerator, SchemaSettings};
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// The formats that JSON Schema defines. Validators warn about any other.
const STANDARD_FORMATS: &[&str] = &[
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Describes what is deserialised.
    Input,
    /// Describes what is serialised.
    Output,
}

/// Collects the types of one schema. Only recursive types become references.
pub(crate) struct Generator {
    pub(crate) inner: SchemaGenerator,
}

impl Generator {
    pub(crate) fn new(audience: Audience) -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let settings =
            if audience == Audience::Output { settings.for_serialize() } else { settings };
        Self { inner: settings.into_generator() }
    }

    pub(crate) fn schema_of<T: JsonSchema>(audience: Audience) -> Value {
        let mut generator = Self::new(audience);
        let root = generator.inner.subschema_for::<T>().to_value();
        generator.finish(root)
    }

    pub(crate) fn finish(mut self, mut root: Value) -> Value {
        if !root.is_object() {
            root = any_value();
        }
        let definitions = self.inner.take_definitions(false);
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        each_schema(&mut root, |schema| {
            merge_constants(schema);
            if schema
                .get("format")
                .and_then(Value::as_str)
                .is_some_and(|name| !STANDARD_FORMATS.contains(&name))
            {
                schema.remove("format");
            }
        });
        give_types_to_wildcards(&mut root);
        root
    }
}

/// Some clients drop every tool of a server over one `true` schema or an array with no `items`,
/// and send values as strings where there is no type.
pub(crate) fn give_types_to_wildcards(root: &mut Value) {
    each_schema(root, |schema| {
        for property in properties(schema) {
            let constrains = |key: &String| !matches!(&**key, "description" | "title" | "default");
            match property {
                Value::Bool(true) => *property = any_value(),
                Value::Bool(false) => *property = json!({ "not": {} }),
                Value::Object(notes) if !notes.keys().any(constrains) => {
                    notes.extend(any_value().as_object().cloned().into_iter().flatten());
                }
                _ => {}
            }
        }
        let is_array = schema.get("type").is_some_and(|kind| type_includes(kind, "array"));
        if is_array
            && schema.get("items").is_none_or(|items| items == true)
            && !schema.contains_key("unevaluatedItems")
        {
            schema.insert("items".into(), json!({}));
        }
    });
}

fn any_value() -> Value {
    json!({ "type": ["object", "array", "string", "number", "boolean", "null"], "items": {} })
}

/// Whether the value of a `type` keyword is `name`, or is a list that includes it.
fn type_includes(kind: &Value, name: &str) -> bool {
    kind == name || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == name))
}

/// Visits each schema before the ones inside it.
fn each_schema(root: &mut Value, mut visit: impl FnMut(&mut Map<String, Value>)) {
    if let Ok(root) = <&mut Schema>::try_from(root) {
        let visit_object = |schema: &mut Schema| {
            if let Some(schema) = schema.as_object_mut() {
                visit(schema);
            }
        };
        RecursiveTransform(visit_object).transform(root);
    }
}

fn properties(schema: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
}

/// An input schema as it is listed. Unions with null fail in some model APIs, so null is shown only
/// where it may mean something else than leaving the value out. It is accepted all the same.
pub(crate) fn without_needless_nulls(mut schema: Value) -> Value {
    each_schema(&mut schema, |schema| remove_nulls(schema, true));
    schema
}

/// The schema of a form, whose fields cannot be null.
#[cfg(feature = "questions")]
pub(crate) fn without_nulls(mut schema: Value) -> Value {
    each_schema(&mut schema, |schema| remove_nulls(schema, false));
    schema
}

fn remove_nulls(schema: &mut Map<String, Value>, keeps_meaningful: bool) {
    let required = schema.get("required").cloned().unwrap_or_default();
    let all = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    let optional = all.filter(|(name, _)| !type_includes(&required, name));
    for property in optional.filter_map(|(_, property)| property.as_object_mut()) {
        // Such a field has a value of its own for when it is left out, and a mirrored one has one type.
        let has_default =
            property.contains_key("default") && !property.contains_key("x-mcp-header");
        property.retain(|key, value| key != "default" || !value.is_null());
        if has_default && keeps_meaningful {
            continue;
        }
        if let Some(Value::Array(values)) = property.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(Value::Array(kinds)) = property.get_mut("type") {
            kinds.retain(|kind| kind != "null");
            if let [only] = &kinds[..] {
                property["type"] = only.clone();
            }
        }
        if let Some(Value::Array(branches)) = property.get_mut("anyOf") {
            branches.retain(|branch| branch["type"] != "null");
            if let [Value::Object(only)] = &mut branches[..] {
                let only = std::mem::take(only);
                property.remove("anyOf");
                for (key, value) in only {
                    match (property.get_mut(&key), value) {
                        (Some(Value::String(outer)), Value::String(inner))
                            if key == "description" =>
                        {
                            *outer = format!("{outer}\n{inner}")
                        }
                        (Some(_), _) => {}
                        (None, value) => _ = property.insert(key, value),
                    }
                }
            }
        }
    }
}

/// An enum with documented variants is derived as a union. A plain `enum` is shorter and works
/// everywhere, and the variants' docs move to the description.
fn merge_constants(schema: &mut Map<String, Value>) {
    let Some(Value::Array(branches)) = schema.get("oneOf") else { return };
    let (mut values, mut notes) = (Vec::new(), Vec::new());
    notes.extend(schema.get("description").and_then(Value::as_str).map(str::to_owned));
    for branch in branches {
        match (&branch["const"], &branch["enum"]) {
            _ if branch["type"] != "string" || branch.get("title").is_some() => return,
            (Value::String(value), _) => {
                values.push(json!(value));
                notes.extend(branch["description"].as_str().map(|note| format!("{value}: {note}")));
            }
            (_, Value::Array(several)) => values.extend_from_slice(several),
            _ => return,
        }
    }
    schema.remove("oneOf");
    schema.extend([("type".into(), "string".into()), ("enum".into(), values.into())]);
    if !notes.is_empty() {
        schema.insert("description".into(), notes.join("\n").into());
    }
}
