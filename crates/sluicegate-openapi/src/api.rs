//! Chooses which operations to serve, and how.

use crate::description::Description;
use crate::directory::Operations;
use crate::doctor::Probe;
use crate::filter::{Filter, glob, matches_all_kinds};
use crate::mode::Mode;
use crate::operation::{Location, Operation, Plan, Slashes, plan};
use crate::reply::{DocumentReader, Replies};
use crate::tools::{RESERVED_NAMES, Service};
use crate::{pins, rules};
use http::Method;
use sluicegate::rules::ItemRules;
use sluicegate::{Error, Group, Origin, Result};
use sluicegate_rules::{AppliedRules, Definitions, Pinning, RuleSet};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Up to this many operations each get a tool. More would crowd a model's context.
const MAX_LISTED: usize = 40;
const MIN_BUDGET: usize = 2_000;
pub(crate) const DEFAULT_BUDGET: usize = 40_000;

/// A builder that turns a description into tools.
#[must_use]
pub struct Api {
    description: Description,
    origin: Origin,
    only: Vec<Filter>,
    except: Vec<Filter>,
    /// Patterns for operations, each with whether they write.
    effects: Vec<(String, bool)>,
    /// Patterns for path parameters.
    slashes: Vec<(String, Slashes)>,
    mode: Option<Mode>,
    is_writable: bool,
    budget: usize,
    documents: Option<Arc<dyn DocumentReader>>,
    rules: Option<RuleSet>,
    pinning: Pinning,
}

/// The tools of an API, and what became of its operations.
#[non_exhaustive]
pub struct Tools {
    /// To merge into a server that has the origin as an upstream.
    pub group: Group,
    /// How they are offered.
    pub mode: Mode,
    /// For a [`SearchDirectory`](crate::SearchDirectory), if they are offered through search.
    pub searchable: Option<Operations>,
    /// How many operations are served.
    pub served: usize,
    /// How many more would be if writing were allowed.
    pub withheld: usize,
    /// How many the filters left out.
    pub filtered: usize,
    /// One line for each operation that cannot be served, saying why.
    pub skipped: Vec<String>,
    /// Lines for the operator, on how far each fixed argument reaches.
    pub notes: Vec<String>,
    /// What the API offers, unless [pinning](Api::pinning) is off.
    pub offer: Option<Definitions>,
    /// The operations that are withheld because they differ from their pins.
    pub unpinned: Vec<String>,
    /// Each served operation's name, and whether it writes.
    pub operations: HashMap<String, bool>,
    pub(crate) probes: Vec<Probe>,
}

