//! A call that did not finish at once.

use super::event::{Event, Outcome};
use super::outbox::Outbox;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sluicegate_wire::{Payload, RpcError};
use std::future::poll_fn;
use std::task::{Context, Poll};
use tokio_util::task::AbortOnDropHandle;

/// A request that has begun to be served.
pub(crate) enum Started {
    Done(Outcome),
    Running(RunningCall),
}

impl From<Payload> for Started {
    fn from(payload: Payload) -> Self {
        Self::Done(Ok(payload).into())
    }
}

impl Started {
    /// A call that emits nothing before its result.
    pub(crate) fn from_future(
        work: impl Future<Output = Result<Payload, RpcError>> + Send + 'static,
    ) -> Self {
        Self::Running(RunningCall::new(None, work.map(Outcome::from)))
    }

    /// Waits for the outcome, and passes the events before it to `on_event`.
    pub(crate) async fn finish(self, mut on_event: impl FnMut(Event)) -> Outcome {
        let mut call = match self {
            Self::Done(outcome) => return outcome,
            Self::Running(call) => call,
        };
        loop {
            match call.next().await {
                Event::Done(outcome) => return *outcome,
                event => on_event(event),
            }
        }
    }
}

/// Poll it for its events. Dropping it cancels the call.
pub(crate) struct RunningCall {
    outbox: Option<Outbox>,
    stage: Stage,
}

enum Stage {
    Working(BoxFuture<'static, Outcome>),
    /// The outcome waits behind the events that came before it, until it is taken.
    Finished(Option<Box<Outcome>>),
}

impl RunningCall {
    pub(crate) fn new(
        outbox: Option<Outbox>,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) -> Self {
        Self { outbox, stage: Stage::Working(Box::pin(work)) }
    }

    /// A call that is served by `layer`, which reads this one's events and may emit its own.
    pub(crate) fn wrapped<F>(self, layer: impl FnOnce(Self, Outbox) -> F) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        // A call with no outbox emits nothing for a layer to act on.
        let Some(outbox) = self.outbox.as_ref().map(Outbox::sibling) else { return self };
        Self::new(Some(outbox.clone()), layer(self, outbox))
    }

    /// Changes how the outcome is awaited, and leaves the events alone.
    pub(crate) fn map_work<F>(&mut self, map: impl FnOnce(BoxFuture<'static, Outcome>) -> F)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Finished(None)) {
            Stage::Working(work) => Stage::Working(Box::pin(map(work))),
            finished => finished,
        };
    }

    /// Moves the handler to a task of its own, so that a reader who stalls does not stall it.
    pub(crate) fn spawn(&mut self) {
        let aborted = |_| Outcome::from(Err(RpcError::internal("The call was aborted")));
        self.map_work(|work| {
            AbortOnDropHandle::new(tokio::spawn(work))
                .map(move |joined| joined.unwrap_or_else(aborted))
        });
    }

    /// The next event. After [`Event::Done`], there is none.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if let Stage::Working(work) = &mut self.stage
            && let Poll::Ready(outcome) = work.poll_unpin(cx)
        {
            self.stage = Stage::Finished(Some(Box::new(outcome)));
        }
        if let Some(Poll::Ready(event)) = self.outbox.as_ref().map(|outbox| outbox.poll_pop(cx)) {
            return Poll::Ready(event);
        }
        match &mut self.stage {
            Stage::Finished(outcome) => {
                outcome.take().map(Event::Done).map_or(Poll::Pending, Poll::Ready)
            }
            Stage::Working(_) => Poll::Pending,
        }
    }

    pub(crate) async fn next(&mut self) -> Event {
        poll_fn(|cx| self.poll_next(cx)).await
    }
}
