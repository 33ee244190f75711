//! The default engine: HTTP/1.1 and HTTP/2 on hyper.

use super::adapter::HttpEngine;
use super::connections::{BUSY, Connection, Connections, MAX_HEAD_BYTES};
use super::listener::Listener;
use super::timeouts::{InFlight, TimedSocket};
use super::turns::Turns;
use crate::dispatch::ServerState;
use crate::error::Result;
use crate::limits::Limits;
use crate::log::ThrottledLog;
use crate::time::within;
use crate::transport::http::{Body, HttpService};
use bytes::Bytes;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a refused client gets to read its 503.
const REFUSAL_TIME: Duration = Duration::from_millis(250);
/// The pause after a failed accept.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);
/// How long shutdown waits for connections and requests that are already on their way.
const LATE_ARRIVAL_TIME: Duration = Duration::from_millis(250);

/// The most that hyper reads ahead, or queues for writing, on one connection.
const MAX_BUFFER_BYTES: usize = 2 * MAX_HEAD_BYTES;

/// A larger reply is written at once, while it is still in the processor's cache.
const SMALL_REPLY_BYTES: u64 = 16 << 10;

/// The default engine. It serves TCP and Unix sockets, and TLS with the `tls` feature.
#[derive(Clone, Default)]
pub struct Hyper {
    #[cfg(feature = "tls")]
    pub(super) tls: Option<tokio_rustls::TlsAcceptor>,
}

impl HttpEngine for Hyper {
    type Request = http::Request<Incoming>;
    type Response = http::Response<Body>;
    type Body = Incoming;

    fn request(native: Self::Request) -> Result<Self::Request> {
        Ok(native)
    }

    fn response(neutral: Self::Response) -> Self::Response {
        neutral
    }

    async fn run(
        self,
        listener: Listener,
        service: HttpService,
        stop: CancellationToken,
    ) -> Result {
        let server = service.server().clone();
        let respond = move |address, request| {
            let service = service.clone();
            async move { service.handle_from(address, request).await }
        };
        self.accept(listener, &server, stop, respond).await
    }

    #[cfg(feature = "tls")]
    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for S {}

/// What the accept loop calls for each request: the MCP service, or an axum router around it.
pub(super) trait Respond: Clone + Send + Sync + 'static {
    type Body: http_body::Body<Data = Bytes, Error: std::error::Error + Send + Sync>
        + Send
        + Unpin
        + 'static;
    type Future: Future<Output = http::Response<Self::Body>> + Send + 'static;

    fn respond(&self, address: Option<IpAddr>, request: http::Request<Incoming>) -> Self::Future;
}

impl<R, F, B> Respond for R
where
    R: Fn(Option<IpAddr>, http::Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = http::Response<B>> + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: std::error::Error + Send + Sync>
        + Send
        + Unpin
        + 'static,
{
    type Body = B;
    type Future = F;

    fn respond(&self, address: Option<IpAddr>, request: http::Request<Incoming>) -> F {
        self(address, request)
    }
}

/// The state that the accept loop shares with each connection's task.
struct Acceptor<R> {
    #[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "TLS is its only setting"))]
    engine: Hyper,
    respond: R,
    limits: Limits,
    connections: Arc<Connections>,
    tasks: TaskTracker,
    turns: Turns,
    stop: CancellationToken,
    failures: ThrottledLog,
}

impl Hyper {
    /// Serves the listener until `stop` fires, and then waits for its connections to close.
    pub(super) async fn accept(
        self,
        listener: Listener,
        server: &ServerState,
        stop: CancellationToken,
        respond: impl Respond,
    ) -> Result {
        let acceptor = Arc::new(Acceptor {
            engine: self,
            respond,
            limits: server.limits.clone(),
            connections: Connections::new(&server.limits, server.budget.memory.clone()),
            tasks: TaskTracker::new(),
            turns: Turns::default(),
            stop,
            failures: ThrottledLog::default(),
        });
        match listener {
            Listener::Tcp(listener) => {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                let tune = |(socket, peer): (TcpStream, std::net::SocketAddr)| {
                    // This fails only if the client has already reset the connection.
                    _ = socket.set_nodelay(true);
                    (socket, Some(peer.ip()))
                };
                let accept = || listener.accept().map(|accepted| accepted.map(tune));
                acceptor.accept_all(accept, || stop_handshakes(&listener)).await;
            }
            #[cfg(unix)]
            Listener::Unix(listener) => {
                let listener = tokio::net::UnixListener::from_std(listener)?;
                let accept =
                    || listener.accept().map(|accepted| accepted.map(|(socket, _)| (socket, None)));
                acceptor.accept_all(accept, || ()).await;
            }
        }
        acceptor.tasks.close();
        acceptor.tasks.wait().await;
        Ok(())
    }
}

#[cfg(feature = "http2")]
fn protocols() -> hyper_util::server::conn::auto::Builder<hyper_util::rt::TokioExecutor> {
    let mut builder = hyper_util::server::conn::auto::Builder::new(Default::default());
    builder.http1().max_buf_size(MAX_BUFFER_BYTES);
    builder.http2().max_header_list_size(MAX_HEAD_BYTES as u32);
    builder
}

#[cfg(not(feature = "http2"))]
fn protocols() -> hyper::server::conn::http1::Builder {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.max_buf_size(MAX_BUFFER_BYTES);
    builder
}

/// Attaches a BPF filter that drops SYN packets. A connection that completed between the last
/// accept and the close would be reset with its request already sent. With the filter, that client
/// retries its SYN and is refused before it has sent anything.
#[cfg(target_os = "linux")]
fn stop_handshakes(listener: &tokio::net::TcpListener) {
    use socket2::{SockFilter, SockRef};
    const LOAD_BYTE: u16 = 0x30;
    const JUMP_IF_SET: u16 = 0x45;
    const KEEP_BYTES: u16 = 0x06;
    const TCP_FLAGS_OFFSET: u32 = 13;
    const SYN: u32 = 0x02;
    // Some sandboxes forbid filters. Shutdown still works there, but may reset a late connection.
    _ = SockRef::from(listener).attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS_OFFSET),
        SockFilter::new(JUMP_IF_SET, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ]);
}

