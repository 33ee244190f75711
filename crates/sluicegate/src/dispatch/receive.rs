//! The one door through which both transports hand over what a client sent.

use super::exchange::{Exchange, ReplyTo};
use super::methods::route;
use super::observe::{EndReporter, Observation, Observed, Observer};
use super::request::{RequestContext, Tracing};
use super::state::ServerState;
use crate::call::Started;
use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::handler::{CallRecord, Entry};
use crate::limits::Limits;
use crate::session::Session;
use crate::signals::Signal;
use sluicegate_wire::json::{self, Tape};
use sluicegate_wire::{
    Id, Incoming, InvalidMessage, ListKind, Message, Replies, Reply, Request, Response, Revision,
    RpcError, StandardMethod,
};
use std::sync::Arc;

/// Where a message came from.
pub(crate) struct Sender<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) session: Option<&'a Session>,
    /// The revision of any request that states none.
    pub(crate) revision: Revision,
}

pub(crate) enum Received {
    /// There was no request, so nothing goes back.
    Nothing,
    Answered(Replies),
    Pending(Exchange),
}

/// Reads a message or a batch, within the limits.
pub(crate) fn parse<'a>(
    tape: &'a mut Tape<'a>,
    bytes: &'a [u8],
    limits: &Limits,
) -> Result<Incoming<'a>, InvalidMessage> {
    if json::has_more_values_than(bytes, limits.values) {
        let why = format!("The message holds more than the limit of {} values", limits.values);
        return Err(InvalidMessage::new(bytes, RpcError::invalid_request(why)));
    }
    sluicegate_wire::parse(tape, bytes, limits.depth, limits.batch)
}

/// The cancellations and answers in a session's message, for the transport to pass on.
///
/// With no session an id could be any caller's, so there these are ignored.
pub(crate) fn signals_in(incoming: &Incoming<'_>, session: &Session) -> Vec<Signal> {
    let to = || session.id.clone();
    let signal = |message: &Message<'_>| match message {
        Message::Notification(notification) => {
            Some(Signal::Cancel { request: notification.cancelled_request()?, to: to() })
        }
        Message::Response(Response { id: Some(Id::Text(question)), outcome }) => {
            let answer = outcome.clone().map(|result| result.to_raw());
            Some(Signal::Answer { to: to(), question: question.to_string(), answer })
        }
        Message::Request(_) | Message::Response(_) => None,
    };
    incoming.messages().filter_map(signal).collect()
}

/// Starts the requests in a message or a batch.
pub(crate) fn receive(
    server: &Arc<ServerState>,
    incoming: Incoming<'_>,
    sender: &Sender<'_>,
) -> Received {
    let (calls, is_batch) = match incoming {
        Incoming::One(Message::Request(request)) => match start(server, &request, sender) {
            (to, Started::Done(outcome)) => {
                return Received::Answered(Replies::One(to.reply(outcome)));
            }
            running => (vec![running], false),
        },
        Incoming::One(_) => return Received::Nothing,
        Incoming::Batch(members) => match start_batch(server, members, sender) {
            Ok(calls) if calls.is_empty() => return Received::Nothing,
            Ok(calls) => (calls, true),
            Err(refusal) => return Received::Answered(Replies::One(*refusal)),
        },
    };
    Received::Pending(Exchange::new(&server.signals, sender.session, calls, is_batch))
}

fn start_batch(
    server: &Arc<ServerState>,
    members: Vec<Result<Message<'_>, InvalidMessage>>,
    sender: &Sender<'_>,
) -> Result<Vec<(ReplyTo, Started)>, Box<Reply>> {
    let mut latest = sender.revision;
    for member in members.iter().flatten() {
        if let Message::Request(Request { meta, .. }) = member
            && let Some(stated) = meta.revision
        {
            latest = latest.max(stated.parse().unwrap_or(Revision::LATEST));
        }
    }
    if !latest.has_batches() {
        let why = format!("Revision {latest} has no batches. Send each message by itself.");
        return Err(Reply::new(None, latest, Err(RpcError::invalid_request(why))).into());
    }
    let mut calls = Vec::new();
    for member in members {
        match member {
            Err(invalid) => calls.push(refusal(invalid.id, latest, invalid.error)),
            Ok(Message::Request(request)) if request.method == "initialize" => {
                let error = RpcError::invalid_request("initialize cannot be part of a batch");
                calls.push(refusal(Some(request.id), latest, error));
            }
            Ok(Message::Request(request)) => calls.push(start(server, &request, sender)),
            Ok(Message::Notification(_) | Message::Response(_)) => {}
        }
    }
    Ok(calls)
}

