//! Reads a description's schemas, and translates them to JSON Schema 2020-12.

mod keywords;
mod merged;
mod outline;
mod subtypes;
mod translate;

pub(crate) use merged::{Direction, Field, Merged};
pub(crate) use outline::{fields_within, find_field, outline};
pub(crate) use translate::{Detail, FILE_KEYS, Translator, add_description};
