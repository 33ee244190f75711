//! The tokens for one server: which to send, and what to do when the server refuses it.

use super::authorize::Authorization;
use super::challenge::Challenge;
use super::discovery::{Discovered, discover};
use super::fetch::{self, Fetcher, is_secure};
use super::loopback::Listener;
use super::record::{self, Entry, Record, Registration};
use super::settings::{Flow, OAuth};
use super::token::{self, Failure, Grant};
use super::{now, registration};
use crate::error::{Error, Result};
use http::HeaderValue;
use sluicegate_egress::{self as egress, AddressClass, Url};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How long a person has to sign in.
const SIGN_IN_TIMEOUT: Duration = Duration::from_mins(5);
/// Longer than a token request can take, so only the lease of a client that died runs out.
const LEASE_SECONDS: u64 = fetch::TIMEOUT.as_secs() + 10;
const LEASE_POLL: Duration = Duration::from_millis(50);
/// How often one request is sent again with another token.
const MAX_ATTEMPTS: u8 = 3;

/// What has been tried for one request.
#[derive(Default)]
pub(crate) struct Attempts {
    count: u8,
    has_renewed: bool,
    has_signed_in: bool,
}

pub(crate) struct Authenticator {
    settings: OAuth,
    /// The server's URL, as it was given.
    server: String,
    client_name: String,
    fetcher: Fetcher,
    entry: Entry,
    /// `None` until the store has been read. It is locked while a token is renewed.
    cached: Mutex<Option<Option<Arc<Record>>>>,
    /// Calls that are refused together share one sign-in, and its failure.
    recovering: Mutex<Option<(Instant, Error)>>,
}

impl Authenticator {
    /// `trusted` is what `client` was built from, if the server's own origin is trusted.
    pub(crate) fn new(
        settings: OAuth,
        server: &str,
        client_name: &str,
        client: egress::Client,
        trusted: Option<egress::ClientBuilder>,
    ) -> Result<Arc<Self>> {
        let url = Url::parse(server).ok().filter(is_secure);
        let url = url
            .ok_or_else(|| Error::invalid("tokens are sent only over https, or to this machine"))?;
        let local_settings = trusted.filter(|_| AddressClass::is_this_machine(&url));
        Ok(Arc::new(Self {
            entry: Entry { store: settings.store.clone(), key: url.into() },
            settings,
            server: server.to_owned(),
            client_name: client_name.to_owned(),
            fetcher: Fetcher { client, local_settings },
            cached: Mutex::default(),
            recovering: Mutex::default(),
        }))
    }

    /// The `Authorization` header to send, if there is a token.
    pub(crate) async fn header(self: &Arc<Self>) -> Result<Option<HeaderValue>> {
        let mut cached = self.cached.lock().await;
        let mut record = match &*cached {
            Some(record) => record.clone(),
            None => self.load().await?.map(Arc::new),
        };
        if let Some(due) = record.as_ref().filter(|record| record.is_due(now())) {
            record = match self.renew(due).await {
                Ok(renewed) => renewed.map(Arc::new),
                // The token may still be good. If it is not, the refusal has it renewed again.
                Err(error) => {
                    tracing::warn!("{error:?}");
                    Some(Arc::new(Record { renew_at: None, ..Record::clone(due) }))
                }
            };
        }
        cached.insert(record).as_deref().map(Record::header).transpose()
    }

