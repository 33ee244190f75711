//! Finds what would break a server in real use. `sluicegate check` prints this module's report.

mod integers;
mod lint;
mod probe;
mod rules;

pub(crate) use lint::lint;
pub use probe::{Report, run};
pub use rules::{Finding, Rule, Severity};
