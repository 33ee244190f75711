//! Each user's own account at one upstream, as calls use it.

use crate::codec::{digest, now};
use crate::shared::Shared;
use crate::storage::{StoredLink, Tokens, User, UserId};
use crate::upstream::{OAuthClient, Renewal, Slot};
use parking_lot::Mutex;
use serde_json::json;
use sluicegate::auth::{Identity, Issuer};
use sluicegate::egress::Url;
use sluicegate::upstream::{LinkSettings, LinkedAccount, encode};
use sluicegate::{Answer, Ask, Context, Error, Explain, FromContext, Result, Secret, async_trait};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long a call waits for a user who has agreed to link. Many clients give up after a minute.
const LINK_WAIT: Duration = Duration::from_secs(50);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Account {
    shared: Arc<Shared>,
    pub(crate) id: String,
    pub(crate) name: String,
    /// The upstream's host, and any port.
    pub(crate) host: String,
    /// See [`StoredLink::audience`].
    audience: String,
    pub(crate) method: LinkMethod,
}

pub(crate) enum LinkMethod {
    OAuth { client: Box<OAuthClient>, scopes: Vec<String> },
    PastedKey { help: Option<String> },
}

/// The accounts that some source still uses. A reload may add, replace or drop them.
#[derive(Default)]
pub(crate) struct Accounts(Mutex<Vec<Weak<Account>>>);

impl Accounts {
    pub(crate) fn add(&self, account: &Arc<Account>) {
        let mut accounts = self.0.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.push(Arc::downgrade(account));
    }

    /// By their ids. Of two with one id, the newer counts.
    pub(crate) fn all(&self) -> BTreeMap<String, Arc<Account>> {
        let accounts = self.0.lock();
        accounts.iter().filter_map(Weak::upgrade).map(|it| (it.id.clone(), it)).collect()
    }
}

impl Account {
    pub(crate) fn new(
        shared: Arc<Shared>,
        id: &str,
        name: &str,
        url: &str,
        settings: &LinkSettings,
    ) -> Result<Self> {
        let method = match (&settings.issuer, settings.key) {
            (Some(issuer), false) => LinkMethod::OAuth {
                client: oauth_client(&shared, id, issuer, settings)?.into(),
                scopes: settings.scope.clone(),
            },
            (None, true) => LinkMethod::PastedKey { help: settings.help.clone() },
            _ => return Err(Error::new("a link needs either an issuer, or key = true")),
        };
        // A source that is a command has no URL.
        let parsed = Url::parse(url).ok().filter(Url::has_host);
        let place =
            parsed.as_ref().map_or(url.to_owned(), |url| url.origin().ascii_serialization());
        let issuer = settings.issuer.as_deref().map(|issuer| issuer.trim_end_matches('/'));
        Ok(Self {
            id: id.to_owned(),
            name: name.to_owned(),
            host: parsed
                .map(|url| url.authority().rsplit('@').take(1).collect())
                .unwrap_or_default(),
            audience: digest(
                &json!([place, issuer, settings.client_id, settings.token_endpoint]).to_string(),
            ),
            method,
            shared,
        })
    }

