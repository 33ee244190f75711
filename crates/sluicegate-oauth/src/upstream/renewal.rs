//! Refreshes stored tokens once, however many requests and replicas want that at the same time.
//!
//! An issuer may end a grant whose refresh token it sees twice. So one request takes a lease in the
//! user's record, and the others wait for what it stores.

use super::client::OAuthClient;
use crate::codec::now;
use crate::storage::{Tokens, User, UserId, Users};
use sluicegate::auth::TokenCache;
use sluicegate::{Error, Result};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The holder extends its lease for as long as it works, so only a crash or an outage lets it lapse.
const LEASE_SECONDS: u64 = 7;
const LEASE_INTERVAL: Duration = Duration::from_secs(2);
/// How long a lapsed lease is left to its holder, who may have waited for the same store.
const TAKEOVER_WAIT: Duration = Duration::from_secs(3);
/// How long a request waits for a refresh. The refresh itself goes on.
const REQUEST_WAIT: Duration = Duration::from_secs(25);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long this process reuses an outcome, so that a queue of calls shares one failure too.
const OUTCOME_TIME: Duration = Duration::from_secs(1);
/// How long saving is tried while the store fails. The new tokens exist nowhere else.
const SAVE_TIME: Duration = Duration::from_mins(10);

/// Where in a user's record the tokens are.
#[derive(Clone)]
pub(crate) enum Slot {
    Grant(String),
    Link(String),
}

#[derive(Clone)]
pub(crate) enum Renewal {
    Renewed(Tokens),
    /// The issuer says that the grant is gone, and it has been removed here too.
    Ended,
    /// It could not be done now. The cause has been logged.
    Failed,
}

pub(crate) struct Renewals(TokenCache<Renewal>);

impl Default for Renewals {
    fn default() -> Self {
        Self(TokenCache::new(1_000))
    }
}

impl Renewals {
    /// Replaces `stale`, unless another request already has.
    pub(crate) async fn renew(
        &self,
        users: &Users,
        user: &UserId,
        slot: Slot,
        client: &OAuthClient,
        stale: &Tokens,
    ) -> Result<Renewal> {
        let renew = async {
            let (users, user, client) = (users.clone(), user.clone(), client.clone());
            let job = Job { users, user, slot, client, stale_version: stale.version.clone() };
            // The new tokens must be stored even if this request is dropped.
            let renewal = match timeout(REQUEST_WAIT, tokio::spawn(job.run())).await {
                Ok(finished) => finished?.unwrap_or_else(failed),
                Err(_) => failed(Error::new("the issuer or the store is too slow")),
            };
            Ok((renewal, Instant::now() + OUTCOME_TIME))
        };
        self.0.get_or_fetch(&stale.version, renew).await
    }
}

fn failed(error: Error) -> Renewal {
    error.log("refreshing a token");
    Renewal::Failed
}

struct Job {
    users: Users,
    user: UserId,
    slot: Slot,
    client: OAuthClient,
    stale_version: String,
}

enum Turn {
    /// This job holds the lease, for this refresh token.
    Ours(String),
    Wait,
    Lapsed,
    Over(Renewal),
}

impl Job {
    async fn run(self) -> Result<Renewal> {
        // Discovery must not use up the lease.
        self.client.issuer.metadata().await?;
        let (deadline, mut may_take_over) = (Instant::now() + REQUEST_WAIT, false);
        while Instant::now() < deadline {
            let turn = self.users.update(&self.user, |user| self.take_turn(user, may_take_over));
            let turn = turn.await?;
            may_take_over = matches!(turn, Some(Turn::Lapsed));
            match turn {
                Some(Turn::Ours(token)) => {
                    return tokio::select! {
                        renewal = self.refresh(&token) => renewal,
                        never = self.hold_lease() => match never {},
                    };
                }
                Some(Turn::Wait) => sleep(POLL_INTERVAL).await,
                Some(Turn::Lapsed) => sleep(TAKEOVER_WAIT).await,
                Some(Turn::Over(renewal)) => return Ok(renewal),
                None => return Ok(Renewal::Ended),
            }
        }
        Err(self.client.issuer.outage("another request is still refreshing the token"))
    }

    fn take_turn(&self, user: &mut User, may_take_over: bool) -> Turn {
        let Some(tokens) = self.tokens_in(user) else { return Turn::Over(Renewal::Ended) };
        let Some(token) = tokens.refresh.clone().filter(|_| tokens.version == self.stale_version)
        else {
            return Turn::Over(Renewal::Renewed(tokens.clone()));
        };
        if now() < tokens.leased_until {
            return Turn::Wait;
        }
        if tokens.leased_until != 0 && !may_take_over {
            return Turn::Lapsed;
        }
        tokens.leased_until = now() + LEASE_SECONDS;
        Turn::Ours(token)
    }

    async fn hold_lease(&self) -> std::convert::Infallible {
        let extend = |user: &mut User| {
            if let Some(tokens) = self.tokens_in(user)
                && tokens.version == self.stale_version
                && tokens.leased_until != 0
            {
                tokens.leased_until = now() + LEASE_SECONDS;
            }
        };
        loop {
            sleep(LEASE_INTERVAL).await;
            _ = self.users.update(&self.user, extend).await;
        }
    }

    async fn refresh(&self, token: &str) -> Result<Renewal> {
        let renewal = match self.client.refresh(token).await {
            Ok(Some(tokens)) => Renewal::Renewed(tokens),
            Ok(None) => Renewal::Ended,
            Err(error) => failed(error),
        };
        let deadline = Instant::now() + SAVE_TIME;
        loop {
            match self.users.update(&self.user, |user| self.save(user, &renewal)).await {
                Ok(saved) => return Ok(saved.unwrap_or(Renewal::Ended)),
                Err(error) if Instant::now() > deadline => return Err(error),
                Err(_) => sleep(POLL_INTERVAL * 5).await,
            }
        }
    }

    /// The user may have removed or replaced the tokens meanwhile, and then that stands.
    fn save(&self, user: &mut User, renewal: &Renewal) -> Renewal {
        let Some(tokens) = self.tokens_in(user) else { return Renewal::Ended };
        if tokens.version != self.stale_version {
            return Renewal::Renewed(tokens.clone());
        }
        match (renewal, &self.slot) {
            (Renewal::Renewed(new), _) => *tokens = new.clone(),
            (Renewal::Failed, _) => tokens.leased_until = 0,
            (Renewal::Ended, Slot::Grant(id)) => user.revoke(id),
            (Renewal::Ended, Slot::Link(id)) => _ = user.links.remove(id),
        }
        renewal.clone()
    }

    fn tokens_in<'a>(&self, user: &'a mut User) -> Option<&'a mut Tokens> {
        match &self.slot {
            Slot::Grant(id) => Some(&mut user.grant_mut(id)?.tokens),
            Slot::Link(id) => Some(&mut user.links.get_mut(id)?.tokens),
        }
    }
}
