//! What every endpoint and page needs.

use crate::admission::Admission;
use crate::clients::Clients;
use crate::codec::now;
use crate::settings::{Host, Settings};
use crate::site::Site;
use crate::storage::{UserId, Users};
use crate::upstream::{Provider, Renewals};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluicegate::egress::ClientBuilder;
use sluicegate::{Context, Error, FromContext, Identity, Result};

const DEFAULT_TOKEN_SECONDS: u32 = 900;
const MAX_TOKEN_SECONDS: u32 = 86_400;

pub(crate) struct Shared {
    pub(crate) site: Site,
    pub(crate) provider: Provider,
    pub(crate) admission: Admission,
    pub(crate) clients: Clients,
    pub(crate) users: Users,
    pub(crate) renewals: Renewals,
    pub(crate) egress: ClientBuilder,
    pub(crate) token_seconds: u64,
}

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    expires: u64,
    data: T,
}

impl Shared {
    pub(crate) async fn new(settings: &Settings, host: Host) -> Result<Self> {
        let token_seconds = settings.token_lifetime.unwrap_or(DEFAULT_TOKEN_SECONDS);
        if !(1..=MAX_TOKEN_SECONDS).contains(&token_seconds) {
            return Err(Error::new("the token lifetime must be from 1 to 86400 seconds"));
        }
        let site = Site::new(&host.public_url)?;
        let provider = Provider::new(settings, &host, site.provider_callback())?;
        Ok(Self {
            admission: Admission::new(&settings.admit, provider.is_public)?,
            clients: Clients::new(settings, host.egress.clone())?,
            users: Users::open(settings.state_dir.as_deref(), host.store, host.keys).await?,
            renewals: Renewals::default(),
            egress: host.egress,
            token_seconds: token_seconds.into(),
            site,
            provider,
        })
    }

    /// Where the provider's user with this subject is stored.
    pub(crate) fn user_id(&self, subject: &str) -> UserId {
        UserId::new(&self.site.resource, &self.provider.name, subject)
    }

    /// The user who is making a call. A host application may have given it an identity of its own.
    pub(crate) fn caller(&self, context: &Context) -> Result<UserId> {
        let identity = Identity::from_context(context)?;
        if identity.issuer() != self.provider.name {
            return Err(Error::new("This needs a caller who has signed in at this server."));
        }
        Ok(self.user_id(identity.subject()))
    }

    /// Encrypts what a browser or a client carries for a while. Only this server can open it.
    pub(crate) fn seal(&self, purpose: &str, data: &impl Serialize, seconds: u64) -> String {
        let sealed = Sealed { expires: now() + seconds, data };
        let json = serde_json::to_vec(&sealed).expect("it is plain data");
        self.users.keys().encrypt(&self.bound(purpose), &json)
    }

    /// `None` if it has expired, or was not sealed here for this purpose.
    pub(crate) fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let (data, expires) = self.open_with_expiry(purpose, text)?;
        (now() < expires).then_some(data)
    }

    /// Opens it even if it has expired.
    pub(crate) fn open_with_expiry<T: DeserializeOwned>(
        &self,
        purpose: &str,
        text: &str,
    ) -> Option<(T, u64)> {
        let json = self.users.keys().decrypt(&self.bound(purpose), text)?;
        let Sealed { expires, data } = serde_json::from_slice(&json).ok()?;
        Some((data, expires))
    }

    /// The 1 is the version of all that is sealed.
    fn bound(&self, purpose: &str) -> String {
        format!("1 {purpose} {} {}", self.site.resource, self.provider.name)
    }
}
