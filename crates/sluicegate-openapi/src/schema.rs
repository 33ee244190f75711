//! Translates a description's schemas to JSON Schema 2020-12, with references opened and size bounded.
//!
//! Each operation has two: a small one that is shown to the model, and a full one that is enforced.

use crate::description::Description;
use crate::merged::Merged;
use crate::naming::brief;
use crate::operation::{Argument, FIELDS, Need, Operation};
use crate::payload::FILE_KEYS;
use crate::walk::{Walk, items};
use serde_json::{Map, Value, json};
use std::collections::HashSet;

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
/// Past this many schemas in one argument a translation stops descending.
const MAX_NODES: usize = 5_000;
const MAX_DEPTH: usize = 10;
/// The work of one translation. What lies beyond it is left to the upstream to check.
const SHOWN_ALLOWANCE: usize = 2 << 20;
const ENFORCED_ALLOWANCE: usize = 32 << 20;
/// Every key of a reply is compared with each of them.
const MAX_FIELDS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// For the model, with descriptions cut to this length.
    Shown {
        wordiness: usize,
    },
    Enforced {
        keeps_patterns: bool,
    },
}

struct Translator<'a> {
    walk: Walk<'a>,
    purpose: Purpose,
    max_depth: usize,
    file_depth: Option<usize>,
    nodes: usize,
    /// The schemas that are being opened, so that a cycle stops at once.
    open: Vec<Option<*const Value>>,
}

impl Operation {
    /// The schema to show, with detail dropped from the deepest levels until it fits `budget` bytes.
    pub(crate) fn shown_schema(&self, description: &Description, budget: usize) -> Value {
        let mut schema = Value::Null;
        for (max_depth, wordiness) in
            [(8, 240), (4, 160), (3, 100), (2, 100), (1, 100), (0, 100), (0, 40), (0, 0)]
        {
            let mut translator =
                Translator::new(description, Purpose::Shown { wordiness }, max_depth);
            schema = translator.arguments(self);
            if !translator.walk.is_spent() && schema.to_string().len() <= budget {
                break;
            }
        }
        schema
    }

    pub(crate) fn enforced_schema(&self, description: &Description, keeps_patterns: bool) -> Value {
        let mut schema =
            Translator::new(description, Purpose::Enforced { keeps_patterns }, MAX_DEPTH)
                .arguments(self);
        schema["properties"][FIELDS]["maxItems"] = MAX_FIELDS.into();
        schema
    }
}

impl<'a> Translator<'a> {
    fn new(description: &'a Description, purpose: Purpose, max_depth: usize) -> Self {
        let is_shown = matches!(purpose, Purpose::Shown { .. });
        let walk =
            Walk::new(description, if is_shown { SHOWN_ALLOWANCE } else { ENFORCED_ALLOWANCE });
        Self { walk, purpose, max_depth, file_depth: None, nodes: 0, open: Vec::new() }
    }

    fn is_shown(&self) -> bool {
        matches!(self.purpose, Purpose::Shown { .. })
    }

    fn wordiness(&self) -> usize {
        if let Purpose::Shown { wordiness } = self.purpose { wordiness } else { 0 }
    }

    fn arguments(&mut self, operation: &'a Operation) -> Value {
        let mut properties = Map::new();
        for argument in &operation.arguments {
            self.file_depth = operation.body.as_ref().and_then(|body| body.file_depth(argument));
            properties.insert(argument.name.clone(), self.argument(argument));
        }
        let fields = json!({ "type": "array", "items": { "type": "string" }, "description": "Keep only these fields of the reply, such as id or user.login" });
        properties.insert(FIELDS.into(), fields);
        let required = operation.arguments.iter().filter(|argument| argument.need == Need::Always);
        let required: Vec<_> = required.map(|argument| &argument.name).collect();
        let mut schema = json!({ "type": "object", "properties": properties });
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        // A misspelt filter that was ignored would give a wrong answer.
        schema["additionalProperties"] = false.into();
        schema
    }

    fn argument(&mut self, argument: &'a Argument) -> Value {
        self.nodes = 0;
        let mut schema =
            self.translate(&Vec::from_iter(argument.schemas.iter().map(|schema| &**schema)), 0);
        if !argument.is_in_body()
            && let Some(Value::Array(kinds)) = schema.get_mut("type")
        {
            // Only a body can say null. Anywhere else it means that there is no value.
            kinds.retain(|kind| kind != "null");
        }
        if self.wordiness() > 0 {
            let own = argument.description.as_deref().and_then(Value::as_str);
            let words = [
                (!argument.wire.is_ascii()).then(|| format!("{:.60}:", argument.wire)),
                own.map(|text| brief(text, self.wordiness()))
                    .or(schema["description"].as_str().map(Into::into)),
                (argument.need == Need::WithBody)
                    .then(|| "(required with any other body field)".into()),
            ];
            schema.as_object_mut().into_iter().for_each(|schema| describe(schema, &words));
        }
        schema
    }

