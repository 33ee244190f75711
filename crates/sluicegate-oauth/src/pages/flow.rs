//! A visit to the provider or to an upstream's issuer, from the redirect to the callback.
//!
//! All of it is in a sealed cookie. So only the browser that began it can finish it, on any
//! replica, and a stranger who begins many takes no room here.

use super::authorization::Authorization;
use super::{Outcome, Visit};
use crate::codec::{digest, random_text};
use crate::storage::{Tokens, UserId};
use crate::upstream::OAuthClient;
use crate::web::{Params, Problem, Reply};
use serde::{Deserialize, Serialize};
use sluicegate::store::Table;
use std::time::Duration;

const COOKIE: &str = "flow-";
const SECONDS: u64 = 600;
/// Browsers drop a cookie that is over 4,096 bytes with its name.
const MAX_BYTES: usize = 4_000;
/// Marks each flow that has been finished.
const FINISHED: Table = Table::new("flow");

#[derive(Serialize, Deserialize)]
pub(super) struct Flow {
    pub(super) state: String,
    pub(super) verifier: String,
    pub(super) purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Purpose {
    /// The user has consented to this, and signs in for it.
    Client(Authorization),
    /// The user signs in to see the page at this path.
    Page(String),
    Link {
        account: String,
        user: UserId,
    },
}

impl Flow {
    /// Ties a new flow to this browser.
    pub(super) fn begin(visit: &mut Visit<'_>, purpose: Purpose) -> Outcome<Self> {
        let flow = Self { state: random_text(), verifier: random_text(), purpose };
        let sealed = visit.shared.seal("flow", &flow, SECONDS);
        let room = MAX_BYTES.checked_sub(sealed.len()).ok_or_else(|| {
            Problem::bad_request(
                "The client's state, scope and redirect URI are too long together.",
            )
        })?;
        visit.cookies.make_room(COOKIE, room);
        visit.cookies.set(&cookie_name(&flow.state), sealed, SECONDS);
        Ok(flow)
    }

    /// Sends the user to the provider. With `is_switching`, it asks who they are even if it knows.
    pub(super) async fn sign_in(
        visit: &mut Visit<'_>,
        purpose: Purpose,
        is_switching: bool,
    ) -> Outcome {
        let wants_refresh_token = matches!(purpose, Purpose::Client(_));
        let Self { state, verifier, .. } = Self::begin(visit, purpose)?;
        let mut url =
            visit.shared.provider.authorization_url(&state, &verifier, wants_refresh_token).await?;
        if is_switching {
            url.query_pairs_mut().append_pair("prompt", "login");
        }
        Ok(Reply::Redirect(url.into()))
    }

    /// The flow that a callback belongs to, if this browser began it.
    pub(super) fn resume(visit: &mut Visit<'_>, callback: &Params) -> Outcome<Self> {
        let state = callback.get("state").ok_or_else(Problem::stale)?;
        let name = cookie_name(state);
        let flow = visit.cookies.get(&name).and_then(|it| visit.shared.open::<Self>("flow", it));
        let flow = flow.filter(|flow| flow.state == state).ok_or_else(Problem::stale)?;
        visit.cookies.remove(&name);
        Ok(flow)
    }

    /// The tokens that a callback stands for, or `None` if the user or the issuer said no.
    pub(super) async fn redeem(
        &self,
        visit: &Visit<'_>,
        client: &OAuthClient,
        callback: &Params,
    ) -> Outcome<Option<Tokens>> {
        if !client.is_sender(callback.get("iss")).await? {
            return Err(client.issuer.outage("an answer did not name it as its issuer").into());
        }
        let code = match (callback.get("code"), callback.get("error").unwrap_or("no code")) {
            (Some(code), _) => code,
            (None, "access_denied") => return Ok(None),
            (None, error) => {
                let why = callback.get("error_description").unwrap_or_default();
                return Err(client
                    .issuer
                    .outage(format!("it said {error:.40}: {why:.300}"))
                    .into());
            }
        };
        let (store, key) = (visit.shared.users.store(), digest(&self.state));
        if store.get(FINISHED, &key, None).await?.is_some() {
            return Err(Problem::stale());
        }
        let tokens = client.redeem(code, &self.verifier).await?;
        // Stored after the code is redeemed, so that anonymous callers cannot fill the store.
        if !store.create(FINISHED, &key, "1".into(), Some(Duration::from_secs(SECONDS))).await? {
            return Err(Problem::stale());
        }
        Ok(Some(tokens))
    }
}

/// Each flow has a cookie of its own, as a user may have several tabs open.
fn cookie_name(state: &str) -> String {
    format!("{COOKIE}{:.8}", digest(state))
}
