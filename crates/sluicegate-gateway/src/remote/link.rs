//! A supervised connection, as calls and subscriptions use it.

use super::account::AccountHolder;
use super::connection::Connection;
use super::dial::Dialer;
use super::supervisor::{Failure, STABLE_AFTER, Supervisor, View};
use crate::backoff::Backoff;
use crate::status::State;
use hashlink::{LinkedHashMap, LinkedHashSet};
use parking_lot::Mutex;
use sluicegate::{CallerKey, Context, Subscriber};
use sluicegate_client::Filter;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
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
    pub(super) account_holder: OnceLock<AccountHolder>,
    dialer: Arc<Dialer>,
    view: watch::Receiver<View>,
    watched: Mutex<LinkedHashMap<String, Watch>>,
    subscribers: Subscribers,
    /// Tells the supervisor that the lists are in use, and so worth fetching again.
    pub(super) lists_used: Arc<Notify>,
    stop: DropGuard,
}

struct Watch {
    /// The share of the caller who first asked for it.
    share: CallerKey,
    _stop: DropGuard,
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
            account_holder: OnceLock::new(),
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

    /// Announces updates to the call's resource from now on, across restarts.
    pub(super) async fn watch(&self, context: &Context) {
        self.add_subscriber(context.subscriber());
        let (opened, is_open) = oneshot::channel();
        if self.start_watching(context.subject(), context.share_key(), Some(opened)) {
            _ = is_open.await;
        }
    }

    /// Takes over the subscriptions of the link that this one replaces.
    pub(super) fn inherit(&self, other: &Self) {
        for subscriber in other.subscribers.iter().flat_map(|all| all.lock().clone()) {
            self.add_subscriber(subscriber);
        }
        for (uri, watch) in other.watched.lock().iter() {
            self.start_watching(uri, watch.share, None);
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

    fn start_watching(
        &self,
        uri: &str,
        share: CallerKey,
        opened: Option<oneshot::Sender<()>>,
    ) -> bool {
        let mut watched = self.watched.lock();
        if watched.to_back(uri).is_some() {
            return false;
        }
        if watched.len() == MAX_WATCHED {
            drop_oldest_of_heaviest(&mut watched);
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
        watched.insert(uri.to_owned(), Watch { share, _stop: stop.drop_guard() });
        true
    }
}

/// So a caller who watches very many URIs loses their own, and nobody else's.
fn drop_oldest_of_heaviest(watched: &mut LinkedHashMap<String, Watch>) {
    let mut counts = HashMap::<CallerKey, usize>::new();
    for watch in watched.values() {
        *counts.entry(watch.share).or_default() += 1;
    }
    let oldest = watched.iter().min_by_key(|(_, watch)| Reverse(counts[&watch.share]));
    if let Some(uri) = oldest.map(|(uri, _)| uri.clone()) {
        watched.remove(&uri);
    }
}

/// Dropping `opened` says that the first attempt to subscribe is over. With `None` the subscription
/// has moved here, and an update may have been missed on the way.
async fn announce_updates(
    dialer: Arc<Dialer>,
    view: watch::Receiver<View>,
    subscribers: Subscribers,
    uri: String,
    mut opened: Option<oneshot::Sender<()>>,
) {
    let (handle, mut backoff) = (&dialer.shared.handle, Backoff::default());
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
