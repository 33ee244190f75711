//! Hides a credential in all that a server sends, before anything reads or cuts it.

use bytes::Bytes;
use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Mask(pub(crate) Option<Arc<str>>);

impl Mask {
    pub(crate) fn apply(&self, bytes: Bytes) -> Bytes {
        let Some(secret) = &self.0 else { return bytes };
        let text = String::from_utf8_lossy(&bytes);
        match sluicegate_egress::mask(&*text, secret) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => bytes.clone(),
        }
    }
}
