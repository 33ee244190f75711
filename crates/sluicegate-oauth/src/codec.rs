//! Random values, digests and times, in the forms that records and URLs hold.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

/// 256 random bits, as 43 characters that are safe in a URL.
pub(crate) fn random_text() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    encode(bytes)
}

/// SHA-256, as PKCE writes it. Comparing two of these reveals nothing about a secret.
pub(crate) fn digest(text: &str) -> String {
    encode(Sha256::digest(text))
}

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

/// Whether it has the form of a digest or of random text.
pub(crate) fn is_256_bits(text: &str) -> bool {
    decode(text).is_some_and(|bytes| bytes.len() == 32)
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    sluicegate::store::unix_time().as_secs()
}

/// The day of a time, in UTC.
pub(crate) fn date(seconds: u64) -> String {
    let time = jiff::Timestamp::from_second(seconds.cast_signed()).unwrap_or_default();
    time.strftime("%-d %B %Y").to_string()
}
