//! Chooses which operations to serve, and how.

use crate::description::Description;
use crate::operation::Operation;
use crate::plan::plan;
use crate::tools::Served;
use sluicegate::{Error, Group, Origin, Result};

/// Up to this many operations each get a tool. More would crowd a model's context.
const MAX_LISTED: usize = 40;
const MIN_BUDGET: usize = 2_000;

/// How operations are offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One tool for each.
    Each,
    /// `find_operations`, `describe_operation`, `read` and `write`.
    Search,
}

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
    fn matches(&self, operation: &Operation) -> bool {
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

    fn unmatched(&self) -> Error {
        let (kind, pattern) = match self {
            Self::Tag(pattern) => ("tag", pattern),
            Self::Path(pattern) => ("path", pattern),
            Self::Method(pattern) => ("method", pattern),
            Self::Name(pattern) => ("name", pattern),
        };
        Error::new(format!(
            "no operation has the {kind} {pattern:?}; correct that filter or remove it"
        ))
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern).matches(text)
}

/// The settings for turning a description into tools.
#[must_use]
pub struct Api {
    description: Description,
    origin: Origin,
    only: Vec<Filter>,
    except: Vec<Filter>,
    mode: Option<Mode>,
    is_writable: bool,
    budget: usize,
}

/// The tools of an API, and what became of its operations.
#[non_exhaustive]
pub struct Tools {
    /// To merge into a server that has the origin as an upstream.
    pub group: Group,
    /// How they are offered.
    pub mode: Mode,
    /// How many operations are served.
    pub served: usize,
    /// How many more would be if writing were allowed.
    pub withheld: usize,
    /// How many the filters left out.
    pub filtered: usize,
    /// One line for each operation that cannot be served, saying why.
    pub skipped: Vec<String>,
}

impl Api {
    /// The reading operations of `description`, sent to `origin`.
    pub fn new(description: Description, origin: &Origin) -> Self {
        Self {
            description,
            origin: origin.clone(),
            only: Vec::new(),
            except: Vec::new(),
            mode: None,
            is_writable: false,
            budget: 40_000,
        }
    }

    /// Keeps only what matches. Filters of one kind add up, and those of different kinds narrow.
    pub fn only(mut self, filter: Filter) -> Self {
        self.only.push(filter);
        self
    }

    /// Leaves out what matches.
    pub fn except(mut self, filter: Filter) -> Self {
        self.except.push(filter);
        self
    }

    /// Overrides the choice by number of operations.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Includes the operations that write. The server must be writable too.
    pub fn writable(self, is_writable: bool) -> Self {
        Self { is_writable, ..self }
    }

    /// The most characters in one result: 40,000 by default.
    pub fn budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// Plans every operation, and makes the tools.
    pub fn build(self) -> Result<Tools> {
        if self.budget < MIN_BUDGET {
            return Err(Error::new(format!("the budget must be at least {MIN_BUDGET} characters")));
        }
        let (mut operations, mut skipped) = plan(&self.description, &self.origin)?;
        // A misspelt exclusion would leave exposed what it was meant to hide.
        if let Some(idle) = self
            .only
            .iter()
            .chain(&self.except)
            .find(|filter| !operations.iter().any(|operation| filter.matches(operation)))
        {
            return Err(idle.unmatched());
        }
        let planned = operations.len();
        operations.retain(|operation| {
            let same_kind = |filter| {
                self.only.iter().filter(move |other| {
                    std::mem::discriminant(*other) == std::mem::discriminant(filter)
                })
            };
            self.only.iter().all(|filter| same_kind(filter).any(|other| other.matches(operation)))
                && !self.except.iter().any(|filter| filter.matches(operation))
        });
        let filtered = planned - operations.len();
        skipped.extend(keep_one_server(&mut operations));
        let chosen = operations.len();
        let withheld =
            operations.extract_if(.., |operation| !self.is_writable && operation.writes());
        let withheld = withheld.map(|operation| operation.name).collect();
        let served = operations.len();
        let mode = self.mode.unwrap_or(if served > MAX_LISTED { Mode::Search } else { Mode::Each });
        let group =
            Served::new(self.description, operations, withheld, self.origin.name(), self.budget)
                .group(mode);
        Ok(Tools { group, mode, served, withheld: chosen - served, filtered, skipped })
    }
}

/// One base URL stands for one server: the description's own, unless the filters chose only others.
/// Returns a line for each operation that is elsewhere.
fn keep_one_server(operations: &mut Vec<Operation>) -> Vec<String> {
    let home = operations.iter().map(|operation| &operation.server).min().cloned().flatten();
    let line = |Operation { method, path, server, .. }| {
        let server = server.unwrap_or_default();
        format!(
            "{method} {path}: it is at {server:.200}; serve it apart, with that base URL and a filter"
        )
    };
    operations.extract_if(.., |operation| operation.server != home).map(line).collect()
}
