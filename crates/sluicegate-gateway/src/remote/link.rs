//! A supervised connection, as calls and subscriptions use it.

use super::connection::Connection;
use super::dial::Dialer;
use super::supervisor::{Failure, STABLE_AFTER, Supervisor, View};
use crate::backoff::Backoff;
use crate::status::State;
use hashlink::{LinkedHashMap, LinkedHashSet};
use parking_lot::Mutex;
use sluicegate::Subscriber;
use sluicegate_client::Filter;
use std::sync::Arc;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::DropGuard;

const MAX_WATCHED: usize = 1024;
/// One caller may use their process from several sessions.
const MAX_SUBSCRIBERS: usize = 64;

/// Dropping it ends the process or the session. Each call holds it, so none is cut short.
pub(super) struct Link {
    pub(super) started: Instant,
    /// Whether it serves one caller alone.
    pub(super) is_private: bool,
    dialer: Arc<Dialer>,
    view: watch::Receiver<View>,
    watched: Mutex<LinkedHashMap<String, DropGuard>>,
    subscribers: Subscribers,
    /// Tells the supervisor that the lists are in use, and so worth fetching again.
    pub(super) lists_used: Arc<Notify>,
    stop: DropGuard,
}

/// Who hears of the updates on a caller's own link. It is `None` for a shared link, where all do.
type Subscribers = Option<Arc<Mutex<LinkedHashSet<Subscriber>>>>;

impl Link {
    /// `credentials` is `None` for the source's shared link.
    pub(super) fn start(dialer: &Arc<Dialer>, credentials: Option<Vec<String>>) -> Arc<Self> {
        let (stop, is_shared) = (dialer.shared.stopping.child_token(), credentials.is_none());
        let lists_used = Arc::new(Notify::new());
        let view = Supervisor::spawn(dialer, credentials, lists_used.clone(), stop.clone());
        Arc::new(Self {
            started: Instant::now(),
            is_private: !is_shared || dialer.shared.has_one_caller(),
            dialer: dialer.clone(),
            view,
            watched: Mutex::default(),
            subscribers: (!is_shared).then(Arc::default),
            lists_used,
            stop: stop.drop_guard(),
        })
    }

    pub(super) fn view(&self) -> watch::Ref<'_, View> {
        self.view.borrow()
    }

    /// Waits until the first attempt has ended, or the deadline.
    pub(super) async fn first_attempt(&self, deadline: Instant) {
        let mut view = self.view.clone();
        let has_ended = view.wait_for(|view| view.listing.is_some() || view.failure.is_some());
        _ = timeout_at(deadline, has_ended).await;
    }

    /// The connection to send a call on, once a source that is starting has started.
    /// `lost` is one on which the call has just failed, and is not returned.
    pub(super) async fn connection(
        &self,
        lost: Option<&Arc<Connection>>,
    ) -> Result<Arc<Connection>, Failure> {
        let usable = |view: &View| {
            // A URL may be back before the next attempt, and its client reconnects by itself.
            let is_worth_trying = view.state == State::Ready || !self.dialer.settings.is_command();
            let is_new = |connection: &&Arc<Connection>| {
                !lost.is_some_and(|lost| Arc::ptr_eq(lost, connection))
            };
            view.connection.as_ref().filter(|_| is_worth_trying).filter(is_new).cloned()
        };
        if let Some(connection) = usable(&self.view()) {
            return Ok(connection);
        }
        _ = self
            .view
            .clone()
            .wait_for(|view| view.state == State::Down || usable(view).is_some())
            .await;
        let view = self.view();
        let stopping = || Failure { message: "the gateway is stopping".into(), status: None };
        usable(&view).ok_or_else(|| view.failure.clone().unwrap_or_else(stopping))
    }

    /// Announces updates to this resource from now on, across restarts.
    pub(super) async fn watch(&self, uri: &str, subscriber: Subscriber) {
        self.add_subscriber(subscriber);
        let (opened, is_open) = oneshot::channel();
        if self.start_watching(uri, opened) {
            _ = is_open.await;
        }
    }

    /// Takes over the subscriptions of the link that this one replaces.
    pub(super) fn inherit(&self, other: &Self) {
        for subscriber in other.subscribers.iter().flat_map(|all| all.lock().clone()) {
            self.add_subscriber(subscriber);
        }
        for uri in other.watched.lock().keys() {
            self.start_watching(uri, oneshot::channel().0);
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watched.lock().is_empty()
    }

    fn add_subscriber(&self, subscriber: Subscriber) {
        let Some(mut subscribers) = self.subscribers.as_ref().map(|all| all.lock()) else { return };
        subscribers.insert(subscriber);
        if subscribers.len() > MAX_SUBSCRIBERS {
            subscribers.pop_front();
        }
    }

    fn start_watching(&self, uri: &str, opened: oneshot::Sender<()>) -> bool {
        let mut watched = self.watched.lock();
        if watched.to_back(uri).is_some() {
            return false;
        }
        if watched.len() == MAX_WATCHED {
            watched.pop_front();
        }
        let stop = self.stop.token().child_token();
        let watching = announce_updates(
            self.dialer.clone(),
            self.view.clone(),
            self.subscribers.clone(),
            uri.to_owned(),
            opened,
        );
        tokio::spawn(stop.clone().run_until_cancelled_owned(watching));
        watched.insert(uri.to_owned(), stop.drop_guard());
        true
    }
}

/// Dropping `opened` says that the first attempt to subscribe is over.
async fn announce_updates(
    dialer: Arc<Dialer>,
    view: watch::Receiver<View>,
    subscribers: Subscribers,
    uri: String,
    opened: oneshot::Sender<()>,
) {
    let (handle, mut opened, mut backoff) =
        (&dialer.shared.handle, Some(opened), Backoff::default());
    let announce = async || match subscribers.as_ref().map(|all| all.lock().clone()) {
        None => _ = handle.resource_updated(&uri).await,
        Some(subscribers) => {
            for subscriber in subscribers {
                _ = handle.resource_updated_for(&uri, subscriber).await;
            }
        }
    };
    loop {
        let ready = view
            .clone()
            .wait_for(|view| view.state == State::Ready)
            .await
            .map(|view| view.connection.clone());
        let Ok(Some(connection)) = ready else { return };
        if connection.client.server().capabilities()["resources"]["subscribe"] != true {
            return;
        }
        let (began, updates) =
            (Instant::now(), connection.client.subscribe(Filter::default().resource(&uri)).await);
        let is_renewal = opened.take().is_none();
        if let Ok(mut updates) = updates {
            if is_renewal {
                announce().await;
            }
            while let Ok(Some(_)) = updates.next().await {
                announce().await;
            }
        }
        drop(connection);
        sleep(backoff.after_failure(began.elapsed() > STABLE_AFTER)).await;
    }
}
