//! The libraries, tested through their public interfaces. All traffic stays on loopback.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod egress;
mod kit;
#[expect(dead_code, unused_imports, reason = "few tests are left to use it")]
mod support;
