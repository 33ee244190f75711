//! Tells one subscriber from another.

use crate::caller::CallerKey;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::sync::Arc;

/// A session, or a caller who has none. It is a digest, and the same on every replica.
///
/// Get one from [`Context::subscriber`](crate::Context::subscriber), for
/// [`Handle::resource_updated_for`](crate::Handle::resource_updated_for).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subscriber(Arc<str>);

impl Subscriber {
    pub(crate) fn new(session: Option<&str>, caller: CallerKey, share: CallerKey) -> Self {
        match session {
            Some(id) => Self::of_session(id),
            None => Self::digest_of(&[*caller.as_bytes(), *share.as_bytes()].concat()),
        }
    }

    pub(crate) fn of_session(id: &str) -> Self {
        Self::digest_of(id.as_bytes())
    }

    fn digest_of(bytes: &[u8]) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)).into())
    }
}
