//! Translates a description's schemas to JSON Schema, for one of two purposes.
//!
//! The schema that a model is shown is small, and opens references only to some depth. The schema
//! that is enforced opens just the parts that one call's arguments use, to any depth, so its size
//! follows the call rather than the description.

use super::keywords::{Allowed, Schema, add_bounds, add_checks, as_type};
use super::merged::{Direction, Merged};
use crate::description::{Description, STEP, Walk};
use crate::naming::brief;
use crate::tree::Tree;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

/// The members of the object by which a model gives a file.
pub(crate) const FILE_KEYS: [&str; 4] = ["base64", "text", "filename", "content_type"];
/// How many schemas may be open within one another, counting lists and unions.
const MAX_NESTING: usize = 64;
/// About the bytes that the smallest property takes in a schema.
const PROPERTY_BYTES: usize = 20;
/// Keywords that may name properties, and are not translated.
const CONDITIONALS: [&str; 4] = ["then", "else", "dependentSchemas", "dependencies"];

/// How much a shown schema says.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    /// How many objects deep it lists properties.
    pub(crate) depth: usize,
    /// The most bytes in one description.
    pub(crate) words: usize,
}

#[derive(Clone, Copy)]
enum Purpose {
    Shown(Detail),
    Enforced { keeps_patterns: bool },
}

pub(crate) struct Translator<'a> {
    walk: Walk<'a>,
    purpose: Purpose,
    pub(crate) direction: Direction,
    /// How many objects deep a file can be. Anywhere else `binary` is just a string.
    pub(crate) file_depth: Option<usize>,
    /// What is left of a shown schema's budget. Translation stops early once it is used up.
    bytes_left: usize,
    /// The address and depth of each schema that is being opened, so that a cycle stops at once.
    open: Vec<(Option<usize>, usize)>,
    nesting: usize,
    /// Whether some object's properties were left out for its depth.
    pub(crate) left_out_fields: bool,
}

impl<'a> Translator<'a> {
    pub(crate) fn shown(description: &'a Description, detail: Detail, budget: usize) -> Self {
        Self::new(Walk::new(description, 2 << 20), Purpose::Shown(detail), budget)
    }

    pub(crate) fn enforced(description: &'a Description, keeps_patterns: bool) -> Self {
        Self::new(Walk::for_one_call(description), Purpose::Enforced { keeps_patterns }, usize::MAX)
    }

    fn new(walk: Walk<'a>, purpose: Purpose, bytes_left: usize) -> Self {
        Self {
            walk,
            purpose,
            direction: Direction::Request,
            file_depth: None,
            bytes_left,
            open: Vec::new(),
            nesting: 0,
            left_out_fields: false,
        }
    }

