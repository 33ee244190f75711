//! Signing in to a server with OAuth.
//!
//! Give an [`OAuth`] to [`ClientBuilder::oauth`](crate::ClientBuilder::oauth). The client then
//! signs in when the server asks it to, refreshes its token, and asks for more scopes when a call
//! needs them. Tokens are kept in a [`TokenStore`].

mod authorize;
mod challenge;
mod discovery;
mod fetch;
mod loopback;
mod record;
mod registration;
mod session;
mod settings;
mod store;
mod token;

pub use loopback::open_browser;
pub(crate) use session::{Attempts, Authenticator};
pub use settings::OAuth;
pub use store::{FileStore, MemoryStore, TokenStore};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// 256 random bits, in characters that are safe in a URL.
fn random_text() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// Seconds since 1970. Stored times must mean the same to another process.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
