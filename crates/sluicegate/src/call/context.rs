//! A handler's view of its call.

use super::outbox::{Frame, Outbox};
use crate::auth::Identity;
use crate::wire::{Body, Id, Level, Revision, notice};
use http::{Extensions, request::Parts};
use num_traits::AsPrimitive;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// Who sent a request. On stdio the headers come from the environment.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) parts: Parts,
    pub(crate) over_http: bool,
}

impl Caller {
    pub(crate) fn identity(&self) -> Option<&Identity> {
        self.parts.extensions.get()
    }

    /// Who sessions and tasks made by this request belong to.
    pub(crate) fn owner(&self) -> Option<String> {
        self.identity().map(Identity::owner)
    }
}

/// What the client said of itself, in this request or when its session began.
#[derive(Clone, Copy)]
pub(crate) struct Peer<'a> {
    /// These two print as JSON, which only a call with a context pays for.
    pub(crate) capabilities: &'a dyn fmt::Display,
    pub(crate) info: &'a dyn fmt::Display,
    pub(crate) log_level: Option<Level>,
    /// Whether the server can send it requests, and get the answers.
    #[cfg_attr(not(feature = "questions"), expect(dead_code, reason = "only questions use it"))]
    pub(crate) has_session: bool,
}

/// The questions of a call that may take several requests to finish.
pub(crate) trait Rounds: Send + Sync {
    /// What replaces the handler's result while questions are open, even if it ignored the error.
    fn unfinished(&self) -> Option<Body>;

    fn is_later_round(&self) -> bool;
}

pub(crate) struct Call {
    /// What the server was built with, by type.
    pub(crate) shared: Arc<Extensions>,
    /// What dispatch made for this call, by type.
    pub(crate) locals: Extensions,
    pub(crate) caller: Caller,
    pub(crate) revision: Revision,
    pub(crate) capabilities: String,
    pub(crate) client_info: String,
    pub(crate) log_level: Option<Level>,
    pub(crate) progress_token: Option<Id>,
    pub(crate) outbox: Outbox,
    pub(crate) cancelled: CancellationToken,
    pub(crate) is_task: AtomicBool,
    pub(crate) had_effect: AtomicBool,
    /// How far the deadline has been put off, for questions and tasks.
    pub(crate) extra_time: Mutex<Duration>,
    /// The name or URI that was asked for.
    pub(crate) subject: Box<str>,
    pub(crate) session: Option<Arc<str>>,
    #[cfg_attr(
        not(feature = "upstream"),
        expect(dead_code, reason = "only upstream requests send them")
    )]
    pub(crate) upstream_headers: http::HeaderMap,
}

/// The call that a handler is serving: progress, logs, cancellation, and facts about the client.
///
/// Take it as a parameter. None of its senders wait, so they work from sync code too.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Call>);

impl Context {
    /// Reports progress, if the client asked for it. `done` must grow from one report to the next.
    pub fn progress(&self, done: impl AsPrimitive<f64>, total: impl AsPrimitive<f64>) {
        self.report(done.as_(), Some(total.as_()), None);
    }

    /// Reports progress with a message, or with no known total. In a task, the message becomes
    /// its status.
    pub fn report(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let call = &self.0;
        if call.is_task.load(Relaxed) {
            let count = || total.map_or(done.to_string(), |total| format!("{done} of {total}"));
            call.outbox.push(Frame::Status(message.map_or_else(count, str::to_owned)));
        } else if let Some(token) = &call.progress_token {
            call.outbox.push_progress(
                done,
                Frame::Progress(notice::progress(token, done, total, message)),
            );
        }
    }

    /// Sends a log message to the client, if it wants that level.
    pub fn log(&self, level: Level, data: impl Serialize) {
        if self.0.log_level.is_some_and(|least| level >= least) {
            let data = serde_json::to_value(data).unwrap_or_else(|error| error.to_string().into());
            self.0.outbox.push(Frame::Log(notice::log(level, &data)));
        }
    }

    /// Frees the HTTP connection while the call goes on; the client comes back for the rest.
    /// Only sessions of revision 2025-11-25 can do that, and elsewhere this does nothing.
    pub fn release_connection(&self) {
        if self.0.caller.over_http && self.0.revision.primes_streams() {
            self.0.outbox.push(Frame::Disconnect);
        }
    }

    /// Whether the call was cancelled or passed its deadline. An async handler is dropped at that
    /// point; a blocking one should check this now and then.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.is_cancelled()
    }

    /// Completes when the call is cancelled, for work that the handler spawned.
    pub async fn cancelled(&self) {
        self.0.cancelled.cancelled().await;
    }

    /// Says that the call has changed something. Clients repeat a call that got a 401, so a later
    /// rejection is reported in the body instead. A write through `Upstream` does this by itself.
    pub fn record_effect(&self) {
        self.0.had_effect.store(true, Relaxed);
    }

    /// The revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// The verified caller, if there is one.
    pub fn identity(&self) -> Option<&Identity> {
        self.0.caller.identity()
    }

    /// The capabilities that the client declared; null for an older client with no session.
    pub fn client_capabilities(&self) -> Value {
        serde_json::from_str(&self.0.capabilities).unwrap_or_default()
    }

    /// The client's own, unverified name and version; null if it gave none.
    pub fn client_info(&self) -> Value {
        serde_json::from_str(&self.0.client_info).unwrap_or_default()
    }

    /// The head of the HTTP request; `None` on stdio. A token that this server verified is not in it.
    pub fn http_request(&self) -> Option<&Parts> {
        self.0.caller.over_http.then_some(&self.0.caller.parts)
    }

    /// The name of the tool, prompt or method that was called, or the URI that is being read.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The id of the older client's session or of the stdio process, if the call is in one. Keep it secret.
    pub fn session_id(&self) -> Option<&str> {
        self.0.session.as_deref()
    }

    pub(crate) fn move_deadline(&self, change: impl FnOnce(Duration) -> Duration) {
        let mut extra = self.0.extra_time.lock();
        *extra = change(*extra);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("revision", &self.0.revision).finish_non_exhaustive()
    }
}
