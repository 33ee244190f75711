//! The sessions of older clients: their calls, their GET stream, resumption and DELETE.

use super::detach::SpawnOnDrop;
use super::endpoint::HttpEndpoint;
use super::headers::{self, Accepts};
use super::stream::{Opening, opening, whole};
use super::{Response, body, respond, sse};
use crate::call::Effect;
use crate::caller::Caller;
use crate::dispatch::{Exchange, Outgoing, signals_in};
use crate::error::Result;
use crate::session::{EventId, Opened, ResumableStream, Session, SessionRecord, StreamEvent};
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Method, StatusCode};
use sluicegate_wire::headers::{LAST_EVENT_ID, SESSION_ID};
use sluicegate_wire::{Id, Incoming, Replies, Reply, Revision, RpcError};
use std::future::ready;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

/// How often a call checks whether it is holding its caller's share for a client that has left.
const ABANDONMENT_CHECK: Duration = Duration::from_secs(10);

fn lost_stream() -> String {
    Effect::Unknown.added_to(
        "The rest of this stream is gone: it was evicted, it expired, or its server stopped.",
    )
}

/// Creates or finds a message's session, and passes on its answers and cancellations. That comes
/// before any of its requests start, so a 503 from here never follows a write.
///
/// A request with no session id is served without one, as on a server that issues none.
pub(super) async fn join(
    endpoint: &Arc<HttpEndpoint>,
    caller: &Caller,
    incoming: &Incoming<'_>,
) -> Result<Option<Session>, Box<Response>> {
    let failed = |error| respond::store_failure(endpoint, incoming.id(), error);
    if let Some(request) = incoming.handshake() {
        let record = SessionRecord::from_initialize(request, caller.owner())
            .map_err(|error| failed(error.into()))?;
        return Ok(Some(
            endpoint
                .server
                .sessions
                .create(record, endpoint.share_of(caller))
                .await
                .map_err(failed)?,
        ));
    }
    let Some(id) = headers::text(caller.headers(), &SESSION_ID) else { return Ok(None) };
    let session = load(endpoint, caller, id, incoming.id()).await?;
    for signal in signals_in(incoming, &session) {
        endpoint.server.signals.send(signal, session.share).await.map_err(failed)?;
    }
    Ok(Some(session))
}

async fn load(
    endpoint: &HttpEndpoint,
    caller: &Caller,
    id: &str,
    request: Option<Id>,
) -> Result<Session, Box<Response>> {
    match endpoint.server.sessions.load(id, caller.owner(), endpoint.share_of(caller)).await {
        Ok(Some(session)) => Ok(session),
        Ok(None) => {
            let why = "There is no such session. Send initialize to start one.";
            Err(respond::refusal(endpoint, StatusCode::NOT_FOUND, request, why).into())
        }
        Err(error) => Err(respond::store_failure(endpoint, request, error).into()),
    }
}

/// The call finishes whatever becomes of the connection. It moves to a task of its own when its
/// stream begins, or its client leaves.
pub(super) async fn serve_exchange(
    endpoint: &Arc<HttpEndpoint>,
    exchange: Exchange,
    session: Session,
    accepts: Accepts,
) -> Response {
    let (endpoint, (respond, mut response)) = (endpoint.clone(), oneshot::channel());
    let running = SpawnOnDrop::new(async move {
        tokio::select! {
            biased;
            () = run_exchange(&endpoint, exchange, &session, accepts, respond) => {}
            never = session.keep_alive() => match never {},
        }
    });
    // The response is polled first, since a busy call can use up the task's turn.
    let sent = tokio::select! {
        biased;
        sent = &mut response => sent,
        () = running => response.await,
    };
    sent.unwrap_or_else(|_| respond::empty(StatusCode::INTERNAL_SERVER_ERROR))
}

