//! The structure of a schema: which kinds of value and which names it allows where.
//!
//! A validator says only whether a value is allowed. Repairing one, and finding the names in it that
//! nothing would read, needs to know which part of the schema describes each part of the value.

use serde_json::Value;
use sluicegate_wire::json::{Decimal, Node, View};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

/// How many references, unions and members are followed from one place. A schema may refer to itself.
const MAX_STEPS: usize = 8;
/// Keywords that can allow names which `properties` does not list.
const OPENING_KEYWORDS: [&str; 6] =
    ["patternProperties", "dependentSchemas", "dependencies", "then", "else", "$dynamicRef"];

/// A set of JSON types.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kinds(u8);

impl Kinds {
    const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const NUMBER: Self = Self::INTEGER.or(Self::FRACTION);
    pub(super) const STRING: Self = Self(16);
    pub(super) const ARRAY: Self = Self(32);
    pub(super) const OBJECT: Self = Self(64);
    const ALL: Self = Self(127);

    pub(super) const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn has(self, kind: Self) -> bool {
        self.and(kind) != Self::NONE
    }

    pub(super) fn is_within(self, other: Self) -> bool {
        self.and(other) == self
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::NUMBER,
            Some("string") => Self::STRING,
            Some("array") => Self::ARRAY,
            Some("object") => Self::OBJECT,
            _ => Self::ALL,
        }
    }

    fn of_constant(constant: &Value) -> Self {
        match constant {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    fn of_node(value: Node<'_>) -> Self {
        match value.view() {
            View::Null => Self::NULL,
            View::Bool(_) => Self::BOOLEAN,
            View::Number(number) if number.is_f64() => Self::FRACTION,
            View::Number(_) => Self::INTEGER,
            View::String(_) => Self::STRING,
            View::Array(_) => Self::ARRAY,
            View::Object(_) => Self::OBJECT,
        }
    }
}

/// The place of a [`Shape`] in its outline.
pub(super) type ShapeId = usize;

/// One schema, without those inside it.
#[derive(Default)]
pub(super) struct Shape {
    /// `None` allows any.
    kinds: Option<Kinds>,
    /// The only strings allowed, by which a tagged union's branches are told apart.
    tags: Option<Vec<String>>,
    pub(super) properties: BTreeMap<String, ShapeId>,
    pub(super) required: Vec<String>,
    /// Whether it allows names besides its properties.
    pub(super) is_open: bool,
    other_properties: Option<ShapeId>,
    first_items: Vec<ShapeId>,
    items: Option<ShapeId>,
    /// From `allOf` and `$ref`. All of them apply.
    parts: Vec<ShapeId>,
    /// From `anyOf` and `oneOf`. One branch of each applies.
    unions: Vec<Vec<ShapeId>>,
    pub(super) default: Option<Value>,
    /// The range of a decimal type, which takes a number either as itself or as a string.
    pub(super) decimal: Option<Box<(Bound<Decimal>, Bound<Decimal>)>>,
}

pub(super) struct Outline {
    shapes: Vec<Shape>,
    /// Whether it describes a Rust type. serde then takes the first branch of a union that fits.
    is_derived: bool,
}

impl Outline {
    pub(super) const ROOT: ShapeId = 0;

    pub(super) fn new(root: &Value, is_derived: bool) -> Self {
        let mut builder = Builder { root, schemas: Vec::new(), ids: HashMap::new(), is_derived };
        builder.id_of(root);
        let mut shapes = Vec::new();
        while let Some(&schema) = builder.schemas.get(shapes.len()) {
            shapes.push(builder.shape_of(schema));
        }
        Self { shapes, is_derived }
    }

    pub(super) fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id]
    }

    pub(super) fn is_decimal(&self) -> bool {
        self.shapes[Self::ROOT].decimal.is_some()
    }

    /// The kinds of value that a shape allows.
    pub(super) fn kinds(&self, id: ShapeId) -> Kinds {
        self.kinds_within(id, MAX_STEPS)
    }

    /// The kinds of value that any of these shapes allows. A value that none describes may be anything.
    pub(super) fn kinds_of_any(&self, ids: &[ShapeId]) -> Kinds {
        ids.iter().map(|&id| self.kinds(id)).reduce(Kinds::or).unwrap_or(Kinds::ALL)
    }

    fn kinds_within(&self, id: ShapeId, steps: usize) -> Kinds {
        let (shape, Some(steps)) = (&self.shapes[id], steps.checked_sub(1)) else {
            return Kinds::ALL;
        };
        let mut kinds = shape.kinds.unwrap_or(Kinds::ALL);
        for &part in &shape.parts {
            kinds = kinds.and(self.kinds_within(part, steps));
        }
        for union in &shape.unions {
            let branches = union.iter().map(|&branch| self.kinds_within(branch, steps));
            kinds = kinds.and(branches.fold(Kinds::NONE, Kinds::or));
        }
        kinds
    }

    /// Every shape that describes `value`: these, their parts, and the branches that it is meant for.
    #[inline]
    pub(super) fn expand<'a>(&self, ids: &'a [ShapeId], value: Node<'_>) -> Cow<'a, [ShapeId]> {
        let is_simple =
            |&id: &ShapeId| self.shapes[id].parts.is_empty() && self.shapes[id].unions.is_empty();
        if ids.iter().all(is_simple) { ids.into() } else { self.follow(ids, value).into() }
    }

    fn follow(&self, ids: &[ShapeId], value: Node<'_>) -> Vec<ShapeId> {
        let mut all = ids.to_vec();
        let mut next = 0;
        while let Some(shape) = all.get(next).map(|&id| &self.shapes[id]) {
            let branches = shape.unions.iter().flat_map(|union| self.branches_for(union, value));
            for id in shape.parts.iter().copied().chain(branches) {
                if !all.contains(&id) {
                    all.push(id);
                }
            }
            next += 1;
        }
        all
    }

    /// The shapes of the member `name`, in an object with these shapes.
    pub(super) fn member(&self, object: &[ShapeId], name: &str) -> Cow<'_, [ShapeId]> {
        self.inner(object, |shape| shape.properties.get(name).or(shape.other_properties.as_ref()))
    }

    /// The shapes of the item at `index`, in an array with these shapes.
    pub(super) fn item(&self, array: &[ShapeId], index: usize) -> Cow<'_, [ShapeId]> {
        self.inner(array, |shape| shape.first_items.get(index).or(shape.items.as_ref()))
    }

    fn inner<'a>(
        &'a self,
        outer: &[ShapeId],
        pick: impl Fn(&'a Shape) -> Option<&'a ShapeId>,
    ) -> Cow<'a, [ShapeId]> {
        match outer {
            [only] => pick(&self.shapes[*only]).map_or(&[][..], std::slice::from_ref).into(),
            _ => outer.iter().filter_map(|&id| pick(&self.shapes[id])).copied().collect(),
        }
    }

    /// The branches that `value` fits, or else those that it seems meant for, or else all.
    fn branches_for(&self, union: &[ShapeId], value: Node<'_>) -> Vec<ShapeId> {
        let most = if self.is_derived { 1 } else { usize::MAX };
        for (is_strict, most) in [(true, most), (false, usize::MAX)] {
            let is_match = |&&branch: &&ShapeId| self.fits(branch, value, is_strict, MAX_STEPS);
            let branches: Vec<_> = union.iter().filter(is_match).take(most).copied().collect();
            if !branches.is_empty() {
                return branches;
            }
        }
        union.to_vec()
    }

    /// Whether a value has the shape's tags, and if `is_strict`, its types and required names too.
    fn fits(&self, id: ShapeId, value: Node<'_>, is_strict: bool, steps: usize) -> bool {
        let (shape, Some(steps)) = (&self.shapes[id], steps.checked_sub(1)) else { return true };
        let fits = |id: ShapeId, value| self.fits(id, value, is_strict, steps);
        let has_tag = match (&shape.tags, value.as_str()) {
            (Some(tags), Some(text)) => tags.iter().any(|tag| tag == text),
            _ => true,
        };
        let has_kind = shape.kinds.is_none_or(|kinds| kinds.has(Kinds::of_node(value)));
        let has_required =
            !value.is_object() || shape.required.iter().all(|name| value.get(name).is_some());
        has_tag
            && (!is_strict || (has_kind && has_required))
            && shape.parts.iter().all(|&part| fits(part, value))
            && shape.unions.iter().all(|union| union.iter().any(|&branch| fits(branch, value)))
            && shape.items.zip(value.items().next()).is_none_or(|(items, first)| fits(items, first))
            && value
                .members()
                .all(|(name, member)| shape.properties.get(name).is_none_or(|&id| fits(id, member)))
    }
}

