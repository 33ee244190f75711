//! The OAuth resource server: tokens are checked against their issuer's keys, or by introspection.

mod introspection;
mod issuer;
mod keys;
mod layout;
mod purpose;
mod verifier;

pub use issuer::Issuer;
pub use verifier::OAuth;