    fn translate(&mut self, schemas: &[&'a Value], depth: usize) -> Value {
        self.nodes += 1;
        let mut schema = self.known(schemas, depth).unwrap_or_default();
        if self.is_shown() && !schema.contains_key("type") && !schema.contains_key("anyOf") {
            schema.extend([
                ("type".into(), json!(["object", "array", "string", "number", "boolean"])),
                ("items".into(), json!({})),
            ]);
        }
        schema.into()
    }

    /// It fails only when the walk is spent.
    fn known(&mut self, schemas: &[&'a Value], depth: usize) -> Result<Map<String, Value>, String> {
        let source = Merged::of(&self.walk, schemas)?;
        let mut schema;
        if self.file_depth == Some(depth) && source.is_file(self.walk.description.dialect) {
            schema = file_schema();
        } else {
            schema = self.constraints(&source)?;
            let origin = source.origin.map(std::ptr::from_ref);
            let is_cycle = origin.is_some() && self.open.contains(&origin);
            let may_open = !is_cycle && self.nodes < MAX_NODES && self.open.len() < 3 * MAX_DEPTH;
            self.open.push(origin);
            // A list or a union adds no level of its own, so even the smallest schema says what it holds.
            self.list(&source, &mut schema, depth, may_open);
            if may_open {
                self.union(&source, &mut schema, depth);
            }
            if may_open && depth < self.max_depth {
                self.record(&source, &mut schema, depth);
            }
            self.open.pop();
        }
        if self.wordiness() > 0 {
            // Formats are often wrong, so they are told rather than enforced.
            let format = source
                .get("format")
                .as_str()
                .filter(|format| format.starts_with("date") || format.ends_with("time"));
            let words = [
                source.get("description").as_str().map(|text| brief(text, self.wordiness())),
                format.map(|format| format!("({format:.40})")),
            ];
            describe(&mut schema, &words);
        }
        Ok(schema)
    }

    /// Keeps each keyword only in a form that is valid, because real descriptions hold many that are not.
    fn constraints(&self, source: &Merged<'a>) -> Result<Map<String, Value>, String> {
        let mut schema = self.kinds_and_values(source)?;
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
        {
            let key = if source.get(exclusive) == true { exclusive } else { bound };
            for (key, number) in [(key, source.get(bound)), (exclusive, source.get(exclusive))] {
                schema.extend(number.is_number().then(|| (key.into(), number.clone())));
            }
        }
        let is_worth_showing = |count: &u64| !self.is_shown() || (1..1_000).contains(count);
        schema.extend(COUNTS.iter().filter_map(|&key| {
            Some((key.into(), source.get(key).as_u64().filter(is_worth_showing)?.into()))
        }));
        let (pattern, default) = (source.get("pattern"), source.get("default"));
        let others = [
            (
                "pattern",
                pattern.is_string() && self.purpose == Purpose::Enforced { keeps_patterns: true },
            ),
            ("default", !default.is_null() && self.wordiness() > 0),
            ("uniqueItems", source.get("uniqueItems") == true && !self.is_shown()),
            // A fraction has no exact multiples in floating point.
            ("multipleOf", source.get("multipleOf").as_u64().is_some_and(|factor| factor > 1)),
        ];
        for (key, _) in others.into_iter().filter(|(_, is_kept)| *is_kept) {
            self.walk.spend_on(source.get(key))?;
            schema.insert(key.into(), source.get(key).clone());
        }
        Ok(schema)
    }

    /// `type` and `enum`.
    fn kinds_and_values(&self, source: &Merged<'a>) -> Result<Map<String, Value>, String> {
        ["type", "enum", "const"].iter().try_for_each(|key| self.walk.spend_on(source.get(key)))?;
        let stated = source
            .get("type")
            .as_array()
            .map_or(std::slice::from_ref(source.get("type")), Vec::as_slice);
        let mut kinds: Vec<&str> =
            TYPES.into_iter().filter(|kind| stated.iter().any(|stated| stated == kind)).collect();
        let mut values = if source.has("const") {
            vec![source.get("const").clone()]
        } else {
            items(source.get("enum")).to_vec()
        };
        let is_nullable = is_marked_nullable(source)
            || stated.contains(&"null".into())
            || values.contains(&Value::Null);
        let is_only_null = stated == ["null"] || values == [Value::Null];
        values.retain(|value| !value.is_null());
        if kinds.is_empty() {
            let implied = [
                (source.has("properties"), "object"),
                (source.has("items"), "array"),
                (
                    source.is_binary()
                        || (!values.is_empty() && values.iter().all(Value::is_string)),
                    "string",
                ),
            ];
            kinds.extend(implied.into_iter().find_map(|(holds, kind)| holds.then_some(kind)));
        }
        match kinds[..] {
            ["string"] => {
                values.iter_mut().for_each(|value| *value = crate::style::plain(value).into())
            }
            // Many descriptions put here the values that the items may have.
            ["array"] => values.retain(Value::is_array),
            _ => {}
        }
        if is_nullable && !self.is_shown() {
            kinds.extend((!kinds.is_empty() || is_only_null).then_some("null"));
            values.extend((!values.is_empty()).then_some(Value::Null));
        }
        let mut schema = Map::new();
        match kinds[..] {
            [] => {}
            [only] => _ = schema.insert("type".into(), only.into()),
            _ => _ = schema.insert("type".into(), kinds.into()),
        }
        if !values.is_empty() && (!self.is_shown() || values.len() <= 10 + self.wordiness() / 2) {
            schema.insert("enum".into(), values.into());
        }
        Ok(schema)
    }

    fn list(
        &mut self,
        source: &Merged<'a>,
        schema: &mut Map<String, Value>,
        depth: usize,
        may_open: bool,
    ) {
        let is_list = |kind: &Value| kind == "array" || items(kind).contains(&"array".into());
        if schema.get("type").is_some_and(is_list) {
            // After `prefixItems`, `items` speaks only of the rest.
            let is_uniform = source.get("items").is_object() && !source.has("prefixItems");
            let each = if may_open && is_uniform {
                self.translate(&[source.get("items")], depth)
            } else {
                json!({})
            };
            schema.insert("items".into(), each);
        }
    }

    fn union(&mut self, source: &Merged<'a>, schema: &mut Map<String, Value>, depth: usize) {
        let (is_shown, mut seen, mut branches) = (self.is_shown(), HashSet::new(), Vec::new());
        for branch in source.branches() {
            if self.walk.spend(1).is_err() {
                return;
            }
            if !is_shown || branch["type"] != "null" {
                let branch = self.translate(&[branch], depth);
                branches.extend(seen.insert(branch.clone()).then_some(branch));
            }
        }
        if !branches.is_empty() && !is_shown && is_marked_nullable(source) {
            branches.push(json!({ "type": "null" }));
        }
        match &mut branches[..] {
            [] => {}
            [Value::Object(only)] => std::mem::take(only)
                .into_iter()
                .for_each(|(key, value)| _ = schema.entry(key).or_insert(value)),
            _ => _ = schema.insert("anyOf".into(), branches.into()),
        }
    }

    fn record(&mut self, source: &Merged<'a>, schema: &mut Map<String, Value>, depth: usize) {
        let Ok(fields) = source.fields(&self.walk) else { return };
        let required: Vec<_> =
            fields.iter().filter(|field| field.is_required).map(|field| field.name).collect();
        let properties: Map<_, _> = fields
            .iter()
            .map(|field| (field.name.to_owned(), self.translate(&field.schemas, depth + 1)))
            .collect();
        schema.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        // Beside `patternProperties`, which is not translated, it would cover more than it should.
        let extra = source.get("additionalProperties");
        if extra.as_object().is_some_and(|extra| !extra.is_empty())
            && !source.has("patternProperties")
        {
            schema.insert("additionalProperties".into(), self.translate(&[extra], depth + 1));
        }
    }
}

fn is_marked_nullable(source: &Merged<'_>) -> bool {
    source.get("nullable") == true || source.get("x-nullable") == true
}

fn describe(schema: &mut Map<String, Value>, words: &[Option<String>]) {
    let words = words.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ");
    schema.extend((!words.is_empty()).then(|| ("description".into(), words.into())));
}

fn file_schema() -> Map<String, Value> {
    let properties = Value::from_iter(FILE_KEYS.map(|key| (key, json!({ "type": "string" }))));
    let parts = [
        ("type", json!("object")),
        ("title", json!("A file: give base64 or text")),
        ("properties", properties),
        ("additionalProperties", json!(false)),
    ];
    parts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
