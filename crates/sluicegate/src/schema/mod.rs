//! JSON Schemas: made from Rust types in a form that real clients accept, and then enforced.
//!
//! This is the one place that decides what a handler gets: exactly what was sent, or a refusal
//! that names the cause. `validator` checks what JSON Schema itself checks. `exact` finds what
//! would otherwise be dropped or slip past a bound, and `repair` undoes clients' known slips.

mod arguments;
mod bounds;
mod checker;
mod document;
mod exact;
mod generate;
#[cfg(feature = "validation")]
mod on_tape;
mod outline;
mod repair;
#[cfg_attr(not(feature = "validation"), path = "no_validator.rs")]
mod validator;

pub(crate) use arguments::argument_names;
pub use arguments::root_parts;
pub(crate) use bounds::check_keyword_applies;
pub use checker::Checker;
pub(crate) use checker::{AddValidator, MAX_DEPTH};
pub(crate) use document::SchemaDocument;
#[cfg(feature = "questions")]
pub(crate) use generate::without_nulls;
pub(crate) use generate::{Audience, Generator, give_types_to_wildcards, without_needless_nulls};