/// Numbers schemas as it meets them, so that references need no recursion.
struct Builder<'a> {
    root: &'a Value,
    schemas: Vec<&'a Value>,
    ids: HashMap<*const Value, ShapeId>,
    is_derived: bool,
}

impl<'a> Builder<'a> {
    fn id_of(&mut self, schema: &'a Value) -> ShapeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.schemas.push(schema);
            self.schemas.len() - 1
        })
    }

    fn ids_of(&mut self, schemas: &'a Value) -> Vec<ShapeId> {
        schemas.as_array().into_iter().flatten().map(|schema| self.id_of(schema)).collect()
    }

    fn shape_of(&mut self, schema: &'a Value) -> Shape {
        let others = schema.get("additionalProperties").or(schema.get("unevaluatedProperties"));
        let mut shape = Shape {
            kinds: kinds_of(schema),
            tags: constants(schema)
                .map(|all| all.iter().filter_map(Value::as_str).map(Into::into).collect()),
            required: one_or_many(&schema["required"])
                .iter()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
            is_open: others.is_some_and(|others| others != false)
                || OPENING_KEYWORDS.iter().any(|keyword| schema.get(keyword).is_some()),
            other_properties: others
                .filter(|others| others.is_object())
                .map(|others| self.id_of(others)),
            first_items: self.ids_of(schema.get("prefixItems").unwrap_or(&schema["items"])),
            items: schema
                .get("items")
                .filter(|items| items.is_object())
                .map(|items| self.id_of(items)),
            parts: self.ids_of(&schema["allOf"]),
            default: schema.get("default").filter(|_| self.is_derived).cloned(),
            ..Shape::default()
        };
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            shape.properties.insert(name.clone(), self.id_of(property));
        }
        for union in ["anyOf", "oneOf"].iter().filter_map(|keyword| schema.get(keyword)) {
            shape.unions.push(self.ids_of(union));
        }
        if let Some(reference) = schema["$ref"].as_str() {
            match reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) {
                Some(target) => shape.parts.push(self.id_of(target)),
                None => shape.is_open = true,
            }
        }
        // This is how schemars describes `Decimal` and `BigDecimal`.
        let takes_both = shape.kinds.is_some_and(|kinds| {
            kinds.or(Kinds::NULL) == Kinds::STRING.or(Kinds::NUMBER).or(Kinds::NULL)
        });
        if self.is_derived && takes_both && schema.get("pattern").is_some() {
            let lower = bound(schema, "minimum", "exclusiveMinimum");
            shape.decimal = Some(Box::new((lower, bound(schema, "maximum", "exclusiveMaximum"))));
        }
        shape
    }
}

fn kinds_of(schema: &Value) -> Option<Kinds> {
    match schema.get("type") {
        Some(names) => one_or_many(names).iter().map(Kinds::named).reduce(Kinds::or),
        None => constants(schema)?.iter().map(Kinds::of_constant).reduce(Kinds::or),
    }
}

fn constants(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn bound(schema: &Value, inclusive: &str, exclusive: &str) -> Bound<Decimal> {
    let limit = |keyword: &str| Decimal::parse(&schema[keyword].as_number()?.to_string());
    (limit(exclusive).map(Bound::Excluded))
        .or_else(|| limit(inclusive).map(Bound::Included))
        .unwrap_or(Bound::Unbounded)
}
