//! The messages that go back for one request or batch, up to its replies.

use crate::budget::Permit;
use crate::call::{Event, Outcome, PendingQuestion, RunningCall, Started};
use crate::secret::unguessable_id;
use crate::session::Session;
use crate::signals::{Awaited, Recipient, SignalRouter};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream};
use sluicegate_wire::{Id, Replies, Reply, Revision, StandardMethod, outgoing};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// What a transport sends.
pub(crate) enum Outgoing {
    /// A message that a client must not miss.
    Replayable(Vec<u8>),
    /// A message that is not worth keeping.
    Ephemeral(Vec<u8>),
    Disconnect,
    /// The last of all. A cancelled request has no reply, and its stream just ends.
    Replies(Replies),
}

/// What a reply, and the messages before it, need to know of their request.
pub(super) struct ReplyTo {
    pub(super) id: Option<Id>,
    pub(super) revision: Revision,
    pub(super) method: Option<StandardMethod>,
    pub(super) progress_token: Option<Id>,
}

impl ReplyTo {
    pub(super) fn reply(self, outcome: Outcome) -> Reply {
        Reply {
            is_tool_call: self.method == Some(StandardMethod::CallTool),
            may_have_written: outcome.may_have_written,
            ..Reply::new(self.id, self.revision, outcome.result)
        }
    }
}

/// Dropping it cancels its calls, unless it was told to outlive its connection.
pub(crate) struct Exchange {
    /// Where a session's client sends its answers. Without one, no question can be sent.
    session: Option<(Arc<SignalRouter>, Recipient)>,
    calls: Vec<ExchangeCall>,
    /// Each with its place in the batch.
    replies: Vec<(usize, Reply)>,
    /// Counts the replies against the memory budget while they wait for the rest of the batch.
    memory: Vec<Permit>,
    questions: Vec<SentQuestion>,
    is_batch: bool,
    is_quiet: bool,
    outlives_connection: bool,
}

struct ExchangeCall {
    /// Its place in the batch.
    position: usize,
    to: ReplyTo,
    call: RunningCall,
    /// Completes if the client cancels the call, or ends its session.
    cancelled: Option<BoxFuture<'static, ()>>,
}

struct SentQuestion {
    id: String,
    /// Completes with whether it was answered, or else the handler has stopped waiting.
    relay: BoxFuture<'static, bool>,
}

enum CallStep {
    Send(Outgoing),
    Done(Box<Outcome>),
    Cancelled,
}

impl Exchange {
    pub(super) fn new(
        signals: &Arc<SignalRouter>,
        session: Option<&Session>,
        started: Vec<(ReplyTo, Started)>,
        is_batch: bool,
    ) -> Self {
        let mut exchange = Self {
            session: session.map(|session| (signals.clone(), session.id.clone())),
            calls: Vec::with_capacity(1),
            replies: Vec::new(),
            memory: Vec::new(),
            questions: Vec::new(),
            is_batch,
            is_quiet: false,
            outlives_connection: false,
        };
        for (position, (to, started)) in started.into_iter().enumerate() {
            match started {
                Started::Done(outcome) => exchange.add_reply(position, to, outcome),
                Started::Running(call) => {
                    let cancelled = session.zip(to.id.clone()).map(|(session, id)| {
                        let mut waiter = signals.waiter(&session.id, Awaited::CancellationOf(id));
                        async move { _ = waiter.wait().await }.boxed()
                    });
                    exchange.calls.push(ExchangeCall { position, to, call, cancelled });
                }
            }
        }
        exchange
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
        self.calls.first().filter(|_| !self.is_batch)?.to.id.clone()
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.calls.iter().any(|call| call.to.method == Some(StandardMethod::Listen))
    }

    /// See [`RunningCall::spawn`].
    pub(crate) fn spawn_calls(&mut self) {
        for call in &mut self.calls {
            call.call.spawn();
        }
    }

    /// Fails the questions that have been sent, as if the client could not answer them.
    pub(crate) fn abandon_questions(&mut self) {
        for question in &mut self.questions {
            question.relay = std::future::ready(false).boxed();
        }
    }

