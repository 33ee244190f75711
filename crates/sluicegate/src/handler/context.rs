//! A handler's view of its call.

use super::record::CallRecord;
use crate::auth::Identity;
use crate::budget::{Permit, UNCOUNTED_BYTES, out_of_memory};
use crate::call::{Deadline, Effect, Event, Outbox, PendingWrite, Progress, RoundClaim, WriteLog};
use crate::caller::{Caller, CallerKey, ForwardedHeaders};
use crate::error::{Error, Result};
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderName};
use num_traits::AsPrimitive;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluicegate_wire::{Level, Revision, json, outgoing};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

/// What a client said of itself, in this request or when its session began.
#[derive(Clone)]
pub(crate) struct ClientProfile {
    /// As JSON.
    pub(crate) capabilities: String,
    /// Its name and version, as JSON.
    pub(crate) info: String,
    pub(crate) log_level: Option<Level>,
}

/// What everything that serves one call shares.
pub(crate) struct CallState {
    /// What the server was built with, by type: its state, upstreams and forwarded headers.
    pub(crate) shared: Arc<Extensions>,
    /// What was made for this call alone, by type.
    pub(crate) locals: Extensions,
    pub(crate) caller: Caller,
    pub(crate) revision: Revision,
    pub(crate) client: ClientProfile,
    /// The name or URI that was asked for.
    pub(crate) subject: Box<str>,
    pub(crate) session_id: Option<Arc<str>>,
    /// Whether anyone may read a progress report: this request, a later round, or a task's status.
    pub(crate) wants_progress: bool,
    pub(crate) outbox: Outbox,
    pub(crate) cancelled: CancellationToken,
    pub(crate) deadline: Deadline,
    pub(crate) writes: WriteLog,
    /// Counts what the call holds against the memory budget, until the call ends.
    pub(crate) memory: Mutex<Permit>,
    /// All that the handler has reserved, of which the start is not counted.
    pub(crate) reserved: AtomicUsize,
    /// The forwarded header that the handler read last, which a rejection is then likely to be about.
    pub(crate) last_forwarded: Mutex<Option<HeaderName>>,
    /// Is there if the server has an observer.
    pub(crate) record: Option<CallRecord>,
    /// The headers that continue the call's trace upstream.
    #[cfg_attr(not(feature = "upstream"), expect(dead_code, reason = "only upstreams send them"))]
    pub(crate) trace_headers: HeaderMap,
}

/// Is among the locals of a call that another server runs.
#[derive(Clone)]
#[cfg_attr(not(feature = "questions"), expect(dead_code, reason = "only a relay reads it"))]
pub(crate) struct RelayedParts {
    pub(crate) method: &'static str,
    pub(crate) meta: Option<sluicegate_wire::RawJson>,
    pub(crate) is_subscribing: bool,
}

/// The call that a handler is serving: progress, logs, cancellation, and facts about the client.
///
/// Take it as a parameter. None of its senders wait, so they work from sync code too.
///
/// ```
/// # use sluicegate::prelude::*;
/// /// Count the pages.
/// #[tool(read_only)]
/// fn count(pages: u32, context: Context) -> u32 {
///     for page in 1..=pages {
///         context.progress(page, pages);
///     }
///     pages
/// }
/// ```
#[derive(Clone)]
pub struct Context(pub(crate) Arc<CallState>);

/// # Telling the client
impl Context {
    /// Reports progress, if the client asked for it. `done` must grow from one report to the next.
    pub fn progress(&self, done: impl AsPrimitive<f64>, total: impl AsPrimitive<f64>) {
        self.report(done.as_(), Some(total.as_()), None);
    }

    /// Reports progress with a message, or with no known total. In a task, the message becomes
    /// its status.
    pub fn report(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        if self.0.wants_progress {
            self.0.outbox.push_progress(Progress { done, total, message: message.map(Into::into) });
        }
    }

    /// Sends a log message to the client, if it wants that level.
    pub fn log(&self, level: Level, data: impl Serialize) {
        if self.0.client.log_level.is_some_and(|least| level >= least)
            && let Ok(data) = json::to_raw(&data).or_else(|error| json::to_raw(&error.to_string()))
        {
            self.0.outbox.push(Event::Log(outgoing::log(level, &data)));
        }
    }

    /// Frees the HTTP connection while the call goes on; the client comes back for the rest.
    /// Only sessions of revision 2025-11-25 can do that, and elsewhere this does nothing.
    pub fn release_connection(&self) {
        if self.0.caller.http().is_some() && self.0.revision.primes_streams() {
            self.0.outbox.push(Event::Disconnect);
        }
    }
}

