//! Reads a request's body, within the limits on its size and time and the memory budget.

use super::endpoint::HttpEndpoint;
use super::headers;
use crate::budget::{Permit, UNCOUNTED_BYTES, out_of_memory};
use crate::caller::Caller;
use crate::time::within;
use bytes::{Buf, BufMut, Bytes};
use http::{StatusCode, header};
use sluicegate_wire::{InvalidMessage, RpcError};
use std::future::poll_fn;
use std::pin::pin;

/// Parsing a body takes a copy of it, a buffer for its strings, and an index.
const PARSING_FACTOR: usize = 4;

pub(super) struct BodyRefusal {
    pub(super) status: StatusCode,
    pub(super) invalid: InvalidMessage,
}

impl BodyRefusal {
    fn new(status: StatusCode, error: RpcError) -> Self {
        Self { status, invalid: InvalidMessage { id: None, error } }
    }

    /// `head` is as much of the body's start as is at hand, to find the request's id in.
    fn too_large(head: &[u8], limit: usize) -> Self {
        Self {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            invalid: InvalidMessage::oversized(head, &[], limit),
        }
    }
}

/// The body, and for a large one the memory that reading and parsing it may take.
pub(super) async fn body(
    endpoint: &HttpEndpoint,
    caller: &Caller,
    body: impl http_body::Body,
    limit: usize,
) -> Result<(Bytes, Option<Permit>), BodyRefusal> {
    let declared = headers::text(caller.headers(), &header::CONTENT_LENGTH)
        .and_then(|length| length.parse().ok());
    let declared =
        usize::try_from(body.size_hint().lower().max(declared.unwrap_or(0))).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(BodyRefusal::too_large(&[], limit));
    }
    let time = endpoint.server.limits.transfer_time;
    let reader = Reader { endpoint, caller, limit, memory: None };
    within(time, reader.read(body, declared)).await.unwrap_or_else(|| {
        let error = RpcError::invalid_request(format!("The body did not arrive within {time:?}."));
        Err(BodyRefusal::new(StatusCode::REQUEST_TIMEOUT, error))
    })
}

struct Reader<'a> {
    endpoint: &'a HttpEndpoint,
    caller: &'a Caller,
    limit: usize,
    memory: Option<Permit>,
}

impl Reader<'_> {
    async fn read(
        mut self,
        body: impl http_body::Body,
        declared: usize,
    ) -> Result<(Bytes, Option<Permit>), BodyRefusal> {
        // Taking it all at once means that large bodies cannot each hold a part and wait for the rest.
        if declared > UNCOUNTED_BYTES {
            Box::pin(self.reserve_for(declared)).await?;
        }
        let (mut body, mut first, mut joined) = (pin!(body), Bytes::new(), Vec::new());
        while !body.is_end_stream() {
            let mut data = match poll_fn(|cx| body.as_mut().poll_frame(cx)).await {
                None => break,
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(mut data) => data.copy_to_bytes(data.remaining()),
                    Err(_trailers) => continue,
                },
                Some(Err(_)) => {
                    return Err(BodyRefusal::new(
                        StatusCode::BAD_REQUEST,
                        RpcError::invalid_request("The body broke off"),
                    ));
                }
            };
            let length = first.len() + joined.len() + data.len();
            if length > self.limit {
                let head = [&joined, &first[..], &data].into_iter().find(|part| !part.is_empty());
                return Err(BodyRefusal::too_large(head.unwrap_or_default(), self.limit));
            }
            // A client that is slow to send the rest makes the server hold what came.
            if length > UNCOUNTED_BYTES || length < declared {
                Box::pin(self.reserve_for(length.max(declared))).await?;
            }
            // Most bodies come in one piece, which needs no copy.
            if length == data.len() {
                first = std::mem::take(&mut data);
            } else {
                joined.reserve(declared.saturating_sub(joined.len()));
                joined.put(std::mem::take(&mut first));
                joined.put(data);
            }
        }
        Ok((if joined.is_empty() { first } else { joined.into() }, self.memory))
    }

    async fn reserve_for(&mut self, length: usize) -> Result<(), BodyRefusal> {
        let Self { endpoint, caller, .. } = *self;
        let memory = self
            .memory
            .get_or_insert_with(|| endpoint.server.budget.memory.permit(endpoint.share_of(caller)));
        if memory.grow((length * PARSING_FACTOR).saturating_sub(memory.amount())).await {
            return Ok(());
        }
        Err(BodyRefusal::new(StatusCode::SERVICE_UNAVAILABLE, out_of_memory()))
    }
}