impl Api {
    /// The reading operations of `description`, sent to `origin`.
    pub fn new(description: Description, origin: &Origin) -> Self {
        Self {
            description,
            origin: origin.clone(),
            only: Vec::new(),
            except: Vec::new(),
            effects: Vec::new(),
            slashes: Vec::new(),
            mode: None,
            is_writable: false,
            budget: DEFAULT_BUDGET,
            documents: None,
            rules: None,
            pinning: Pinning::Off,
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

    /// Declares that some POSTs only read, as a search does. `pattern` is matched against an
    /// operation's name and against its whole path, and `*` stands for anything.
    pub fn treat_as_read(mut self, pattern: &str) -> Self {
        self.effects.push((pattern.into(), false));
        self
    }

    /// Declares that some GETs write. It wins over [`treat_as_read`](Self::treat_as_read).
    pub fn treat_as_write(mut self, pattern: &str) -> Self {
        self.effects.push((pattern.into(), true));
        self
    }

    /// Lets a path parameter hold slashes, which are sent as `%2F`. `pattern` is `PARAMETER` or
    /// `OPERATION.PARAMETER`, and `*` stands for anything.
    pub fn encode_slashes(mut self, pattern: &str) -> Self {
        self.slashes.push((pattern.into(), Slashes::Encoded));
        self
    }

    /// Like [`encode_slashes`](Self::encode_slashes), but they are sent as they are.
    pub fn keep_slashes(mut self, pattern: &str) -> Self {
        self.slashes.push((pattern.into(), Slashes::Kept));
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

    /// Gives a reply such as a PDF as text. Without a reader it is attached as it is.
    pub fn documents(self, reader: Arc<dyn DocumentReader>) -> Self {
        Self { documents: Some(reader), ..self }
    }

    /// Puts each operation under an operator's rules, whichever tool runs it. An operation that a
    /// `write` list covers is served even if the API is not [`writable`](Self::writable).
    pub fn rules(self, rules: RuleSet) -> Self {
        Self { rules: Some(rules), ..self }
    }

    /// Records what the API offers, or withholds what differs from an earlier record.
    pub fn pinning(self, pinning: Pinning) -> Self {
        Self { pinning, ..self }
    }

    /// Plans every operation, and makes the tools.
    pub fn build(mut self) -> Result<Tools> {
        if self.budget < MIN_BUDGET {
            return Err(Error::new(format!("the budget must be at least {MIN_BUDGET} characters")));
        }
        let Plan { mut operations, mut skipped } =
            plan(&self.description, &self.origin, &RESERVED_NAMES)?;
        for filter in self.only.iter().chain(&self.except) {
            filter.check_matches_any(&operations)?;
        }
        self.effects.sort_by_key(|&(_, writes)| writes);
        for (pattern, writes) in &self.effects {
            declare_effect(&mut operations, pattern, *writes)?;
        }
        for (pattern, slashes) in &self.slashes {
            allow_slashes(&mut operations, pattern, *slashes)?;
        }

        let planned = operations.len();
        operations.retain(|operation| {
            matches_all_kinds(&self.only, operation)
                && !self.except.iter().any(|filter| filter.matches(operation))
        });
        let filtered = planned - operations.len();
        skipped.extend(keep_one_server(&mut operations));
        let notes = match &self.rules {
            Some(rules) => rules::apply(rules, &self.description, &self.origin, &mut operations)?,
            None => Vec::new(),
        };
        let offer =
            (self.pinning != Pinning::Off).then(|| pins::offer(&self.description, &operations));
        let withheld = operations.extract_if(.., |operation| {
            let is_allowed = operation.rules.as_ref().is_some_and(|rules| rules.allows_writing());
            operation.writes && !self.is_writable && !is_allowed
        });
        let withheld_names: HashSet<_> = withheld.map(|operation| operation.name).collect();
        let (mut title, mut unpinned) = (self.description.title().to_owned(), Vec::new());
        if let (Some(offer), Pinning::To(pins)) = (&offer, &self.pinning) {
            title = pins.instructions.clone().unwrap_or("the API".into());
            unpinned = withhold(&mut operations, &pins::unpinned(offer, pins));
        }
        let is_large = operations.len() > MAX_LISTED;
        let mode = self.mode.unwrap_or(if is_large { Mode::Search } else { Mode::Each });

        let (served, withheld) = (operations.len() - unpinned.len(), withheld_names.len());
        let names = operations.iter().map(|it| (it.name.clone(), it.writes)).collect();
        let probes = Probe::choose(&operations);
        let replies = Replies::new(self.budget, self.documents);
        let upstream = self.origin.name();
        let service =
            Service::new(self.description, title, operations, withheld_names, replies, upstream);
        let searchable = (mode == Mode::Search).then(|| Operations(service.clone()));
        let group = service.group(mode);
        Ok(Tools {
            searchable,
            group,
            mode,
            served,
            withheld,
            filtered,
            skipped,
            notes,
            offer,
            unpinned,
            operations: names,
            probes,
        })
    }
}

/// Returns those of the sorted `names` that would have been served.
fn withhold(operations: &mut [Operation], names: &[&str]) -> Vec<String> {
    let (open, unpinned) = (Arc::new(AppliedRules::default()), AppliedRules::unpinned());
    let mut withheld = Vec::new();
    for operation in operations.iter_mut().filter(|_| !names.is_empty()) {
        if names.binary_search(&&*operation.name).is_ok() {
            operation.rules = Some(unpinned.clone());
            withheld.push(operation.name.clone());
        } else {
            operation.rules.get_or_insert_with(|| open.clone());
        }
    }
    withheld
}

/// Only a POST can become a read, so that `*search*` does not catch `deleteSavedSearch`.
fn declare_effect(operations: &mut [Operation], pattern: &str, writes: bool) -> Result {
    let mut is_used = false;
    for operation in operations {
        if (writes || operation.method == Method::POST)
            && (glob(pattern, &operation.name) || glob(pattern, &operation.path))
        {
            operation.writes = writes;
            is_used = true;
        }
    }
    if is_used {
        return Ok(());
    }
    let (kind, role) = if writes { ("operation", "write") } else { ("POST", "read") };
    Err(Error::new(format!(
        "no {kind} has the name or path {pattern:?}, which is to be treated as a {role}"
    )))
}

fn allow_slashes(operations: &mut [Operation], pattern: &str, slashes: Slashes) -> Result {
    let (of_operation, of_parameter) = pattern.split_once('.').unwrap_or(("*", pattern));
    let mut is_used = false;
    for operation in operations.iter_mut().filter(|operation| glob(of_operation, &operation.name)) {
        for parameter in &mut operation.parameters {
            if parameter.is_in_path() && glob(of_parameter, &parameter.name) {
                parameter.location = Location::Path(slashes);
                is_used = true;
            }
        }
    }
    if is_used {
        Ok(())
    } else {
        Err(Error::new(format!("no path parameter matches {pattern:?}, which is to hold slashes")))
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