/// # Telling the server
impl Context {
    /// Says that the call has changed something. From then on no status invites the client to
    /// repeat the call, and any failure says that a write was made. A write through `Upstream` or
    /// `Egress` does this by itself.
    pub fn record_effect(&self) {
        self.0.writes.record(Effect::Applied);
    }

    /// Names what a tool that stands for many operations is doing, for the audit log and metrics.
    /// The name must come from the server's own finite set, and not from the caller.
    pub fn set_operation(&self, name: &str) {
        if let Some(record) = &self.0.record {
            record.set_operation(name);
        }
    }

    /// Counts `bytes` against the server's [memory budget](crate::Limits::memory) until the call
    /// ends. Call it before you hold something large. Replies from upstreams are counted already.
    ///
    /// # Errors
    ///
    /// A 503, if the caller's share has no room within a second.
    pub async fn reserve_memory(&self, bytes: usize) -> Result {
        let in_use = self.0.reserved.fetch_add(bytes, Relaxed).saturating_add(bytes);
        let missing = in_use.saturating_sub(UNCOUNTED_BYTES);
        if missing == 0 {
            return Ok(());
        }
        let (mut more, held) = {
            let memory = self.0.memory.lock();
            (memory.sibling(), memory.amount())
        };
        if !Box::pin(more.grow(missing.saturating_sub(held).min(bytes))).await {
            return Err(out_of_memory().into());
        }
        self.0.memory.lock().absorb(more);
        Ok(())
    }

    /// Lets later reservations reuse these bytes. The call keeps the most that it has held at once.
    #[cfg(feature = "upstream")]
    pub(crate) fn release_memory(&self, bytes: usize) {
        self.0.reserved.fetch_sub(bytes, Relaxed);
    }
}

/// # Cancellation
impl Context {
    /// Whether the call was cancelled or passed its deadline. An async handler is dropped at that
    /// point; a blocking one should check this now and then.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.is_cancelled()
    }

    /// Completes when the call is cancelled, for work that the handler spawned.
    pub async fn cancelled(&self) {
        self.0.cancelled.cancelled().await;
    }
}

/// # Facts about the call
impl Context {
    /// The revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// The verified caller, if there is one.
    pub fn identity(&self) -> Option<&Identity> {
        self.0.caller.identity()
    }

    /// What tells this caller from others, whether or not they are verified.
    pub fn caller_key(&self) -> CallerKey {
        self.0.caller.key(self.forwarded_headers())
    }

    /// The key that this caller's share of a limited thing should be counted under. Unlike
    /// [`caller_key`](Self::caller_key), a caller cannot change it by making up a credential.
    pub fn share_key(&self) -> CallerKey {
        self.0.caller.share(self.forwarded_headers())
    }

    /// What tells this client's subscriptions from those of others.
    pub fn subscriber(&self) -> crate::Subscriber {
        crate::Subscriber::new(self.session_id(), self.caller_key(), self.share_key())
    }

    /// The capabilities that the client declared; null for an older client with no session.
    pub fn client_capabilities(&self) -> Value {
        self.client_capabilities_as().unwrap_or_default()
    }

    /// The same, if there are any and they fit `T`.
    pub fn client_capabilities_as<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0.client.capabilities).ok()
    }

    /// The client's own, unverified name and version; null if it gave none.
    pub fn client_info(&self) -> Value {
        self.client_info_as().unwrap_or_default()
    }

    /// The same, if it gave them and they fit `T`.
    pub fn client_info_as<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0.client.info).ok()
    }

    /// The head of the HTTP request; `None` on stdio. A token that this server verified is not in it.
    pub fn http_request(&self) -> Option<&Parts> {
        Some(&self.0.caller.http()?.request)
    }

    /// The name of the tool, prompt or method that was called, or the URI that is being read.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The id of the older client's session or of the stdio process, if the call is in one. Keep it secret.
    pub fn session_id(&self) -> Option<&str> {
        self.0.session_id.as_deref()
    }

    /// Whether the call runs from sealed state, which its client could send twice.
    pub(crate) fn has_round_claim(&self) -> bool {
        self.0.locals.get::<Arc<RoundClaim>>().is_some()
    }

    /// Every write that the server makes for a call begins here.
    pub(crate) async fn begin_write(&self, fingerprint: Option<u64>) -> Result<PendingWrite<'_>> {
        if let Some(claim) = self.0.locals.get::<Arc<RoundClaim>>()
            && !claim.is_first().await?
        {
            self.0.writes.record(Effect::Unknown);
            return Err(Error::new("These answers were sent before, so nothing was done again."));
        }
        self.0.writes.begin(fingerprint).map_err(Error::new)
    }

    pub(crate) fn forwarded_headers(&self) -> &ForwardedHeaders {
        self.0.shared.get().expect("every server is built with its forwarded headers")
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("revision", &self.0.revision).finish_non_exhaustive()
    }
}
