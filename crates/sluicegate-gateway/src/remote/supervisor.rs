//! Keeps one connection to a source alive, and its lists current.

use super::connection::Connection;
use super::dial::Dialer;
use super::listing::{Item, Listing, capability};
use super::screen::{log_changes, screen};
use crate::backoff::Backoff;
use crate::host::log;
use crate::status::{SourceStatus, State};
use sluicegate::ListKind;
use sluicegate_client::{Client, Error, Filter, Subscription};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// How long after its start a list waits for a source.
pub(super) const FIRST_LIST_WAIT: Duration = Duration::from_secs(5);
/// How long after its start a request waits for a source that it cannot do without.
pub(super) const START_WAIT: Duration = Duration::from_mins(2);
/// A call waits for an attempt that is at most this far away.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// A source that lasts this long has started well.
pub(super) const STABLE_AFTER: Duration = Duration::from_secs(10);
/// How long a process or a session has to end by itself.
const CLOSE_WAIT: Duration = Duration::from_secs(10);
/// How often a source is listed again unasked, which for a URL also shows whether it is there.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// Changes that come together cost one list.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// How a link stands.
#[derive(Clone, Default)]
pub(super) struct View {
    pub(super) state: State,
    /// The latest, which may have ended.
    pub(super) connection: Option<Arc<Connection>>,
    /// It outlasts an outage, so that tools do not come and go.
    pub(super) listing: Option<Arc<Listing>>,
    pub(super) failure: Option<Failure>,
    pub(super) failures: u64,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub(super) message: String,
    pub(super) status: Option<u16>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), status: error.status() }
    }
}

impl View {
    pub(super) fn status(&self, dialer: &Dialer) -> SourceStatus {
        let counts = self
            .listing
            .as_ref()
            .map(|listing| listing.count_tools(dialer.shared.host.flags.writable));
        let (tools, hidden) = counts.unwrap_or_default();
        let running = self.connection.as_ref().filter(|_| self.state == State::Ready);
        SourceStatus {
            name: dialer.name.clone(),
            state: self.state,
            revision: self.connection.as_ref().map(|connection| connection.revision.to_string()),
            tools,
            hidden,
            callers: 0,
            failures: self.failures,
            process_id: running.and_then(|connection| connection.client.process_id()),
            last_error: self.failure.as_ref().map(|failure| failure.message.clone()),
        }
    }
}

pub(super) struct Supervisor {
    dialer: Arc<Dialer>,
    credentials: Option<Vec<String>>,
    lists_used: Arc<Notify>,
    view: watch::Sender<View>,
    started: Instant,
}

impl Supervisor {
    /// Runs until `stop` is cancelled, and then ends the process or the session.
    pub(super) fn spawn(
        dialer: &Arc<Dialer>,
        credentials: Option<Vec<String>>,
        lists_used: Arc<Notify>,
        stop: CancellationToken,
    ) -> watch::Receiver<View> {
        let (view, receiver) = watch::channel(View::default());
        let supervisor =
            Self { dialer: dialer.clone(), credentials, lists_used, view, started: Instant::now() };
        dialer.shared.tasks.spawn(supervisor.run_until(stop));
        receiver
    }

    async fn run_until(self, stop: CancellationToken) {
        stop.run_until_cancelled(self.run()).await;
        let connection = self.view.borrow().connection.clone();
        if let Some(connection) = connection {
            _ = timeout(CLOSE_WAIT, connection.client.close()).await;
        }
    }

    async fn run(&self) {
        let mut backoff = Backoff::default();
        loop {
            let (mut failure, was_working) = self.attempt().await;
            failure.message = self.conceal(&failure.message);
            let pause = backoff.after_failure(was_working);
            log(&self.dialer.name, format_args!("{}; trying again in {pause:?}", failure.message));
            let is_refused = matches!(failure.status, Some(401 | 403));
            self.view.send_modify(|view| {
                view.state =
                    if pause > SHORT_PAUSE || is_refused { State::Down } else { State::Starting };
                view.failure = Some(failure);
                view.failures += 1;
            });
            sleep(pause).await;
        }
    }

    fn conceal(&self, message: &str) -> String {
        let secrets = self.dialer.secrets(self.credentials.as_deref().unwrap_or_default());
        format!("{:.400}", secrets.conceal(message))
    }

    /// Connects, and serves until that fails. Says whether the source had been working.
    async fn attempt(&self) -> (Failure, bool) {
        let sandbox = match self.dialer.open_sandbox() {
            Ok(sandbox) => sandbox,
            Err(error) => return (Failure { message: format!("{error:?}"), status: None }, false),
        };
        let credentials = self.credentials.as_deref().unwrap_or_default();
        let connection = match self.dialer.connect(credentials, sandbox.as_ref()).await {
            Ok(connection) => Arc::new(connection),
            Err(error) => return (error.into(), false),
        };
        let began = Instant::now();
        let failure = tokio::select! {
            error = connection.client.disconnected() => error.into(),
            failure = self.follow_lists(&connection) => failure,
        };
        let was_ready = self.view.borrow().state == State::Ready;
        (
            failure,
            was_ready && (connection.has_served.load(Relaxed) || began.elapsed() > STABLE_AFTER),
        )
    }

