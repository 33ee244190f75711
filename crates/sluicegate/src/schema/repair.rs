//! Undoes the known ways in which clients bend arguments. It runs only after a call has failed its
//! schema, and changes a value only where the schema forbids it as it stands.

use super::generate::names_type;
use crate::wire::{Tape, ambiguous_name};
use serde_json::Value;

/// How many references and unions are followed from one place. A schema may refer to itself.
const MAX_BRANCHES: usize = 64;
/// How deep JSON that came wrapped in a string may nest.
const WRAPPED_DEPTH: usize = 64;

pub(super) fn repaired(mut value: Value, schema: &Value) -> Value {
    mend(&mut value, &Shapes::of([schema], schema));
    value
}

/// Every schema that may describe one value, with references and unions opened.
struct Shapes<'a> {
    all: Vec<&'a Value>,
    root: &'a Value,
}

impl<'a> Shapes<'a> {
    fn of(schemas: impl IntoIterator<Item = &'a Value>, root: &'a Value) -> Self {
        let (mut all, mut next) = (Vec::from_iter(schemas), 0);
        while let Some(&schema) = all.get(next).filter(|_| next < MAX_BRANCHES) {
            all.extend(
                schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)),
            );
            all.extend(
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .filter_map(|key| schema[key].as_array())
                    .flatten(),
            );
            next += 1;
        }
        Self { all, root }
    }

    fn allow(&self, kind: &str) -> bool {
        let mut kinds = self.all.iter().filter_map(|schema| schema.get("type")).peekable();
        kinds.peek().is_none() || kinds.any(|named| names_type(named, kind))
    }

    fn inner(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self::of(self.all.iter().filter_map(|schema| pick(schema)), self.root)
    }
}

fn unwrapped(text: &str) -> Option<Value> {
    let mut tape = Tape::new();
    let value = tape.read(text.as_bytes(), WRAPPED_DEPTH).ok()?;
    ambiguous_name(value).is_none().then(|| value.to_value())
}

fn mend(value: &mut Value, shapes: &Shapes<'_>) {
    if let Value::String(text) = value
        && !shapes.allow("string")
        && let Some(unwrapped) = unwrapped(text)
    {
        *value = unwrapped;
    }
    match value {
        _ if shapes.all.is_empty() => {}
        Value::Number(number) if number.is_f64() && !shapes.allow("number") => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15);
            whole.into_iter().for_each(|whole| *value = (whole as i64).into());
        }
        Value::Array(items)
            if items.is_empty() && !shapes.allow("array") && shapes.allow("object") =>
        {
            *value = Value::Object(Default::default());
        }
        Value::Array(items) => {
            let inner = shapes.inner(|schema| schema.get("items"));
            items.iter_mut().for_each(|item| mend(item, &inner));
        }
        Value::Object(members) => members.retain(|name, member| {
            let inner = shapes.inner(|schema| {
                schema["properties"].get(name).or(schema.get("additionalProperties"))
            });
            let is_blank = match member {
                Value::Null => !inner.allow("null"),
                Value::String(text) => matches!(&**text, "" | "null") && !inner.allow("string"),
                _ => false,
            };
            if is_blank {
                return shapes.all.iter().any(|schema| names_type(&schema["required"], name));
            }
            mend(member, &inner);
            true
        }),
        _ => {}
    }
}
