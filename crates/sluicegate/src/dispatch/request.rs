//! A request, with everything that is known about who sent it and where it arrived.

use super::observe::EndReporter;
use super::state::ServerState;
use crate::budget::Permit;
use crate::call::{Deadline, Outbox, WriteLog};
use crate::caller::{Caller, CallerKey};
use crate::catalog::{Catalog, ListedTools, Snapshot};
use crate::handler::rules::Requester;
use crate::handler::{CallRecord, CallState, ClientProfile, Context};
use crate::session::Session;
use http::{Extensions, HeaderMap};
use parking_lot::Mutex;
use sluicegate_wire::json::Node;
use sluicegate_wire::{Level, Request, Revision};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy)]
pub(super) struct RequestContext<'a> {
    pub(super) server: &'a Arc<ServerState>,
    pub(super) snapshot: &'a Arc<Snapshot>,
    pub(super) request: &'a Request<'a>,
    pub(super) revision: Revision,
    pub(super) caller: &'a Caller,
    /// The key of the caller's share of the budget.
    pub(super) share: CallerKey,
    /// On stdio there always is one, though a stateless request takes only its id from it.
    pub(super) session: Option<&'a Session>,
    pub(super) tracing: Option<&'a Tracing>,
    /// The providers' catalogs, if the request has had to wait for them.
    pub(super) provided: Option<&'a [Catalog]>,
    /// Whether the server itself reads a resource, for a caller who subscribes to it.
    pub(super) is_subscribing: bool,
}

/// What the server's observer wants of a request.
#[derive(Clone)]
pub(super) struct Tracing {
    pub(super) record: CallRecord,
    pub(super) reporter: Arc<EndReporter>,
    pub(super) upstream_headers: HeaderMap,
}

impl RequestContext<'_> {
    pub(super) fn record(&self) -> Option<&CallRecord> {
        self.tracing.map(|tracing| &tracing.record)
    }

    pub(super) fn requester(&self) -> Requester<'_> {
        Requester::new(self.caller.identity(), &self.snapshot.policy.scopes, self.record())
    }

    /// The name that the client gave itself.
    pub(super) fn client_name(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct ClientInfo {
            name: String,
        }
        let Some(session) = self.session.filter(|_| !self.revision.is_stateless()) else {
            return Some(self.request.meta.client_info?.get("name")?.as_str()?.to_owned());
        };
        let info = serde_json::from_str::<ClientInfo>(&session.record.client_profile().info);
        Some(info.ok()?.name)
    }

    /// A permit on the memory budget that holds nothing yet.
    pub(super) fn memory(&self) -> Permit {
        self.server.budget.memory.permit(self.share)
    }

    /// The context that a handler or a provider gets.
    pub(super) fn call_context(
        &self,
        subject: &str,
        locals: Extensions,
        wants_progress: bool,
    ) -> Context {
        Context(Arc::new(CallState {
            shared: self.snapshot.shared.clone(),
            locals,
            caller: self.caller.clone(),
            revision: self.revision,
            client: self.client_profile(),
            subject: subject.into(),
            session_id: self.session.map(|session| session.id.clone()),
            wants_progress,
            outbox: Outbox::new(self.memory()),
            cancelled: CancellationToken::new(),
            deadline: Deadline::default(),
            writes: WriteLog::default(),
            memory: Mutex::new(self.memory()),
            reserved: AtomicUsize::new(0),
            last_forwarded: Mutex::default(),
            record: self.record().cloned(),
            trace_headers: self
                .tracing
                .map(|tracing| tracing.upstream_headers.clone())
                .unwrap_or_default(),
        }))
    }

    fn client_profile(&self) -> ClientProfile {
        let meta = &self.request.meta;
        let log_level = match self.session {
            _ if self.revision.is_stateless() => meta.log_level,
            Some(session) => return session.record.client_profile(),
            None => Some(Level::Info),
        };
        let json = |said: Option<Node<'_>>| said.map(Node::to_compact).unwrap_or_default();
        ClientProfile {
            capabilities: json(meta.capabilities),
            info: json(meta.client_info),
            log_level,
        }
    }

    /// `provided` holds the catalogs of all the providers.
    pub(super) fn listed_tools(&self, provided: &[Catalog]) -> ListedTools {
        let catalogs = [&self.snapshot.catalog].into_iter().chain(provided).cloned().collect();
        ListedTools::new(catalogs, self.snapshot.policy.clone(), self.caller.identity().cloned())
    }

    /// The catalogs of the providers that may have `subject`, or with `None`, of all. It is `None`
    /// if any of them must be waited for.
    pub(super) fn provided_catalogs(&self, subject: Option<&str>) -> Option<Vec<Catalog>> {
        if self.snapshot.providers.is_empty() {
            return Some(Vec::new());
        }
        if let Some(provided) = self.provided {
            return Some(provided.to_vec());
        }
        let caller = self.caller.key(&self.snapshot.forwarded);
        let providers = self.snapshot.providers.iter();
        let relevant =
            providers.filter(|provider| subject.is_none_or(|subject| provider.may_offer(subject)));
        relevant.map(|provider| provider.cached(caller)).collect()
    }
}
