//! Encrypts the state that a client carries between rounds.
//!
//! It is base64url of: the format's byte, a 4-byte key id, a 24-byte nonce, and the
//! XChaCha20-Poly1305 ciphertext. The first 5 bytes and the binding are its associated data.

use crate::error::{Error, Result};
use crate::secret::{Secret, random};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use sha2::{Digest, Sha256};
use std::sync::Arc;

/// What sealed state holds. A release that knows only the first refuses the second, and so cannot
/// run a parked call again.
#[derive(Clone, Copy)]
pub(super) enum StateFormat {
    History = 1,
    Parked = 2,
}

/// The first byte of what [`KeyRing::encrypt`] makes.
const DATA_FORMAT: u8 = 3;

/// The keys that seal state between rounds, and stored secrets. The first seals; all of them open.
///
/// A single process needs none: it makes its own. Replicas must share one. To rotate, add the new
/// key last on every replica, then move it first, and drop the old one after the question time.
#[derive(Clone)]
pub struct KeyRing(Arc<[Key]>);

struct Key {
    id: [u8; 4],
    cipher: XChaCha20Poly1305,
    audit: [u8; 32],
}

impl Key {
    fn derive(material: &[u8]) -> Self {
        let hash =
            |purpose: &str| Sha256::new().chain_update(purpose).chain_update(material).finalize();
        let id = hash("sluicegate key id\0");
        Self {
            id: [id[0], id[1], id[2], id[3]],
            cipher: XChaCha20Poly1305::new(&hash("sluicegate seal\0")),
            audit: hash("sluicegate audit\0").into(),
        }
    }
}

impl KeyRing {
    /// A ring of random secrets, each of at least 32 characters.
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Result<Self> {
        let secrets = Vec::from_iter(secrets);
        if secrets.is_empty() || secrets.iter().any(|secret| secret.expose().len() < 32) {
            return Err(Error::new(
                "a sealing key must have at least 32 characters; try `openssl rand -hex 32`",
            ));
        }
        Ok(Self(secrets.iter().map(|secret| Key::derive(secret.expose().as_bytes())).collect()))
    }

    /// Keys the digests of credentials in the audit log.
    pub(crate) fn audit_key(&self) -> [u8; 32] {
        self.0[0].audit
    }

    pub(crate) fn random() -> Self {
        Self(Arc::new([Key::derive(&random::<32>())]))
    }

    /// Encrypts data as URL-safe text, which opens only for the same `purpose`.
    pub fn encrypt(&self, purpose: &str, plain: &[u8]) -> String {
        self.seal_as(DATA_FORMAT, plain, purpose.as_bytes())
    }

    /// `None` unless a key of this ring encrypted `text` for this `purpose`.
    pub fn decrypt(&self, purpose: &str, text: &str) -> Option<Vec<u8>> {
        let (format, plain) = self.open_any(text, purpose.as_bytes())?;
        (format == DATA_FORMAT).then_some(plain)
    }

    pub(super) fn seal(&self, format: StateFormat, plain: &[u8], binding: &[u8]) -> String {
        self.seal_as(format as u8, plain, binding)
    }

    fn seal_as(&self, format: u8, plain: &[u8], binding: &[u8]) -> String {
        let (key, nonce) = (&self.0[0], random::<24>());
        let header = [&[format][..], &key.id].concat();
        let payload = Payload { msg: plain, aad: &[&header, binding].concat() };
        let sealed = key
            .cipher
            .encrypt(&nonce.into(), payload)
            .expect("the state is far below the cipher's limit");
        BASE64_URL_SAFE_NO_PAD.encode([&header[..], &nonce, &sealed].concat())
    }

    pub(super) fn open(&self, sealed: &str, binding: &[u8]) -> Option<(StateFormat, Vec<u8>)> {
        let (byte, plain) = self.open_any(sealed, binding)?;
        let formats = [StateFormat::History, StateFormat::Parked];
        Some((formats.into_iter().find(|&format| format as u8 == byte)?, plain))
    }

    fn open_any(&self, sealed: &str, binding: &[u8]) -> Option<(u8, Vec<u8>)> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (header, rest) = bytes.split_first_chunk::<5>()?;
        let (nonce, msg) = rest.split_first_chunk::<24>()?;
        let key = self.0.iter().find(|key| key.id == header[1..])?;
        let payload = Payload { msg, aad: &[header, binding].concat() };
        Some((header[0], key.cipher.decrypt(&(*nonce).into(), payload).ok()?))
    }
}
