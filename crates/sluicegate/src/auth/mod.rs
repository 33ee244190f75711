//! Who is calling, and what they may use.
//!
//! A [`Verifier`], an engine or the host application's middleware puts an [`Identity`] in the
//! request. Items name the scopes, roles or permissions that they need, and refuse everyone else.

mod claims;
mod gate;
#[cfg(feature = "oauth")]
mod oauth;
mod owner;
mod verifier;

pub use async_trait::async_trait;
pub use claims::{BasicClaims, Claims, Identity};
pub use gate::is_scope;
pub(crate) use gate::{Gate, ScopeHierarchy, ServerGates, unauthenticated};
#[cfg(feature = "oauth")]
pub use oauth::{ClaimNames, Issuer, OAuth, TokenCache};
pub(crate) use owner::Owner;
pub(crate) use verifier::PresentedToken;
pub use verifier::{StaticToken, Verifier, invalid_token};
