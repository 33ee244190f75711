//! An MCP server among the sources, and which of its links each caller uses.

use super::account::Account;
use super::connection::Owner;
use super::dial::Dialer;
use super::link::Link;
use super::listing::Listing;
use super::pool::{Key, Pool};
use super::supervisor::Failure;
use crate::config::{McpSource, variable_name};
use crate::controls::Controls;
use crate::host::Shared;
use crate::status::{SourceStatus, State};
use parking_lot::Mutex;
use sluicegate::rules::Requester;
use sluicegate::{CallerKey, Context, Error, Forwarded, FromContext, Rejection, Result, Secret};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// Any replica may unlink an account, so the store is asked this often.
const UNLINK_CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct RemoteSource {
    pub(super) dialer: Arc<Dialer>,
    pub(super) account: Option<Account>,
    /// It is not there if the source cannot start without a caller.
    shared_link: Option<Arc<Link>>,
    own_links: Mutex<Pool<Link>>,
}

impl RemoteSource {
    /// `replaced` is what had this name before a reload.
    pub(crate) fn start(
        name: &str,
        settings: McpSource,
        controls: Controls,
        shared: &Arc<Shared>,
        replaced: Option<&Self>,
    ) -> Result<Arc<Self>> {
        let dialer = Arc::new(Dialer::new(name, settings, controls, shared.clone())?);
        let account = Account::of(&dialer)?;
        let shared_link = (!dialer.settings.is_per_caller).then(|| Link::start(&dialer, None));
        let own_links = Pool::new(dialer.settings.max_callers).into();
        let source = Arc::new(Self { dialer, account, shared_link, own_links });
        if let Some(replaced) = replaced {
            source.inherit(replaced);
        }
        tokio::spawn(expire_links(Arc::downgrade(&source)));
        if source.account.is_some() {
            tokio::spawn(end_unlinked(Arc::downgrade(&source)));
        }
        Ok(source)
    }

    /// Takes over the subscriptions of the source that this one replaces.
    fn inherit(&self, old: &Self) {
        if let (Some(new), Some(old)) = (&self.shared_link, &old.shared_link) {
            new.inherit(old);
        }
        // A caller's credentials must not go to a new place, or be used after their access may have ended.
        let has_same_access =
            self.account.is_none() && self.controls().rules == old.controls().rules;
        if has_same_access && self.settings().has_same_recipient(old.settings()) {
            for (key, link) in old.own_links.lock().iter() {
                self.move_subscriptions(link, key);
            }
        }
    }

    fn move_subscriptions(&self, old: &Link, key: &Key) {
        if old.is_watching()
            && let Some(link) = self.own_link(key)
        {
            link.inherit(old);
        }
    }

    /// The caller's link, started if need be. It is `None` if there is no room for it.
    fn own_link(&self, key: &Key) -> Option<Arc<Link>> {
        let start = || Link::start(&self.dialer, Some(key.credentials.clone()));
        self.own_links.lock().get(key, Instant::now(), start)
    }

    pub(crate) fn settings(&self) -> &McpSource {
        &self.dialer.settings
    }

    pub(crate) fn controls(&self) -> &Controls {
        &self.dialer.controls
    }

    /// What the source lists to the operator, whose credentials come from the environment.
    pub(crate) async fn list_for_operator(&self, deadline: Instant) -> Result<Arc<Listing>> {
        let mut credentials = Vec::new();
        for forward in &self.settings().forwards {
            credentials.push(
                Secret::from_env(&variable_name("HEADER", &forward.header))?.expose().to_owned(),
            );
        }
        if self.account.is_some() {
            credentials.push(
                Secret::from_env(&variable_name("LINK", &self.dialer.name))?.expose().to_owned(),
            );
        }
        let link = self.shared_link.clone();
        let link = link.unwrap_or_else(|| Link::start(&self.dialer, Some(credentials)));
        link.first_attempt(deadline).await;
        let view = link.view();
        view.listing.clone().ok_or_else(|| match &view.failure {
            Some(failure) => Error::new(failure.message.clone()),
            None => Error::new("it did not start in time"),
        })
    }

    /// The shared link, if every caller may use it. An older server's session is never shared.
    pub(super) fn link_for_all(&self) -> Option<&Arc<Link>> {
        self.shared_link.as_ref().filter(|link| {
            link.is_private
                || self.settings().is_command()
                || link.view().connection.as_ref().is_none_or(|it| it.revision.is_stateless())
        })
    }

