//! The libraries, tested through their public interfaces. All traffic stays on loopback.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod authoring;
mod bent_clients;
mod egress;
mod engines;
mod gates;
mod json;
mod kit;
mod library;
mod mount;
mod oauth;
mod overload;
mod questions;
mod sessions;
mod stdio;
mod streams;
mod support;
mod tasks;
mod upstream;
