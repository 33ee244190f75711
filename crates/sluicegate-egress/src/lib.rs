//! An HTTP client for URLs that someone untrusted chose.
//!
//! By default it speaks only `https`, and only to globally routable addresses. A request is judged
//! twice on every redirect hop: its URL before anything is sent, and then each address that the
//! name resolves to, inside the dialler. What was judged is what is dialled, so a refused
//! request opens no connection.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), sluicegate_egress::Error> {
//! let client = sluicegate_egress::Client::builder().max_bytes(1 << 20).build()?;
//! let error = client.get("file:///etc/passwd").send().await.unwrap_err();
//! assert!(error.refusal().is_some());
//! # Ok(()) }
//! ```

mod address;
mod body;
mod client;
mod deadline;
mod dialler;
mod error;
mod happy_eyeballs;
mod hooks;
mod hop;
mod mask;
mod network;
mod policy;
mod pool;
mod request;
mod resend;
mod response;
pub mod text;

pub use address::AddressClass;
pub use client::{Client, ClientBuilder};
pub use error::Error;
pub use hooks::Hooks;
pub use mask::mask;
pub use network::Network;
pub use policy::Refusal;
pub use request::Request;
pub use response::Response;
pub use {http, url::Url};
