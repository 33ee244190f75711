//! The connection to a server that is not in a cluster, replaced whenever it stops being of use.
//!
//! The redis crate's own manager keeps a connection that is silent, that leads to a demoted
//! primary, or whose sign-in failed.

use crate::TIMEOUT;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, SendError};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, ProtocolVersion, PushInfo,
    PushKind, RedisError, RedisResult, ServerErrorKind,
};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout_at};

/// The least time between two attempts to connect.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Single {
    client: Client,
    current: Mutex<Link>,
}

/// One attempt to connect, which all commands share, and then its connection.
#[derive(Clone)]
struct Link {
    connection: Shared<BoxFuture<'static, RedisResult<MultiplexedConnection>>>,
    is_broken: Arc<AtomicBool>,
    began: Instant,
}

impl Single {
    pub(crate) fn new(client: &Client) -> RedisResult<Self> {
        // Only under RESP3 does the redis crate report a close before a command is lost to it.
        let info = client.get_connection_info().clone();
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let client = Client::open(info.set_redis_settings(settings))?;
        Ok(Self { current: Mutex::new(Link::new(client.clone(), Instant::now())), client })
    }

    /// Sends the command a second time only if that cannot change anything twice.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        command: &Cmd,
        is_read: bool,
    ) -> RedisResult<T> {
        let deadline = Instant::now() + TIMEOUT;
        match self.link().run(command, deadline).await {
            Err(error) if is_demoted(&error) || (is_read && error.is_connection_dropped()) => {
                self.link().run(command, deadline).await
            }
            outcome => outcome,
        }
    }

    fn link(&self) -> Link {
        let mut current = self.current.lock();
        if current.is_broken.load(Relaxed) {
            let start = Instant::now().max(current.began + RECONNECT_PAUSE);
            *current = Link::new(self.client.clone(), start);
        }
        current.clone()
    }
}

impl Link {
    fn new(client: Client, began: Instant) -> Self {
        let is_broken = Arc::new(AtomicBool::new(false));
        let on_close = is_broken.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(None)
            .set_push_sender(move |push: PushInfo| {
                on_close.fetch_or(push.kind == PushKind::Disconnection, Relaxed);
                Ok::<(), SendError>(())
            });
        let connection = async move {
            sleep_until(began).await;
            client.get_multiplexed_async_connection_with_config(&config).await
        };
        Self { connection: connection.boxed().shared(), is_broken, began }
    }

    async fn run<T: FromRedisValue>(self, command: &Cmd, deadline: Instant) -> RedisResult<T> {
        let mark_broken = || self.is_broken.store(true, Relaxed);
        let reply = timeout_at(deadline, async {
            command.query_async(&mut self.connection.await.inspect_err(|_| mark_broken())?).await
        });
        let outcome = reply.await.unwrap_or_else(|late| Err(io::Error::from(late).into()));
        outcome.inspect_err(|error| {
            if error.is_io_error() || error.is_unrecoverable_error() || is_demoted(error) {
                mark_broken();
            }
        })
    }
}

/// The command was not run, and the address may lead to the new primary by now.
fn is_demoted(error: &RedisError) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Server(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown)
    )
}
