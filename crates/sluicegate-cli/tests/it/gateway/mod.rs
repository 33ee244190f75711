//! `sluicegate serve` and `sluicegate status`.

mod callers;
mod exactness;
mod files;
mod fixture;
mod relaying;
mod rig;
mod sign_in;
mod supervision;
