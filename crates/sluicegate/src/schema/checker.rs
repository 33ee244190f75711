//! Holds arguments to a schema.

use super::document::SchemaDocument;
use super::exact::{self, Loss};
use super::outline::Outline;
use super::repair::Repair;
use super::validator::Validator;
use crate::error::{Error, Result};
use serde_json::Value;
use serde_json::value::RawValue;
use sluicegate_wire::json::{Node, Tape};
use std::sync::OnceLock;

/// The nesting limit for re-reading JSON that has already passed the server's own depth limit.
pub(crate) const MAX_DEPTH: usize = 256;

/// [`Checker::with_validator`], as held by whatever calls for one. A program in which nothing holds
/// it links no validator, which halves its size.
pub(crate) type AddValidator = fn(Checker) -> Result<Checker>;

/// A compiled JSON Schema, for a handler that checks arguments of its own, as a dispatching tool does.
///
/// It is stricter than JSON Schema in one way. Where a schema lists `properties`, any other name is
/// an error, unless `additionalProperties` or `patternProperties` allows it.
pub struct Checker {
    pub(crate) schema: SchemaDocument,
    /// `None` if decoding into the handler's types enforces the whole schema.
    validator: Option<Validator>,
    /// Made at first use, so that a server with thousands of tools starts quickly.
    outline: OnceLock<Outline>,
    is_derived: bool,
    blanks_are_absent: bool,
}

impl Checker {
    /// Checks that the schema is valid. Compiling may wait until first use. It fetches nothing.
    ///
    /// # Errors
    ///
    /// If the schema is not valid.
    pub fn new(schema: Value) -> Result<Self> {
        Self::unvalidated(schema, false).with_validator()
    }

    /// Refuses a null or blank for an optional value that cannot be one, instead of leaving the value
    /// out. Use it for an operation that writes, where a lost filter could widen the write.
    #[must_use]
    pub fn for_writes(self) -> Self {
        Self { blanks_are_absent: false, ..self }
    }

    /// The arguments, with clients' known slips undone as they are for any tool.
    ///
    /// # Errors
    ///
    /// A tool error that names the field.
    pub fn conform(&self, arguments: Value) -> Result<Value> {
        if self.accepts(Tape::new().hold(&arguments)) {
            return Ok(arguments);
        }
        let repaired = self.repair(Tape::new().hold(&arguments));
        self.read_repaired(&repaired, |node| node.decode().map_err(|why| why.to_string()))
            .map_err(Error::arguments)
    }

    /// Like [`conform`](Self::conform), and every number keeps its digits.
    pub fn conform_json(&self, arguments: &RawValue) -> Result<Box<RawValue>> {
        let mut tape = Tape::new();
        let sent = tape.read(arguments.get().as_bytes(), MAX_DEPTH).map_err(Error::arguments)?;
        // A validator takes `2.0` for an integer, which the caller of this may write into a URL.
        let repaired = self.repair(sent);
        if repaired == arguments.get() {
            self.check(sent).map_err(Error::arguments)?;
            return Ok(arguments.to_owned());
        }
        self.read_repaired(&repaired, |node| Ok(node.to_raw())).map_err(Error::arguments)
    }

    /// `is_derived` says that the schema describes the Rust types that the value is decoded into.
    pub(crate) fn unvalidated(schema: Value, is_derived: bool) -> Self {
        Self {
            schema: SchemaDocument::new(schema),
            validator: None,
            outline: OnceLock::new(),
            is_derived,
            blanks_are_absent: true,
        }
    }

    pub(crate) fn with_validator(mut self) -> Result<Self> {
        self.add_validator()?;
        Ok(self)
    }

    pub(crate) fn add_validator(&mut self) -> Result {
        self.validator = Some(Validator::new(self.schema.tree())?);
        Ok(())
    }

    /// Whether the arguments can be used as they are.
    pub(crate) fn accepts(&self, arguments: Node<'_>) -> bool {
        self.validator.as_ref().is_none_or(|validator| validator.accepts(&self.schema, arguments))
            && exact::check(self.outline(), &[Outline::ROOT], arguments).is_ok()
    }

    /// The arguments as JSON, with clients' known slips undone. They may still be wrong.
    pub(crate) fn repair(&self, arguments: Node<'_>) -> String {
        self.rewriter(false).apply(arguments)
    }

    /// Accepted arguments as JSON, with the defaults of what was left out.
    pub(crate) fn with_defaults(&self, arguments: Node<'_>) -> String {
        self.rewriter(true).apply(arguments)
    }

    /// Lends repaired arguments to `read`, or says what is still wrong with them.
    pub(crate) fn read_repaired<T>(
        &self,
        repaired: &str,
        read: impl FnOnce(Node<'_>) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut tape = Tape::new();
        let arguments =
            tape.read(repaired.as_bytes(), MAX_DEPTH).map_err(|error| error.to_string())?;
        self.check(arguments)?;
        read(arguments)
    }

    /// Says what is wrong with the arguments as they are.
    fn check(&self, arguments: Node<'_>) -> Result<(), String> {
        // A misspelt name also leaves a required one missing, so it is named first.
        let loss = exact::check(self.outline(), &[Outline::ROOT], arguments).err();
        match (loss.map(Loss::describe), self.validate(arguments).err()) {
            (None, None) => Ok(()),
            (Some(loss), Some(invalid)) => Err(format!("{loss}; {invalid}")),
            (Some(problem), None) | (None, Some(problem)) => Err(problem),
        }
    }

    /// Checks only what JSON Schema itself checks.
    pub(crate) fn validate(&self, value: Node<'_>) -> Result<(), String> {
        self.validator.as_ref().map_or(Ok(()), |validator| validator.check(&self.schema, value))
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::new(self.schema.tree(), self.is_derived))
    }

    fn rewriter(&self, fills_defaults: bool) -> Repair<'_> {
        Repair {
            outline: self.outline(),
            blanks_are_absent: self.blanks_are_absent,
            fills_defaults,
        }
    }
}
