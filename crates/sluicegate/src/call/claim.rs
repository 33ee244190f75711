//! Lets a round of questions write only once, however often the client sends it.

use crate::error::Result;
use crate::store::{Storage, Table};
use std::time::Duration;
use tokio::sync::OnceCell;

/// Is among the locals of a call that runs again from sealed state.
pub(crate) struct RoundClaim {
    storage: Storage,
    /// A digest of the sealed state.
    key: String,
    /// How long that state could still be sent.
    lifetime: Duration,
    is_first: OnceCell<bool>,
}

impl RoundClaim {
    #[cfg(feature = "questions")]
    pub(crate) fn new(storage: Storage, key: String, lifetime: Duration) -> Self {
        Self { storage, key, lifetime, is_first: OnceCell::new() }
    }

    /// Whether this request is the first, on any replica, to write for its round.
    pub(crate) async fn is_first(&self) -> Result<bool> {
        let marker = self.storage.encode(&());
        let claim =
            || self.storage.store().create(Table::ROUNDS, &self.key, marker, Some(self.lifetime));
        self.is_first.get_or_try_init(claim).await.copied()
    }
}
