//! Starting a server on a transport.

use super::builder::Server;
use crate::caller::Caller;
use crate::error::{Error, Result};
use crate::shutdown::termination_signal;
use crate::time::within;
use crate::transport::engine::{Address, CancellationToken, HttpEngine, HttpService, Listener};
use crate::transport::stdio;
use futures_util::future::maybe_done;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

/// How long connections get to carry the errors of calls that were stopped.
const FINAL_REPLY_TIME: Duration = Duration::from_secs(1);

/// # Serving it
impl Server {
    /// Serves standard input and output, until the input ends or the process is told to stop.
    pub async fn serve_stdio(mut self) -> Result {
        stdio::claim()?;
        let identity = self.stdio_identity.take();
        // On stdio no token is verified, so any header may be forwarded.
        self.http.verifier = None;
        let (server, _) = self.build()?;
        let caller = Caller::stdio(identity, &server.handle.snapshot().forwarded)?;
        let served = stdio::serve(server.clone(), caller).await;
        server.finish().await;
        served
    }

    /// Serves HTTP on the default engine until SIGTERM or Ctrl-C. See [`bind`](Self::bind).
    #[cfg(feature = "hyper")]
    pub async fn serve_http(self, address: &str) -> Result {
        self.bind(address)?.serve(crate::engine::Hyper::default()).await
    }

    /// Checks the server and opens its socket: `host:port`, a bare port on loopback, or `unix:PATH`.
    ///
    /// Any address beyond loopback needs [`authenticate`](Self::authenticate) or
    /// [`behind_gateway`](Self::behind_gateway).
    pub fn bind(mut self, address: &str) -> Result<Bound> {
        let has_issuer =
            self.http.verifier.as_ref().is_some_and(|verifier| verifier.issuer().is_some());
        let assumes_plain_http = has_issuer && self.http.public_url.is_none();
        let (address, listener) = self.listen(address)?;
        let (server, settings) = self.build()?;
        if settings.verifier.is_none()
            && server.handle.snapshot().catalog.entries().any(|entry| !entry.gate.is_open())
        {
            crate::log::warn(format_args!(
                "some items have gates and no token is verified, so they refuse every caller whom your own \
                 middleware gives no Identity. See Server::authenticate or --issuer"
            ));
        }
        let path = settings.path().to_owned();
        Ok(Bound {
            service: HttpService::new(server, settings)?,
            listener,
            address,
            path,
            assumes_plain_http,
        })
    }

    /// Opens the socket, and learns from it what clients will call the server.
    pub(crate) fn listen(&mut self, address: &str) -> Result<(Address, Listener)> {
        self.check_address(address)?;
        let mut address = Address::parse(address)?;
        let listener = address.bind()?;
        match &address {
            Address::Tcp(socket) if address.is_local() => {
                let url = format!("http://{socket}{}", self.http.path());
                self.http.public_url.get_or_insert(url);
            }
            Address::Tcp(socket) if !socket.ip().is_unspecified() => {
                self.http.hosts.push(socket.to_string())
            }
            _ => {}
        }
        Ok((address, listener))
    }

    /// Checks that the server may listen at `address`, and opens nothing.
    pub fn check_address(&self, address: &str) -> Result {
        if Address::parse(address)?.is_local()
            || self.http.verifier.is_some()
            || self.http.is_behind_gateway
        {
            return Ok(());
        }
        Err(Error::new(format!(
            "anyone on the network could call a server at {address}. Set up authentication, or if something \
             in front of it does that, say so with Server::behind_gateway or --behind-gateway",
        )))
    }

    /// Checks the server and makes it a service, for an HTTP application that you run yourself.
    pub fn into_service(self) -> Result<HttpService> {
        let (server, settings) = self.build()?;
        HttpService::new(server, settings)
    }
}

/// A server whose socket is open, and which has yet to be given an engine.
#[must_use = "a server does nothing until it is served"]
pub struct Bound {
    service: HttpService,
    listener: Listener,
    address: Address,
    path: String,
    /// Whether the OAuth metadata names an `http` URL that was worked out from the address.
    assumes_plain_http: bool,
}

impl Bound {
    /// The TCP address, with the port that the system chose if it was 0.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        match self.address {
            Address::Tcp(address) => Some(address),
            Address::Unix(_) => None,
        }
    }

    /// Says on stderr where to connect, and serves until SIGTERM or Ctrl-C.
    pub async fn serve(self, engine: impl HttpEngine) -> Result {
        let terminated = termination_signal()?;
        let (name, scheme, path) = (self.service.server().name(), engine.scheme(), &self.path);
        match &self.address {
            Address::Tcp(address) => crate::log::announce(format_args!(
                "{name} is serving MCP at {scheme}://{address}{path}"
            )),
            Address::Unix(socket) => crate::log::announce(format_args!(
                "{name} is serving MCP at {path} on {}",
                socket.display()
            )),
        }
        self.serve_until(engine, terminated).await
    }

    /// Serves until `shutdown` completes, and then gives calls in flight the drain time to finish.
    pub async fn serve_until(
        self,
        engine: impl HttpEngine,
        shutdown: impl Future<Output = ()>,
    ) -> Result {
        if self.assumes_plain_http && engine.scheme() == "https" {
            return Err(Error::new("a server with TLS and an issuer needs Server::public_url"));
        }
        let (server, stop) = (self.service.server().clone(), CancellationToken::new());
        let mut running = pin!(maybe_done(engine.run(self.listener, self.service, stop.clone())));
        tokio::select! {
            () = &mut running => {}
            () = async {
                shutdown.await;
                server.shutdown.stopping.cancel();
                tokio::time::sleep(server.limits.shutdown_delay).await;
            } => {}
        }
        stop.cancel();
        server.drain(server.limits.drain, &mut running).await;
        within(FINAL_REPLY_TIME, &mut running).await;
        server.finish().await;
        running.take_output().unwrap_or(Ok(()))
    }
}
