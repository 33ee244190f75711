//! Changes to a server's lists and resources, in the way of each era.

use crate::attempt::Attempt;
use crate::connection::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Notification;
use crate::exchange::{Event, Exchange};
use crate::filter::Filter;
use crate::options::FOREVER;
use crate::reconnect::Reconnector;
use crate::request::{Request, member};
use crate::router::Role;
use sluicegate_wire::{Contents, Envelope};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::time::Instant;

/// A subscription that is lost sooner than this is not renewed, so that renewals cannot spin.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// A stream of change notifications. Dropping it unsubscribes.
///
/// If its connection is lost it subscribes again, and then reports everything as changed.
pub struct Subscription {
    client: Arc<Reconnector>,
    filter: Filter,
    source: Option<Source>,
    opened_at: Instant,
    pending: Vec<Notification>,
    is_over: bool,
}

enum Source {
    Stateless(Box<Exchange>),
    Older(Listener),
}

impl Subscription {
    pub(crate) async fn open(client: Arc<Reconnector>, filter: Filter) -> Result<Self> {
        let source = Some(Source::open(&client, &filter).await?);
        Ok(Self {
            client,
            filter,
            source,
            opened_at: Instant::now(),
            pending: Vec::new(),
            is_over: false,
        })
    }

    /// The next change, or `None` once the server has ended the subscription. It is safe to drop
    /// this future. After an error, calling it again tries to subscribe anew.
    pub async fn next(&mut self) -> Result<Option<Notification>> {
        while self.pending.is_empty() && !self.is_over {
            let event = match &mut self.source {
                Some(Source::Stateless(exchange)) => exchange.next_or_gap().await,
                Some(Source::Older(listener)) => listener.next().await,
                None => {
                    self.source = Some(Source::open(&self.client, &self.filter).await?);
                    self.opened_at = Instant::now();
                    Ok(None)
                }
            };
            match event {
                Ok(Some(Event::Notification(change)))
                    if change.method != Notification::CANCELLED =>
                {
                    return Ok(Some(change));
                }
                Ok(Some(_)) => (self.is_over, self.source) = (true, None),
                Ok(None) => self.pending = self.filter.everything_changed(),
                Err(error) => {
                    self.source = None;
                    let is_lost = matches!(error.kind(), ErrorKind::Closed | ErrorKind::Timeout);
                    if !(is_lost
                        && self.client.options.reconnects
                        && self.opened_at.elapsed() > MIN_LIFE)
                    {
                        return Err(error);
                    }
                }
            }
        }
        Ok(self.pending.pop())
    }
}

impl Source {
    async fn open(client: &Arc<Reconnector>, filter: &Filter) -> Result<Self> {
        let connection = client.connection().await?;
        if !connection.server().revision().is_stateless() {
            return Listener::open(connection, filter).await.map(Self::Older);
        }
        let listen =
            Request::new("subscriptions/listen", filter.to_params(), client.options.timeout);
        let mut exchange =
            Box::new(Exchange::new(client.clone(), listen, Instant::now() + FOREVER));
        // The first message is the acknowledgement. After it, silence is normal.
        let Event::Notification(_) = exchange.next().await? else {
            return Err(Error::closed("the server ended the subscription"));
        };
        exchange.request.timeout = FOREVER;
        Ok(Self::Stateless(exchange))
    }
}

/// An older server sends all changes on one channel, which its subscribers share.
struct Listener {
    connection: Arc<Connection>,
    id: u64,
    uris: Vec<String>,
}

impl Listener {
    async fn open(connection: Arc<Connection>, filter: &Filter) -> Result<Self> {
        let id = connection.next_id();
        connection.router.lock().insert(id, Role::Changes(filter.clone()));
        let listener = Self { connection, id, uris: filter.uris.clone() };
        listener.connection.listen().await;
        for uri in &filter.uris {
            send(listener.connection.clone(), "resources/subscribe", uri).await?;
        }
        Ok(listener)
    }

    async fn next(&self) -> Result<Option<Event>> {
        let message = std::future::poll_fn(|context| {
            let mut router = self.connection.router.lock();
            match (router.poll(self.id, context), router.failure()) {
                (Poll::Pending, Some(failure)) => Poll::Ready(Some(Err(failure.clone()))),
                (polled, _) => polled,
            }
        });
        Ok(match message.await.transpose()? {
            Some(Envelope { contents: Contents::Notification { method, params }, .. }) => {
                Some(Event::Notification(Notification { method, params }))
            }
            _ => None,
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.connection.router.lock().remove(self.id);
        if !self.connection.options.cleans_up || self.uris.is_empty() {
            return;
        }
        let (connection, uris) = (self.connection.clone(), std::mem::take(&mut self.uris));
        self.connection.spawn(async move {
            for uri in uris {
                if connection.failure().is_none() && !connection.router.lock().is_watched(&uri) {
                    _ = send(connection.clone(), "resources/unsubscribe", &uri).await;
                    // A new subscriber may have come while that was on its way.
                    if connection.router.lock().is_watched(&uri) {
                        _ = send(connection.clone(), "resources/subscribe", &uri).await;
                    }
                }
            }
        });
    }
}

async fn send(connection: Arc<Connection>, method: &'static str, uri: &str) -> Result {
    let request = Request::new(method, member("uri", uri), connection.options.timeout);
    let outcome = Attempt::run(&connection, &request).await;
    if outcome.as_ref().is_err_and(|error| connection.transport.is_session_lost(error)) {
        connection.fail(Error::closed("the server ended the session"));
    }
    outcome.map(drop)
}
