//! A server's tools, and assertions on them.

use crate::lint::{Finding, Rule, lint};
use serde_json::Value;

/// The tools that a server lists, as it sent them. Its assertions chain, and panic with the cause.
#[derive(Clone, Debug)]
pub struct ToolList(Vec<Value>);

impl ToolList {
    /// Wraps tool definitions from any source.
    pub fn new(tools: Vec<Value>) -> Self {
        Self(tools)
    }

    /// The names, in the order listed.
    pub fn names(&self) -> Vec<&str> {
        self.iter().map(|tool| tool["name"].as_str().unwrap_or_default()).collect()
    }

    /// The definition of one tool.
    pub fn named(&self, name: &str) -> Option<&Value> {
        self.iter().find(|tool| tool["name"] == name)
    }

    /// The size of the list as JSON, which every conversation pays for.
    pub fn bytes(&self) -> usize {
        Value::from(self.0.clone()).to_string().len()
    }

    /// What real clients would refuse or mishandle.
    pub fn findings(&self) -> Vec<Finding> {
        lint(self)
    }

    /// Asserts that every tool has a description, annotations, and a name and schemas that real
    /// clients accept. An id that could pass 2^53 is only among the [`findings`](Self::findings).
    #[track_caller]
    pub fn assert_sound(&self) -> &Self {
        let findings: Vec<_> = self
            .findings()
            .iter()
            .filter(|finding| finding.rule != Rule::LargeInteger)
            .map(Finding::to_string)
            .collect();
        assert!(findings.is_empty(), "the tool list has problems:\n{}", findings.join("\n"));
        self
    }

    /// Asserts that every tool is declared read-only, as a default configuration's should be.
    #[track_caller]
    pub fn assert_read_only(&self) -> &Self {
        let others: Vec<_> = self
            .iter()
            .filter(|tool| tool["annotations"]["readOnlyHint"] != true)
            .map(|tool| &tool["name"])
            .collect();
        assert!(
            others.is_empty(),
            "these tools are not declared read-only: {}",
            serde_json::json!(others)
        );
        self
    }

    /// Asserts that the list takes fewer than `bytes`.
    #[track_caller]
    pub fn assert_smaller_than(&self, bytes: usize) -> &Self {
        assert!(
            self.bytes() < bytes,
            "the tool list takes {} bytes, which is not under {bytes}",
            self.bytes()
        );
        self
    }
}

impl std::ops::Deref for ToolList {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}
