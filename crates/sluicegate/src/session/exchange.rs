//! The messages that go back for one request or batch, up to its answer.

use super::state::Session;
use crate::call::Frame;
use crate::secret::unguessable_id;
use crate::server::{Core, Emitted, Line, Running, Started, Ticket};
use crate::wire::{Answer, Id, Reply, notice};
use futures_util::{FutureExt, Stream};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub(crate) enum Step {
    /// A message that a client must not miss, so it can be replayed.
    Tracked(Vec<u8>),
    /// A message that is not worth keeping.
    Ephemeral(Vec<u8>),
    Disconnect,
    /// The last step. A cancelled request has no answer, and its stream just ends.
    Answer(Answer),
}

/// Dropping it cancels its calls, unless it was told to outlive its connection.
pub(crate) struct Exchange {
    core: Arc<Core>,
    session: Option<Arc<str>>,
    /// Each with its place in the batch.
    calls: Vec<(usize, Call)>,
    replies: Vec<(usize, Reply)>,
    /// The questions that ended calls left open, whose forms the client should close.
    withdrawn: Vec<String>,
    is_batch: bool,
    is_quiet: bool,
    outlives_connection: bool,
}

struct Call {
    running: Running,
    line: Option<Line>,
    tickets: Vec<Ticket>,
}

impl Exchange {
    pub(super) fn new(
        core: &Arc<Core>,
        session: Option<&Session>,
        started: Vec<Started>,
        is_batch: bool,
    ) -> Self {
        let (mut calls, mut replies) = (Vec::with_capacity(1), Vec::new());
        for (place, started) in started.into_iter().enumerate() {
            match started {
                Started::Done(reply) => replies.push((place, reply)),
                Started::Running(running) => {
                    let line = session.map(|session| {
                        core.switchboard.line(&session.id, Some(running.id().clone()))
                    });
                    calls.push((place, Call { running, line, tickets: Vec::new() }));
                }
            }
        }
        let session = session.map(|session| session.id.clone());
        Self {
            core: core.clone(),
            session,
            calls,
            replies,
            withdrawn: Vec::new(),
            is_batch,
            is_quiet: false,
            outlives_connection: false,
        }
    }

    /// For a client that takes no stream: notifications are dropped, and questions fail.
    pub(crate) fn silence(&mut self) {
        self.is_quiet = true;
    }

    /// Has the calls finish even if this is dropped: before 2026-07-28 a disconnect cancels nothing.
    pub(crate) fn outlive_connection(&mut self) {
        self.outlives_connection = true;
    }

    /// The id of its request, unless it is a batch.
    pub(crate) fn id(&self) -> Option<Id> {
        self.calls.first().filter(|_| !self.is_batch).map(|(_, call)| call.running.id().clone())
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.calls.iter().any(|(_, call)| call.running.is_subscription())
    }

    /// See [`Running::detach`].
    pub(crate) fn detach(&mut self) {
        self.calls.iter_mut().for_each(|(_, call)| call.running.detach());
    }

    /// The next step of one call, or `None` when it is over.
    fn poll_call(&mut self, index: usize, cx: &mut Context<'_>) -> Poll<Option<Step>> {
        let (place, call) = &mut self.calls[index];
        if call.line.as_mut().is_some_and(|line| line.poll_unpin(cx).is_ready()) {
            return Poll::Ready(None);
        }
        loop {
            let step = match ready!(call.running.poll_next(cx)) {
                Emitted::Reply(reply) => {
                    self.replies.push((*place, reply));
                    return Poll::Ready(None);
                }
                Emitted::Frame(_) if self.is_quiet => continue,
                Emitted::Frame(Frame::Progress(json) | Frame::Notice(json)) => Step::Tracked(json),
                Emitted::Frame(Frame::Log(json)) => Step::Ephemeral(json),
                Emitted::Frame(Frame::Question(question)) => {
                    let (Some(session), id) = (&self.session, unguessable_id()) else { continue };
                    call.tickets.push(self.core.switchboard.ticket(session, &id, question.answer));
                    Step::Tracked(notice::request(
                        &id,
                        question.method,
                        &question.params,
                        call.running.revision(),
                    ))
                }
                Emitted::Frame(Frame::Disconnect) if self.session.is_some() => Step::Disconnect,
                Emitted::Frame(Frame::Disconnect | Frame::Status(_) | Frame::BecomeTask(_)) => {
                    continue;
                }
            };
            return Poll::Ready(Some(step));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let Some(runtime) =
            self.outlives_connection.then(tokio::runtime::Handle::try_current).and_then(Result::ok)
        else {
            return;
        };
        for (_, Call { mut running, .. }) in self.calls.drain(..) {
            runtime.spawn(async move {
                while let Emitted::Frame(_) = poll_fn(|cx| running.poll_next(cx)).await {}
            });
        }
    }
}

impl Stream for Exchange {
    type Item = Step;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Step>> {
        let mut index = 0;
        while index < self.calls.len() {
            match self.poll_call(index, cx) {
                Poll::Pending => index += 1,
                Poll::Ready(None) => {
                    let (_, Call { tickets, .. }) = self.calls.remove(index);
                    self.withdrawn
                        .extend(tickets.iter().filter_map(Ticket::unanswered).map(Into::into));
                }
                Poll::Ready(step) => {
                    // The others go first next time, so that a chatty call starves none of them.
                    self.calls.rotate_left(index + 1);
                    return Poll::Ready(step);
                }
            }
        }
        if let Some(question) = self.withdrawn.pop() {
            return Poll::Ready(Some(Step::Tracked(notice::cancelled(&question))));
        }
        if !self.calls.is_empty() {
            return Poll::Pending;
        }
        self.replies.sort_by_key(|(place, _)| *place);
        let mut replies =
            std::mem::take(&mut self.replies).into_iter().map(|(_, reply)| reply).peekable();
        let answer = match replies.peek() {
            Some(_) if self.is_batch => Some(Answer::Batch(replies.collect())),
            _ => replies.next().map(Answer::One),
        };
        Poll::Ready(answer.map(Step::Answer))
    }
}
