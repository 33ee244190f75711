//! What is stored about one sign-in.

use super::store::TokenStore;
use crate::error::{Error, Result};
use http::HeaderValue;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(super) const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: u32,
    pub(super) issuer: String,
    pub(super) resource: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) client: Registration,
    /// Those asked for, which may be more than were granted.
    pub(super) scopes: Vec<String>,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// A little before the access token expires, in seconds since 1970.
    pub(super) renew_at: Option<u64>,
    /// Until this time, one client is renewing the token and the others must wait.
    pub(super) leased_until: Option<u64>,
}

/// This client, as one authorization server knows it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// Whether the secret goes in the form, and not in a `Basic` header.
    pub(super) posts_secret: bool,
    /// `None` for a client that signs in by itself, with client credentials.
    pub(super) redirect_uri: Option<String>,
}

impl Record {
    pub(super) fn header(&self) -> Result<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.access_token))
            .map_err(|_| Error::sign_in("the access token cannot go in a header"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    pub(super) fn can_renew(&self) -> bool {
        self.refresh_token.is_some() || self.client.redirect_uri.is_none()
    }

    pub(super) fn is_due(&self, now: u64) -> bool {
        self.can_renew() && self.renew_at.is_some_and(|at| at <= now)
    }
}

/// A record, with the text that a swap must name to replace it.
pub(super) struct Stored {
    text: String,
    pub(super) record: Record,
}

/// One server's entry in a store.
pub(super) struct Entry {
    pub(super) store: Arc<dyn TokenStore>,
    pub(super) key: String,
}

impl Entry {
    pub(super) async fn load(&self) -> Result<Option<Stored>> {
        let Some(text) = self.store.load(&self.key).await.map_err(unusable)? else {
            return Ok(None);
        };
        match serde_json::from_str::<Record>(&text) {
            Ok(record) if record.version == VERSION => Ok(Some(Stored { text, record })),
            _ => Err(Error::sign_in("this version cannot read the stored token")),
        }
    }

    /// Returns what is stored now, or `None` if another client changed the entry first.
    pub(super) async fn replace(
        &self,
        old: Option<&Stored>,
        record: Record,
    ) -> Result<Option<Stored>> {
        let text = serde_json::to_string(&record).expect("a record is plain data");
        let swapped =
            self.store.compare_and_swap(&self.key, old.map(|old| &*old.text), Some(&text));
        Ok(swapped.await.map_err(unusable)?.then_some(Stored { text, record }))
    }

    pub(super) async fn remove(&self, old: &Stored) -> Result<bool> {
        self.store.compare_and_swap(&self.key, Some(&old.text), None).await.map_err(unusable)
    }
}

fn unusable(error: std::io::Error) -> Error {
    Error::sign_in(format!("the token store failed: {error}"))
}
