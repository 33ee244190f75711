//! How a client signs in.

use super::store::{MemoryStore, TokenStore};
use crate::error::{Error, Result};
use futures_util::future::{BoxFuture, FutureExt};
use jsonwebtoken::{Algorithm, AlgorithmFamily, EncodingKey};
use sluicegate_egress::Url;
use std::io;
use std::sync::Arc;

type Visitor<T> = Arc<dyn Fn(Url) -> BoxFuture<'static, io::Result<T>> + Send + Sync>;

/// How to sign in, and where to keep the tokens.
///
/// ```no_run
/// use sluicegate_client::auth::{FileStore, OAuth};
/// # async fn run() -> sluicegate_client::Result {
/// let oauth = OAuth::browser().store(FileStore::new("tokens.json"));
/// let client = sluicegate_client::Client::http("https://mcp.example.com/mcp").oauth(oauth).connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    pub(super) flow: Flow,
    pub(super) store: Arc<dyn TokenStore>,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
    pub(super) private_key: Option<(Algorithm, EncodingKey)>,
    pub(super) metadata_document: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) redirect_port: Option<u16>,
}

#[derive(Clone)]
pub(super) enum Flow {
    Stored,
    Loopback(Visitor<()>),
    Redirect { uri: String, visit: Visitor<Url> },
    ClientCredentials,
}

impl OAuth {
    fn new(flow: Flow) -> Self {
        Self {
            flow,
            store: Arc::new(MemoryStore::default()),
            client_id: None,
            client_secret: None,
            private_key: None,
            metadata_document: None,
            issuer: None,
            scopes: Vec::new(),
            redirect_port: None,
        }
    }

    /// Signs a person in with the system's browser.
    pub fn browser() -> Self {
        Self::loopback(async |url| super::open_browser(&url))
    }

    /// Signs a person in. `show` takes them to a URL, and the answer comes to a loopback port.
    pub fn loopback<F>(show: impl Fn(Url) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        Self::new(Flow::Loopback(Arc::new(move |url| show(url).boxed())))
    }

    /// Signs a person in through a web application. `visit` takes them to a URL, and returns the
    /// URL under `redirect_uri` that they came back to.
    pub fn redirect<F>(redirect_uri: &str, visit: impl Fn(Url) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Url>> + Send + 'static,
    {
        let visit: Visitor<Url> = Arc::new(move |url| visit(url).boxed());
        Self::new(Flow::Redirect { uri: redirect_uri.to_owned(), visit })
    }

    /// Signs in as a program, with no person. Add a secret or a private key.
    pub fn client_credentials(client_id: &str) -> Self {
        Self::new(Flow::ClientCredentials).client_id(client_id)
    }

    /// Uses and renews the tokens of an earlier sign-in, and never starts a new one.
    pub fn stored(store: impl TokenStore) -> Self {
        Self::new(Flow::Stored).store(store)
    }

    /// Keeps tokens here, and not in memory. A store holds the tokens of one user.
    pub fn store(mut self, store: impl TokenStore) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// Uses a client that is already registered.
    pub fn client_id(mut self, client_id: &str) -> Self {
        self.client_id = Some(client_id.to_owned());
        self
    }

    /// The secret of that client.
    pub fn client_secret(mut self, secret: &str) -> Self {
        self.client_secret = Some(secret.to_owned());
        self
    }

    /// The private key of that client, in PEM form, and an algorithm such as `ES256` or `RS256`.
    ///
    /// # Errors
    /// If the algorithm is unknown, or the key is not of its kind.
    pub fn private_key(mut self, algorithm: &str, pem: &[u8]) -> Result<Self> {
        let unknown =
            || Error::invalid(format!("{algorithm} is not an algorithm for private keys"));
        let algorithm: Algorithm = algorithm.parse().map_err(|_| unknown())?;
        let key = match algorithm.family() {
            AlgorithmFamily::Ec => EncodingKey::from_ec_pem(pem),
            AlgorithmFamily::Rsa => EncodingKey::from_rsa_pem(pem),
            AlgorithmFamily::Ed => EncodingKey::from_ed_pem(pem),
            _ => return Err(unknown()),
        };
        let key = key
            .map_err(|error| Error::invalid(format!("the private key cannot be read: {error}")))?;
        self.private_key = Some((algorithm, key));
        Ok(self)
    }

    /// The URL of a Client ID Metadata Document, for authorization servers that take one.
    pub fn metadata_document(mut self, url: &str) -> Self {
        self.metadata_document = Some(url.to_owned());
        self
    }

    /// Refuses any other authorization server. Set it with a client secret, which otherwise goes
    /// to the first one that the server names.
    pub fn issuer(mut self, issuer: &str) -> Self {
        self.issuer = Some(issuer.to_owned());
        self
    }

    /// Asks for this scope, besides those that a refusal names.
    pub fn scope(mut self, scope: &str) -> Self {
        self.scopes.push(scope.to_owned());
        self
    }

    /// Listens at `http://127.0.0.1:PORT/callback`, for a client that was registered with it.
    pub fn redirect_port(mut self, port: u16) -> Self {
        self.redirect_port = Some(port);
        self
    }
}
