//! The pooled client and its settings.

use crate::deadline::Limits;
use crate::dialler::{Dialler, Proxy};
use crate::error::Error;
use crate::hooks::Hooks;
use crate::network::{Network, System};
use crate::policy::Policy;
use crate::pool::Pool;
use crate::request::Request;
use http::{Method, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use url::Url;

/// A guarded HTTP client. Clones share one connection pool, and nothing else: it keeps no
/// cookies and reads no proxy variable.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    limits: Limits,
    hooks: Option<Arc<dyn Hooks>>,
}

impl Client {
    /// Starts from the defaults: public `https` only, 30 seconds and 64 MiB a request.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// A clone that calls `hooks`, in place of any that this one calls.
    #[must_use]
    pub fn with_hooks(&self, hooks: Arc<dyn Hooks>) -> Self {
        Self { pool: self.pool.clone(), limits: self.limits, hooks: Some(hooks) }
    }

    /// Starts a GET request.
    pub fn get(&self, url: &str) -> Request {
        let url =
            Url::parse(url).map_err(|error| Error::Request(format!("not a valid URL: {error}")));
        self.start(Method::GET, url)
    }

    /// Opens a bare connection to the URL's host and port, for a proxy. The caller speaks any TLS.
    ///
    /// # Errors
    ///
    /// If the guard would refuse a request to that URL, or the host does not answer.
    pub async fn connect(&self, url: &Url) -> Result<tokio::net::TcpStream, Error> {
        self.pool.dialler.connect(url).await
    }

    /// Starts a request with any method.
    pub fn request(&self, method: Method, url: Url) -> Request {
        self.start(method, Ok(url))
    }

    fn start(&self, method: Method, url: Result<Url, Error>) -> Request {
        Request::new(self.pool.clone(), self.hooks.clone(), self.limits, method, url)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("policy", &self.pool.dialler.policy).finish_non_exhaustive()
    }
}

/// Settings for a [`Client`]. A wrong one is reported by [`build`](Self::build).
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    origins: Vec<String>,
    ranges: Vec<String>,
    certificates: Vec<Vec<u8>>,
    proxy: Option<String>,
    timeout: Duration,
    max_bytes: u64,
    network: Arc<dyn Network>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            origins: Vec::new(),
            ranges: Vec::new(),
            certificates: Vec::new(),
            proxy: None,
            timeout: Duration::from_secs(30),
            max_bytes: 64 << 20,
            network: Arc::new(System),
        }
    }
}

impl ClientBuilder {
    /// Trusts one scheme, host and port, even if it is private or plain `http`.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Allows `https` to a range such as `10.2.0.0/16`, or to one address. Metadata addresses
    /// inside the range stay refused.
    pub fn allow_range(mut self, range: impl Into<String>) -> Self {
        self.ranges.push(range.into());
        self
    }

    /// Forgets every origin and range that was allowed, for URLs that strangers choose.
    pub fn public_only(self) -> Self {
        Self { origins: Vec::new(), ranges: Vec::new(), ..self }
    }

    /// Trusts the certificate authorities in a PEM file's contents, besides the system's.
    pub fn add_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.push(pem.into());
        self
    }

    /// Tunnels `https` through an `http://[user:password@]host:port` proxy.
    ///
    /// This weakens the guard. Literal addresses, and names that resolve here, are still judged,
    /// but the proxy resolves each name again, so it must keep private networks out itself.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// The deadline of a request, over all its hops and its body.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The cap on a reply's body, counted after decompression.
    pub fn max_bytes(mut self, max_bytes: u64) -> Self {
        self.max_bytes = max_bytes;
        self
    }

    /// Replaces the system's resolver and sockets.
    pub fn network(mut self, network: impl Network) -> Self {
        self.network = Arc::new(network);
        self
    }

    /// Checks the settings and makes the client. It opens no connection.
    pub fn build(self) -> Result<Client, Error> {
        let mut policy = Policy::default();
        for origin in &self.origins {
            policy.allow_origin(origin).map_err(Error::Setting)?;
        }
        for range in &self.ranges {
            policy.allow_range(range).map_err(Error::Setting)?;
        }
        let roots: Result<Vec<_>, _> =
            self.certificates.iter().map(|pem| read_roots(pem)).collect();
        let dialler = Dialler {
            policy,
            network: self.network,
            proxy: self.proxy.as_deref().map(read_proxy).transpose()?,
            extra_roots: roots?.concat(),
            tls: OnceLock::new(),
        };
        let limits = Limits { timeout: self.timeout, is_stream: false, max_bytes: self.max_bytes };
        Ok(Client { pool: Pool::new(dialler).into(), limits, hooks: None })
    }
}

fn read_roots(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let pem = crate::text::decode(pem, None).text;
    let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let usable =
        |root: &CertificateDer<'_>| rustls::RootCertStore::empty().add(root.clone()).is_ok();
    let roots = roots.ok().filter(|roots| !roots.is_empty() && roots.iter().all(usable));
    roots.ok_or_else(|| {
        Error::Setting("the CA file does not hold certificates in PEM form, with no indent".into())
    })
}

fn read_proxy(url: &str) -> Result<Proxy, Error> {
    let read = || {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http")?;
        let matcher = Matcher::builder().https(url.as_str()).build_strict().ok()?;
        let route = matcher.intercept(&Uri::from_static("https://any.invalid"))?;
        Some(Proxy { url, authorization: route.basic_auth().cloned() })
    };
    read().ok_or_else(|| Error::Setting("the proxy must be a URL such as http://host:3128".into()))
}
