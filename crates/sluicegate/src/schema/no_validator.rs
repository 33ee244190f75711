//! Takes the validator's place in a build without one, and refuses the schemas that would need it.

use super::document::SchemaDocument;
use crate::error::{Error, Result};
use serde_json::Value;
use sluicegate_wire::json::Node;

pub(super) enum Validator {}

impl Validator {
    pub(super) fn new(_: &Value) -> Result<Self> {
        Err(Error::new(
            "its schema says more than plain types enforce; turn on sluicegate's `validation` feature",
        ))
    }

    pub(super) fn accepts(&self, _: &SchemaDocument, _: Node<'_>) -> bool {
        match *self {}
    }

    pub(super) fn check(&self, _: &SchemaDocument, _: Node<'_>) -> Result<(), String> {
        match *self {}
    }
}
