//! The builder that an author starts from, and the ways to serve what it builds.

mod access;
mod builder;
mod serve;

pub use builder::Server;
pub use serve::Bound;
