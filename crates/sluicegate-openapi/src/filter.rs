//! Patterns that pick operations.

use crate::operation::Operation;
use sluicegate::{Error, Result};

/// Picks operations. Case is ignored, and `*` in a pattern stands for anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Those with this tag.
    Tag(String),
    /// Those at this path, or below it.
    Path(String),
    /// Those with this method.
    Method(String),
    /// Those with this tool name.
    Name(String),
}

impl Filter {
    pub(crate) fn matches(&self, operation: &Operation) -> bool {
        match self {
            Self::Tag(pattern) => operation.tags.iter().any(|tag| glob(pattern, tag)),
            Self::Path(pattern) => {
                glob(pattern, &operation.path)
                    || glob(&format!("{}/*", pattern.trim_end_matches('/')), &operation.path)
            }
            Self::Method(pattern) => glob(pattern, operation.method.as_str()),
            Self::Name(pattern) => glob(pattern, &operation.name),
        }
    }

    /// A misspelt exclusion would leave exposed what it was meant to hide.
    pub(crate) fn check_matches_any(&self, operations: &[Operation]) -> Result {
        if operations.iter().any(|operation| self.matches(operation)) {
            return Ok(());
        }
        let (kind, pattern) = match self {
            Self::Tag(pattern) => ("tag", pattern),
            Self::Path(pattern) => ("path", pattern),
            Self::Method(pattern) => ("method", pattern),
            Self::Name(pattern) => ("name", pattern),
        };
        Err(Error::new(format!(
            "no operation has the {kind} {pattern:?}; correct that filter or remove it"
        )))
    }
}

/// Filters of one kind add up, and those of different kinds narrow.
pub(crate) fn matches_all_kinds(filters: &[Filter], operation: &Operation) -> bool {
    filters.iter().all(|filter| {
        let is_same_kind =
            |other: &&Filter| std::mem::discriminant(*other) == std::mem::discriminant(filter);
        filters.iter().filter(is_same_kind).any(|other| other.matches(operation))
    })
}

pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern).matches(text)
}
