//! The timeouts of one connection: for slow headers, a stalled reader, and idleness.
//!
//! One periodic timer checks all three, which is cheaper than a timer for each request.

use super::connections::{Activity, Connection};
use crate::limits::Limits;
use http_body::{Frame, SizeHint};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

/// How many times the timer fires in one `transfer_time`. A timeout can be late by one tick.
const TICKS_PER_LIMIT: u32 = 8;
/// How long a closing connection discards the rest of a refused body.
const LINGER: Duration = Duration::from_secs(2);
/// Up to this size, copying a response's head and body together costs less than a vectored write.
const MAX_JOINED_BYTES: usize = 8 << 10;

/// Counts as a request in flight until it is dropped.
pub(super) struct InFlight(Arc<Activity>);

impl InFlight {
    pub(super) fn begin(activity: &Arc<Activity>) -> Self {
        activity.begun.fetch_add(1, Relaxed);
        Self(activity.clone())
    }

    /// Moves the count into the response's body, so that the request ends when that is sent.
    pub(super) fn until_sent<B>(
        self,
        response: http::Response<B>,
    ) -> http::Response<ResponseBody<B>> {
        self.0.may_have_unread_body.store(!response.status().is_success(), Relaxed);
        self.0.awaiting_poll.fetch_add(1, Relaxed);
        response.map(|body| ResponseBody { body, request: self, is_awaiting_poll: true })
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
    }
}

/// A response's body, which tells the connection when hyper has stopped polling it.
pub(super) struct ResponseBody<B> {
    body: B,
    request: InFlight,
    /// Whether it waits for hyper to poll it, as opposed to waiting for the handler's next event.
    is_awaiting_poll: bool,
}

