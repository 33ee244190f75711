//! Lets the jsonschema crate read a tape in place, with no copy into a `serde_json::Value`.

use jsonschema::JsonType;
use jsonschema::json::{self, Json, NodeIdentity};
use serde_json::{Number, Value};
use sluicegate_wire::json::{Items, Members, Node, View};
use std::borrow::Cow;

pub(super) struct OnTape;

/// A node, or its members or items. The wrapper exists because both traits and types are foreign.
#[derive(Clone, Copy)]
pub(super) struct Checked<T>(pub(super) T);

impl Json for OnTape {
    type Node<'a> = Checked<Node<'a>>;
    type PreparedKey = String;
    type StringBuffer = ();

    // Finding a member walks the object, so one pass over it always beats several searches.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, with: impl FnOnce(Self::Node<'_>) -> T) -> T {
        Node::with_string(text, |node| with(Checked(node)))
    }
}

impl<'a> json::Node<'a, OnTape> for Checked<Node<'a>> {
    type Object = Checked<Members<'a>>;
    type Array = Checked<Items<'a>>;
    type Number = Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.0.is_object().then(|| Checked(self.0.members()))
    }

    fn as_array(&self) -> Option<Self::Array> {
        if let View::Array(items) = self.0.view() { Some(Checked(items)) } else { None }
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.0.as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        if let View::Number(number) = self.0.view() { Some(number) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        if let View::Bool(flag) = self.0.view() { Some(flag) } else { None }
    }

    fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn json_type(&self) -> JsonType {
        match self.0.view() {
            View::Null => JsonType::Null,
            View::Bool(_) => JsonType::Boolean,
            View::Number(_) => JsonType::Number,
            View::String(_) => JsonType::String,
            View::Array(_) => JsonType::Array,
            View::Object(_) => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(self.0.to_value())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.0.address()))
    }
}

impl<'a> json::Object<'a, OnTape> for Checked<Members<'a>> {
    type Node = Checked<Node<'a>>;
    type MemberName = &'a str;
    type MembersIter = Self;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.clone().find_map(|(name, value)| (name == key).then_some(value))
    }

    fn members(&self) -> Self {
        self.clone()
    }
}

impl<'a> json::Array<'a, OnTape> for Checked<Items<'a>> {
    type Node = Checked<Node<'a>>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Self {
        self.clone()
    }
}

impl<'a> Iterator for Checked<Members<'a>> {
    type Item = (&'a str, Checked<Node<'a>>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(name, value)| (name, Checked(value)))
    }
}

impl<'a> Iterator for Checked<Items<'a>> {
    type Item = Checked<Node<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Checked)
    }
}
