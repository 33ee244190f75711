//! The server-sent events of one HTTP response.

use super::http::{Response, too_large};
use crate::error::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderValue;
use sluicegate_wire::sse::{Decoder, Event};
use std::time::Duration;

/// How long a finished response is given to end, so that its connection can be used again.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct EventStream {
    response: Response,
    decoder: Decoder,
    limit: usize,
}

/// Where a stream has got to, which outlives each response that carries it.
#[derive(Default)]
pub(super) struct Cursor {
    pub(super) last_id: Option<HeaderValue>,
    /// How long the server wants a client to wait before it connects again.
    pub(super) retry: Option<Duration>,
}

impl EventStream {
    pub(super) fn new(response: Response, limit: usize) -> Self {
        Self { response, decoder: Decoder::new(limit), limit }
    }

    pub(super) async fn next_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.decoder.next_event().map_err(|_| too_large(self.limit))? {
                return Ok(Some(event));
            }
            let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
            self.decoder.feed(&chunk);
        }
    }

    /// The data of the next event that holds a message.
    pub(super) async fn next_message(&mut self, cursor: &mut Cursor) -> Result<Option<Bytes>> {
        while let Some(event) = self.next_event().await? {
            if let Some(id) = event.id {
                cursor.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
            }
            cursor.retry = event.retry.or(cursor.retry);
            if matches!(event.name.as_deref(), None | Some("" | "message"))
                && let Some(data) = event.data.filter(|data| !data.trim_ascii().is_empty())
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Dropping an HTTP/1 response before its last byte would close its connection.
    pub(super) fn finish(mut self) {
        if !matches!(self.response.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            let drain = async move { while let Ok(Some(_)) = self.response.chunk().await {} };
            tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, drain));
        }
    }
}
