//! Lets a client's owner watch, and stop, what is done with it.

use async_trait::async_trait;
use std::sync::Arc;

/// Called by a client from [`Client::with_hooks`](crate::Client::with_hooks). An `Err` fails the
/// request with [`Error::Stopped`](crate::Error::Stopped).
#[async_trait]
pub trait Hooks: Send + Sync + 'static {
    /// Before a request that writes leaves, once its URL has passed the guard.
    async fn before_write(&self) -> Result<(), String>;

    /// For each decoded piece of a reply's body, with its size.
    async fn on_body(&self, bytes: usize) -> Result<(), String>;

    /// When a reply is dropped, with the sum of the sizes that `on_body` got for it.
    fn on_reply_dropped(&self, _bytes: usize) {}
}

/// Reports one reply's body to the hooks.
pub(crate) struct BodyReporter {
    hooks: Arc<dyn Hooks>,
    bytes: usize,
}

impl BodyReporter {
    pub(crate) fn new(hooks: Arc<dyn Hooks>) -> Self {
        Self { hooks, bytes: 0 }
    }

    pub(crate) async fn report(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        self.hooks.on_body(bytes).await
    }
}

impl Drop for BodyReporter {
    fn drop(&mut self) {
        self.hooks.on_reply_dropped(self.bytes);
    }
}
