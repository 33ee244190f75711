//! Changes to a server's lists and resources, in the way of each era.

use crate::attempt::Attempt;
use crate::client::Client;
use crate::connection::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Notification;
use crate::exchange::{Event, Exchange};
use crate::options::FOREVER;
use crate::request::{Request, member};
use crate::router::Role;
use crate::transport::Transport;
use serde_json::json;
use sluicegate_wire::{Contents, Envelope, RawJson};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::time::Instant;

const UPDATED: &str = "notifications/resources/updated";
/// A subscription that is lost sooner than this is not renewed, so that renewals cannot spin.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// What a [`Subscription`] hears of.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    tools: bool,
    prompts: bool,
    resources: bool,
    uris: Vec<String>,
}

impl Filter {
    /// Changes to the lists of tools, prompts and resources.
    pub fn lists() -> Self {
        Self { tools: true, prompts: true, resources: true, uris: Vec::new() }
    }

    /// Changes to the list of tools.
    pub fn tools() -> Self {
        Self { tools: true, ..Self::default() }
    }

    /// Also updates to this resource.
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.uris.push(uri.into());
        self
    }

    pub(crate) fn watches(&self, uri: &str) -> bool {
        self.uris.iter().any(|watched| watched == uri)
    }

    pub(crate) fn matches(&self, method: &str, params: &RawJson) -> bool {
        if method != UPDATED {
            return self.list_methods().any(|wanted| wanted == method);
        }
        let uri: String =
            params.object().and_then(|params| params.parse("uri")).unwrap_or_default();
        // An update may be to something inside the resource.
        self.uris.iter().any(|watched| {
            uri.strip_prefix(watched).is_some_and(|rest| {
                rest.is_empty() || rest.starts_with(['/', '#', '?']) || watched.ends_with('/')
            })
        })
    }

    fn list_methods(&self) -> impl Iterator<Item = &'static str> {
        let lists = [
            (self.tools, "notifications/tools/list_changed"),
            (self.prompts, "notifications/prompts/list_changed"),
            (self.resources, "notifications/resources/list_changed"),
        ];
        lists.into_iter().filter_map(|(is_wanted, method)| is_wanted.then_some(method))
    }

    /// What stands in for changes that may have been missed.
    fn everything_changed(&self) -> Vec<Notification> {
        let lists = self.list_methods().map(|method| Notification::new(method, RawJson::EMPTY));
        lists
            .chain(self.uris.iter().map(|uri| Notification::new(UPDATED, member("uri", uri))))
            .collect()
    }
}

/// A stream of change notifications. Dropping it unsubscribes.
///
/// If its connection is lost it subscribes again, and then reports everything as changed.
pub struct Subscription {
    client: Client,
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
    pub(crate) async fn open(client: Client, filter: Filter) -> Result<Self> {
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
                        && self.client.options().reconnects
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
    async fn open(client: &Client, filter: &Filter) -> Result<Self> {
        let connection = client.connection().await?;
        if !connection.server().revision().is_stateless() {
            return Listener::open(connection, filter).await.map(Self::Older);
        }
        let notifications = json!({
            "toolsListChanged": filter.tools,
            "promptsListChanged": filter.prompts,
            "resourcesListChanged": filter.resources,
            "resourceSubscriptions": filter.uris,
        });
        let listen =
            client.request("subscriptions/listen", json!({ "notifications": notifications }));
        let mut exchange = Box::new(listen.max_time(FOREVER).exchange());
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
        Transport::listen(&listener.connection).await;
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
