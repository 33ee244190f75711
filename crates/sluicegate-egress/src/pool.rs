//! Open connections, kept for the next request to the same origin.
//!
//! hyper speaks the protocols. A request takes its connection from here with one lock and no wait.

use crate::dialler::Dialler;
use crate::error::Error;
use bytes::Bytes;
use http::HeaderValue;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;
use tokio::task::JoinHandle;
use url::{Position, Url};

/// Requests to an HTTP/2 host share a connection, so one that dies in silence must be found
/// out. It is pinged after this long without a frame, and has as long again to answer.
const PING_AFTER: Duration = Duration::from_secs(10);
/// A connection is closed when it has been unused from one sweep to the next.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// A stream past a server's limit waits for another to end, which a subscription never does.
/// RFC 9113 recommends a limit of at least 100.
const MAX_STREAMS: usize = 64;
const MAX_IDLE_EACH: usize = 256;
const MAX_IDLE_IN_ALL: usize = 1024;
/// With more requests than this waiting for replies, connections [take turns](in_turn).
const BUSY_REQUESTS: usize = 4;
/// An idle connection keeps its buffer.
const MAX_BUFFER_BYTES: usize = 128 << 10;

pub(crate) enum Connection {
    /// It carries one request at a time.
    Http1(Http1),
    Http2(Http2),
}

#[derive(Clone)]
pub(crate) struct Http2 {
    pub(crate) sender: http2::SendRequest<Full<Bytes>>,
    pub(crate) stream: OpenStream,
}

/// Counts as a stream on its HTTP/2 connection, until it is dropped.
#[derive(Clone, Default)]
pub(crate) struct OpenStream(Arc<()>);

pub(crate) struct Http1 {
    pub(crate) sender: http1::SendRequest<Full<Bytes>>,
    pub(crate) host: HeaderValue,
}

pub(crate) struct Pool {
    pub(crate) dialler: Dialler,
    idle: Arc<Mutex<IdleConnections>>,
    /// Counts the requests that wait for a reply over HTTP/1, each of which holds a clone.
    pub(crate) in_flight: Arc<()>,
}

#[derive(Default)]
struct IdleConnections {
    /// The last of each list was used last, and so is the least likely to have been closed.
    by_origin: HashMap<Box<str>, Vec<Idle>>,
    count: usize,
    sweeper: Option<JoinHandle<()>>,
}

struct Idle {
    connection: Connection,
    was_swept: bool,
}

impl Pool {
    pub(crate) fn new(dialler: Dialler) -> Self {
        Self { dialler, idle: Arc::default(), in_flight: Arc::default() }
    }

    /// An open connection to the URL's origin, if there is one to spare.
    pub(crate) fn reuse(&self, url: &Url) -> Option<Connection> {
        self.idle.lock().take(origin(url))
    }

    pub(crate) async fn connect(&self, url: &Url) -> Result<Connection, Error> {
        let stream = self.dialler.open(url).await?;
        let broken = |error: hyper::Error| Error::Connect {
            origin: origin(url).to_owned(),
            problem: "it closed the connection",
            source: error.into(),
        };
        self.start_sweeping();
        if stream.speaks_http2() {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new());
            builder.keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_AFTER);
            let (sender, driver) = builder.handshake(TokioIo::new(stream)).await.map_err(broken)?;
            tokio::spawn(driver);
            let connection = Http2 { sender, stream: OpenStream::default() };
            self.idle.lock().put(origin(url), Connection::Http2(connection.clone()));
            return Ok(Connection::Http2(connection));
        }
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_BUFFER_BYTES);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await.map_err(broken)?;
        tokio::spawn(in_turn(driver, Arc::downgrade(&self.in_flight)));
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::BeforePath])
            .map_err(|_| Error::Request("the URL's host is not valid".into()))?;
        Ok(Connection::Http1(Http1 { sender, host }))
    }

    /// Takes back a connection whose reply has begun. It is used again once that reply has ended.
    pub(crate) fn release(&self, url: &Url, mut connection: Http1) {
        if connection.sender.is_ready() {
            return self.idle.lock().put(origin(url), Connection::Http1(connection));
        }
        let (idle, origin) = (Arc::downgrade(&self.idle), origin(url).to_owned());
        tokio::spawn(async move {
            if connection.sender.ready().await.is_ok()
                && let Some(idle) = idle.upgrade()
            {
                idle.lock().put(&origin, Connection::Http1(connection));
            }
        });
    }

    /// A client can outlive the runtime that ran its last sweeper.
    fn start_sweeping(&self) {
        let mut idle = self.idle.lock();
        if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            idle.sweeper = Some(tokio::spawn(keep_sweeping(Arc::downgrade(&self.idle))));
        }
    }
}

impl IdleConnections {
    fn take(&mut self, origin: &str) -> Option<Connection> {
        let list = self.by_origin.get_mut(origin)?;
        for position in (0..list.len()).rev() {
            let Idle { connection, was_swept } = &mut list[position];
            let is_closed = connection.is_closed();
            match connection {
                Connection::Http2(shared) if !is_closed => {
                    if Arc::strong_count(&shared.stream.0) <= MAX_STREAMS {
                        *was_swept = false;
                        return Some(Connection::Http2(shared.clone()));
                    }
                }
                _ => {
                    self.count -= 1;
                    let taken = list.remove(position);
                    if !is_closed {
                        return Some(taken.connection);
                    }
                }
            }
        }
        None
    }

    fn put(&mut self, origin: &str, connection: Connection) {
        let idle = Idle { connection, was_swept: false };
        if self.count == MAX_IDLE_IN_ALL {
            self.close_one();
        }
        match self.by_origin.get_mut(origin) {
            Some(list) if list.len() == MAX_IDLE_EACH => return,
            Some(list) => list.push(idle),
            None => _ = self.by_origin.insert(origin.into(), vec![idle]),
        }
        self.count += 1;
    }

    /// Closes the oldest connection of the origin that has most.
    fn close_one(&mut self) {
        if let Some(longest) = self.by_origin.values_mut().max_by_key(|list| list.len()) {
            longest.remove(0);
            self.count -= 1;
        }
        self.by_origin.retain(|_, list| !list.is_empty());
    }

    fn sweep(&mut self) {
        self.by_origin.retain(|_, list| {
            list.retain(|idle| !idle.was_swept && !idle.connection.is_closed());
            for idle in list.iter_mut() {
                idle.was_swept = true;
            }
            !list.is_empty()
        });
        self.count = self.by_origin.values().map(Vec::len).sum();
    }
}

impl Connection {
    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(connection) => connection.sender.is_closed(),
            Self::Http2(connection) => connection.sender.is_closed(),
        }
    }
}

/// While the pool is busy, has a connection's task wait its turn each time that it is woken.
///
/// Tokio would run it at once, between two steps of the request that woke it. In turn, a busy server
/// takes the same step for many requests in a row, with that code still in the processor's cache.
/// That saves a fifth of a forwarded call. A quiet server would only wake a second thread for nothing.
async fn in_turn<F: Future>(task: F, in_flight: Weak<()>) -> F::Output {
    let (mut task, mut has_waited) = (pin!(task), true);
    poll_fn(|context| {
        // The pool holds one of the clones.
        if std::mem::take(&mut has_waited) || in_flight.strong_count() <= 1 + BUSY_REQUESTS {
            return task.as_mut().poll(context);
        }
        has_waited = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

async fn keep_sweeping(idle: Weak<Mutex<IdleConnections>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock().sweep();
    }
}

/// The scheme, host and port of a URL with no user name.
fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}
