//! The codes and tokens that this server issues.
//!
//! A code or an access token is sealed under the key ring, and names its grant. A refresh token
//! lives far longer than a key may, so its grant's own secret signs it.

use crate::codec::{decode, encode, is_256_bits, now};
use crate::shared::Shared;
use crate::storage::{Grant, UserId};
use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

pub(crate) const CODE_SECONDS: u64 = 120;
/// The prefixes let secret scanners find a token. The 1 is the version of the format.
const ACCESS_PREFIX: &str = "sga1_";
const REFRESH_PREFIX: &str = "sgr1_";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GrantId {
    pub(crate) user: UserId,
    pub(crate) grant: String,
}

impl GrantId {
    pub(crate) fn to_code(&self, shared: &Shared) -> String {
        shared.seal("code", self, CODE_SECONDS)
    }

    pub(crate) fn from_code(shared: &Shared, code: &str) -> Option<Self> {
        shared.open("code", code)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AccessToken {
    pub(crate) id: GrantId,
    pub(crate) scope: String,
}

impl AccessToken {
    pub(crate) fn issue(&self, shared: &Shared) -> String {
        format!("{ACCESS_PREFIX}{}", shared.seal("access", self, shared.token_seconds))
    }

    /// Also returns when it expires.
    pub(crate) fn open(shared: &Shared, token: &str) -> Option<(Self, u64)> {
        Self::open_even_if_expired(shared, token).filter(|(_, expires)| now() < *expires)
    }

    pub(crate) fn open_even_if_expired(shared: &Shared, token: &str) -> Option<(Self, u64)> {
        shared.open_with_expiry("access", token.strip_prefix(ACCESS_PREFIX)?)
    }
}

/// A refresh token as it was presented. Nothing in it is believed until [`is_of`](Self::is_of) says so.
pub(crate) struct RefreshToken {
    pub(crate) id: GrantId,
    pub(crate) generation: u64,
    signature: Vec<u8>,
}

impl RefreshToken {
    /// The grant's current one.
    pub(crate) fn issue(user: &UserId, grant: &Grant) -> String {
        let signature = encode(hmac::sign(&key(grant), &grant.generation.to_be_bytes()));
        format!("{REFRESH_PREFIX}{}.{}.{}.{signature}", user.0, grant.id, grant.generation)
    }

    pub(crate) fn parse(token: &str) -> Option<Self> {
        let parts = Vec::from_iter(token.strip_prefix(REFRESH_PREFIX)?.splitn(4, '.'));
        let [user, grant, generation, signature] = parts[..] else { return None };
        // It becomes a key in the store.
        let user = Some(user).filter(|user| is_256_bits(user))?;
        Some(Self {
            id: GrantId { user: UserId(user.into()), grant: grant.into() },
            generation: generation.parse().ok()?,
            signature: decode(signature)?,
        })
    }

    pub(crate) fn is_of(&self, grant: &Grant) -> bool {
        hmac::verify(&key(grant), &self.generation.to_be_bytes(), &self.signature).is_ok()
    }
}

fn key(grant: &Grant) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, grant.secret.as_bytes())
}
