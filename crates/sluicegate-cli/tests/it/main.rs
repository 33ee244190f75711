//! The `sluicegate` command, run as its users run it.

#![allow(clippy::unwrap_used)]

mod api;
mod client;
mod doctor;
mod documents;
mod fetching;
mod first_run;
#[cfg(target_os = "linux")]
mod gateway;
mod guard;
mod pdf;
mod support;
mod telemetry;
#[cfg(target_os = "linux")]
mod workers;