    /// The caller's link. It waits until `deadline` to learn the source's era.
    pub(super) async fn link_for(
        &self,
        context: &Context,
        deadline: impl Fn(&Link) -> Instant,
    ) -> Result<Arc<Link>> {
        if let Some(link) = self.shared_link.as_ref().filter(|link| link.view().listing.is_none()) {
            link.first_attempt(deadline(link)).await;
        }
        if let Some(link) = self.link_for_all() {
            return Ok(link.clone());
        }
        // A process or a session is not spent on a caller who may use nothing in it.
        if let Some(rules) = &self.controls().rules {
            rules.admit_to_any(Requester::of(context).unrecorded())?;
        }
        let mut key =
            Key { owner: Owner::of(context), credentials: self.credentials(context).await? };
        // A process costs much memory, so a caller who can be told from others has one for all their sessions.
        if self.settings().is_command() && key.owner.caller != CallerKey::ANONYMOUS {
            key.owner.session = None;
        }
        if self.account.is_some() {
            let outdated = self.own_links.lock().take_outdated(&key);
            for (Key { owner, .. }, link) in outdated {
                self.move_subscriptions(
                    &link,
                    &Key { owner, credentials: key.credentials.clone() },
                );
            }
        }
        let link = self.own_link(&key).ok_or_else(|| {
            Error::unavailable(format!(
                "{} is busy with as many callers as it may have. Try again later.",
                self.dialer.name
            ))
        })?;
        if let Some(account) = &self.account
            && context.identity().is_some()
            && link.account_holder.get().is_none()
        {
            let holder = account.holder(context).await?;
            // Their other sessions may have got new links just now, for their subscriptions.
            for (other, link) in self.own_links.lock().iter() {
                if other.owner.caller == key.owner.caller {
                    link.account_holder.get_or_init(|| holder.clone());
                }
            }
        }
        Ok(link)
    }

    async fn credentials(&self, context: &Context) -> Result<Vec<String>> {
        let (settings, mut values) = (self.settings(), Vec::new());
        for forward in &settings.forwards {
            let value =
                Forwarded::from_context(context)?.require(&forward.header, &self.dialer.name)?;
            values.push(value.expose().to_owned());
        }
        if let Some(account) = &self.account {
            values.push(account.token(context).await?);
        }
        for fixed in &settings.claim_headers {
            values.push(fixed.header_value(Requester::of(context).unrecorded())?);
        }
        Ok(values)
    }

    /// What a caller is told of a failure. Only a refusal of their own credential becomes a status.
    pub(super) fn explain(&self, failure: &Failure) -> Error {
        let (name, settings) = (&self.dialer.name, self.settings());
        let is_callers = !settings.forwards.is_empty() || self.account.is_some();
        match failure.status {
            Some(401) if is_callers => Rejection::unauthorized(name).into(),
            Some(403) if is_callers && !settings.forbidden_as_tool_error => {
                Rejection::forbidden(name).into()
            }
            Some(403) if is_callers => {
                Error::new(format!("{name} does not allow this with your credential (403)."))
            }
            Some(status @ (401 | 403)) => Error::new(format!(
                "{name} refused the gateway's own credential ({status}). Signing in will not help; tell the operator."
            )),
            Some(429) => {
                Error::new(format!("{name} is limiting requests. Wait before you try again."))
            }
            Some(status) if status != 200 => {
                Error::new(format!("{name} answered with HTTP status {status}."))
            }
            _ => {
                let why = format!("{:.400}", self.dialer.secrets(&[]).conceal(&failure.message));
                Error::new(format!("{name} is not available: {}.", why.trim_end_matches('.')))
            }
        }
    }

    /// Waits until the first attempt to start has ended, or the deadline.
    pub(crate) async fn settle(&self, deadline: Instant) {
        if let Some(link) = &self.shared_link {
            link.first_attempt(deadline).await;
        }
    }

    pub(crate) fn listing(&self) -> Option<Arc<Listing>> {
        self.shared_link.as_ref()?.view().listing.clone()
    }

    pub(crate) fn instructions(&self) -> Option<String> {
        self.listing()?.instructions.clone()
    }

    pub(crate) fn gateways_behind(&self) -> Vec<String> {
        self.listing().map(|listing| listing.gateways.clone()).unwrap_or_default()
    }

    pub(crate) fn status(&self) -> SourceStatus {
        let mut status = match &self.shared_link {
            Some(link) => link.view().status(&self.dialer),
            None => SourceStatus {
                name: self.dialer.name.clone(),
                state: State::OnDemand,
                ..SourceStatus::default()
            },
        };
        status.callers = self.own_links.lock().len();
        status
    }
}

async fn expire_links(source: Weak<RemoteSource>) {
    loop {
        sleep(EXPIRY_INTERVAL).await;
        let Some(source) = source.upgrade() else { return };
        source.own_links.lock().expire(
            Instant::now(),
            source.settings().idle_timeout,
            Link::is_watching,
        );
    }
}

/// Ends each process or session that holds the token of an account that is no longer linked.
async fn end_unlinked(source: Weak<RemoteSource>) {
    loop {
        sleep(UNLINK_CHECK_INTERVAL).await;
        let Some(source) = source.upgrade() else { return };
        let Some(account) = &source.account else { return };
        let with_holder = |(key, link): (&Key, &Arc<Link>)| {
            Some((key.clone(), link.account_holder.get()?.clone()))
        };
        let links = Vec::from_iter(source.own_links.lock().iter().filter_map(with_holder));
        for (key, holder) in links {
            if account.is_unlinked(&holder).await {
                source.own_links.lock().remove(&key);
            }
        }
    }
}