    /// Whether it ran out of budget or of work, and so left parts unchecked or unshown.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.bytes_left == 0 || self.walk.is_spent()
    }

    /// The most bytes in one description.
    pub(crate) fn words(&self) -> usize {
        if let Purpose::Shown(detail) = self.purpose { detail.words } else { 0 }
    }

    fn is_shown(&self) -> bool {
        matches!(self.purpose, Purpose::Shown(_))
    }

    /// The schema that all of `schemas` amount to. An enforced one covers just `values`.
    pub(crate) fn translate(&mut self, schemas: &[Tree], values: &[Tree], depth: usize) -> Value {
        self.nesting += 1;
        let mut schema = self.try_translate(schemas, values, depth).unwrap_or_default();
        self.nesting -= 1;
        if !schema.contains_key("type") && !schema.contains_key("anyOf") {
            if self.is_shown() {
                // Some clients refuse a schema that has no type.
                schema.insert(
                    "type".into(),
                    json!(["object", "array", "string", "number", "boolean"]),
                );
                schema.insert("items".into(), json!({}));
            } else if !schema.contains_key("properties") {
                schema.insert("additionalProperties".into(), true.into());
            }
        }
        let words = schema.get("description").and_then(Value::as_str).map_or(0, str::len);
        self.bytes_left = self.bytes_left.saturating_sub(PROPERTY_BYTES + words);
        schema.into()
    }

    /// It fails only when the translator is exhausted.
    fn try_translate(&mut self, schemas: &[Tree], values: &[Tree], depth: usize) -> Option<Schema> {
        if self.is_exhausted() {
            return None;
        }
        let source = Merged::of(&self.walk, schemas).ok()?;
        // A part with no type may be a file, and may be plain text too.
        let is_plain = !source.is_binary() && values.iter().any(|value| !value.is_object());
        if self.file_depth == Some(depth)
            && source.is_file(self.walk.description.dialect)
            && !is_plain
        {
            let mut schema = file_schema();
            self.describe(&source, &mut schema);
            return Some(schema);
        }
        for keyword in ["enum", "const", "default", "pattern"] {
            self.walk.spend_on(source.get(keyword)).ok()?;
        }
        let allowed = Allowed::by(&source);
        let mut schema = self.constraints(&source, &allowed);
        let base = source.base.as_ref().map(Tree::address);
        // A value ends, so only a union that holds itself can make an enforced schema go round.
        let is_cycle = base.is_some()
            && self.open.iter().any(|&(open, at)| open == base && (self.is_shown() || at == depth));
        let may_open = !is_cycle && self.nesting < MAX_NESTING;
        self.open.push((base, depth));
        if allowed.types.contains(&"array") {
            let items = if may_open { self.items(&source, values, depth) } else { json!({}) };
            schema.insert("items".into(), items);
        }
        let may_be_object = allowed.types.is_empty() || allowed.types.contains(&"object");
        if may_be_object {
            self.add_properties(&source, &mut schema, values, depth, may_open);
        }
        let has_null_branch = may_open && self.add_union(&source, &mut schema, values, depth);
        self.open.pop();
        self.describe(&source, &mut schema);
        if allowed.is_nullable || has_null_branch {
            self.allow_null(&mut schema);
        }
        Some(schema)
    }

    fn constraints(&self, source: &Merged, allowed: &Allowed) -> Schema {
        let mut schema = Schema::new();
        match allowed.types[..] {
            _ if allowed.is_only_null => _ = schema.insert("type".into(), "null".into()),
            [] => {}
            [only] => _ = schema.insert("type".into(), only.into()),
            _ => _ = schema.insert("type".into(), allowed.types.clone().into()),
        }
        let max_values = if self.is_shown() { 10 + self.words() / 2 } else { usize::MAX };
        if (1..=max_values).contains(&allowed.values.len()) {
            schema.insert("enum".into(), allowed.values.clone().into());
        }
        add_bounds(source, &mut schema, |count| !self.is_shown() || (1..1_000).contains(&count));
        if let Purpose::Enforced { keeps_patterns } = self.purpose {
            add_checks(source, &mut schema, keeps_patterns);
        } else if self.words() > 0
            && !source.get("default").is_null()
            && let Some(default) = as_type(source.get("default"), &allowed.types)
        {
            schema.insert("default".into(), default);
        }
        schema
    }

    fn describe(&self, source: &Merged, schema: &mut Schema) {
        if self.words() == 0 {
            return;
        }
        if let Some(text) = source.get("description").as_str() {
            schema.insert("description".into(), brief(text, self.words()).into());
        }
        // Formats are often wrong, so they are told rather than enforced.
        let format = source.get("format").str();
        if format.starts_with("date") || format.ends_with("time") {
            add_description(schema, &format!("({format:.40})"));
        }
    }

    /// Some clients mishandle a union with null, so a shown schema says it in OpenAPI's way.
    fn allow_null(&self, schema: &mut Schema) {
        if schema.get("type").is_some_and(|name| name == "null") {
            return;
        }
        if self.is_shown() {
            if schema.contains_key("type") {
                schema.insert("nullable".into(), true.into());
            } else {
                add_description(schema, "(may be null)");
            }
            return;
        }
        let additions =
            [("type", json!("null")), ("enum", json!(null)), ("anyOf", json!({ "type": "null" }))];
        for (keyword, addition) in additions {
            match schema.get_mut(keyword) {
                Some(Value::Array(all)) if all.contains(&addition) => {}
                Some(Value::Array(all)) => all.push(addition),
                Some(one) => *one = json!([one, addition]),
                None => {}
            }
        }
    }

    fn items(&mut self, source: &Merged, values: &[Tree], depth: usize) -> Value {
        let schemas: Vec<_> =
            source.all("items").filter(|items| items.is_object()).cloned().collect();
        let items: Vec<_> = unwrapped(values).flat_map(|list| list.items().to_vec()).collect();
        // After `prefixItems`, `items` speaks only of the rest.
        if schemas.is_empty() || source.has("prefixItems") || self.walk.spend(items.len()).is_err()
        {
            return json!({});
        }
        if self.is_shown() {
            // A list adds no level of its own, so even the smallest schema says what it holds.
            return self.translate(&schemas, &[], depth);
        }
        if items.is_empty() {
            return json!({});
        }
        // The items are other values than their list, so meeting the same schema in them is no cycle.
        let open = std::mem::take(&mut self.open);
        let schema = self.translate(&schemas, &items, depth);
        self.open = open;
        schema
    }

    /// Returns whether one of the branches is null.
    fn add_union(
        &mut self,
        source: &Merged,
        schema: &mut Schema,
        values: &[Tree],
        depth: usize,
    ) -> bool {
        let mut branches = Vec::new();
        let mut seen = HashSet::new();
        let mut has_null = false;
        for branch in source.branches() {
            if self.is_exhausted() || self.walk.spend(values.len()).is_err() {
                schema.insert("additionalProperties".into(), true.into());
                return false;
            }
            let branch = self.translate(std::slice::from_ref(branch), values, depth);
            if branch["type"] == "null" {
                has_null = true;
            } else if seen.insert(branch.to_string()) {
                branches.push(branch);
            }
        }
        match &mut branches[..] {
            [] => {}
            [Value::Object(only)] if !schema.contains_key("properties") => {
                if only.contains_key("properties") && !source.is_open() {
                    schema.remove("additionalProperties");
                }
                for (keyword, value) in std::mem::take(only) {
                    schema.entry(keyword).or_insert(value);
                }
            }
            _ => _ = schema.insert("anyOf".into(), branches.into()),
        }
        has_null
    }

    fn add_properties(
        &mut self,
        source: &Merged,
        schema: &mut Schema,
        values: &[Tree],
        depth: usize,
        may_open: bool,
    ) {
        let objects: Vec<_> = unwrapped(values).filter(Tree::is_object).collect();
        let is_wanted = match self.purpose {
            Purpose::Shown(detail) => depth < detail.depth,
            Purpose::Enforced { .. } => !objects.is_empty(),
        };
        if !is_wanted || !may_open {
            self.left_out_fields |= source.has("properties");
            return;
        }
        let tags: Vec<_> = match source.discriminator() {
            Some(property) => objects.iter().map(|object| object[property].str()).collect(),
            None => Vec::new(),
        };
        let Ok(fields) = source.fields(&self.walk, self.direction, &tags) else { return };
        let mut given = HashMap::<&str, Vec<Tree>>::new();
        for (name, value) in objects.iter().flat_map(Tree::members) {
            given.entry(name).or_default().push(value.clone());
        }
        let (mut properties, mut required) = (Schema::new(), Vec::new());
        for field in &fields {
            let values = given.remove(&*field.name).unwrap_or_default();
            let mut property = match (self.is_shown(), field.is_excluded) {
                (true, true) => continue,
                // A record that was read may be sent back whole, with its read-only fields.
                (false, is_excluded) if is_excluded || values.is_empty() => json!({}),
                _ => self.translate(&field.schemas, &values, depth + 1),
            };
            if let (true, Some(note), Value::Object(property)) =
                (self.is_shown(), &field.note, &mut property)
            {
                add_description(property, note);
            }
            properties.insert(field.name.to_string(), property);
            if field.is_required && !field.is_excluded {
                required.push(&*field.name);
            }
        }
        let lists_properties = fields.iter().any(|field| !field.schemas.is_empty());
        if !properties.is_empty() {
            schema.insert("properties".into(), properties.into());
        }
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        let mut others: Vec<_> = given.into_iter().collect();
        others.sort_unstable_by_key(|&(name, _)| name);
        let others: Vec<_> = others.into_iter().flat_map(|(_, values)| values).collect();
        if let Some(others) = self.other_properties(source, &others, depth, lists_properties) {
            schema.insert("additionalProperties".into(), others);
        }
    }

    /// The schema of properties that are not listed. With none, the checker refuses their names.
    fn other_properties(
        &mut self,
        source: &Merged,
        values: &[Tree],
        depth: usize,
        lists_properties: bool,
    ) -> Option<Value> {
        let stated = source.get("additionalProperties");
        // Beside `patternProperties`, which is not translated, it would cover more than it should.
        let is_typed = stated.is_object() && !stated.is_empty() && !source.has("patternProperties");
        if is_typed && (self.is_shown() || !values.is_empty()) {
            self.walk.spend(STEP).ok()?;
            return Some(self.translate(std::slice::from_ref(stated), values, depth + 1));
        }
        if self.is_shown() {
            return (lists_properties && source.is_open()).then_some(true.into());
        }
        let unions = source.all("oneOf").chain(source.all("anyOf")).count();
        let may_list_more = unions > 1 || CONDITIONALS.iter().any(|keyword| source.has(keyword));
        // A branch such as `{required: [a]}` only adds a condition to the object around it.
        let is_free_form = !lists_properties && unions == 0 && source.has("type");
        (source.is_open() || may_list_more || is_free_form).then_some(true.into())
    }
}

/// The values, with any that a client sent as JSON inside a string opened, as the checker opens them.
fn unwrapped(values: &[Tree]) -> impl Iterator<Item = Tree> {
    values.iter().map(|value| {
        let wrapped = value.as_str().filter(|text| text.trim_start().starts_with(['[', '{']));
        wrapped.and_then(Tree::parse).unwrap_or_else(|| value.clone())
    })
}

/// Appends to the schema's description.
pub(crate) fn add_description(schema: &mut Schema, words: &str) {
    let text = match schema.get("description").and_then(Value::as_str) {
        Some(start) => format!("{start} {words}"),
        None => words.to_owned(),
    };
    schema.insert("description".into(), text.into());
}

fn file_schema() -> Schema {
    let properties = Value::from_iter(FILE_KEYS.map(|key| (key, json!({ "type": "string" }))));
    Schema::from_iter([
        ("type".into(), json!("object")),
        ("title".into(), json!("A file: give base64 or text")),
        ("properties".into(), properties),
        ("additionalProperties".into(), json!(false)),
    ])
}
