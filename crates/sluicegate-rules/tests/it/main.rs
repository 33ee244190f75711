//! Rules on an author's own tools.

#![allow(clippy::unwrap_used)]

mod access;
mod approval;
mod arguments;
mod hidden;
mod support;
