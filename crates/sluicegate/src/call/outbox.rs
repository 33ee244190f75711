//! The bounded queue between a handler and whatever carries its messages.

use crate::wire::RpcError;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use tokio::sync::oneshot;

/// What may wait for a reader that has stalled. Past it, the oldest progress and logs give way.
const MAX_BYTES: usize = 1 << 20;

/// Something that a call emits before its reply.
pub(crate) enum Frame {
    Progress(Vec<u8>),
    Log(Vec<u8>),
    /// A change notification.
    Notice(Vec<u8>),
    /// The status message of a task.
    Status(String),
    #[cfg_attr(not(feature = "questions"), expect(dead_code, reason = "only questions use it"))]
    Question(Box<Question>),
    /// Asks to become a task, and is told when the task exists.
    BecomeTask(oneshot::Sender<()>),
    /// Close the connection but not the stream, so that the client polls.
    Disconnect,
}

pub(crate) struct Question {
    pub(crate) key: String,
    pub(crate) method: &'static str,
    pub(crate) params: Value,
    pub(crate) answer: oneshot::Sender<Result<Value, RpcError>>,
}

impl Frame {
    fn size(&self) -> usize {
        match self {
            Self::Progress(json) | Self::Log(json) | Self::Notice(json) => json.capacity(),
            Self::Status(text) => text.capacity() + size_of::<Self>(),
            Self::Question(_) | Self::BecomeTask(_) | Self::Disconnect => 0,
        }
    }

    fn is_advisory(&self) -> bool {
        matches!(self, Self::Progress(_) | Self::Log(_) | Self::Status(_))
    }
}

#[derive(Default)]
pub(crate) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    frames: VecDeque<Frame>,
    bytes: usize,
    progress: Option<f64>,
    reader: Option<Waker>,
}

impl Outbox {
    pub(crate) fn push(&self, frame: Frame) {
        self.0.lock().push(frame);
    }

    /// Clients require progress to grow, so a report that does not is dropped.
    pub(crate) fn push_progress(&self, done: f64, frame: Frame) {
        let mut queue = self.0.lock();
        if done.is_finite() && queue.progress.is_none_or(|last| done > last) {
            queue.progress = Some(done);
            queue.push(frame);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().frames.is_empty()
    }

    pub(crate) fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Frame> {
        let mut queue = self.0.lock();
        let Some(frame) = queue.frames.pop_front() else {
            queue.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        queue.bytes -= frame.size();
        Poll::Ready(frame)
    }
}

impl Queue {
    fn push(&mut self, frame: Frame) {
        while self.bytes > MAX_BYTES {
            let Some(oldest) = self.frames.iter().position(Frame::is_advisory) else { break };
            self.bytes -= self.frames.remove(oldest).map_or(0, |frame| frame.size());
        }
        // A notice says only that something changed, so a second copy adds nothing.
        if let Frame::Notice(new) = &frame
            && self.bytes > MAX_BYTES
            && self.frames.iter().any(|queued| matches!(queued, Frame::Notice(old) if old == new))
        {
            return;
        }
        self.bytes += frame.size();
        self.frames.push_back(frame);
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}
