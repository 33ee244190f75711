//! Turns replies into a status, headers and a body.

use super::body;
use super::endpoint::HttpEndpoint;
use super::read::BodyRefusal;
use super::{Body, Response};
use crate::caller::CallerKey;
use crate::error::Error;
use http::StatusCode;
use http::header::{self, HeaderValue};
use sluicegate_wire::{ErrorClass, Id, Replies, Reply, Revision, RpcError, codes};

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, body: Vec<u8>) -> Response {
    with_json(status, Body::Whole(body.into()))
}

fn with_json(status: StatusCode, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn status_of(class: &ErrorClass) -> StatusCode {
    match class {
        ErrorClass::InBand => StatusCode::OK,
        ErrorClass::Malformed => StatusCode::BAD_REQUEST,
        ErrorClass::UnknownMethod => StatusCode::NOT_FOUND,
        ErrorClass::Unauthenticated(_) | ErrorClass::InvalidToken => StatusCode::UNAUTHORIZED,
        ErrorClass::Forbidden | ErrorClass::InsufficientScope(_) => StatusCode::FORBIDDEN,
        ErrorClass::RateLimited(_) => StatusCode::TOO_MANY_REQUESTS,
        ErrorClass::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// The response for replies that are ready before any header has left.
pub(super) fn replies(endpoint: &HttpEndpoint, mut replies: Replies, share: CallerKey) -> Response {
    let is_safe_rejection = |reply: &Reply| reply.class().is_rejection() && !reply.may_have_written;
    let class = match &replies {
        Replies::One(reply) if !reply.may_have_written => reply.class().clone(),
        // Clients repeat the whole batch after a 401, so one success keeps the status at 200.
        Replies::Batch(all) if all.iter().all(is_safe_rejection) => {
            all.first().map(Reply::class).cloned().unwrap_or_default()
        }
        _ => ErrorClass::InBand,
    };
    embed_errors(endpoint, &mut replies, Reply::invites_repeated_write);
    let json = body::counted(
        replies.to_vec(&endpoint.server.server_info),
        &endpoint.server.budget.memory,
        share,
    );
    let mut response = with_json(status_of(&class), Body::Whole(json));
    let headers = response.headers_mut();
    match class {
        ErrorClass::InBand => {}
        ErrorClass::RateLimited(seconds) => _ = headers.insert(header::RETRY_AFTER, seconds.into()),
        ErrorClass::Unavailable => {
            _ = headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"))
        }
        class => {
            if let Some(Ok(challenge)) =
                endpoint.authentication.challenge(&class).map(HeaderValue::try_from)
            {
                headers.insert(header::WWW_AUTHENTICATE, challenge);
            }
        }
    }
    response
}

/// Writes replies whose status has already gone out.
pub(super) fn write_late(endpoint: &HttpEndpoint, out: &mut Vec<u8>, mut replies: Replies) {
    let needs_status =
        |reply: &Reply| reply.class().is_rejection() || reply.invites_repeated_write();
    embed_errors(endpoint, &mut replies, needs_status);
    replies.write(out, &endpoint.server.server_info);
}

/// Puts in the body what the status of 200 does not say.
fn embed_errors(endpoint: &HttpEndpoint, replies: &mut Replies, chosen: fn(&Reply) -> bool) {
    for reply in replies.as_mut_slice() {
        if chosen(reply) {
            reply.embed_error(endpoint.authentication.challenge(reply.class()).as_deref());
        }
    }
}

pub(super) fn error(
    endpoint: &HttpEndpoint,
    id: Option<Id>,
    revision: Revision,
    error: RpcError,
) -> Response {
    replies(endpoint, Replies::One(Reply::new(id, revision, Err(error))), CallerKey::ANONYMOUS)
}

/// The response for a failure of the store before any call began. It must never pass for a success.
pub(super) fn store_failure(endpoint: &HttpEndpoint, id: Option<Id>, failure: Error) -> Response {
    let failure = match failure.into_protocol("serving a session") {
        internal if internal.code == codes::INTERNAL => RpcError::unavailable(internal.message),
        other => other,
    };
    error(endpoint, id, Revision::UNSTATED, failure)
}

/// A refusal for which the transport, not the protocol, has a status.
pub(super) fn refusal(
    endpoint: &HttpEndpoint,
    status: StatusCode,
    id: Option<Id>,
    message: impl Into<String>,
) -> Response {
    let mut response = error(endpoint, id, Revision::UNSTATED, RpcError::invalid_request(message));
    *response.status_mut() = status;
    response
}

pub(super) fn unread_body(
    endpoint: &HttpEndpoint,
    BodyRefusal { status, invalid }: BodyRefusal,
) -> Response {
    let mut response = error(endpoint, invalid.id, Revision::UNSTATED, invalid.error);
    *response.status_mut() = status;
    response
}

pub(super) fn method_not_allowed(endpoint: &HttpEndpoint) -> Response {
    let mut response =
        refusal(endpoint, StatusCode::METHOD_NOT_ALLOWED, None, "Send MCP messages with POST.");
    let allowed = if endpoint.server.issues_sessions { "POST, GET, DELETE" } else { "POST" };
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}
