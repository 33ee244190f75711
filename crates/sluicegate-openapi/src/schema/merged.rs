//! A schema with its `$ref` and `allOf` folded in.

use crate::description::{Dialect, STEP, Walk};
use crate::media::Format;
use crate::tree::Tree;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

/// Before OpenAPI 3.1 nothing beside a `$ref` counts. These do anyway, since authors mean them.
const HEEDED_BESIDE_REFERENCE: [&str; 6] =
    ["description", "default", "nullable", "x-nullable", "readOnly", "properties"];

pub(crate) struct Merged {
    /// The nearest first.
    parts: Vec<Part>,
    /// The first named schema that it refers to, by which a cycle is known.
    pub(super) base: Option<Tree>,
}

struct Part {
    schema: Tree,
    heeds_all: bool,
}

/// Which way a value travels, which decides whether `readOnly` or `writeOnly` fields are in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Request,
    Reply,
}

/// A property of an object.
pub(crate) struct Field {
    pub(crate) name: Arc<str>,
    /// All of which hold.
    pub(crate) schemas: Vec<Tree>,
    pub(crate) is_required: bool,
    /// Whether it travels only the other way.
    pub(crate) is_excluded: bool,
    /// What to tell a model besides the field's description.
    pub(crate) note: Option<String>,
}

impl Merged {
    /// A reference that leads nowhere allows anything. It fails only when the walk is spent.
    pub(crate) fn of(walk: &Walk<'_>, schemas: &[Tree]) -> Result<Self, String> {
        let mut merged = Self { parts: Vec::new(), base: None };
        let mut seen = HashSet::new();
        let mut queue: VecDeque<&Tree> = schemas.iter().collect();
        while let Some(schema) = queue.pop_front() {
            let target = walk.target(schema).ok().flatten();
            let heeds_all = target.is_none() || walk.description.dialect == Dialect::OpenApi31;
            if let Some(target) = target.filter(|target| seen.insert(target.address())) {
                merged.base.get_or_insert_with(|| target.clone());
                queue.push_back(target);
            }
            let all_of = if heeds_all { schema["allOf"].items() } else { &[] };
            walk.spend(4 * STEP + all_of.len())?;
            queue.extend(all_of);
            merged.parts.push(Part { schema: schema.clone(), heeds_all });
        }
        Ok(merged)
    }

    /// What each part says under a keyword.
    pub(super) fn all<'m>(&'m self, keyword: &str) -> impl Iterator<Item = &'m Tree> {
        self.parts.iter().filter_map(move |part| {
            let value = part.schema.get(keyword)?;
            (part.heeds_all || HEEDED_BESIDE_REFERENCE.contains(&keyword)).then_some(value)
        })
    }

    /// Null if it is absent. Where two parts have the keyword the nearer wins, which can only allow more.
    pub(crate) fn get(&self, keyword: &str) -> &Tree {
        self.all(keyword).next().unwrap_or(&Tree::Null)
    }

    pub(crate) fn has(&self, keyword: &str) -> bool {
        self.all(keyword).next().is_some()
    }

    pub(crate) fn has_type(&self, name: &str) -> bool {
        self.get("type").one_or_many().iter().take(8).any(|stated| stated.str() == name)
    }

    pub(crate) fn is_list(&self) -> bool {
        self.has_type("array") || (!self.has("type") && self.has("items"))
    }

    /// The branches of real `oneOf`s overlap, so they are read as `anyOf`.
    pub(crate) fn branches(&self) -> &[Tree] {
        self.get(if self.has("oneOf") { "oneOf" } else { "anyOf" }).items()
    }

    /// Whether it says that it is bytes.
    pub(crate) fn is_binary(&self) -> bool {
        let is_raw = |media_type| Format::of(media_type) == Format::Bytes;
        self.has_type("file")
            || self.get("format").str() == "binary"
            || self.get("contentEncoding").str() == "binary"
            || (self.get("contentMediaType").as_str().is_some_and(is_raw)
                && !self.has("contentEncoding"))
    }

    /// Whether it is a file as a part of a multipart body. OpenAPI 3.1 writes one with no type.
    pub(crate) fn is_file(&self, dialect: Dialect) -> bool {
        let says_nothing = |part: &Part| {
            part.schema
                .members()
                .all(|(key, _)| matches!(key, "description" | "title" | "$ref" | "allOf"))
        };
        self.is_binary() || (dialect == Dialect::OpenApi31 && self.parts.iter().all(says_nothing))
    }

    /// Whether it says that it takes properties besides those that it names.
    pub(super) fn is_open(&self) -> bool {
        let keywords = [
            "additionalProperties",
            "unevaluatedProperties",
            "patternProperties",
            "x-kubernetes-preserve-unknown-fields",
        ];
        keywords.iter().any(|keyword| self.all(keyword).any(|value| !value.is_false()))
    }

    fn names_properties(&self) -> bool {
        self.all("properties").any(|properties| properties.is_object() && !properties.is_empty())
    }

    /// Whether it is an object whose fields are all named.
    pub(crate) fn is_record(&self) -> bool {
        let is_closed = self.has("properties") && self.get("additionalProperties").is_false();
        (is_closed || self.names_properties())
            && !self.is_open()
            && self.branches().is_empty()
            && !self.is_list()
    }

    /// Whether it is an object that lists no properties, and asks for none.
    pub(crate) fn is_bare_object(&self) -> bool {
        self.has("properties")
            && !self.names_properties()
            && self.all("required").all(|names| names.items().is_empty())
            && self.branches().is_empty()
    }

    /// Its properties, without those of its subtypes.
    pub(super) fn own_fields(
        &self,
        walk: &Walk<'_>,
        direction: Direction,
    ) -> Result<BTreeMap<Arc<str>, Field>, String> {
        let mut fields = BTreeMap::new();
        let keyword = if direction == Direction::Request { "readOnly" } else { "writeOnly" };
        for properties in self.all("properties") {
            let Tree::Object(properties) = properties else { continue };
            for property in properties.iter() {
                walk.spend(STEP + property.name.len())?;
                let field = Field::entry(&mut fields, &property.name);
                field.is_excluded |=
                    property.value.is_false() || is_marked(walk, &property.value, keyword);
                field.schemas.push(property.value.clone());
            }
        }
        // A required name counts as a property even where no schema describes it.
        for name in self.all("required").flat_map(Tree::items) {
            walk.spend(STEP + name.str().len())?;
            if let Tree::String(name) = name {
                Field::entry(&mut fields, name).is_required = true;
            }
        }
        Ok(fields)
    }
}

impl Field {
    pub(super) fn entry<'f>(
        fields: &'f mut BTreeMap<Arc<str>, Self>,
        name: &Arc<str>,
    ) -> &'f mut Self {
        fields.entry(name.clone()).or_insert_with(|| Self {
            name: name.clone(),
            schemas: Vec::new(),
            is_required: false,
            is_excluded: false,
            note: None,
        })
    }

    /// The description that stands beside the field, without opening its references.
    pub(crate) fn description(&self) -> &str {
        self.schemas.iter().find_map(|schema| schema["description"].as_str()).unwrap_or_default()
    }
}

/// Looks no further than a wrapping `allOf`, since merging every property would be slow.
fn is_marked(walk: &Walk<'_>, schema: &Tree, keyword: &str) -> bool {
    let mut parts = schema["allOf"].items().iter().take(8).chain([schema]);
    parts.any(|part| walk.follow(part).is_ok_and(|part| part.nearest(keyword).is_true()))
}
