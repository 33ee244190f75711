//! Chooses between JSON and an event stream for a request's reply.

use super::endpoint::HttpEndpoint;
use super::headers::Accepts;
use super::{Body, Response, respond, sse};
use crate::caller::CallerKey;
use crate::dispatch::{Exchange, Outgoing};
use crate::time::within;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use sluicegate_wire::Replies;
use std::sync::Arc;

/// How an exchange began.
pub(super) enum Opening {
    Answered(Replies),
    /// It emitted this, or else it has been silent for too long or was cancelled.
    Streaming(Option<Outgoing>),
}

/// Holds the headers back until the exchange has shown what they should be.
pub(super) async fn opening(
    endpoint: &HttpEndpoint,
    exchange: &mut Exchange,
    accepts: Accepts,
) -> Opening {
    let first = match accepts.stream {
        true => within(endpoint.server.limits.status_hold, exchange.next()).await.flatten(),
        false => exchange.next().await,
    };
    match first {
        Some(Outgoing::Replies(replies)) => Opening::Answered(replies),
        other => Opening::Streaming(other),
    }
}

/// Replies as JSON, or as one event for a client that takes nothing else.
pub(super) fn whole(
    endpoint: &HttpEndpoint,
    replies: Replies,
    accepts: Accepts,
    share: CallerKey,
) -> Response {
    let response = respond::replies(endpoint, replies, share);
    match response.body() {
        Body::Whole(json) if !accepts.json && response.status().is_success() => {
            let write = |out: &mut Vec<u8>, json: Bytes| {
                sse::event(out, None, |out| out.extend_from_slice(&json))
            };
            sse::response(endpoint, share, Vec::new(), stream::iter([json.clone()]), write)
        }
        _ => response,
    }
}

/// Serves an exchange that is in no session, and so cannot be resumed.
pub(super) async fn serve(
    endpoint: &Arc<HttpEndpoint>,
    mut exchange: Exchange,
    accepts: Accepts,
    share: CallerKey,
) -> Response {
    let first = match opening(endpoint, &mut exchange, accepts).await {
        Opening::Answered(replies) => return whole(endpoint, replies, accepts, share),
        Opening::Streaming(first) => first,
    };
    exchange.spawn_calls();
    let owned = endpoint.clone();
    sse::response(
        endpoint,
        share,
        Vec::new(),
        stream::iter(first).chain(exchange),
        move |out, message| match message {
            Outgoing::Replayable(json) | Outgoing::Ephemeral(json) => {
                sse::event(out, None, |out| out.extend(json))
            }
            Outgoing::Replies(replies) => {
                sse::event(out, None, |out| respond::write_late(&owned, out, replies))
            }
            Outgoing::Disconnect => {}
        },
    )
}
