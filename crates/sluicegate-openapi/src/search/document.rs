//! What the index knows of one operation or tool.

use super::intent::Intent;
use crate::description::{Description, Walk};
use crate::operation::{Location, Operation};
use crate::schema::{Direction, Merged, fields_within};
use crate::template::fill;
use crate::tree::Tree;
use serde_json::Value;

pub(super) const ZONES: usize = 6;
/// How much of each operation is indexed.
const MAX_DETAILS_BYTES: usize = 600;
const MAX_FIELD_BYTES: usize = 200;
const MAX_ZONE_BYTES: usize = 4_000;
const WALK_ALLOWANCE: usize = 256 << 10;

pub(crate) struct Document {
    pub(super) name: String,
    pub(super) intent: Intent,
    /// An operation's path without its parameters, or a tool's name.
    pub(super) path: String,
    pub(super) is_deprecated: bool,
    pub(super) zones: Zones,
}

/// The text about one operation.
#[derive(Default)]
pub(super) struct Zones {
    pub(super) summary: String,
    /// Its name, the fixed parts of its path, and its tags.
    name: String,
    details: String,
    /// The names of its arguments and their fields, and the values that they list.
    fields: String,
    field_details: String,
    reply_fields: String,
}

impl Document {
    /// `prefix` is what its name begins with.
    pub(crate) fn of_operation(
        description: &Description,
        operation: &Operation,
        prefix: &str,
    ) -> Self {
        let mut zones = Zones::of(description, operation);
        zones.name.insert_str(0, prefix);
        Self {
            name: format!("{prefix}{}", operation.name),
            intent: Intent::of_operation(operation),
            path: fill(&operation.path, |_| Some("")),
            is_deprecated: operation.is_deprecated,
            zones,
        }
    }

    pub(crate) fn of_tool(definition: &Value, summary: &str, may_write: bool) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = text(&definition["name"]);
        let mut zones = Zones {
            summary: if summary.is_empty() { name.clone() } else { first_sentence(summary).into() },
            name: format!("{name} {}", text(&definition["title"])),
            ..Zones::default()
        };
        append(&mut zones.details, &text(&definition["description"]), MAX_DETAILS_BYTES);
        let fields =
            |schema: &str| definition[schema]["properties"].as_object().into_iter().flatten();
        for (field, schema) in fields("inputSchema") {
            append(&mut zones.fields, field, MAX_FIELD_BYTES);
            append(&mut zones.field_details, &text(&schema["description"]), MAX_FIELD_BYTES);
        }
        for (field, _) in fields("outputSchema") {
            append(&mut zones.reply_fields, field, MAX_FIELD_BYTES);
        }
        let intent = if may_write {
            Intent::of_writing(&name, summary).unwrap_or(Intent::Other)
        } else {
            Intent::Read
        };
        Self { path: name.clone(), name, intent, is_deprecated: false, zones }
    }
}

impl Zones {
    fn of(description: &Description, operation: &Operation) -> Self {
        let walk = Walk::new(description, WALK_ALLOWANCE);
        let fixed = operation.path.split('/').filter(|segment| !segment.starts_with('{'));
        let names = [&*operation.name]
            .into_iter()
            .chain(fixed)
            .chain(operation.tags.iter().map(String::as_str));
        let mut zones = Self {
            summary: headline(operation).into(),
            name: names.collect::<Vec<_>>().join(" "),
            ..Self::default()
        };
        append(&mut zones.details, operation.details.str(), MAX_DETAILS_BYTES);
        let body = operation
            .body
            .as_ref()
            .and_then(|body| body.offers[0].arguments(&walk, &[], &Tree::Null).ok());
        let body = body.unwrap_or_default().arguments;
        for argument in
            operation.parameters.iter().chain(&body).filter(|argument| !argument.is_in_path())
        {
            zones.add_field(&walk, &argument.wire, argument.description.str(), &argument.schemas);
        }
        // A body that is not split into arguments, or that only wraps one record, keeps its fields deeper.
        for argument in
            body.iter().filter(|argument| argument.location == Location::Body || body.len() <= 3)
        {
            for field in fields_within(&walk, &argument.schemas, Direction::Request) {
                zones.add_field(&walk, &field.name, "", &field.schemas);
            }
        }
        if !operation.writes {
            for field in
                fields_within(&walk, std::slice::from_ref(&operation.reply), Direction::Reply)
            {
                append(&mut zones.reply_fields, &field.name, MAX_FIELD_BYTES);
            }
        }
        zones
    }

    fn add_field(&mut self, walk: &Walk<'_>, name: &str, about: &str, schemas: &[Tree]) {
        append(&mut self.fields, name, MAX_FIELD_BYTES);
        let Ok(schema) = Merged::of(walk, schemas) else { return };
        let about = if about.is_empty() { schema.get("description").str() } else { about };
        append(&mut self.field_details, about, MAX_FIELD_BYTES);
        for value in
            schema.get("enum").items().iter().chain(schema.get("items")["enum"].items()).take(30)
        {
            append(&mut self.fields, value.str(), MAX_FIELD_BYTES);
        }
    }

    pub(super) fn texts(&self) -> [&str; ZONES] {
        [
            &self.summary,
            &self.name,
            &self.details,
            &self.fields,
            &self.field_details,
            &self.reply_fields,
        ]
    }
}

/// The first sentence of its summary, or else its name.
fn headline(operation: &Operation) -> &str {
    if operation.summary.ends_with(&operation.path) {
        return &operation.name;
    }
    first_sentence(&operation.summary)
}

fn first_sentence(text: &str) -> &str {
    text.split(". ").next().unwrap_or_default()
}

fn append(zone: &mut String, text: &str, limit: usize) {
    if zone.len() < MAX_ZONE_BYTES {
        zone.extend([&text[..text.floor_char_boundary(limit)], " "]);
    }
}
