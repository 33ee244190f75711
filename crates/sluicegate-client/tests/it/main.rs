//! The client, through its public API, against Sluicegate servers and scripted ones.

#![allow(clippy::unwrap_used)]

#[cfg(target_os = "linux")]
mod children;
mod eras;
mod exactness;
mod failures;
mod protocol;
mod sign_in;
mod streams;
mod support;
mod upstream;
