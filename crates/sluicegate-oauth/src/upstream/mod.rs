//! This server as an OAuth client: of the identity provider, and of each upstream's issuer.

mod client;
mod provider;
mod renewal;

pub(crate) use client::OAuthClient;
pub(crate) use provider::{Profile, Provider};
pub(crate) use renewal::{Renewal, Renewals, Slot};
