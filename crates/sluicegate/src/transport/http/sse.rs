//! Server-sent events.

use super::endpoint::HttpEndpoint;
use super::{Body, Response, body};
use crate::caller::CallerKey;
use crate::session::EventId;
use futures_util::{Stream, StreamExt, stream};
use http::header::{self, HeaderName, HeaderValue};
use sluicegate_wire::json;
use std::io::Write;
use std::pin::Pin;
use std::task::Poll;
use tokio::time::{Sleep, sleep};

const COMMENT: &[u8] = b":\n\n";
/// Events that are ready together leave together, up to this much.
const PIECE_BYTES: usize = 64 << 10;

pub(super) fn event(out: &mut Vec<u8>, id: Option<EventId>, data: impl FnOnce(&mut Vec<u8>)) {
    if let Some(id) = id {
        _ = writeln!(out, "id: {id}");
    }
    out.extend_from_slice(b"data: ");
    let start = out.len();
    data(out);
    json::flatten_lines(&mut out[start..]);
    out.extend_from_slice(b"\n\n");
}

/// An event with no data, which gives the client a place to resume from.
pub(super) fn priming(id: EventId) -> Vec<u8> {
    format!("id: {id}\nretry: 1000\ndata: \n\n").into()
}

/// Streams `items` after `opening`. A comment goes out first if nothing else is ready, so that
/// proxies pass the headers on, and then whenever the stream has been quiet.
pub(super) fn response<T>(
    endpoint: &HttpEndpoint,
    share: CallerKey,
    opening: Vec<u8>,
    items: impl Stream<Item = T> + Send + Unpin + 'static,
    mut write: impl FnMut(&mut Vec<u8>, T) + Send + 'static,
) -> Response {
    let (keep_alive, memory) =
        (endpoint.server.limits.keep_alive, endpoint.server.budget.memory.clone());
    let (mut items, mut opening) = (items.fuse(), Some(opening));
    let mut quiet: Option<Pin<Box<Sleep>>> = None;
    let pieces = stream::poll_fn(move |cx| {
        let (is_first, mut piece) = (opening.is_some(), opening.take().unwrap_or_default());
        while piece.len() < PIECE_BYTES
            && let Poll::Ready(Some(item)) = items.poll_next_unpin(cx)
        {
            piece.reserve(2 << 10);
            write(&mut piece, item);
        }
        if piece.is_empty() {
            if items.is_done() {
                return Poll::Ready(None);
            }
            if !is_first {
                std::task::ready!(
                    quiet.get_or_insert_with(|| Box::pin(sleep(keep_alive))).as_mut().poll(cx)
                );
            }
            piece.extend_from_slice(COMMENT);
        }
        quiet = None;
        Poll::Ready(Some(body::counted(piece, &memory, share)))
    });
    let mut response = Response::new(Body::stream(pieces));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}
