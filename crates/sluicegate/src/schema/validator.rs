//! Runs the jsonschema crate straight on a tape, and words each breach so that a model can mend it.

use crate::error::{Error, Result};
use crate::wire::{Items, Members, Node, View};
use jsonschema::json::{self, Json, NodeIdentity};
use jsonschema::{JsonType, ValidationError};
use serde_json::{Number, Value};
use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

const MAX_PROBLEMS: usize = 5;
/// Listing every breach of a value with more parts would cost far more than the value itself.
const MAX_LISTED_PARTS: usize = 4_096;

type Compiled = Result<jsonschema::Validator<OnTape>, String>;

/// Compiled at its first use, so that a server with thousands of tools starts quickly.
pub(super) struct Validator(LazyLock<Compiled, Box<dyn FnOnce() -> Compiled + Send>>);

impl Validator {
    /// Finds any mistake in the schema now.
    pub(super) fn new(schema: &Arc<Value>) -> Result<Self> {
        let kept = schema.clone();
        let validator = Self(LazyLock::new(Box::new(move || {
            let options = jsonschema::options_for::<OnTape>().offline();
            options.should_validate_formats(true).build(&kept).map_err(describe_mistake)
        })));
        let checked = if can_fail_to_compile(schema) {
            validator.0.as_ref().map(drop).map_err(Clone::clone)
        } else {
            jsonschema::meta::validate(schema).map_err(describe_mistake)
        };
        checked.map(|()| validator).map_err(Error::new)
    }

    pub(super) fn accepts(&self, value: Node<'_>) -> bool {
        self.0.as_ref().is_ok_and(|validator| validator.is_valid(value))
    }

    pub(super) fn check(&self, value: Node<'_>) -> Result<(), String> {
        let validator = self.0.as_ref()?;
        let Err(first) = validator.validate(value) else { return Ok(()) };
        if value.parts() > MAX_LISTED_PARTS {
            return Err(describe(first));
        }
        let problems = validator.iter_errors(value).take(MAX_PROBLEMS).map(describe);
        Err(problems.collect::<Vec<_>>().join("; "))
    }
}

/// References, dialects and patterns can be wrong in ways that the meta-schema does not see.
fn can_fail_to_compile(schema: &Value) -> bool {
    match schema {
        Value::Object(members) => members.iter().any(|(keyword, value)| {
            keyword.starts_with('$') || keyword.starts_with("pattern") || can_fail_to_compile(value)
        }),
        Value::Array(items) => items.iter().any(can_fail_to_compile),
        _ => false,
    }
}

fn describe_mistake(error: ValidationError<'_>) -> String {
    format!("its schema is not valid at \"{}\": {error}", error.instance_path())
}

/// Names the field, and leaves out the value, which may be huge or secret.
fn describe(error: ValidationError<'_>) -> String {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let problem = error.masked().to_string();
    if path.is_empty() {
        format!("{problem:.400}")
    } else {
        format!("`{path:.100}`: {problem:.400}")
    }
}

pub(crate) struct OnTape;

impl Json for OnTape {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    // Finding a member walks the object, so one pass over it always beats several searches.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, with: impl FnOnce(Node<'_>) -> T) -> T {
        Node::with_string(text, with)
    }
}

impl<'a> json::Node<'a, OnTape> for Node<'a> {
    type Object = Members<'a>;
    type Array = Items<'a>;
    type Number = Number;

    fn as_object(&self) -> Option<Members<'a>> {
        self.is_object().then(|| self.members())
    }

    fn as_array(&self) -> Option<Items<'a>> {
        if let View::Array(items) = self.view() { Some(items) } else { None }
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        if let View::Number(number) = self.view() { Some(number) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        if let View::Bool(flag) = self.view() { Some(flag) } else { None }
    }

    fn is_null(&self) -> bool {
        Node::is_null(*self)
    }

    fn json_type(&self) -> JsonType {
        match self.view() {
            View::Null => JsonType::Null,
            View::Bool(_) => JsonType::Boolean,
            View::Number(_) => JsonType::Number,
            View::String(_) => JsonType::String,
            View::Array(_) => JsonType::Array,
            View::Object(_) => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Node::to_value(*self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.address()))
    }
}

impl<'a> json::Object<'a, OnTape> for Members<'a> {
    type Node = Node<'a>;
    type MemberName = &'a str;
    type MembersIter = Self;

    fn len(&self) -> usize {
        ExactSizeIterator::len(self)
    }

    fn get(&self, key: &String) -> Option<Node<'a>> {
        self.clone().find_map(|(name, value)| (name == key).then_some(value))
    }

    fn members(&self) -> Self {
        self.clone()
    }
}

impl<'a> json::Array<'a, OnTape> for Items<'a> {
    type Node = Node<'a>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        ExactSizeIterator::len(self)
    }

    fn elements(&self) -> Self {
        self.clone()
    }
}
