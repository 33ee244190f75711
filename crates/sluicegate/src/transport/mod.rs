//! How messages reach the server: Streamable HTTP on any engine, or stdio.

pub mod engine;
pub(crate) mod http;
pub mod stdio;
