//! Which of an MCP server's tools are served, and which of them count as writing.

use wildmatch::WildMatch;

/// Patterns for the tools' own names. Case is ignored.
#[derive(Clone, PartialEq)]
pub(crate) struct ToolFilters {
    only: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    reading: Vec<WildMatch>,
    writing: Vec<WildMatch>,
    /// A client's file often goes on disabling a tool that its server no longer has.
    pub(super) may_be_stale: bool,
}

/// A pattern that matches none of a server's tools.
pub(crate) struct UnmatchedFilter {
    pub(crate) message: String,
    /// Whether a misspelling of it would offer a tool that the operator meant to hold back.
    pub(crate) is_unsafe: bool,
}

impl ToolFilters {
    pub(super) fn new(
        only: &[String],
        excluded: &[String],
        reading: &[String],
        writing: &[String],
    ) -> Self {
        let [only, excluded, reading, writing] =
            [only, excluded, reading, writing].map(|patterns| {
                patterns.iter().map(|pattern| WildMatch::new_case_insensitive(pattern)).collect()
            });
        Self { only, excluded, reading, writing, may_be_stale: false }
    }

    pub(crate) fn serves(&self, tool: &str) -> bool {
        (self.only.is_empty() || matches(&self.only, tool)) && !matches(&self.excluded, tool)
    }

    /// Whether a tool only reads, given what it says of itself.
    pub(crate) fn is_read_only(&self, tool: &str, says_so: bool) -> bool {
        (says_so || matches(&self.reading, tool)) && !matches(&self.writing, tool)
    }

    pub(crate) fn unmatched(&self, tools: &[&str]) -> Vec<UnmatchedFilter> {
        let mut unmatched = Vec::new();
        for (key, patterns, holds_back) in [
            ("name", &self.only, false),
            ("exclude_name", &self.excluded, true),
            ("treat_as_read", &self.reading, false),
            ("treat_as_write", &self.writing, true),
        ] {
            for pattern in
                patterns.iter().filter(|pattern| !tools.iter().any(|tool| pattern.matches(tool)))
            {
                unmatched.push(UnmatchedFilter {
                    message: format!(
                        "{key} has {:?}, which is not the name that the server gives any tool",
                        pattern.pattern()
                    ),
                    is_unsafe: holds_back && !self.may_be_stale && pattern.pattern() != "*",
                });
            }
        }
        unmatched
    }
}

fn matches(patterns: &[WildMatch], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}
