//! Lets a client's owner watch, and stop, what is done with it.

use async_trait::async_trait;

/// Called by a client from [`Client::with_hooks`](crate::Client::with_hooks). An `Err` fails the
/// request with [`Error::Stopped`](crate::Error::Stopped).
#[async_trait]
pub trait Hooks: Send + Sync + 'static {
    /// Before a request whose method is not safe leaves, once its URL has passed the guard.
    async fn before_write(&self) -> Result<(), String>;

    /// For each decoded piece of a reply's body, with its size.
    async fn on_body(&self, bytes: usize) -> Result<(), String>;
}
