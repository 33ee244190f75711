//! JSON Schemas: made from Rust types in a form that real clients accept, and then enforced.

mod check;
mod generate;
mod misspelling;
mod repair;
#[cfg_attr(not(feature = "validation"), path = "no_validator.rs")]
mod validator;

pub use check::Checker;
pub(crate) use check::Compile;
pub(crate) use generate::{Audience, Generator, give_types_to_wildcards};
