//! An operator's rules for a Sluicegate server: who may read and write, conditions in CEL, fixed
//! arguments, hidden fields, and approval.
//!
//! ```
//! # use sluicegate::prelude::*;
//! # use sluicegate_rules::RuleSettings;
//! let settings: RuleSettings = r#"
//!     read = ["role:staff"]
//!     write = ["role:sre"]
//!     confirm_writes = true
//!     fixed = { team = { claim = "team" } }
//! "#.parse()?;
//! let restart = Tool::new("restart", |team: String| format!("Restarted for {team}."));
//! let server = Server::new("operations").tool(restart.args(["team"]).writes()).rules(settings.build()?);
//! # Ok::<(), Error>(())
//! ```
//!
//! [`RuleSettings`] become a [`RuleSet`], which gives each item its [`AppliedRules`].

mod access;
mod applied;
mod approval;
mod condition;
mod fixed;
mod hidden;
mod output;
mod pins;
mod rule;
mod set;
mod settings;
mod text;

pub use applied::AppliedRules;
pub use fixed::{Fixed, FixedValue};
pub use pins::{Definitions, Pinning};
pub use set::{RuleSet, UnmatchedRule};
pub use settings::{Rule, RuleSettings, inline_table};
pub use text::{fold, visible};
