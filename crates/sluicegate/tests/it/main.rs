//! The framework, tested through its public interface. All traffic stays on loopback.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod authoring;
mod authority;
mod bends;
mod bent_clients;
mod budget;
mod compiler;
mod engines;
mod errors;
mod exactness;
mod extending;
mod failing_store;
mod faults;
mod gates;
mod handle;
mod issuers;
mod json;
mod library;
mod oauth;
mod outages;
mod overload;
mod questions;
mod retrying_client;
#[path = "fixture/servers.rs"]
mod servers;
mod sessions;
mod stdio;
mod stored_formats;
mod streams;
mod support;
mod tasks;
mod upstream;
mod writes;