async fn run_exchange(
    endpoint: &Arc<HttpEndpoint>,
    mut exchange: Exchange,
    session: &Session,
    accepts: Accepts,
    respond: oneshot::Sender<Response>,
) {
    // A client that has gone misses the response, and the call goes on.
    let respond = |response| _ = respond.send(response);
    let (id, budget) = (exchange.id(), &endpoint.server.budget);
    let first = match opening(endpoint, &mut exchange, accepts).await {
        Opening::Answered(replies) => {
            return respond(whole(endpoint, replies, accepts, session.share));
        }
        Opening::Streaming(_) if !accepts.stream => {
            let cancelled = RpcError::internal("The request was cancelled.");
            return respond(respond::error(endpoint, id, session.revision(), cancelled));
        }
        Opening::Streaming(first) => first,
    };
    let stream = ResumableStream::open(session, id).await;
    let (start, (writer, events)) = (stream.at.clone(), stream.split());
    respond(event_response(endpoint, session, Some(start), events));

    let (connection, mut checks) =
        (writer.probe(), interval_at(Instant::now() + ABANDONMENT_CHECK, ABANDONMENT_CHECK));
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let rest = stream::poll_fn(move |cx| {
        let message = exchange.poll_next_unpin(cx);
        while message.is_pending() && checks.poll_tick(cx).is_ready() {
            if !connection.is_open() && !budget.calls.has_room(session.share, 1) {
                exchange.abandon_questions();
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        message
    });
    let source = stream::iter(first).chain(rest).map(|message| match message {
        Outgoing::Replayable(json) => StreamEvent::Replayable(None, json.into()),
        Outgoing::Ephemeral(json) => StreamEvent::Ephemeral(json.into()),
        Outgoing::Disconnect => StreamEvent::Disconnect,
        Outgoing::Replies(replies) => {
            let mut json = Vec::with_capacity(256);
            respond::write_late(endpoint, &mut json, replies);
            StreamEvent::Replayable(None, body::counted(json, &budget.memory, session.share))
        }
    });
    writer.write(source).await;
}

pub(super) async fn get_or_delete(endpoint: &Arc<HttpEndpoint>, caller: &Caller) -> Response {
    let stated = headers::revision(caller.headers());
    let has_sessions = endpoint.server.issues_sessions
        && !matches!(stated, Ok(Some(revision)) if revision.is_stateless());
    let Some(id) = headers::text(caller.headers(), &SESSION_ID).filter(|_| has_sessions) else {
        return respond::method_not_allowed(endpoint);
    };
    if let Err(unsupported) = stated {
        return respond::error(endpoint, None, Revision::UNSTATED, unsupported);
    }
    let session = match load(endpoint, caller, id, None).await {
        Ok(session) => session,
        Err(response) => return *response,
    };
    let response = if caller.http().is_some_and(|caller| caller.request.method == Method::DELETE) {
        session.end().await.map(|()| respond::empty(StatusCode::NO_CONTENT))
    } else {
        get(endpoint, caller, &session).await
    };
    response.unwrap_or_else(|error| respond::store_failure(endpoint, None, error))
}

async fn get(endpoint: &Arc<HttpEndpoint>, caller: &Caller, session: &Session) -> Result<Response> {
    if !Accepts::of(caller.headers()).stream {
        return Ok(respond::refusal(
            endpoint,
            StatusCode::NOT_ACCEPTABLE,
            None,
            "Accept must allow text/event-stream.",
        ));
    }
    let is_anonymous = endpoint.authentication.verifier.is_some() && caller.identity().is_none();
    let last_event =
        headers::text(caller.headers(), &LAST_EVENT_ID).filter(|last| !last.is_empty());
    let opened = match last_event.map(EventId::parse) {
        // Where sign-in is optional, a stream that later needed it would start a second flow.
        None if is_anonymous => return Ok(respond::method_not_allowed(endpoint)),
        None => ResumableStream::listen(session, session.watch()?).await?,
        Some(Some(last)) => ResumableStream::resume(session, last).await?,
        Some(None) => Opened::Lost,
    };
    let respond = |start, events| {
        event_response(endpoint, session, start, until_revoked(caller.clone(), events))
    };
    Ok(match opened {
        Opened::New(start, events) => respond(Some(start), events),
        Opened::Resumed(events) => respond(None, events),
        Opened::Complete => respond::empty(StatusCode::NO_CONTENT),
        // A 404 would say that the whole session is gone.
        Opened::Lost => respond::refusal(endpoint, StatusCode::GONE, None, lost_stream()),
    })
}

/// A GET stream has no end of its own, and must not go on for a caller who has lost access.
fn until_revoked(
    caller: Caller,
    events: BoxStream<'static, StreamEvent>,
) -> BoxStream<'static, StreamEvent> {
    let is_admitted = move |_: &StreamEvent| {
        let caller = caller.clone();
        async move { !caller.is_revoked().await }
    };
    events.take_while(is_admitted).boxed()
}

fn event_response(
    endpoint: &Arc<HttpEndpoint>,
    session: &Session,
    start: Option<EventId>,
    events: BoxStream<'static, StreamEvent>,
) -> Response {
    let opening =
        start.filter(|_| session.revision().primes_streams()).map(sse::priming).unwrap_or_default();
    let events = events.take_while(|event| ready(!matches!(event, StreamEvent::Disconnect)));
    let owned = endpoint.clone();
    sse::response(endpoint, session.share, opening, events, move |out, event| match event {
        StreamEvent::Replayable(id, json) => {
            sse::event(out, id, |out| out.extend_from_slice(&json))
        }
        StreamEvent::Ephemeral(json) => sse::event(out, None, |out| out.extend_from_slice(&json)),
        StreamEvent::Lost(id) => {
            let lost = Reply::new(id, Revision::UNSTATED, Err(RpcError::internal(lost_stream())));
            sse::event(out, None, |out| respond::write_late(&owned, out, Replies::One(lost)));
        }
        StreamEvent::Disconnect => {}
    })
}
