//! The bodies of requests and responses.

use crate::wire::{self, Invalid, RpcError};
use bytes::{Buf, BufMut, Bytes};
use futures_util::stream::{BoxStream, Stream, StreamExt};
use http::StatusCode;
use http_body::{Frame, SizeHint};
use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

/// The body of a response: whole, or a stream of events. Dropping a stream is a disconnect.
pub enum Body {
    /// All of it, which may be nothing.
    Whole(Bytes),
    /// Pieces to send as they come, without buffering.
    Stream(BoxStream<'static, Bytes>),
}

impl Body {
    pub(super) fn stream(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self::Stream(pieces.boxed())
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(bytes) => f.debug_tuple("Whole").field(bytes).finish(),
            Self::Stream(_) => f.write_str("Stream"),
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = match self.get_mut() {
            Self::Whole(bytes) => {
                Poll::Ready(Some(std::mem::take(bytes)).filter(|bytes| !bytes.is_empty()))
            }
            Self::Stream(pieces) => pieces.poll_next_unpin(cx),
        };
        piece.map(|piece| piece.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(_) => SizeHint::new(),
        }
    }
}

/// Reads a request's body, and stops as soon as it is known to be too large.
pub(super) async fn read(
    body: impl http_body::Body,
    declared: u64,
    limit: usize,
) -> Result<Bytes, (StatusCode, Invalid)> {
    let too_large =
        |head: &[u8]| (StatusCode::PAYLOAD_TOO_LARGE, wire::oversized(head, &[], limit));
    if declared.max(body.size_hint().lower()) > limit as u64 {
        return Err(too_large(&[]));
    }
    let (mut body, mut first, mut joined) = (pin!(body), Bytes::new(), Vec::new());
    while !body.is_end_stream() {
        let Some(frame) = poll_fn(|cx| body.as_mut().poll_frame(cx)).await else { break };
        let broken = |_| {
            (
                StatusCode::BAD_REQUEST,
                Invalid { id: None, error: RpcError::invalid_request("The body broke off") },
            )
        };
        let Ok(mut data) = frame.map_err(broken)?.into_data() else { continue };
        if first.len() + joined.len() + data.remaining() > limit {
            return Err(too_large(
                [&joined, &first[..], data.chunk()]
                    .into_iter()
                    .find(|part| !part.is_empty())
                    .unwrap_or_default(),
            ));
        }
        // Most bodies come in one piece, which needs no copy.
        if first.is_empty() && joined.is_empty() {
            first = data.copy_to_bytes(data.remaining());
        } else {
            joined.reserve((declared as usize).min(1 << 20).saturating_sub(joined.len()));
            joined.put(std::mem::take(&mut first));
            joined.put(data);
        }
    }
    Ok(if joined.is_empty() { first } else { joined.into() })
}
