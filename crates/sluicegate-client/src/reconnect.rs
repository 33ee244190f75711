//! Keeps a client's connection, and opens another when that is lost.

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::handshake;
use crate::options::Options;
use crate::transport::Target;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// What a client's clones and calls share. The connection ends with the last of them.
pub(crate) struct Reconnector {
    target: Target,
    pub(crate) options: Arc<Options>,
    connection: Mutex<Arc<Connection>>,
    /// Held while connecting again. It keeps the last failure, for the calls that waited for it.
    reconnecting: tokio::sync::Mutex<Option<(Instant, Error)>>,
    closed: CancellationToken,
}

impl Reconnector {
    pub(crate) async fn connect(target: Target, options: Options) -> Result<Self> {
        let options = Arc::new(options);
        let connection =
            Box::pin(handshake::connect(&target, &options, options.known_server.as_ref())).await?;
        Ok(Self {
            target,
            options,
            connection: connection.into(),
            reconnecting: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
        })
    }

    /// Waits until the present connection ends, and says why.
    pub(crate) async fn disconnected(&self) -> Error {
        let connection = self.current();
        connection.stop.cancelled().await;
        connection.failure().unwrap_or_else(closed)
    }

    pub(crate) async fn close(&self) -> Result {
        self.closed.cancel();
        let _no_new_connection = self.reconnecting.lock().await;
        self.current().close().await
    }

    /// The latest connection, which may have ended.
    pub(crate) fn current(&self) -> Arc<Connection> {
        self.connection.lock().clone()
    }

    /// A live connection.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>> {
        let connection = self.current();
        match connection.failure() {
            None => Ok(connection),
            Some(failure) if !self.options.reconnects => Err(failure),
            Some(_) => Box::pin(self.reconnect()).await,
        }
    }

    /// However many calls find the connection gone, the server is started once.
    async fn reconnect(&self) -> Result<Arc<Connection>> {
        let asked_at = Instant::now();
        let mut last_failure = self.reconnecting.lock().await;
        let connection = self.current();
        if connection.failure().is_none() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(error.clone());
        }
        let connecting =
            self.closed.run_until_cancelled(handshake::connect(&self.target, &self.options, None));
        let outcome = connecting.await.unwrap_or_else(|| Err(closed()));
        match &outcome {
            Ok(connection) => *self.connection.lock() = connection.clone(),
            Err(error) => *last_failure = Some((Instant::now(), error.clone())),
        }
        outcome
    }
}

fn closed() -> Error {
    Error::closed("the client was closed")
}

impl Drop for Reconnector {
    fn drop(&mut self) {
        let connection = self.connection.get_mut();
        let closing = connection.close();
        if self.options.cleans_up && connection.transport.session_id().is_some() {
            connection.spawn(closing);
        }
    }
}