#[cfg(not(target_os = "linux"))]
fn stop_handshakes(_listener: &tokio::net::TcpListener) {}

impl<R: Respond> Acceptor<R> {
    async fn accept_all<S: Socket, F: Future<Output = io::Result<(S, Option<IpAddr>)>>>(
        self: &Arc<Self>,
        accept: impl Fn() -> F,
        stop_arrivals: impl FnOnce(),
    ) {
        while let Some(socket) = self.stop.run_until_cancelled(accept()).await {
            self.admit(socket).await;
        }
        stop_arrivals();
        // Closing the listener would reset the connections in its backlog, so serve those first.
        let leftovers = async {
            while let Some(Ok(socket)) = within(Duration::from_millis(1), accept()).await {
                self.admit(Ok(socket)).await;
            }
        };
        within(LATE_ARRIVAL_TIME, leftovers).await;
    }

    /// Starts a task for a new connection, or answers 503 if there is no room for it.
    async fn admit(self: &Arc<Self>, accepted: io::Result<(impl Socket, Option<IpAddr>)>) {
        let (mut socket, address) = match accepted {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => return,
            Err(error) => {
                // The usual cause is the limit on open files, so give other connections time to
                // close.
                self.failures.warn(format_args!("cannot accept a connection: {error}"));
                return tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        };
        // A child token lets one connection be evicted alone, and spares all of them a shared lock.
        let Some(connection) = self.connections.admit(address, self.stop.child_token()) else {
            tokio::spawn(tokio::time::timeout(REFUSAL_TIME, async move {
                socket.write_all(BUSY).await?;
                socket.shutdown().await?;
                // Closing with the request unread would reset the connection, and lose the 503.
                tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
            }));
            return;
        };
        let (acceptor, turns) = (self.clone(), self.turns.clone());
        #[cfg(feature = "tls")]
        if let Some(tls) = self.engine.tls.clone() {
            self.tasks.spawn(async move {
                let handshake = within(acceptor.limits.transfer_time, tls.accept(socket));
                let handshake = connection.activity.closing.run_until_cancelled(handshake).await;
                if let Some(Some(Ok(socket))) = handshake {
                    turns.run(|| acceptor.serve(socket, connection, address)).await;
                }
            });
            return;
        }
        self.tasks.spawn(turns.run(move || acceptor.serve(socket, connection, address)));
    }

    /// Serves one connection until the client closes it, or it is evicted, or the server stops.
    async fn serve(
        self: Arc<Self>,
        socket: impl Socket,
        connection: Connection,
        address: Option<IpAddr>,
    ) {
        let activity = connection.activity.clone();
        let socket = TokioIo::new(TimedSocket::new(socket, connection, &self.limits));
        let (respond, counted, turns) =
            (self.respond.clone(), activity.clone(), self.turns.clone());
        let handle = hyper::service::service_fn(move |request| {
            let in_flight = InFlight::begin(&counted);
            let turns = turns.clone();
            respond.respond(address, request).then(async move |response| {
                if http_body::Body::size_hint(response.body()).lower() <= SMALL_REPLY_BYTES {
                    turns.let_others_go().await;
                }
                Ok::<_, Infallible>(in_flight.until_sent(response))
            })
        });
        let builder = protocols();
        let mut serving = pin!(builder.serve_connection(socket, handle));
        tokio::select! {
            biased;
            _ = &mut serving => return,
            () = activity.closing.cancelled() => {}
        }
        if activity.is_unused() {
            // At shutdown, a new connection's first request may be on its way, so wait briefly.
            let is_evicted = !self.stop.is_cancelled();
            if is_evicted || within(LATE_ARRIVAL_TIME, &mut serving).await.is_some() {
                return;
            }
        }
        serving.as_mut().graceful_shutdown();
        _ = serving.await;
    }
}
