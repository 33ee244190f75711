//! The name, description and constraints of one argument.

use super::param::Param;
use crate::schema::{AddValidator, Checker};
use serde_json::{Map, Value};

/// Describes one argument of a handler. A `&str` converts to one that has only a name.
///
/// In an attribute macro, `#[arg(min = 1, max = 50)]` on a parameter calls these methods. Every
/// constraint is both listed and enforced, and one that cannot apply to the type stops the start.
#[derive(Clone, Debug)]
#[must_use]
pub struct Arg {
    pub(super) name: String,
    pub(super) keywords: Map<String, Value>,
    /// `None` while no keyword constrains the value.
    pub(super) validator: Option<AddValidator>,
}

impl Arg {
    /// An argument with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), keywords: Map::new(), validator: None }
    }

    /// Like [`new`](Self::new), and fails to compile if `T` cannot be a parameter.
    pub fn of<T: Param<Marker>, Marker>(name: &str) -> Self {
        Self::new(name)
    }

    /// Gives it another name than its parameter's.
    pub fn rename(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What it means, for the model.
    pub fn description(self, text: &str) -> Self {
        self.annotate("description", text)
    }

    /// Makes it optional, with this value when it is left out.
    pub fn default(self, value: impl Into<Value>) -> Self {
        self.annotate("default", value)
    }

    /// The least number allowed.
    pub fn min(self, least: impl Into<Value>) -> Self {
        self.keyword("minimum", least)
    }

    /// The greatest number allowed.
    pub fn max(self, greatest: impl Into<Value>) -> Self {
        self.keyword("maximum", greatest)
    }

    /// The fewest characters of a string.
    pub fn min_length(self, characters: usize) -> Self {
        self.keyword("minLength", characters)
    }

    /// The most characters of a string.
    pub fn max_length(self, characters: usize) -> Self {
        self.keyword("maxLength", characters)
    }

    /// The fewest items of an array.
    pub fn min_items(self, items: usize) -> Self {
        self.keyword("minItems", items)
    }

    /// The most items of an array.
    pub fn max_items(self, items: usize) -> Self {
        self.keyword("maxItems", items)
    }

    /// A regular expression that must match somewhere in a string; anchor it with `^` and `$`.
    pub fn pattern(self, pattern: &str) -> Self {
        self.keyword("pattern", pattern)
    }

    /// The only values allowed.
    pub fn one_of<T: Into<Value>>(self, values: impl IntoIterator<Item = T>) -> Self {
        self.keyword("enum", Value::from_iter(values))
    }

    /// Has clients mirror the value in the header `Mcp-Param-{name}`, for gateways to route on.
    pub fn header(self, name: &str) -> Self {
        self.annotate("x-mcp-header", name)
    }

    /// Any other JSON Schema keyword.
    pub fn keyword(self, keyword: &str, value: impl Into<Value>) -> Self {
        Self { validator: Some(Checker::with_validator), ..self.annotate(keyword, value) }
    }

    fn annotate(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.keywords.insert(keyword.to_owned(), value.into());
        self
    }
}

impl From<&str> for Arg {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}
