//! The pooled client and its settings.

use crate::connector::{Connector, Dialler, Proxy};
use crate::error::Error;
use crate::hooks::Hooks;
use crate::network::{Network, System};
use crate::policy::Policy;
use crate::request::Request;
use bytes::Bytes;
use http::{Method, Uri};
use http_body_util::Full;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use url::Url;

/// All requests to an HTTP/2 host share one connection, so one that dies in silence must be found
/// out. It is pinged after this long without a frame, and has as long again to answer.
const PING_AFTER: Duration = Duration::from_secs(10);

/// A guarded HTTP client. Clones share one connection pool, and nothing else: it keeps no
/// cookies and reads no proxy variable.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) hooks: Option<Arc<dyn Hooks>>,
}

pub(crate) struct Shared {
    pub(crate) pool: hyper_util::client::legacy::Client<Connector, Full<Bytes>>,
    pub(crate) dialler: Arc<Dialler>,
    pub(crate) timeout: Duration,
    pub(crate) max_bytes: u64,
}

impl Client {
    /// Starts from the defaults: public `https` only, 30 seconds and 64 MiB a request.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// A clone that calls `hooks`, in place of any that this one calls.
    #[must_use]
    pub fn with_hooks(&self, hooks: Arc<dyn Hooks>) -> Self {
        Self { shared: self.shared.clone(), hooks: Some(hooks) }
    }

    /// Starts a GET request.
    pub fn get(&self, url: &str) -> Request {
        let url =
            Url::parse(url).map_err(|error| Error::Request(format!("not a valid URL: {error}")));
        Request::new(self.clone(), Method::GET, url)
    }

    /// Opens a bare connection to the URL's host and port, for a proxy. The caller speaks any TLS.
    ///
    /// # Errors
    ///
    /// If the guard would refuse a request to that URL, or the host does not answer.
    pub async fn connect(&self, url: &Url) -> Result<tokio::net::TcpStream, Error> {
        self.shared.dialler.connect(url).await
    }

    /// Starts a request with any method.
    pub fn request(&self, method: Method, url: Url) -> Request {
        Request::new(self.clone(), method, Ok(url))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("policy", &self.shared.dialler.policy)
            .finish_non_exhaustive()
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
        self.origins.iter().try_for_each(|origin| policy.allow_origin(origin))?;
        self.ranges.iter().try_for_each(|range| policy.allow_range(range))?;
        let roots: Result<Vec<_>, _> =
            self.certificates.iter().map(|pem| read_roots(pem)).collect();
        let dialler = Arc::new(Dialler {
            policy,
            network: self.network,
            proxy: self.proxy.as_deref().map(read_proxy).transpose()?,
            extra_roots: roots?.concat(),
            tls: OnceLock::new(),
        });
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_AFTER)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(60))
            .pool_max_idle_per_host(256)
            // An idle connection keeps its buffer.
            .http1_max_buf_size(128 << 10)
            .build(Connector(dialler.clone()));
        let shared = Shared { pool, dialler, timeout: self.timeout, max_bytes: self.max_bytes };
        Ok(Client { shared: Arc::new(shared), hooks: None })
    }
}

fn read_roots(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let usable =
        |root: &CertificateDer<'_>| rustls::RootCertStore::empty().add(root.clone()).is_ok();
    let roots = roots.ok().filter(|roots| !roots.is_empty() && roots.iter().all(usable));
    roots.ok_or_else(|| {
        Error::Setting(
            "the CA file does not hold certificates in PEM form, as UTF-8 text with no indent"
                .into(),
        )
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
