//! The OAuth resource server: tokens are checked against their issuer's keys, or by introspection.

mod cache;
mod claim_names;
mod introspection;
mod issuer;
mod keys;
mod purpose;
mod verifier;

pub use cache::TokenCache;
pub use claim_names::ClaimNames;
pub use issuer::Issuer;
pub use verifier::OAuth;
