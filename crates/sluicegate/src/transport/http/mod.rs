//! Streamable HTTP, in terms of the `http` crate's types, so that any engine can carry it.
//!
//! `service` takes a request through the guard (Host and Origin) and authentication, and hands it
//! to `post`, `sessions` or `routes`. `respond` chooses the status, once the handler has finished,
//! sent something, or been silent for too long.

mod authenticate;
mod body;
mod detach;
mod endpoint;
mod guard;
mod headers;
mod large;
mod post;
mod read;
mod respond;
mod routes;
mod service;
mod sessions;
mod settings;
mod sse;
mod stream;
mod user_header;

pub use body::Body;
pub use routes::ServerSummary;
pub use service::{HttpService, PeerAddress};
pub(crate) use settings::{HttpSettings, Route};

type Response = http::Response<Body>;
