//! HTTP engines: adapters between a web framework and [`HttpService`].
//!
//! An engine converts requests and responses, runs a listener, and limits its connections.
//! JSON-RPC, streams and every check of a request stay in the service, so all engines behave alike.

mod adapter;
#[cfg(feature = "axum")]
mod axum;
#[cfg(feature = "hyper")]
mod connections;
#[cfg(feature = "hyper")]
mod hyper;
mod listener;
#[cfg(feature = "hyper")]
mod timeouts;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tower")]
mod tower;
#[cfg(feature = "hyper")]
mod turns;

#[cfg(feature = "axum")]
pub use self::axum::Axum;
#[cfg(feature = "hyper")]
pub use self::hyper::Hyper;
pub use super::http::{Body, HttpService, PeerAddress, ServerSummary};
pub use adapter::{HttpEngine, dispatch};
pub(crate) use listener::Address;
pub use listener::Listener;
pub use tokio_util::sync::CancellationToken;
