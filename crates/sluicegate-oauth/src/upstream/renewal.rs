//! Refreshes stored tokens once, however many requests and replicas want that at the same time.
//!
//! An issuer may end a grant whose refresh token it sees twice. So one request takes a lease in the
//! user's record, and the others wait for what it stores.

use super::client::OAuthClient;
use crate::codec::now;
use crate::storage::{Tokens, User, UserId, Users};
use sluicegate::Result;
use sluicegate::auth::TokenCache;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Longer than a token request can take. After a crash, others take over when it has passed.
const LEASE_SECONDS: u64 = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long this process reuses an outcome, so that a queue of calls shares one failure too.
const OUTCOME_TIME: Duration = Duration::from_secs(1);
/// How often new tokens are offered to a store that is failing, at one a second.
const SAVE_ATTEMPTS: u32 = 5;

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
            let (users, user, version) = (users.clone(), user.clone(), stale.version.clone());
            let job = Job { users, user, slot, client: client.clone(), version };
            // The new tokens must be stored even if this request is dropped.
            let renewal = tokio::spawn(job.run()).await?.unwrap_or_else(|error| {
                error.log("refreshing a token");
                Renewal::Failed
            });
            Ok((renewal, Instant::now() + OUTCOME_TIME))
        };
        self.0.get_or_fetch(&stale.version, renew).await
    }
}

struct Job {
    users: Users,
    user: UserId,
    slot: Slot,
    client: OAuthClient,
    /// That of the tokens to replace.
    version: String,
}

enum Turn {
    /// This job holds the lease, for this refresh token.
    Ours(String),
    Wait,
    Over(Renewal),
}

impl Job {
    async fn run(self) -> Result<Renewal> {
        // Discovery must not use up the lease.
        self.client.issuer.metadata().await?;
        let deadline = Instant::now() + Duration::from_secs(LEASE_SECONDS * 2);
        while Instant::now() < deadline {
            match self.users.update(&self.user, |user| self.take_turn(user)).await? {
                Some(Turn::Ours(token)) => return self.refresh(&token).await,
                Some(Turn::Wait) => sleep(POLL_INTERVAL).await,
                Some(Turn::Over(renewal)) => return Ok(renewal),
                None => return Ok(Renewal::Ended),
            }
        }
        Err(self.client.issuer.outage("other requests are still trying to refresh the token"))
    }

    fn take_turn(&self, user: &mut User) -> Turn {
        let Some(tokens) = self.tokens_in(user) else { return Turn::Over(Renewal::Ended) };
        match &tokens.refresh {
            Some(token) if tokens.version == self.version => {
                if now() < tokens.leased_until {
                    return Turn::Wait;
                }
                tokens.leased_until = now() + LEASE_SECONDS;
                Turn::Ours(token.clone())
            }
            _ => Turn::Over(Renewal::Renewed(tokens.clone())),
        }
    }

    async fn refresh(&self, token: &str) -> Result<Renewal> {
        let renewal = match self.client.refresh(token).await {
            Ok(Some(tokens)) => Renewal::Renewed(tokens),
            Ok(None) => Renewal::Ended,
            Err(error) => {
                error.log("refreshing a token");
                Renewal::Failed
            }
        };
        let mut attempts = 1;
        loop {
            match self.users.update(&self.user, |user| self.save(user, &renewal)).await {
                Ok(saved) => return Ok(saved.unwrap_or(Renewal::Ended)),
                Err(error) if attempts == SAVE_ATTEMPTS => return Err(error),
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
            attempts += 1;
        }
    }

    /// The user may have removed or replaced the tokens meanwhile, and then that stands.
    fn save(&self, user: &mut User, renewal: &Renewal) -> Renewal {
        let Some(tokens) = self.tokens_in(user) else { return Renewal::Ended };
        if tokens.version != self.version {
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