fn refusal(id: Option<Id>, revision: Revision, error: RpcError) -> (ReplyTo, Started) {
    (ReplyTo { id, revision, method: None, progress_token: None }, Started::Done(Err(error).into()))
}

fn start(
    server: &Arc<ServerState>,
    request: &Request<'_>,
    sender: &Sender<'_>,
) -> (ReplyTo, Started) {
    let revision = match request.revision(sender.revision) {
        Ok(revision) => revision,
        Err(error) => return refusal(Some(request.id.clone()), Revision::LATEST, error),
    };
    let snapshot = server.handle.snapshot();
    let context = RequestContext {
        server,
        snapshot: &snapshot,
        request,
        revision,
        caller: sender.caller,
        share: sender.caller.share(&snapshot.forwarded),
        session: sender.session,
        tracing: None,
        provided: None,
        is_subscribing: false,
    };
    let started = match &server.observer {
        Some(observer) => serve_observed(&**observer, &context),
        None => serve(&context),
    };
    let is_running = matches!(started, Started::Running(_));
    let to = ReplyTo {
        id: Some(request.id.clone()),
        revision,
        method: StandardMethod::parse(request.method),
        progress_token: request.meta.progress_token.filter(|_| is_running).and_then(Id::read),
    };
    (to, started)
}

fn serve(context: &RequestContext<'_>) -> Started {
    route(context).unwrap_or_else(|error| Started::Done(Err(error).into()))
}

fn serve_observed(observer: &dyn Observer, context: &RequestContext<'_>) -> Started {
    let (request, caller, record) = (context.request, context.caller, CallRecord::default());
    let method = StandardMethod::parse(request.method);
    let subject = request.subject().unwrap_or_default();
    let own = find_item(&context.snapshot.catalog, method, subject);
    let provided = own
        .is_none()
        .then(|| context.provided_catalogs(Some(subject)))
        .flatten()
        .unwrap_or_default();
    let item =
        own.or_else(|| provided.iter().find_map(|catalog| find_item(catalog, method, subject)));

    let is_known = method.is_some() || context.snapshot.catalog.method(request.method).is_some();
    let header = |name| caller.http()?.request.headers.get(name)?.to_str().ok();
    let (trace, client) = (request.meta.trace, context.client_name());
    let credential = caller.credential_key(&context.snapshot.forwarded);
    let Observation { span, upstream_headers, end } = observer.begin(&Observed {
        method: if is_known { request.method } else { "unknown" },
        item: item.map(|entry| &*entry.key),
        id: Some(&request.id),
        identity: caller.identity(),
        credential: credential.map(|key| key.keyed_digest(&context.server.audit_key)),
        client: client.as_deref(),
        address: caller.http().and_then(|caller| caller.address),
        revision: context.revision,
        over_http: caller.http().is_some(),
        trace: if trace.parent.is_some() {
            [trace.parent, trace.state]
        } else {
            ["traceparent", "tracestate"].map(header)
        },
        record: &record,
    });
    let reporter = EndReporter::new(end, record.clone());
    let tracing = Tracing { record, reporter, upstream_headers };
    let mut started =
        span.in_scope(|| serve(&RequestContext { tracing: Some(&tracing), ..*context }));
    match &mut started {
        Started::Done(outcome) => tracing.reporter.report(outcome),
        Started::Running(call) => tracing.reporter.follow(call, span),
    }
    started
}

fn find_item<'a>(
    catalog: &'a Catalog,
    method: Option<StandardMethod>,
    subject: &str,
) -> Option<&'a Arc<Entry>> {
    match method? {
        StandardMethod::CallTool => catalog.list(ListKind::Tools).get(subject),
        StandardMethod::GetPrompt => catalog.list(ListKind::Prompts).get(subject),
        StandardMethod::ReadResource => Some(catalog.resource(subject)?.entry),
        _ => None,
    }
}
