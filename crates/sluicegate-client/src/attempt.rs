//! One sending of a request on one connection. Dropping it cancels the request.

use crate::auth::Attempts;
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::router::Role;
use crate::transport::Incoming;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue};
use sluicegate_wire::{Contents, Envelope, RawJson, Revision};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use tokio::time::{Instant, timeout};

pub(crate) struct Attempt {
    pub(crate) connection: Arc<Connection>,
    id: u64,
    /// What comes on the request's own HTTP response. The rest comes through the router.
    own: Option<Incoming>,
    headers: HeaderMap,
    is_call: bool,
    needs_cancelling: bool,
}

impl Attempt {
    pub(crate) fn start(
        connection: &Arc<Connection>,
        request: &Request,
        credential: Option<HeaderValue>,
    ) -> Result<Self> {
        let agreed = connection.server.get().map(|server| server.revision());
        let revision = match agreed {
            Some(revision) => revision,
            None if request.method == "initialize" => Revision::V2025_11_25,
            None => Revision::LATEST,
        };
        let id = connection.next_id();
        let is_call = request.method != "subscriptions/listen";
        let may_log = !revision.is_stateless() || request.log_level.is_some();
        connection
            .router
            .lock()
            .insert(id, if is_call { Role::Call { may_log } } else { Role::Listen });
        let mut attempt = Self {
            connection: connection.clone(),
            id,
            own: None,
            headers: request.headers.clone(),
            is_call,
            needs_cancelling: false,
        };
        let message = request.encode(id, revision, &connection.options);
        attempt.own = connection.transport.request(
            request,
            id,
            revision,
            &connection.tools,
            message,
            credential,
        )?;
        // A handshake is never cancelled, and a stateless HTTP request is by closing its stream.
        attempt.needs_cancelling =
            agreed.is_some() && !(revision.is_stateless() && connection.transport.http().is_some());
        Ok(attempt)
    }

    /// The next message. `None` stands for subscription events that were lost.
    pub(crate) async fn next(&mut self) -> Option<Result<Envelope>> {
        let next = std::future::poll_fn(|context| self.poll(context)).await;
        match &next {
            Some(Ok(Envelope { contents: Contents::Response { .. }, .. })) => {
                self.needs_cancelling = false
            }
            Some(Err(error)) if error.status().is_some() => self.needs_cancelling = false,
            _ => {}
        }
        next
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Envelope>>> {
        while let Some(own) = &mut self.own
            && let Poll::Ready(next) = own.poll_next_unpin(context)
        {
            match next {
                Some(Ok(message)) if self.is_for_everyone(&message) => {
                    self.connection.dispatch(message)
                }
                Some(next) => return Poll::Ready(Some(next)),
                None => self.own = None,
            }
        }
        let mut router = self.connection.router.lock();
        let routed = router.poll(self.id, context);
        // A request with its own stream learns from that whether it was served.
        let shares_fate = self.own.is_none() || self.connection.is_closed.load(Relaxed);
        match router.failure() {
            Some(failure) if routed.is_pending() && shares_fate => {
                Poll::Ready(Some(Err(failure.clone())))
            }
            _ => routed,
        }
    }

    /// Older servers may send pings and changes on any stream.
    fn is_for_everyone(&self, message: &Envelope) -> bool {
        match &message.contents {
            Contents::Request { method, .. } => method == "ping",
            Contents::Notification { method, .. } => {
                self.connection.tools.observe(message);
                self.is_call
                    && (method.ends_with("/list_changed")
                        || method == "notifications/resources/updated")
            }
            Contents::Response { .. } => false,
        }
    }

    /// Sends one of the client's own requests, such as the handshake, and signs in if it must.
    pub(crate) async fn run(connection: &Arc<Connection>, request: &Request) -> Result<RawJson> {
        let mut attempts = Attempts::default();
        loop {
            let mut attempt =
                Self::start(connection, request, connection.transport.credential().await?)?;
            let outcome = timeout(request.timeout, attempt.result()).await;
            match (
                outcome.unwrap_or_else(|_| Err(Error::timeout(request.timeout))),
                connection.transport.authenticator(),
            ) {
                (Err(error), Some(auth)) => Box::pin(auth.recover(error, &mut attempts)).await?,
                (outcome, _) => return outcome,
            }
        }
    }

    async fn result(&mut self) -> Result<RawJson> {
        loop {
            match self.next().await.transpose()? {
                Some(Envelope { contents: Contents::Response { outcome, .. }, .. }) => {
                    return outcome.map_err(Error::from_rpc);
                }
                Some(other) => self.connection.handle_general(other),
                None => {}
            }
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut router = self.connection.router.lock();
        router.remove(self.id);
        if !self.needs_cancelling || router.failure().is_some() {
            return;
        }
        if self.is_call {
            router.note_abandoned(Instant::now());
        }
        drop(router);
        if self.connection.options.cleans_up {
            self.connection.cancel(self.id, std::mem::take(&mut self.headers));
        }
    }
}