    fn add_reply(&mut self, position: usize, to: ReplyTo, mut outcome: Outcome) {
        self.memory.extend(outcome.memory.take());
        self.replies.push((position, to.reply(outcome)));
    }

    fn poll_call(&mut self, index: usize, cx: &mut Context<'_>) -> Poll<CallStep> {
        if self.calls[index]
            .cancelled
            .as_mut()
            .is_some_and(|cancelled| cancelled.poll_unpin(cx).is_ready())
        {
            return Poll::Ready(CallStep::Cancelled);
        }
        loop {
            let ExchangeCall { call, to, .. } = &mut self.calls[index];
            let outgoing = match ready!(call.poll_next(cx)) {
                Event::Done(outcome) => return Poll::Ready(CallStep::Done(outcome)),
                _ if self.is_quiet => None,
                Event::Progress(progress) => to.progress_token.as_ref().map(|token| {
                    Outgoing::Replayable(outgoing::progress(
                        token,
                        progress.done,
                        progress.total,
                        progress.message.as_deref(),
                    ))
                }),
                Event::Notice(json) => Some(Outgoing::Replayable(json)),
                Event::Log(json) => Some(Outgoing::Ephemeral(json)),
                Event::Question(question) => {
                    let revision = to.revision;
                    self.send_question(*question, revision)
                }
                Event::Disconnect => self.session.is_some().then_some(Outgoing::Disconnect),
                Event::StartTask(_) => None,
            };
            if let Some(outgoing) = outgoing {
                return Poll::Ready(CallStep::Send(outgoing));
            }
        }
    }

    fn send_question(&mut self, question: PendingQuestion, revision: Revision) -> Option<Outgoing> {
        let ((signals, session), id) = (self.session.as_ref()?, unguessable_id());
        let json = outgoing::question(&id, question.method, &question.params, revision);
        let relay =
            signals.waiter(session, Awaited::AnswerTo(id.clone())).relay(question.answer).boxed();
        self.questions.push(SentQuestion { id, relay });
        Some(Outgoing::Replayable(json))
    }

    /// Passes answers on. Returns the id of a question whose form the client should close.
    fn poll_questions(&mut self, cx: &mut Context<'_>) -> Option<String> {
        let mut index = 0;
        while let Some(question) = self.questions.get_mut(index) {
            match question.relay.poll_unpin(cx) {
                Poll::Ready(true) => _ = self.questions.swap_remove(index),
                Poll::Pending if !self.calls.is_empty() => index += 1,
                Poll::Ready(false) | Poll::Pending => {
                    return Some(self.questions.swap_remove(index).id);
                }
            }
        }
        None
    }

    fn take_replies(&mut self) -> Option<Replies> {
        self.replies.sort_by_key(|(position, _)| *position);
        let mut replies = std::mem::take(&mut self.replies).into_iter().map(|(_, reply)| reply);
        if self.is_batch && replies.len() > 0 {
            Some(Replies::Batch(replies.collect()))
        } else {
            replies.next().map(Replies::One)
        }
    }
}

impl Stream for Exchange {
    type Item = Outgoing;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        let mut index = 0;
        while index < self.calls.len() {
            match self.poll_call(index, cx) {
                Poll::Pending => index += 1,
                Poll::Ready(CallStep::Cancelled) => _ = self.calls.remove(index),
                Poll::Ready(CallStep::Done(outcome)) => {
                    let ExchangeCall { position, to, .. } = self.calls.remove(index);
                    self.add_reply(position, to, *outcome);
                }
                Poll::Ready(CallStep::Send(outgoing)) => {
                    // The others go first next time, so that a chatty call starves none of them.
                    self.calls.rotate_left(index + 1);
                    return Poll::Ready(Some(outgoing));
                }
            }
        }
        if let Some(withdrawn) = self.poll_questions(cx) {
            return Poll::Ready(Some(Outgoing::Replayable(outgoing::cancelled(&withdrawn))));
        }
        if self.calls.is_empty() {
            Poll::Ready(self.take_replies().map(Outgoing::Replies))
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.outlives_connection
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            for ExchangeCall { call, .. } in self.calls.drain(..) {
                runtime.spawn(Started::Running(call).finish(drop));
            }
        }
    }
}
