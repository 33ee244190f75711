//! Sluicegate against real programs, all on loopback. Run these with `cargo xtask ci`.

#![allow(clippy::unwrap_used)]

mod api;
mod client_conformance;
mod clients;
mod conformance;
mod gateway;
mod gitea;
mod issuer;
mod login;
mod people;
mod replicas;
mod rules;
mod servers;
mod sign_in;
mod store;
mod support;
mod walk_through;
