//! An issuer's signing keys: fetched when a token needs it, at a bounded rate.

use super::issuer::Issuer;
use super::purpose::is_access_type;
use crate::auth::verifier::invalid_token;
use crate::error::{Error, Result};
use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// Anyone can send a token with an unknown key, so fetches are limited: a few at once, for a
/// rotation, and then one in each interval.
const FETCH_INTERVAL: Duration = Duration::from_secs(10);
const FETCH_BURST: u32 = 3;
/// After this, a withdrawn key is noticed.
const FRESH_FOR: Duration = Duration::from_mins(10);
/// While the issuer is down, known keys serve for this long.
const USABLE_FOR: Duration = Duration::from_hours(6);
/// How long a token that a known key signed waits to hear whether that key was withdrawn.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Keys {
    current: ArcSwapOption<KeySet>,
    fetches: Mutex<Fetches>,
}

struct KeySet {
    keys: Vec<(Jwk, DecodingKey)>,
    fetched: Instant,
}

#[derive(Default)]
struct Fetches {
    /// When the allowance will be full again.
    refilled: Option<Instant>,
    last_began: Option<Instant>,
    last_failed: bool,
}

impl Keys {
    /// The token's claims, if one of the issuer's keys signed it.
    ///
    /// `precheck` sees the unverified claims before a fetch, which a token that would be refused
    /// anyway is not worth.
    pub(super) async fn verify(
        self: &Arc<Self>,
        issuer: &Issuer,
        token: &str,
        precheck: impl FnOnce(&Value) -> Result,
    ) -> Result<Value> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| unreadable_header(token))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(invalid_token("it is not signed with a public-key algorithm"));
        }
        if !header.typ.as_deref().is_none_or(is_access_type) {
            return Err(invalid_token("it is not an access token"));
        }
        let verify_with_keys_newer_than = |age| {
            self.current
                .load()
                .as_ref()
                .filter(|set| set.fetched.elapsed() < age)?
                .verify(token, &header)
        };
        if let Some(claims) = verify_with_keys_newer_than(FRESH_FOR) {
            return Ok(claims);
        }
        let unverified = jsonwebtoken::dangerous::insecure_decode_claims(token);
        precheck(&unverified.map_err(|_| invalid_token("its claims cannot be read"))?)?;
        let unsigned = || invalid_token("no key of the issuer's signed it");
        if verify_with_keys_newer_than(USABLE_FOR).is_some() {
            let (keys, issuer) = (self.clone(), issuer.clone());
            _ = timeout(PATIENCE, tokio::spawn(async move { keys.refresh(&issuer).await })).await;
            return verify_with_keys_newer_than(USABLE_FOR).ok_or_else(unsigned);
        }
        let was_fetched = self.refresh(issuer).await;
        match verify_with_keys_newer_than(USABLE_FOR) {
            Some(claims) => Ok(claims),
            None if was_fetched? || self.knows(header.kid.as_deref()) => Err(unsigned()),
            None => Err(Error::unavailable(
                "The token's key is not known here yet. Try again in 10 seconds.",
            )),
        }
    }

    fn knows(&self, id: Option<&str>) -> bool {
        let is_named = |(jwk, _): &(Jwk, _)| jwk.common.key_id.as_deref() == id;
        id.is_some()
            && self.current.load().as_ref().is_some_and(|set| set.keys.iter().any(is_named))
    }

    pub(super) fn count(&self) -> usize {
        self.current.load().as_ref().map_or(0, |set| set.keys.len())
    }

    /// Returns whether the keys were fetched since this call began. The allowance may forbid that.
    pub(super) async fn refresh(&self, issuer: &Issuer) -> Result<bool> {
        let asked = Instant::now();
        let mut fetches = self.fetches.lock().await;
        let now = Instant::now();
        let refilled = fetches.refilled.map_or(now, |refilled| refilled.max(now));
        let was_just_done = fetches.last_began.is_some_and(|began| began > asked);
        if !was_just_done && refilled - now < FETCH_INTERVAL * FETCH_BURST - Duration::from_secs(1)
        {
            // It counts as failed until it is done, in case this request is dropped.
            *fetches = Fetches {
                refilled: Some(refilled + FETCH_INTERVAL),
                last_began: Some(now),
                last_failed: true,
            };
            self.current.store(Some(Arc::new(KeySet::fetch(issuer).await?)));
            fetches.last_failed = false;
            return Ok(true);
        }
        if fetches.last_failed {
            return Err(issuer.outage("its keys could not be fetched a moment ago"));
        }
        Ok(was_just_done)
    }
}

fn unreadable_header(token: &str) -> Error {
    let json =
        token.split('.').next().and_then(|header| BASE64_URL_SAFE_NO_PAD.decode(header).ok());
    let header: Value = serde_json::from_slice(&json.unwrap_or_default()).unwrap_or_default();
    match header["alg"].as_str() {
        Some(name @ ("ES512" | "ES256K" | "Ed448" | "Ed25519" | "none")) => {
            invalid_token(&format!("its algorithm is {name}, which this server does not support"))
        }
        _ => invalid_token("its header is not that of a signed JWT"),
    }
}

impl KeySet {
    /// A key of an unknown kind is passed over, so that it does not spoil the others.
    async fn fetch(issuer: &Issuer) -> Result<Self> {
        let document = issuer.get("jwks_uri").await?;
        let keys = document["keys"].as_array().into_iter().flatten().filter_map(|key| {
            let jwk = Jwk::deserialize(key)
                .ok()
                .filter(|jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))?;
            DecodingKey::from_jwk(&jwk).ok().map(|key| (jwk, key))
        });
        let keys: Vec<_> = keys.collect();
        if keys.is_empty() {
            Err(issuer.outage("it publishes no usable key"))
        } else {
            Ok(Self { keys, fetched: Instant::now() })
        }
    }

    /// Checks only the signature. The claims are checked in one place, for introspection too.
    fn verify(&self, token: &str, header: &Header) -> Option<Value> {
        let mut validation = Validation::new(header.alg);
        validation.required_spec_claims.clear();
        validation.validate_exp = false;
        validation.validate_aud = false;
        let mut fitting = self.keys.iter().filter(|(jwk, key)| {
            key.family() == header.alg.family()
                && (header.kid.is_none() || header.kid == jwk.common.key_id)
                && jwk.common.key_algorithm.is_none_or(|allowed| {
                    serde_json::json!(allowed) == serde_json::json!(header.alg)
                })
        });
        fitting
            .find_map(|(_, key)| Some(jsonwebtoken::decode(token, key, &validation).ok()?.claims))
    }
}
