//! Opens a connection: resolve once, judge each address, dial only those allowed, then TLS.

use crate::address::literal;
use crate::error::{BoxError, Error};
use crate::happy_eyeballs;
use crate::network::Network;
use crate::policy::Policy;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, ServerName};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower_service::Service;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Dialler {
    pub(crate) policy: Policy,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) extra_roots: Vec<CertificateDer<'static>>,
    /// Made on first use, because reading the system's roots would slow every start-up.
    pub(crate) tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

pub(crate) struct Proxy {
    pub(crate) url: Url,
    pub(crate) authorization: Option<HeaderValue>,
}

impl Dialler {
    /// Connects to the URL's host, with TLS for `https`. Connecting has its own time limit, since a request
    /// for a stream may have none.
    pub(crate) async fn open(&self, url: &Url) -> Result<Box<dyn Io>, Error> {
        within_limit(async {
            let tcp = self.open_tcp(url).await?;
            let io: Box<dyn Io> = match url.scheme() {
                "https" => Box::new(self.handshake(url, tcp).await?),
                _ => Box::new(tcp),
            };
            Ok(io)
        })
        .await
    }

    /// Like [`open`](Self::open) with no TLS, for a URL that has not been judged yet.
    pub(crate) async fn connect(&self, url: &Url) -> Result<TcpStream, Error> {
        self.policy.check_url(url)?;
        within_limit(self.open_tcp(url)).await
    }

    async fn open_tcp(&self, url: &Url) -> Result<TcpStream, Error> {
        match (&self.proxy, self.allowed_addresses(url).await) {
            (_, Err(refused @ Error::Refused(_))) => Err(refused),
            // Behind a proxy, names often resolve only there.
            (Some(proxy), _) if url.scheme() == "https" => self.tunnel(proxy, url).await,
            (_, addresses) => self.dial(url, addresses?).await,
        }
    }

    async fn allowed_addresses(&self, url: &Url) -> Result<Vec<IpAddr>, Error> {
        let mut addresses = self.resolve(url).await?;
        let mut refusal = None;
        addresses.retain(|&address| {
            self.policy.check_address(url, address).map_err(|why| refusal = Some(why)).is_ok()
        });
        match refusal {
            Some(refusal) if addresses.is_empty() => Err(refusal.into()),
            _ => Ok(addresses),
        }
    }

    async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, Error> {
        if let Some(address) = literal(url) {
            return Ok(vec![address]);
        }
        let found = self.network.resolve(url.host_str().unwrap_or_default()).await;
        let not_found = failed(url, "the name was not found");
        match found {
            Ok(addresses) if addresses.is_empty() => Err(not_found(io::ErrorKind::NotFound.into())),
            found => found.map_err(not_found),
        }
    }

    async fn dial(&self, url: &Url, addresses: Vec<IpAddr>) -> Result<TcpStream, Error> {
        let port = url.port_or_known_default().unwrap_or_default();
        let connect = |address| self.network.connect(SocketAddr::new(address, port));
        happy_eyeballs::race(addresses, connect).await.map_err(failed(url, "it did not answer"))
    }

    async fn tunnel(&self, proxy: &Proxy, url: &Url) -> Result<TcpStream, Error> {
        let uri = url.origin().ascii_serialization().parse();
        let uri = uri.map_err(failed(url, "its name is not valid for a proxy"))?;
        let stream = self.dial(&proxy.url, self.resolve(&proxy.url).await?).await?;
        let mut tunnel = Tunnel::new(Uri::default(), Dialled(Some(stream)));
        if let Some(authorization) = &proxy.authorization {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let io = tunnel.call(uri).await.map_err(failed(url, "the proxy refused the tunnel"))?;
        Ok(io.into_inner())
    }

    async fn handshake(&self, url: &Url, tcp: TcpStream) -> Result<TlsStream<TcpStream>, Error> {
        let tls = self.tls.get_or_init(|| tls_connector(&self.extra_roots)).clone();
        let tls = tls.map_err(failed(url, "no trusted certificates could be loaded"))?;
        let name = match literal(url) {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(url.host_str().unwrap_or_default().to_owned())
                .map_err(failed(url, "its name is not valid for TLS"))?,
        };
        let handshake = tls.connect(name, tcp).await;
        handshake.map_err(failed(url, "TLS failed, or its certificate is not trusted"))
    }
}

async fn within_limit<T>(opening: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, opening).await;
    opened.unwrap_or(Err(Error::Timeout(CONNECT_TIMEOUT)))
}

fn tls_connector(extra_roots: &[CertificateDer<'static>]) -> Result<TlsConnector, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(
        extra_roots.to_vec(),
        provider.clone(),
    )?;
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous() // Needed for any verifier but rustls's own. This one is the platform's.
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn failed<E: Into<BoxError>>(url: &Url, problem: &'static str) -> impl FnOnce(E) -> Error {
    move |source| Error::Connect {
        origin: url.origin().ascii_serialization(),
        problem,
        source: source.into(),
    }
}

/// Hands an open connection to the proxy to hyper's tunnel.
struct Dialled(Option<TcpStream>);

impl Service<Uri> for Dialled {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        std::future::ready(
            self.0.take().map(TokioIo::new).ok_or(io::ErrorKind::NotConnected.into()),
        )
    }
}

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {
    fn speaks_http2(&self) -> bool {
        false
    }
}

impl Io for TcpStream {}

impl Io for TlsStream<TcpStream> {
    fn speaks_http2(&self) -> bool {
        self.get_ref().1.alpn_protocol() == Some(b"h2")
    }
}
