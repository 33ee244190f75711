//! Checks the access token of each MCP request.

use crate::codec::now;
use crate::shared::Shared;
use crate::storage::User;
use crate::tokens::{AccessToken, GrantId};
use sluicegate::auth::{TokenCache, Verifier, async_trait, invalid_token};
use sluicegate::{Identity, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const TOKENS_KEPT: usize = 10_000;
const REVOKED: &str = "it has been revoked";

pub(crate) struct TokenVerifier {
    shared: Arc<Shared>,
    opened: TokenCache<Arc<Opened>>,
}

/// What a token says, which stays the same for as long as it lasts.
struct Opened {
    id: GrantId,
    identity: Identity,
}

impl TokenVerifier {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, opened: TokenCache::new(TOKENS_KEPT) }
    }

    async fn open(&self, token: &str) -> Result<(Arc<Opened>, Instant)> {
        let (AccessToken { id, scope }, expires) = AccessToken::open(&self.shared, token)
            .ok_or_else(|| invalid_token("it has expired, or is not from this server"))?;
        // Another replica may have issued it a moment ago.
        let user = self.shared.users.reload(&id.user).await?;
        let user = user.ok_or_else(|| invalid_token(REVOKED))?;
        let grant = user.grant(&id.grant).ok_or_else(|| invalid_token(REVOKED))?;
        let mut claims = user.claims.clone();
        claims["scope"] = scope.into();
        claims["client_id"] = grant.client.id.clone().into();
        claims["client_name"] = grant.client.name.clone().into();
        let identity = self.shared.provider.identify(claims)?;
        // The operator's settings may have changed since the user signed in.
        if identity.subject() != user.subject || !self.shared.admission.admits(&identity) {
            return Err(invalid_token("its user is no longer admitted"));
        }
        let remaining = Duration::from_secs(expires.saturating_sub(now()));
        Ok((Arc::new(Opened { id, identity }), Instant::now() + remaining))
    }

    async fn has_grant(&self, id: &GrantId) -> Result<bool> {
        let holds_it = |user: Arc<User>| user.grant(&id.grant).is_some();
        let users = &self.shared.users;
        // The cached record may be older than the grant.
        Ok(users.cached(&id.user).await?.is_some_and(holds_it)
            || Box::pin(users.reload(&id.user)).await?.is_some_and(holds_it))
    }
}

#[async_trait]
impl Verifier for TokenVerifier {
    async fn verify(&self, token: &str) -> Result<Identity> {
        let open = async { Box::pin(self.open(token)).await };
        let opened = self.opened.get_or_fetch(token, open).await?;
        if !self.has_grant(&opened.id).await? {
            return Err(invalid_token(REVOKED));
        }
        Ok(opened.identity.clone())
    }

    async fn is_revoked(&self, token: &str) -> bool {
        match AccessToken::open_even_if_expired(&self.shared, token) {
            // A store that is down revokes nothing.
            Some((token, _)) => matches!(self.has_grant(&token.id).await, Ok(false)),
            None => true,
        }
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.shared.site.issuer)
    }

    async fn check(&self) -> Result<String> {
        let provider = &self.shared.provider;
        provider.authorization_url("doctor", "doctor", true).await?;
        let client = provider.client.issuer.check_client().await?;
        Ok(format!(
            "{} signs users in{client}. It must know the redirect URI {}",
            provider.name, provider.client.redirect_uri
        ))
    }
}
