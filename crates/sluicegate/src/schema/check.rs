//! Enforces a schema.

use super::misspelling;
use super::repair::repaired;
use super::validator::Validator;
use crate::error::{Error, Result};
use crate::wire::{Node, Tape};
use serde_json::Value;
use std::sync::Arc;

/// [`Checker::new`], as held by whatever calls for a schema check. A program in which nothing holds
/// it links no validator, which halves its size.
pub(crate) type Compile = fn(Value) -> Result<Checker>;

/// A compiled JSON Schema, for a handler that checks arguments of its own, as a dispatching tool does.
pub struct Checker {
    schema: Arc<Value>,
    validator: Option<Validator>,
}

impl Checker {
    /// Compiles a schema. It fetches nothing.
    pub fn new(schema: Value) -> Result<Self> {
        let schema = Arc::new(schema);
        Ok(Self { validator: Some(Validator::new(&schema)?), schema })
    }

    /// For a schema that says only what decoding into the handler's types enforces anyway.
    pub(crate) fn left_to_types(schema: Value) -> Result<Self> {
        Ok(Self { schema: Arc::new(schema), validator: None })
    }

    /// The arguments, with clients' known slips undone as they are for any tool, or else a tool
    /// error that names the field.
    pub fn conform(&self, arguments: Value) -> Result<Value> {
        if self.accepts(Tape::new().hold(&arguments)) {
            Ok(arguments)
        } else {
            self.repaired(arguments).map_err(Error::arguments)
        }
    }

    pub(crate) fn schema(&self) -> &Value {
        &self.schema
    }

    pub(crate) fn accepts(&self, value: Node<'_>) -> bool {
        self.validator.as_ref().is_none_or(|validator| validator.accepts(value))
            && misspelling::find(value, &self.schema).is_none()
    }

    /// The value with clients' known slips undone, or else what is wrong with it.
    pub(crate) fn repaired(&self, value: Value) -> Result<Value, String> {
        let value = repaired(value, &self.schema);
        let mut tape = Tape::new();
        let node = tape.hold(&value);
        misspelling::find(node, &self.schema).map_or_else(|| self.check(node), Err)?;
        Ok(value)
    }

    pub(crate) fn check(&self, value: Node<'_>) -> Result<(), String> {
        self.validator.as_ref().map_or(Ok(()), |validator| validator.check(value))
    }
}