impl<B> ResponseBody<B> {
    fn set_awaiting_poll(&mut self, is_awaiting_poll: bool) {
        let count = &self.request.0.awaiting_poll;
        match (std::mem::replace(&mut self.is_awaiting_poll, is_awaiting_poll), is_awaiting_poll) {
            (false, true) => _ = count.fetch_add(1, Relaxed),
            (true, false) => _ = count.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl<B> Drop for ResponseBody<B> {
    fn drop(&mut self) {
        self.set_awaiting_poll(false);
    }
}

impl<B: http_body::Body + Unpin> http_body::Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.set_awaiting_poll(frame.is_ready());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A socket that times out if its client sends headers too slowly, stops reading, or stays idle.
pub(super) struct TimedSocket<S> {
    socket: S,
    activity: Arc<Activity>,
    connection: Connection,
    /// How many bytes of the current request's head (its request line and headers) have been read.
    head_bytes: usize,
    transfer_time: Duration,
    idle_time: Duration,
    tick: Pin<Box<Sleep>>,
    /// How many requests had ended at the last tick.
    ended: usize,
    idle_for: Duration,
    /// The number of the request whose head is being read, and how long that has taken.
    head: Option<(usize, Duration)>,
    /// How long the socket has refused to take more bytes. `None` while writes succeed.
    write_blocked_for: Option<Duration>,
    /// How long a response has been waiting for hyper to take it, with nothing written meanwhile.
    unread_for: Duration,
    /// `None` until the first bytes show which protocol it is.
    is_http2: Option<bool>,
    /// Whether the write side is closed, and input is being discarded.
    is_lingering: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> TimedSocket<S> {
    pub(super) fn new(socket: S, connection: Connection, limits: &Limits) -> Self {
        Self {
            socket,
            activity: connection.activity.clone(),
            connection,
            head_bytes: 0,
            transfer_time: limits.transfer_time,
            idle_time: limits.connection_idle,
            tick: Box::pin(sleep(limits.transfer_time / TICKS_PER_LIMIT)),
            ended: 0,
            idle_for: Duration::ZERO,
            // The time for the first head runs from the start, so that a silent client times out.
            head: Some((0, Duration::ZERO)),
            write_blocked_for: None,
            unread_for: Duration::ZERO,
            is_http2: None,
            is_lingering: false,
        }
    }

    /// Fails once any timeout has passed. It is polled whenever a read or write would block.
    fn poll_overdue<T>(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        loop {
            ready!(self.tick.as_mut().poll(cx));
            let period = (self.transfer_time / TICKS_PER_LIMIT).max(Duration::from_millis(1));
            self.tick.as_mut().reset(Instant::now() + period);

            let (begun, ended) =
                (self.activity.begun.load(Relaxed), self.activity.ended.load(Relaxed));
            let was_quiet = std::mem::replace(&mut self.ended, ended) == begun
                && self.write_blocked_for.is_none();
            self.idle_for = if was_quiet { self.idle_for + period } else { Duration::ZERO };
            self.head = self
                .head
                .filter(|(number, _)| *number == begun)
                .map(|(number, spent)| (number, spent + period));
            self.write_blocked_for = self.write_blocked_for.map(|spent| spent + period);
            let is_awaiting_poll = self.activity.awaiting_poll.load(Relaxed) > 0;
            self.unread_for =
                if is_awaiting_poll { self.unread_for + period } else { Duration::ZERO };

            let is_slow_head = self.head.is_some_and(|(_, spent)| spent > self.transfer_time);
            if is_slow_head && self.is_http2 == Some(false) {
                let refusal = self.refusal();
                _ = Pin::new(&mut self.socket).poll_write(cx, refusal.as_bytes());
            }
            if is_slow_head
                || self.idle_for > self.idle_time
                || self.unread_for > self.transfer_time
                || self.write_blocked_for > Some(self.transfer_time)
            {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
    }

    /// The 408 for slow headers. hyper has no request to answer yet, so it goes straight to the
    /// socket.
    fn refusal(&self) -> String {
        let text =
            format!("The request's headers did not arrive within {:?}.\n", self.transfer_time);
        format!(
            "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}",
            text.len()
        )
    }

    /// Resets the write timeouts if a write went through, and otherwise polls them.
    fn wrote(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            (self.write_blocked_for, self.unread_for) = (None, Duration::ZERO);
            return written;
        }
        self.write_blocked_for.get_or_insert_default();
        self.poll_overdue(cx)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for TimedSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // hyper grows its buffer when a read fills it, so cap reads at what the budget allows.
        let allowed = self.connection.read_allowance(buffer.remaining());
        let before = buffer.filled().len();
        let read = if allowed == buffer.remaining() {
            Pin::new(&mut self.socket).poll_read(cx, buffer)?
        } else {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(allowed));
            let read = Pin::new(&mut self.socket).poll_read(cx, &mut part)?;
            let length = part.filled().len();
            buffer.advance(length);
            read
        };
        if read.is_pending() {
            return self.poll_overdue(cx);
        }
        let begun = self.activity.begun.load(Relaxed);
        let is_http2 = *self.is_http2.get_or_insert_with(|| buffer.filled().starts_with(b"PRI "));
        if is_http2 {
            self.head = None;
        } else if begun == self.activity.ended.load(Relaxed) {
            if self.head.is_none_or(|(number, _)| number != begun) {
                self.head = Some((begun, Duration::ZERO));
                self.head_bytes = 0;
            }
            // This read may include body bytes, so only the earlier reads count as the head.
            let head_bytes = self.head_bytes;
            if let Err(refusal) = self.connection.admit_head(head_bytes) {
                _ = Pin::new(&mut self.socket).poll_write(cx, refusal);
                return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
            }
            self.head_bytes += buffer.filled().len() - before;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for TimedSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.wrote(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        if length <= MAX_JOINED_BYTES {
            let mut joined = Vec::with_capacity(length);
            for slice in slices {
                joined.extend_from_slice(slice);
            }
            return self.poll_write(cx, &joined);
        }
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.wrote(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// After an error response, discards input for up to [`LINGER`]. Closing with bytes unread
    /// resets the connection, and the client would never see that response.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_lingering {
            ready!(Pin::new(&mut self.socket).poll_shutdown(cx))?;
            if !self.activity.may_have_unread_body.load(Relaxed) {
                return Poll::Ready(Ok(()));
            }
            self.is_lingering = true;
            self.tick.as_mut().reset(Instant::now() + LINGER);
        }
        let mut scratch = [0; 16 << 10];
        while self.tick.as_mut().poll(cx).is_pending() {
            let mut discarded = ReadBuf::new(&mut scratch);
            if ready!(Pin::new(&mut self.socket).poll_read(cx, &mut discarded)).is_err()
                || discarded.filled().is_empty()
            {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
