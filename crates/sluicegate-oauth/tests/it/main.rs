//! Sign-in and linked accounts, against a scripted issuer on loopback. `interop` has the real ones.

#![allow(clippy::unwrap_used)]

mod browser;
mod clients;
mod consent;
mod issuer;
mod links;
mod rig;
mod storage;
mod tokens;
