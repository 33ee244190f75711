//! A schema with its `$ref` and `allOf` folded in.

use crate::body::Kind;
use crate::description::Dialect;
use crate::walk::{STEP, Walk, items, members};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

/// Before OpenAPI 3.1 nothing beside a `$ref` counts. These are heeded anyway, since authors mean them.
const ANNOTATIONS: [&str; 5] = ["description", "default", "nullable", "x-nullable", "readOnly"];

#[derive(Default)]
pub(crate) struct Merged<'a> {
    /// Where two parts have a keyword, the nearer wins, which can only allow more.
    keywords: BTreeMap<&'a str, &'a Value>,
    /// What each part says of each property.
    properties: BTreeMap<&'a str, Vec<&'a Value>>,
    required: BTreeSet<&'a str>,
    /// The first schema that it refers to, by which a cycle is known.
    pub(crate) origin: Option<&'a Value>,
}

/// A property that a request may hold.
pub(crate) struct Field<'a> {
    pub(crate) name: &'a str,
    pub(crate) schemas: Vec<&'a Value>,
    pub(crate) is_required: bool,
}

impl<'a> Merged<'a> {
    /// A reference that leads nowhere allows anything. It fails only when the walk is spent.
    pub(crate) fn of(walk: &Walk<'a>, schemas: &[&'a Value]) -> Result<Self, String> {
        let (mut merged, mut seen) = (Self::default(), HashSet::new());
        let mut parts = VecDeque::from_iter(schemas.iter().copied());
        while let Some(part) = parts.pop_front() {
            let target = walk.target(part).ok().flatten();
            walk.spend(STEP)?;
            merged.origin = merged.origin.or(target);
            parts.extend(target.filter(|&target| seen.insert(std::ptr::from_ref(target))));
            let heeds_all = target.is_none() || walk.description.dialect == Dialect::OpenApi31;
            for (key, value) in members(part) {
                walk.spend(STEP + key.len())?;
                match key {
                    _ if !heeds_all && !ANNOTATIONS.contains(&key) => continue,
                    "$ref" => continue,
                    "allOf" => {
                        walk.spend(items(value).len())?;
                        parts.extend(items(value));
                        continue;
                    }
                    "required" => {
                        walk.spend_on(value)?;
                        merged.required.extend(items(value).iter().filter_map(Value::as_str));
                    }
                    "properties" => {
                        for (name, property) in members(value) {
                            walk.spend(STEP + name.len())?;
                            merged.properties.entry(name).or_default().push(property);
                        }
                    }
                    _ => {}
                }
                merged.keywords.entry(key).or_insert(value);
            }
        }
        Ok(merged)
    }

    /// Null if it is absent.
    pub(crate) fn get(&self, keyword: &str) -> &'a Value {
        self.keywords.get(keyword).copied().unwrap_or(&Value::Null)
    }

    pub(crate) fn has(&self, keyword: &str) -> bool {
        self.keywords.contains_key(keyword)
    }

    /// The branches of real `oneOf`s overlap, so they are read as `anyOf`.
    pub(crate) fn branches(&self) -> &'a [Value] {
        items(self.get(if self.has("oneOf") { "oneOf" } else { "anyOf" }))
    }

    /// Whether it says that it is bytes.
    pub(crate) fn is_binary(&self) -> bool {
        let is_raw = |media_type| Kind::of(media_type) == Kind::Bytes;
        self.get("type") == "file"
            || self.get("format") == "binary"
            || self.get("contentEncoding") == "binary"
            || (self.get("contentMediaType").as_str().is_some_and(is_raw)
                && !self.has("contentEncoding"))
    }

    /// Whether it is a file as a part of a multipart body. OpenAPI 3.1 writes one with no type.
    pub(crate) fn is_file(&self, dialect: Dialect) -> bool {
        let is_blank = || self.keywords.keys().all(|&key| matches!(key, "description" | "title"));
        self.is_binary() || (dialect == Dialect::OpenApi31 && is_blank())
    }

    /// Whether it is an object whose fields are all named.
    pub(crate) fn is_record(&self) -> bool {
        let is_open = ["additionalProperties", "unevaluatedProperties", "patternProperties"]
            .iter()
            .any(|key| self.has(key) && self.get(key) != false);
        let is_closed = self.has("properties") && self.get("additionalProperties") == false;
        (is_closed || !self.properties.is_empty()) && !is_open && self.branches().is_empty()
    }

    /// Whether it is an object that lists no properties, and asks for none.
    pub(crate) fn is_bare_object(&self) -> bool {
        let lists_none = self.has("properties") && self.properties.is_empty();
        lists_none && self.required.is_empty() && self.branches().is_empty()
    }

    /// Its properties, but for those that only a reply holds.
    pub(crate) fn fields(&self, walk: &Walk<'a>) -> Result<Vec<Field<'a>>, String> {
        let mut fields = Vec::new();
        for (&name, schemas) in &self.properties {
            if !schemas.iter().any(|&schema| schema == false) && !is_read_only(walk, schemas)? {
                let is_required = self.required.contains(name);
                fields.push(Field { name, schemas: schemas.clone(), is_required });
            }
        }
        Ok(fields)
    }
}

/// Looks no further than a wrapping `allOf`, since merging every property would be slow at start-up.
fn is_read_only<'a>(walk: &Walk<'a>, schemas: &[&'a Value]) -> Result<bool, String> {
    for &schema in schemas {
        for part in items(&schema["allOf"]).iter().chain([schema]) {
            walk.spend(STEP)?;
            if walk.follow(part).is_ok_and(|part| part.nearest("readOnly") == true) {
                return Ok(true);
            }
        }
    }
    walk.spend(0).map(|()| false)
}