    async fn follow_lists(&self, connection: &Arc<Connection>) -> Failure {
        let is_command = self.dialer.settings.is_command();
        let (mut changes, mut announced, mut backoff) = (None, HashSet::new(), Backoff::default());
        loop {
            // Subscribing comes first, so that no change falls between the two.
            if changes.is_none() {
                changes = subscribe(&connection.client).await;
            }
            match self.refresh(connection, &std::mem::take(&mut announced)).await {
                Ok(()) => {}
                // A process that is only busy must not be replaced.
                Err(failure) if is_command && self.view.borrow().state == State::Ready => {
                    log(
                        &self.dialer.name,
                        format_args!("cannot list again: {}", self.conceal(&failure.message)),
                    );
                }
                Err(failure) => return failure,
            }
            // A pipe loses no notification, so a command that sends them is not polled.
            let (waiting_since, is_polled) = (Instant::now(), !is_command || changes.is_none());
            let methods = tokio::select! {
                Some(methods) = async { Some(next_changes(changes.as_mut()?).await) } => methods,
                () = self.next_poll(), if is_polled => continue,
                else => std::future::pending().await,
            };
            match methods {
                Some(methods) => announced = methods,
                None => {
                    changes = None;
                    sleep(backoff.after_failure(waiting_since.elapsed() > STABLE_AFTER)).await;
                }
            }
        }
    }

    /// There may be a thousand callers' own lists, so each is fetched again only if it is used.
    async fn next_poll(&self) {
        sleep(CHECK_INTERVAL).await;
        if self.credentials.is_some() {
            self.lists_used.notified().await;
        }
    }

    /// `announced` holds the methods of the notifications that led to this.
    async fn refresh(
        &self,
        connection: &Arc<Connection>,
        announced: &HashSet<String>,
    ) -> Result<(), Failure> {
        let (dialer, is_shared) = (&self.dialer, self.credentials.is_none());
        let mut listing = Listing::fetch(&connection.client, dialer).await?;
        screen(&mut listing, dialer);
        let (listing, before) = (Arc::new(listing), self.view.borrow().clone());
        if let Some(old) = &before.listing {
            log_changes(old, &listing, dialer);
        }
        if listing.gateways.contains(&dialer.shared.id) {
            self.view.send_modify(|view| (view.connection, view.listing) = (None, None));
            let message = "it leads back to this gateway, in a loop".into();
            return Err(Failure { message, status: None });
        }
        self.view.send_modify(|view| {
            view.state = State::Ready;
            view.connection = Some(connection.clone());
            view.listing = Some(listing.clone());
        });
        let is_new = before.listing.as_ref().is_none_or(|old| old.digest != listing.digest);
        if is_shared && (is_new || before.state != State::Ready) {
            log(&dialer.name, self.view.borrow().status(dialer).summary());
            for problem in &listing.problems {
                log(&dialer.name, self.conceal(problem));
            }
            dialer.shared.rebuild.notify_one();
        }
        // A caller's own first list is the one that they are waiting for, unless it came late.
        let is_awaited = !is_shared
            && before.listing.is_none()
            && before.failure.is_none()
            && self.started.elapsed() < FIRST_LIST_WAIT;
        for kind in [ListKind::Tools, ListKind::Prompts, ListKind::Resources] {
            let is_of_kind = |item: &&Item| capability(item.kind) == capability(kind);
            let old = before.listing.iter().flat_map(|old| &old.items).filter(is_of_kind);
            let has_changed = !is_awaited && !old.eq(listing.items.iter().filter(is_of_kind));
            let method = format!("notifications/{}/list_changed", capability(kind));
            if has_changed || (is_shared && announced.contains(&method)) {
                dialer.shared.handle.list_changed(kind);
            }
        }
        Ok(())
    }
}

/// `None` if the server announces no changes.
async fn subscribe(client: &Client) -> Option<Subscription> {
    let server = client.server();
    let announces = |kind| server.capabilities()[capability(kind)]["listChanged"] == true;
    // Many older servers announce changes without declaring that they do.
    if server.revision().is_stateless() && !ListKind::ALL.into_iter().any(announces) {
        return None;
    }
    client.subscribe(Filter::lists()).await.ok()
}

/// Waits for a change and those that come with it. It is `None` if the subscription has ended.
async fn next_changes(changes: &mut Subscription) -> Option<HashSet<String>> {
    let mut methods = HashSet::from([changes.next().await.ok()??.method]);
    let gather = async {
        while let Ok(Some(change)) = changes.next().await {
            methods.insert(change.method);
        }
    };
    _ = timeout(SETTLING_TIME, gather).await;
    Some(methods)
}
