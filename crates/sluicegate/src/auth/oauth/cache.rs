//! Keeps what was learnt about a token, and has requests with the same token share one lookup.

use crate::error::Result;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use tokio::time::Instant;

type TokenDigest = [u8; 32];

/// What a verifier has learnt about tokens. Requests with the same token share one lookup.
///
/// It holds no token, only digests. A lookup that fails takes no place in it.
pub struct TokenCache<V> {
    values: Mutex<LruCache<TokenDigest, (V, Instant)>>,
    /// A lock for each token that is being looked up.
    lookups: Mutex<HashMap<TokenDigest, Weak<tokio::sync::Mutex<()>>>>,
}

impl<V: Clone> TokenCache<V> {
    /// A cache that keeps the `capacity` values that were used last.
    pub fn new(capacity: usize) -> Self {
        Self { values: Mutex::new(LruCache::new(capacity)), lookups: Mutex::default() }
    }

    /// The value for `token`. If there is none, `fetch` gives one, with the time at which it expires.
    pub async fn get_or_fetch(
        &self,
        token: &str,
        fetch: impl Future<Output = Result<(V, Instant)>>,
    ) -> Result<V> {
        let digest = Sha256::digest(token).into();
        if let Some(value) = self.get(&digest) {
            return Ok(value);
        }
        let lookup = self.lookup(digest);
        let _turn = lookup.lock().await;
        if let Some(value) = self.get(&digest) {
            return Ok(value);
        }
        let (value, expires) = fetch.await?;
        self.values.lock().insert(digest, (value.clone(), expires));
        Ok(value)
    }

    /// Forgets the value for `token`.
    pub fn remove(&self, token: &str) {
        self.values.lock().remove(&TokenDigest::from(Sha256::digest(token)));
    }

    fn get(&self, digest: &TokenDigest) -> Option<V> {
        let mut values = self.values.lock();
        values
            .get(digest)
            .filter(|(_, expires)| Instant::now() < *expires)
            .map(|(value, _)| value.clone())
    }

    fn lookup(&self, digest: TokenDigest) -> Arc<tokio::sync::Mutex<()>> {
        let mut lookups = self.lookups.lock();
        if let Some(lookup) = lookups.get(&digest).and_then(Weak::upgrade) {
            return lookup;
        }
        // Finished lookups are swept out only when the table would otherwise grow.
        if lookups.len() == lookups.capacity() {
            lookups.retain(|_, lookup| lookup.strong_count() > 0);
        }
        let lookup = Arc::default();
        lookups.insert(digest, Arc::downgrade(&lookup));
        lookup
    }
}
