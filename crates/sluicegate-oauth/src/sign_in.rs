//! Starts sign-in, and adds it to a server.

use crate::account::{Account, LinkMethod};
use crate::approvals::Approvals;
use crate::routes;
use crate::settings::{Host, Settings};
use crate::shared::Shared;
use crate::storage::Users;
use crate::verifier::TokenVerifier;
use sluicegate::upstream::{LinkSettings, LinkedAccount, Linker};
use sluicegate::{Result, Server, Stderr};
use std::io::Write;
use std::sync::Arc;

/// A server's sign-in, from [`Settings::start`]. As a [`Linker`], it also keeps users' accounts.
#[derive(Clone)]
pub struct SignIn(routes::App);

impl Settings {
    /// Whether `admit` lets this user sign in, if the provider vouches for them.
    ///
    /// # Errors
    ///
    /// If an entry of `admit` is not valid.
    pub fn admits(&self, user: &sluicegate::Identity) -> Result<bool> {
        Ok(crate::admission::Admission::new(&self.admit, false)?.admits(user))
    }

    /// Checks the settings and opens the storage. The provider is first reached when a user comes.
    ///
    /// # Errors
    ///
    /// If a setting is wrong or missing, or the storage cannot be used or may evict its records.
    pub async fn start(&self, host: Host) -> Result<SignIn> {
        let shared = Arc::new(Shared::new(self, host).await?);
        Ok(SignIn(routes::App { shared, accounts: Arc::default() }))
    }

    /// Like [`start`](Self::start), with the standard flags. It is `None` if no provider is named.
    #[cfg(feature = "clap")]
    pub async fn start_with(
        &self,
        flags: &sluicegate::ServeArgs,
        store: Option<Arc<dyn sluicegate::store::Store>>,
    ) -> Result<Option<SignIn>> {
        use sluicegate::{Error, Explain};
        if self.sign_in.is_none() {
            // An operator who wrote these believes that callers are being checked.
            if !self.admit.is_empty() || self.only_allowed_clients {
                return Err(Error::new("--admit and --only-allowed-clients need --sign-in"));
            }
            return Ok(None);
        }
        if flags.http.is_none() {
            return Err(Error::new("--sign-in needs --http"));
        }
        if flags.names_verifier()? {
            return Err(Error::new("give only one of --sign-in, --issuer and a bearer token"));
        }
        let url = flags.public_url().explain("--sign-in needs --public-url")?;
        let (id, secret) = flags.client()?.explain("--sign-in needs --client-id")?;
        let mut host = Host::new(&url, id, secret);
        host.egress = flags.egress().settings()?;
        host.claim_names = flags.claim_names();
        host.keys = flags.key_ring()?;
        host.store = store;
        self.start(host).await.map(Some)
    }
}

impl SignIn {
    /// Has `server` accept only the tokens that it issues itself, and serve the endpoints and pages
    /// for that. It also sets the server's public URL and sealing keys.
    pub fn apply(&self, server: Server) -> Server {
        let shared = &self.0.shared;
        let server = server
            .public_url(&shared.site.resource)
            .sealing_keys(shared.users.keys().clone())
            .approval_page(Approvals(shared.clone()))
            .authenticate(TokenVerifier::new(shared.clone()));
        let (provider, page) = (&shared.provider.name, self.account_url());
        announce(&format!(
            "users sign in at {provider}, which must know the redirect URI {}; their page is {page}",
            self.redirect_uri()
        ));
        self.0.add_routes(server)
    }

    /// The redirect URI to register at the provider.
    pub fn redirect_uri(&self) -> String {
        self.0.shared.site.provider_callback()
    }

    /// The URL of the page where users see their clients and linked accounts.
    pub fn account_url(&self) -> String {
        self.0.shared.site.url("/account")
    }

    /// The users in the storage, to list or cut off.
    pub fn users(&self) -> &Users {
        &self.0.shared.users
    }
}

impl Linker for SignIn {
    fn account(
        &self,
        id: &str,
        name: &str,
        url: &str,
        settings: &LinkSettings,
    ) -> Result<Arc<dyn LinkedAccount>> {
        let account = Arc::new(Account::new(self.0.shared.clone(), id, name, url, settings)?);
        if let LinkMethod::OAuth { client, .. } = &account.method {
            announce(&format!(
                "the issuer of {id} must know the redirect URI {}",
                client.redirect_uri
            ));
        }
        self.0.accounts.add(&account);
        Ok(account)
    }
}

fn announce(line: &str) {
    _ = Stderr.write(format!("{line}\n").as_bytes());
}