    /// Returns `Ok` once the refused request is worth sending again, and otherwise the refusal.
    pub(crate) async fn recover(
        self: &Arc<Self>,
        refusal: Error,
        attempts: &mut Attempts,
    ) -> Result {
        let challenge = refusal.headers().map(Challenge::read).unwrap_or_default();
        let lacks_scope = challenge.error.as_deref() == Some("insufficient_scope");
        attempts.count += 1;
        if attempts.count > MAX_ATTEMPTS || !(lacks_scope || refusal.status() == Some(401)) {
            return Err(refusal);
        }
        let refused_at = Instant::now();
        let mut last_failure = self.recovering.lock().await;
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > refused_at) {
            return Err(failure.clone());
        }
        let record = self.load().await?;
        // Another call, or another process, may have obtained a token meanwhile.
        let header = record.as_ref().map(Record::header).transpose()?;
        if header.is_some() && header.as_ref() != refusal.credential() {
            return self.forget_cached().await;
        }
        let is_new = |scope: &str| {
            record.as_ref().is_none_or(|record| !record.scopes.iter().any(|asked| asked == scope))
        };
        let is_hopeless =
            if lacks_scope { !challenge.scopes().any(is_new) } else { attempts.has_signed_in };
        let can_sign_in = !matches!(self.settings.flow, Flow::Stored);
        if is_hopeless || (record.is_none() && !can_sign_in) {
            return Err(refusal);
        }
        let discovered = self.discover(&challenge).await?;
        if let Some(record) = &record
            && record.can_renew()
            && record.issuer == discovered.provider.issuer
            && !lacks_scope
            && !std::mem::replace(&mut attempts.has_renewed, true)
            && self.renew(record).await?.is_some()
        {
            return self.forget_cached().await;
        }
        if !can_sign_in {
            return Err(refusal);
        }
        attempts.has_signed_in = true;
        let outcome = self.sign_in(discovered, &challenge, self.load().await?.as_ref()).await;
        outcome.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))
    }

    /// Signs in anew, whatever is stored. `refusal` is the server's answer to having no token.
    pub(crate) async fn log_in(&self, refusal: Option<&Error>) -> Result {
        let challenge = refusal.and_then(Error::headers).map(Challenge::read).unwrap_or_default();
        self.sign_in(self.discover(&challenge).await?, &challenge, None).await
    }

    /// Forgets the tokens, and then revokes them. Says whether there were any.
    pub(crate) async fn log_out(&self) -> Result<bool> {
        while let Some(stored) = self.entry.load().await? {
            if self.entry.remove(&stored).await? {
                let revoked = token::revoke(&self.settings, &self.fetcher, &stored.record).await;
                return revoked.map(|()| true).map_err(|error| {
                    let message = "the tokens are forgotten here, but could not be revoked";
                    Error::new(error.kind(), message).with_source(error)
                });
            }
        }
        Ok(false)
    }

    /// A token that another client was given is not this one's to use.
    async fn load(&self) -> Result<Option<Record>> {
        let (settings, record) =
            (&self.settings, self.entry.load().await?.map(|stored| stored.record));
        Ok(record.filter(|record| {
            settings.client_id.as_ref().is_none_or(|id| *id == record.client.id)
                && settings.issuer.as_ref().is_none_or(|issuer| *issuer == record.issuer)
        }))
    }

    async fn forget_cached(&self) -> Result {
        *self.cached.lock().await = None;
        Ok(())
    }

    async fn discover(&self, challenge: &Challenge) -> Result<Discovered> {
        discover(&self.fetcher, &self.server, challenge, self.settings.issuer.as_deref()).await
    }

    /// Replaces the access token of `stale`. `None` means that only a new sign-in can.
    async fn renew(self: &Arc<Self>, stale: &Record) -> Result<Option<Record>> {
        // A refresh token works once, so its successor must be saved even if the call is dropped.
        let (this, stale) = (self.clone(), stale.access_token.clone());
        let renewal = tokio::spawn(async move { this.renew_once(&stale).await });
        renewal.await.map_err(Error::sign_in)?
    }

    /// Of all the clients that share the store, the one that takes the lease asks for the token.
    async fn renew_once(&self, stale_token: &str) -> Result<Option<Record>> {
        let leased = loop {
            let Some(stored) = self.entry.load().await? else { return Ok(None) };
            let (record, now) = (&stored.record, now());
            if record.access_token != stale_token {
                return Ok(Some(stored.record));
            }
            if !record.can_renew() {
                return Ok(None);
            }
            // A lease that ends later than any could was written before the clock was set back.
            if record.leased_until.is_some_and(|end| now < end && end <= now + 2 * LEASE_SECONDS) {
                tokio::time::sleep(LEASE_POLL).await;
                continue;
            }
            let lease = Record { leased_until: Some(now + LEASE_SECONDS), ..record.clone() };
            if let Some(leased) = self.entry.replace(Some(&stored), lease).await? {
                break leased;
            }
        };
        let released = Record { leased_until: None, ..leased.record.clone() };
        let (next, outcome) =
            match token::request(&self.settings, &self.fetcher, &released, Grant::Renewal).await {
                Ok(renewed) => (renewed.clone(), Ok(Some(renewed))),
                Err(Failure::Refused(_)) => (Record { refresh_token: None, ..released }, Ok(None)),
                Err(Failure::Other(error)) => (released, Err(error)),
            };
        // If this finds another record, a sign-in or sign-out came meanwhile, and it stands.
        self.entry.replace(Some(&leased), next).await?;
        outcome
    }

    async fn sign_in(
        &self,
        discovered: Discovered,
        challenge: &Challenge,
        previous: Option<&Record>,
    ) -> Result {
        let Discovered { resource, scopes: suggested, provider } = discovered;
        let mut scopes = self.settings.scopes.clone();
        scopes.extend(challenge.scopes().map(str::to_owned));
        if scopes.is_empty() {
            scopes = suggested;
        }
        // A new token replaces the old one, so it must allow all that the old one did.
        if let Some(previous) = previous.filter(|previous| previous.issuer == provider.issuer) {
            scopes.extend_from_slice(&previous.scopes);
        }
        scopes.sort_unstable();
        scopes.dedup();
        let draft = |client: Registration| Record {
            version: record::VERSION,
            issuer: provider.issuer.clone(),
            resource,
            token_endpoint: provider.token_endpoint.clone(),
            revocation_endpoint: provider.revocation_endpoint.clone(),
            client,
            scopes,
            access_token: String::new(),
            refresh_token: None,
            renew_at: None,
            leased_until: None,
        };
        let (settings, fetcher) = (&self.settings, &self.fetcher);
        let register = async |redirect_uri: &str| {
            registration::obtain(
                settings,
                fetcher,
                &provider,
                previous,
                &self.client_name,
                redirect_uri,
            )
            .await
        };
        let (draft, authorization, callback) = match &settings.flow {
            Flow::Stored => return Err(Error::sign_in("this client only uses stored tokens")),
            Flow::ClientCredentials => {
                let client = registration::configured(settings, &provider, previous)?;
                let draft = draft(client.expect("this flow starts with a client id"));
                return self
                    .save(token::request(settings, fetcher, &draft, Grant::Renewal).await?)
                    .await;
            }
            Flow::Redirect { uri, visit } => {
                let authorization = Authorization::new(&provider)?;
                let draft = draft(register(uri).await?);
                let callback = in_time(visit(authorization.url(&draft))).await?;
                (draft, authorization, callback)
            }
            Flow::Loopback(show) => {
                let authorization = Authorization::new(&provider)?;
                let listener = self.listen(previous).await?;
                let draft = draft(register(listener.redirect_uri.as_str()).await?);
                let shown = show(authorization.url(&draft));
                let visit =
                    async { tokio::try_join!(shown, listener.callback(&authorization.state)) };
                let ((), callback) = in_time(visit).await?;
                (draft, authorization, callback)
            }
        };
        let grant = Grant::Code {
            code: &authorization.code(&callback)?,
            verifier: &authorization.verifier,
        };
        self.save(token::request(settings, fetcher, &draft, grant).await?).await
    }

    /// Prefers the port of the last sign-in, so that its registration can be used again.
    async fn listen(&self, previous: Option<&Record>) -> Result<Listener> {
        let last_uri = previous.and_then(|previous| previous.client.redirect_uri.as_ref());
        if let Some(port) = last_uri.and_then(|uri| Url::parse(uri).ok()?.port())
            && self.settings.redirect_port.is_none()
            && let Ok(listener) = Listener::bind(port).await
        {
            return Ok(listener);
        }
        let port = self.settings.redirect_port.unwrap_or(0);
        Listener::bind(port)
            .await
            .map_err(|error| Error::sign_in(format!("cannot listen on port {port}: {error}")))
    }

    async fn save(&self, record: Record) -> Result {
        while self.entry.replace(self.entry.load().await?.as_ref(), record.clone()).await?.is_none()
        {
        }
        self.forget_cached().await
    }
}

async fn in_time<T>(visit: impl Future<Output = std::io::Result<T>>) -> Result<T> {
    match tokio::time::timeout(SIGN_IN_TIMEOUT, visit).await {
        Ok(outcome) => outcome.map_err(Error::sign_in),
        Err(_) => Err(Error::sign_in(format!("nobody signed in within {SIGN_IN_TIMEOUT:?}"))),
    }
}
