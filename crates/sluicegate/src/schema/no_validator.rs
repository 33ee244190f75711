//! Takes the validator's place in a build without one, and refuses the schemas that would need it.

use crate::error::{Error, Result};
use serde_json::Value;
use sluicegate_wire::json::Node;
use std::sync::Arc;

pub(super) enum Validator {}

impl Validator {
    pub(super) fn new(_: &Arc<Value>) -> Result<Self> {
        Err(Error::new(
            "its schema says more than plain types enforce; turn on sluicegate's `validation` feature",
        ))
    }

    pub(super) fn accepts(&self, _: Node<'_>) -> bool {
        match *self {}
    }

    pub(super) fn check(&self, _: Node<'_>) -> Result<(), String> {
        match *self {}
    }
}
