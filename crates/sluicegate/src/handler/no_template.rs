//! Takes the place of URI templates in a build that has no regular expressions.

use crate::error::{Error, Result};
use serde_json::{Map, Value};

pub(crate) enum Template {}

impl Template {
    pub(super) fn parse(_: &str) -> Result<Self> {
        Err(Error::new("its URI is a template; turn on sluicegate's `validation` feature"))
    }

    pub(super) fn has_variable(&self, _: &str) -> bool {
        match *self {}
    }

    pub(crate) fn arguments(&self, _: &str) -> Option<Map<String, Value>> {
        match *self {}
    }
}
