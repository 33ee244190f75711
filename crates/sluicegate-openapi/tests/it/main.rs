//! Tools from API descriptions, judged by what the upstream receives.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod bodies;
mod credentials;
mod hostile;
mod loading;
mod media_types;
mod parameters;
mod paths;
mod replies;
mod support;
mod tools;
mod values;