    pub(crate) fn link_of<'a>(&self, user: &'a User) -> Option<&'a StoredLink> {
        user.links.get(&self.id).filter(|link| link.audience == self.audience)
    }

    /// Stores a user's tokens or key, unless they have been cut off meanwhile.
    pub(crate) async fn save(&self, user: &UserId, tokens: Tokens) -> Result {
        let link = StoredLink { audience: self.audience.clone(), tokens, created: now() };
        let save = |user: &mut User| {
            if !user.is_cut_off {
                user.links.insert(self.id.clone(), link.clone());
            }
        };
        self.shared.users.update(user, save).await.map(drop)
    }

    /// The path of the page where this user links it. It grants nothing: whoever opens it must
    /// sign in, and `for` only lets the page refuse anyone else.
    pub(crate) fn page_path(&self, user: &UserId) -> String {
        format!("/account/link/{}?for={}", encode(&self.id), self.tag(user))
    }

    pub(crate) fn tag(&self, user: &UserId) -> String {
        format!("{:.16}", digest(&format!("{} {}", user.0, self.id)))
    }

    /// Like [`LinkedAccount::stored`], when the cache cannot answer.
    async fn current(&self, id: &UserId, refused: Option<&Secret>) -> Result<Option<Secret>> {
        let Shared { users, renewals, site, .. } = &*self.shared;
        let user = users.reload(id).await?;
        let Some(StoredLink { tokens, .. }) = user.as_deref().and_then(|user| self.link_of(user))
        else {
            return Ok(None);
        };
        let is_refused = refused.is_some_and(|refused| refused.expose() == tokens.access);
        let client = match &self.method {
            LinkMethod::OAuth { client, .. } if tokens.is_due(now()) => client,
            LinkMethod::OAuth { client, .. } if is_refused && tokens.refresh.is_some() => client,
            // One endpoint's 401 does not prove that a key is dead, so it stays until it is replaced.
            _ => return Ok((!is_refused).then(|| tokens.access.as_str().into())),
        };
        match renewals.renew(users, id, Slot::Link(self.id.clone()), client, tokens).await? {
            Renewal::Renewed(tokens) => {
                let user = users.cached(id).await?;
                let is_still_linked = user.is_some_and(|user| self.link_of(&user).is_some());
                Ok(is_still_linked.then(|| tokens.access.into()))
            }
            Renewal::Ended => Ok(None),
            Renewal::Failed if !is_refused && tokens.expires.is_some_and(|at| now() < at) => {
                Ok(Some(tokens.access.as_str().into()))
            }
            Renewal::Failed => Err(Error::new(format!(
                "The user's access to {} could not be renewed just now. Try again later. If this \
                 goes on, they can link the account again at {}",
                self.name,
                site.url(&self.page_path(id))
            ))),
        }
    }

    async fn wait_for_link(&self, id: &UserId, refused: Option<&Secret>) -> Result<Option<Secret>> {
        let deadline = Instant::now() + LINK_WAIT;
        while Instant::now() < deadline {
            if let Some(token) = self.current(id, refused).await? {
                return Ok(Some(token));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(None)
    }
}

#[async_trait]
impl LinkedAccount for Account {
    async fn stored(&self, context: &Context, refused: Option<&Secret>) -> Result<Option<Secret>> {
        let id = self.shared.caller(context)?;
        if refused.is_none()
            && let Some(user) = self.shared.users.cached(&id).await?
            && let Some(link) = self.link_of(&user).filter(|link| !link.tokens.is_due(now()))
        {
            return Ok(Some(link.tokens.access.as_str().into()));
        }
        Box::pin(self.current(&id, refused)).await
    }

    async fn linked_at(&self, user: &Identity) -> Result<Option<u64>> {
        let user = self.shared.users.cached(&self.shared.user_id(user.subject())).await?;
        Ok(user.and_then(|user| Some(self.link_of(&user)?.created)))
    }

    async fn ask(&self, context: &Context, refused: Option<&Secret>) -> Result<Secret> {
        let (id, name) = (self.shared.caller(context)?, &self.name);
        let url = self.shared.site.url(&self.page_path(&id));
        if let Ok(ask) = Ask::from_context(context)
            && ask.can_url()
        {
            let message = format!("Link your {name} account, so that this call can act as you.");
            match ask.url(&format!("link-{}", self.id), &message, &url).await {
                Ok(Answer::Accepted(())) => {
                    if let Some(token) = self.wait_for_link(&id, refused).await? {
                        return Ok(token);
                    }
                }
                Ok(Answer::Declined) => {
                    return Err(Error::new(format!(
                        "The user declined to link their {name} account."
                    )));
                }
                // The plain link is still a way on.
                Ok(Answer::Cancelled) | Err(_) => {}
            }
        }
        let state = if refused.is_some() { "no longer works" } else { "is not linked" };
        Err(Error::new(format!(
            "The user's {name} account {state}. Ask them to link it on this page, and then call \
             again. Never ask for a key or a password in the chat.\n{url}"
        )))
    }
}

fn oauth_client(
    shared: &Shared,
    id: &str,
    url: &str,
    settings: &LinkSettings,
) -> Result<OAuthClient> {
    let egress = shared.egress.clone();
    let issuer = match (&settings.authorization_endpoint, &settings.token_endpoint) {
        (None, None) => Issuer::through(url, egress)?,
        (Some(authorization), Some(token)) => {
            let metadata =
                json!({ "authorization_endpoint": authorization, "token_endpoint": token });
            OAuthClient::described_issuer(url, metadata, egress)?
        }
        _ => return Err(Error::new("a link needs both of its endpoints, or neither")),
    };
    let client_id = settings.client_id.clone().explain("a link's issuer needs a client_id")?;
    let issuer = match &settings.client_secret {
        Some(secret) => issuer.client(&client_id, secret.read()?),
        None => issuer.public_client(&client_id),
    };
    let resource = settings.resource.clone().filter(|resource| !resource.is_empty());
    Ok(OAuthClient { issuer, id: client_id, redirect_uri: shared.site.link_callback(id), resource })
}
