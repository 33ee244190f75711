//! A schema as text, and as a tree only while something reads it.
//!
//! The tree takes ten times the memory, and most of a large server's tools are never called.

use serde_json::Value;
use sluicegate_wire::json::{self, Tape};
use std::sync::OnceLock;

pub(crate) struct SchemaDocument {
    json: Box<str>,
    tree: OnceLock<Value>,
}

impl SchemaDocument {
    pub(crate) fn new(tree: Value) -> Self {
        let mut json = Vec::with_capacity(512);
        json::write_value(&mut json, &tree);
        Self { json: String::from_utf8(json).expect("JSON is UTF-8").into(), tree: tree.into() }
    }

    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    pub(crate) fn tree(&self) -> &Value {
        self.tree.get_or_init(|| self.parse())
    }

    /// A tree that is not kept.
    pub(crate) fn parse(&self) -> Value {
        let mut tape = Tape::new();
        tape.read(self.json.as_bytes(), usize::MAX).expect("it was written from a tree").to_value()
    }

    /// Frees the tree until it is next read.
    pub(crate) fn shrink(&mut self) {
        self.tree.take();
    }
}
