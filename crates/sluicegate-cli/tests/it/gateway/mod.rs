//! `sluicegate serve` and `sluicegate status`.

mod callers;
mod evasion;
mod exactness;
mod files;
mod fixed;
mod fixture;
mod pinning;
mod relaying;
mod rig;
mod rules;
mod rules_rig;
mod sandbox;
mod search;
mod sign_in;
mod supervision;
