//! Lets a round of questions write only once, however often the client sends it.

use crate::error::Result;
use crate::store::{Storage, Table};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use std::time::Duration;
use tokio::sync::OnceCell;

/// Is among the locals of a call that runs again from sealed state.
pub(crate) struct RoundClaim {
    storage: Storage,
    sealed_state: Box<str>,
    /// How long that state could still be sent.
    lifetime: Duration,
    is_first: OnceCell<bool>,
}

impl RoundClaim {
    #[cfg(feature = "questions")]
    pub(crate) fn new(storage: Storage, sealed_state: &str, lifetime: Duration) -> Self {
        Self { storage, sealed_state: sealed_state.into(), lifetime, is_first: OnceCell::new() }
    }

    /// Whether this request is the first, on any replica, to write for its round.
    pub(crate) async fn is_first(&self) -> Result<bool> {
        let (key, marker) = (self.key(), self.storage.encode(&()));
        let claim =
            || self.storage.store().create(Table::ROUNDS, &key, marker, Some(self.lifetime));
        self.is_first.get_or_try_init(claim).await.copied()
    }

    /// The `null` suffix is part of the stored format, which replicas of other releases share.
    fn key(&self) -> String {
        let digest = Sha256::new_with_prefix(&*self.sealed_state).chain_update("null");
        BASE64_URL_SAFE_NO_PAD.encode(digest.finalize())
    }
}
