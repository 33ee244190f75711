//! The settings with which any server is run.
//!
//! Each is a field of a serde struct, which a file or the flags fill. A key is spelt as its flag,
//! with underscores.

mod auth;
mod doctor;
mod egress;
mod secret;
mod serve;

pub use egress::EgressArgs;
pub use serve::ServeArgs;
