//! POST: one message or batch in, and JSON or a stream out.

use super::endpoint::HttpEndpoint;
use super::headers::{self, Accepts};
use super::{Response, read, respond, sessions, stream};
use crate::caller::Caller;
use crate::dispatch::{self, Received, Sender, observe_refusal};
use crate::session::Session;
use http::{HeaderMap, StatusCode};
use sluicegate_wire::headers::{SESSION_ID, check_request};
use sluicegate_wire::json::Tape;
use sluicegate_wire::{ErrorClass, Incoming, InvalidMessage, Revision, RpcError};
use std::sync::Arc;

/// How much a caller with no valid token may have the server read, to find the id to answer under.
const UNAUTHENTICATED_BYTES: usize = 64 << 10;

/// A message whose requests have been started.
struct Accepted {
    received: Received,
    session: Option<Session>,
    /// The revision of any request that states none.
    revision: Revision,
}

pub(super) async fn serve(
    endpoint: &Arc<HttpEndpoint>,
    caller: &Caller,
    body: impl http_body::Body,
) -> Response {
    let accepts = Accepts::of(caller.headers());
    if !accepts.json && !accepts.stream {
        let why = "Accept must allow application/json or text/event-stream.";
        return respond::refusal(endpoint, StatusCode::NOT_ACCEPTABLE, None, why);
    }
    if !headers::declares_json(caller.headers()) {
        let why = "Content-Type must be application/json.";
        return respond::refusal(endpoint, StatusCode::UNSUPPORTED_MEDIA_TYPE, None, why);
    }
    let accepted =
        match read::body(endpoint, caller, body, endpoint.server.limits.message_bytes).await {
            Ok((bytes, _memory)) => accept(endpoint, caller, &bytes).await,
            Err(refusal) => return respond::unread_body(endpoint, refusal),
        };
    let Accepted { received, session, revision } = match accepted {
        Ok(accepted) => accepted,
        Err(response) => return *response,
    };
    let (session_id, share) =
        (session.as_ref().map(|session| session.id.clone()), endpoint.share_of(caller));
    let mut response = match received {
        Received::Nothing => respond::empty(StatusCode::ACCEPTED),
        Received::Answered(replies) => stream::whole(endpoint, replies, accepts, share),
        Received::Pending(exchange) if !accepts.stream && exchange.is_subscription() => {
            let why = "A subscription needs Accept to allow text/event-stream.";
            respond::refusal(endpoint, StatusCode::NOT_ACCEPTABLE, None, why)
        }
        Received::Pending(mut exchange) => {
            if !accepts.stream {
                exchange.silence();
            }
            if let Some(session) = session {
                Box::pin(sessions::serve_exchange(endpoint, exchange, session, accepts)).await
            } else {
                if !revision.is_stateless() {
                    exchange.outlive_connection();
                }
                Box::pin(stream::serve(endpoint, exchange, accepts, share)).await
            }
        }
    };
    if let Some(Ok(id)) = session_id.map(|id| (*id).try_into()) {
        response.headers_mut().insert(SESSION_ID, id);
    }
    response
}

/// Parses a body, finds its session, and starts its requests.
async fn accept(
    endpoint: &Arc<HttpEndpoint>,
    caller: &Caller,
    bytes: &[u8],
) -> Result<Accepted, Box<Response>> {
    let server = &endpoint.server;
    let refuse = |invalid: InvalidMessage| {
        respond::error(endpoint, invalid.id, Revision::UNSTATED, invalid.error)
    };
    let turn = endpoint.large_messages.turn(bytes.len()).await;
    let mut tape = Tape::new();
    let tape = &mut tape;
    let incoming =
        turn.run(move || dispatch::parse(tape, bytes, &server.limits)).map_err(refuse)?;
    let stated = check_headers(caller.headers(), &incoming)
        .map_err(|error| refuse(InvalidMessage { id: incoming.id(), error }))?;
    let mut session = None;
    // A client that is falling back to `initialize` may still name the newer revision in its header.
    if server.issues_sessions
        && (!stated.is_some_and(Revision::is_stateless) || incoming.handshake().is_some())
    {
        session = Box::pin(sessions::join(endpoint, caller, &incoming)).await?;
    }
    let revision = session.as_ref().map(Session::revision).or(stated).unwrap_or(Revision::UNSTATED);
    let sender = Sender { caller, session: session.as_ref(), revision };
    let received = turn.run(|| dispatch::receive(server, incoming, &sender));
    Ok(Accepted { received, session, revision })
}

/// Checks that the mirrored headers match the body, and returns the revision that they state.
fn check_headers(
    headers: &HeaderMap,
    incoming: &Incoming<'_>,
) -> Result<Option<Revision>, RpcError> {
    for request in incoming.requests() {
        check_request(headers, request)?;
    }
    match headers::revision(headers) {
        // The handshake has its own way to settle on a revision.
        Err(_) if incoming.handshake().is_some() => Ok(None),
        stated => stated,
    }
}

/// The 401 or 503 for a token, under the request's id if that is cheap to find.
pub(super) async fn refuse_unauthenticated(
    endpoint: &HttpEndpoint,
    caller: &Caller,
    body: impl http_body::Body,
    error: RpcError,
) -> Response {
    let outcome = if *error.class() == ErrorClass::Unavailable { "overloaded" } else { "rejected" };
    observe_refusal(
        endpoint.server.observer.as_deref(),
        caller.http().and_then(|caller| caller.address),
        outcome,
        &error.message,
    );
    let (bytes, _memory) =
        read::body(endpoint, caller, body, UNAUTHENTICATED_BYTES).await.unwrap_or_default();
    let revision = headers::revision(caller.headers()).ok().flatten().unwrap_or(Revision::UNSTATED);
    let InvalidMessage { id, error } = InvalidMessage::new(&bytes, error);
    respond::error(endpoint, id, revision, error)
}
