//! A user's record. It holds their grants and links, so one swap changes or ends any of them.

use crate::codec::{digest, random_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A grant ends when its client has not refreshed for this long.
const IDLE_SECONDS: u64 = 30 * 86_400;
/// For this long after a rotation the old refresh token still works, as its reply may have been lost.
const GRACE_SECONDS: u64 = 60;
const MAX_ROTATIONS_IN_GRACE: usize = 8;
const MAX_GRANTS: usize = 32;
const MAX_PENDING_CODES: usize = 8;

/// The key of a user's record. It is a digest, so the store's keys name nobody.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UserId(pub(crate) String);

impl UserId {
    pub(crate) fn new(server: &str, provider: &str, subject: &str) -> Self {
        Self(digest(&json!([server, provider, subject]).to_string()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    /// The public URL of the server that they signed in to.
    pub(crate) server: String,
    pub(crate) provider: String,
    pub(crate) subject: String,
    /// What the provider last said of them.
    pub(crate) claims: Value,
    pub(crate) is_cut_off: bool,
    /// A number that each of the user's browser sessions carries. Changing it ends them all.
    pub(crate) session_epoch: u64,
    pub(crate) grants: Vec<Grant>,
    /// By the id of the upstream's account.
    pub(crate) links: BTreeMap<String, StoredLink>,
}

/// A user's consent to one client, with the family of refresh tokens that came from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    pub(crate) client: GrantedClient,
    pub(crate) scopes: Vec<String>,
    pub(crate) code: PendingCode,
    pub(crate) is_redeemed: bool,
    /// Signs its refresh tokens, so that they outlast any key of the ring.
    pub(crate) secret: String,
    /// The number of the current refresh token.
    pub(crate) generation: u64,
    /// When each of the last few refresh tokens was replaced, oldest first.
    pub(crate) rotations: Vec<u64>,
    pub(crate) created: u64,
    pub(crate) last_used: u64,
    /// The provider's, for asking at each refresh whether the user is still there.
    pub(crate) tokens: Tokens,
    /// Whether the provider gives roles or groups only in its ID tokens.
    pub(crate) needs_id_token: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct GrantedClient {
    pub(crate) id: String,
    pub(crate) name: String,
}

/// What the client must show to redeem its authorization code.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PendingCode {
    pub(crate) challenge: String,
    pub(crate) redirect_uri: String,
}

/// A user's own account at an upstream.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredLink {
    /// What it was made for. If the operator points the source elsewhere, the tokens do not follow.
    pub(crate) audience: String,
    pub(crate) tokens: Tokens,
    pub(crate) created: u64,
}

/// What another server issued. All of it is opaque, and only `access` is sure to be there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tokens {
    /// Differs each time that they are issued, even if the access token does not.
    pub(crate) version: String,
    pub(crate) access: String,
    pub(crate) refresh: Option<String>,
    /// The ID token that came with `access`.
    pub(crate) id_token: Option<String>,
    pub(crate) renew_at: Option<u64>,
    pub(crate) expires: Option<u64>,
    /// Until this time one request is renewing them, and any other must wait.
    pub(crate) leased_until: u64,
}

/// What a refresh token is to its grant.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Presented {
    Current,
    /// It was replaced a moment ago.
    Repeated,
    /// It was replaced long ago, so two parties hold the family.
    Reused,
}

impl Tokens {
    pub(crate) fn new(access: String) -> Self {
        Self { version: random_text(), access, ..Self::default() }
    }

    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|at| at <= now)
    }
}

impl Grant {
    pub(crate) fn new(
        client: GrantedClient,
        scopes: Vec<String>,
        code: PendingCode,
        tokens: Tokens,
        now: u64,
    ) -> Self {
        Self {
            id: format!("{:.22}", random_text()),
            client,
            scopes,
            code,
            is_redeemed: false,
            secret: random_text(),
            generation: 0,
            rotations: Vec::new(),
            created: now,
            last_used: now,
            tokens,
            needs_id_token: false,
        }
    }

    pub(crate) fn is_active(&self, now: u64) -> bool {
        self.is_redeemed && now < self.last_used + IDLE_SECONDS
    }

    pub(crate) fn judge(&self, generation: u64, now: u64) -> Presented {
        let recent = self.rotations.iter().filter(|&&at| now < at + GRACE_SECONDS).count();
        match self.generation.checked_sub(generation) {
            Some(0) => Presented::Current,
            Some(behind) if behind <= recent as u64 => Presented::Repeated,
            _ => Presented::Reused,
        }
    }

    pub(crate) fn rotate(&mut self, now: u64) {
        self.generation += 1;
        self.last_used = now;
        self.rotations.push(now);
        if self.rotations.len() > MAX_ROTATIONS_IN_GRACE {
            self.rotations.remove(0);
        }
    }
}

impl User {
    /// The name that they know themselves by.
    pub(crate) fn display_name(&self) -> &str {
        let known = ["email", "preferred_username", "login", "name"];
        known.iter().find_map(|claim| self.claims[claim].as_str()).unwrap_or(&self.subject)
    }

    pub(crate) fn grant(&self, id: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.id == id)
    }

    pub(crate) fn grant_mut(&mut self, id: &str) -> Option<&mut Grant> {
        self.grants.iter_mut().find(|grant| grant.id == id)
    }

    pub(crate) fn revoke(&mut self, grant: &str) {
        self.grants.retain(|other| other.id != grant);
    }

    /// Ends every grant and browser session.
    pub(crate) fn sign_out_everywhere(&mut self) {
        self.grants.clear();
        self.session_epoch += 1;
    }

    /// Drops the grants that have ended, and beyond the limits, those that were used longest ago.
    /// A code that nobody redeems never pushes out a grant that is in use.
    pub(crate) fn prune(&mut self, now: u64, code_seconds: u64) {
        self.grants.sort_by_key(|grant| Reverse(grant.last_used));
        let (mut active, mut pending) = (0, 0);
        self.grants.retain(|grant| {
            if grant.is_redeemed {
                active += 1;
                grant.is_active(now) && active <= MAX_GRANTS
            } else {
                pending += 1;
                now <= grant.created + code_seconds && pending <= MAX_PENDING_CODES
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(is_redeemed: bool, now: u64) -> Grant {
        let (client, code) = (GrantedClient::default(), PendingCode::default());
        Grant { is_redeemed, ..Grant::new(client, Vec::new(), code, Tokens::default(), now) }
    }

    #[test]
    fn each_replaced_token_has_its_own_grace() {
        let mut grant = grant(true, 0);
        grant.rotate(100);
        grant.rotate(130);
        let judged = |now| [0, 1, 2, 3].map(|generation| grant.judge(generation, now));
        use Presented::{Current, Repeated, Reused};
        assert_eq!(judged(159), [Repeated, Repeated, Current, Reused]);
        assert_eq!(judged(160), [Reused, Repeated, Current, Reused]);
        assert_eq!(judged(190), [Reused, Reused, Current, Reused]);
    }

    #[test]
    fn codes_and_grants_are_bounded_apart() {
        let mut user = User::default();
        user.grants.extend((0..40).map(|time| grant(true, time)));
        user.grants.extend((0..40).map(|_| grant(false, 100)));
        user.prune(100, 60);
        let oldest = user.grants.iter().map(|grant| grant.last_used).min();
        assert_eq!((user.grants.len(), oldest), (MAX_GRANTS + MAX_PENDING_CODES, Some(8)));
        user.prune(IDLE_SECONDS + 38, 60);
        assert_eq!(user.grants.len(), 1);
    }
}
