//! Sorts what a client sent into requests to start and signals to pass on.

use super::exchange::Exchange;
use super::state::{Record, Session};
use crate::call::{Caller, Peer};
use crate::error::Result;
use crate::server::{Asked, Core, Signal, Started};
use crate::wire::{
    Answer, Body, Id, Incoming, Level, Message, Node, Notification, Reply, Request, Response,
    Revision, RpcError,
};
use serde::Deserialize;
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
    Answered(Answer),
    Pending(Exchange),
}

/// Starts the requests. Cancellations and answers go to `signals`, for the transport to pass on.
pub(crate) fn receive(
    core: &Arc<Core>,
    incoming: Incoming<'_>,
    sender: &Sender<'_>,
    signals: &mut Vec<Signal>,
) -> Received {
    let stated =
        matches!(incoming, Incoming::Batch(_)).then(|| incoming.requests()).into_iter().flatten();
    let stated = stated.filter_map(|request| request.meta.revision);
    let latest = stated
        .map(|stated| stated.parse().unwrap_or(Revision::ALL[0]))
        .fold(sender.revision, Revision::max);
    let members = match incoming {
        Incoming::Batch(members) => members,
        Incoming::One(message) => {
            return match start(core, message, sender, signals) {
                None => Received::Nothing,
                Some(Started::Done(reply)) => Received::Answered(Answer::One(reply)),
                Some(running) => {
                    Received::Pending(Exchange::new(core, sender.session, vec![running], false))
                }
            };
        }
    };
    if !latest.has_batches() {
        let error = RpcError::invalid_request(format!(
            "Revision {latest} has no batches. Send each message by itself."
        ));
        return Received::Answered(Answer::One(Reply::new(None, latest, Err(error))));
    }
    let started: Vec<_> = (members.into_iter())
        .filter_map(|member| match member {
            Err(invalid) => Some(Started::Done(invalid.into())),
            Ok(Message::Request(request)) if request.method == "initialize" => {
                let error = RpcError::invalid_request("initialize cannot be part of a batch");
                Some(Started::Done(Reply::new(Some(request.id), latest, Err(error))))
            }
            Ok(message) => start(core, message, sender, signals),
        })
        .collect();
    if started.is_empty() {
        Received::Nothing
    } else {
        Received::Pending(Exchange::new(core, sender.session, started, true))
    }
}

fn start(
    core: &Arc<Core>,
    message: Message<'_>,
    sender: &Sender<'_>,
    signals: &mut Vec<Signal>,
) -> Option<Started> {
    // With no session, an id could be any caller's, so a cancellation or an answer is ignored.
    let to = || sender.session.map(|session| session.id.clone());
    match message {
        Message::Request(request) => return Some(serve(core, &request, sender)),
        Message::Notification(Notification::Cancelled(request)) => {
            signals.push(Signal::Cancel { to: to()?, request })
        }
        Message::Response(Response { id: Some(Id::Text(question)), outcome }) => {
            signals.push(Signal::Answer { to: to()?, question: question.into(), answer: outcome });
        }
        Message::Notification(Notification::Other) | Message::Response(_) => {}
    }
    None
}

fn serve(core: &Arc<Core>, request: &Request<'_>, sender: &Sender<'_>) -> Started {
    let revision = match request.revision(sender.revision) {
        Ok(revision) => revision,
        Err(error) => {
            return Started::Done(Reply::new(
                Some(request.id.clone()),
                Revision::ALL[0],
                Err(error),
            ));
        }
    };
    let meta = &request.meta;
    let [capabilities, info] =
        &[meta.capabilities, meta.client].map(|said| said.unwrap_or(Node::NULL));
    let peer = match sender.session {
        _ if revision.is_stateless() => {
            Peer { capabilities, info, log_level: meta.log_level, has_session: false }
        }
        Some(session) => session.peer(),
        None => Peer { capabilities, info, log_level: Some(Level::Info), has_session: false },
    };
    let asked = Asked {
        request,
        revision,
        caller: sender.caller,
        peer,
        session: sender.session.map(|session| &session.id),
        upstream_headers: None,
    };
    core.observed(&asked, |asked| {
        let started = match request.method {
            _ if revision.is_stateless() => core.dispatch(asked),
            "initialize" => initialize(core, asked, sender.session),
            "logging/setLevel" => set_level(core, asked, sender.session),
            "resources/subscribe" | "resources/unsubscribe" if core.is_dynamic => {
                subscribe(core, asked, sender.session)
            }
            _ => core.dispatch(asked),
        };
        started.unwrap_or_else(|error| asked.reply(Err(error)))
    })
}

fn initialize(
    core: &Core,
    asked: &Asked<'_>,
    session: Option<&Session>,
) -> Result<Started, RpcError> {
    let record = Record::from_initialize(asked.request, asked.caller)?;
    let greeting = core.greeting(record.revision, session.is_some(), asked.caller);
    session.inspect(|session| session.restart_if_local(record));
    Ok(asked.reply(Ok(Body::Prepared(greeting))))
}

fn set_level(
    core: &Arc<Core>,
    asked: &Asked<'_>,
    session: Option<&Session>,
) -> Result<Started, RpcError> {
    #[derive(Deserialize)]
    struct Params {
        level: Level,
    }
    let Params { level } = asked.request.decode_params()?;
    // Clients send this unasked, and an error would fail them, so it is accepted with nowhere to keep it.
    let Some(session) = session else { return Ok(asked.reply(Ok(Body::empty()))) };
    Ok(update(core, asked, session, move |record| {
        record.log_level = level;
        Ok(())
    }))
}

fn subscribe(
    core: &Arc<Core>,
    asked: &Asked<'_>,
    session: Option<&Session>,
) -> Result<Started, RpcError> {
    let session = session.ok_or_else(|| {
        RpcError::invalid_request("Subscriptions need a session. Send initialize first.")
    })?;
    let (uri, is_adding) = (
        asked.request.required_subject()?.to_owned(),
        asked.request.method == "resources/subscribe",
    );
    if is_adding && !core.may_subscribe(&uri, asked.caller)? {
        return Err(RpcError::resource_not_found(&uri));
    }
    Ok(update(core, asked, session, move |record| {
        let uris = &mut record.filter.resource_subscriptions;
        _ = if is_adding { uris.insert(uri.clone()) } else { uris.remove(&uri) };
        Ok(record.filter.check_size()?)
    }))
}

fn update(
    core: &Arc<Core>,
    asked: &Asked<'_>,
    session: &Session,
    change: impl Fn(&mut Record) -> Result + Send + Sync + 'static,
) -> Started {
    let (owned, session) = (core.clone(), session.clone());
    core.run(asked, None, async move {
        let updated = session.update(&owned, change).await;
        updated.map(|()| Body::empty()).map_err(|error| error.into_protocol("updating a session"))
    })
}
