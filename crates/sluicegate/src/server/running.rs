//! A call that did not finish at once.

use super::core::Core;
use super::dispatch::Asked;
use crate::call::{Context, Frame};
use crate::wire::{Body, Id, Reply, Revision, RpcError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};
use tokio_util::task::AbortOnDropHandle;

pub(super) type Outcome = Result<Body, RpcError>;

pub(crate) enum Started {
    Done(Reply),
    Running(Running),
}

pub(crate) enum Emitted {
    Frame(Frame),
    Reply(Reply),
}

/// Poll it for its frames and then its reply. Dropping it cancels the call.
pub(crate) struct Running {
    core: Arc<Core>,
    pub(super) heading: Heading,
    context: Option<Context>,
    stage: Stage,
}

/// What a reply needs to know of its request.
#[derive(Clone)]
pub(super) struct Heading {
    id: Id,
    pub(super) revision: Revision,
    is_tool_call: bool,
    is_subscription: bool,
}

enum Stage {
    Working(BoxFuture<'static, Outcome>),
    /// The outcome waits behind the frames that were sent before it.
    Finished(Option<Outcome>),
}

impl From<&Asked<'_>> for Heading {
    fn from(asked: &Asked<'_>) -> Self {
        let (id, method) = (asked.request.id.clone(), asked.request.method);
        Self {
            id,
            revision: asked.revision,
            is_tool_call: method == "tools/call",
            is_subscription: method == "subscriptions/listen",
        }
    }
}

pub(super) fn reply(heading: Heading, context: Option<&Context>, outcome: Outcome) -> Reply {
    let had_effect = context.is_some_and(|context| context.0.had_effect.load(Relaxed));
    Reply {
        is_tool_call: heading.is_tool_call,
        had_effect,
        ..Reply::new(Some(heading.id), heading.revision, outcome)
    }
}

impl Core {
    /// Serves a request with work of the server's own.
    pub(crate) fn run(
        self: &Arc<Self>,
        asked: &Asked<'_>,
        context: Option<Context>,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) -> Started {
        Started::Running(Running::new(self.clone(), asked, context, Box::pin(work)))
    }
}

impl Running {
    pub(super) fn new(
        core: Arc<Core>,
        asked: &Asked<'_>,
        context: Option<Context>,
        work: BoxFuture<'static, Outcome>,
    ) -> Self {
        Self { core, heading: asked.into(), context, stage: Stage::Working(work) }
    }

    pub(crate) fn id(&self) -> &Id {
        &self.heading.id
    }

    pub(crate) fn revision(&self) -> Revision {
        self.heading.revision
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.heading.is_subscription
    }

    /// Moves the handler to a task of its own, so that a reader who stalls does not stall it.
    pub(crate) fn detach(&mut self) {
        self.map_work(|work| {
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            task.map(|joined| {
                joined.unwrap_or_else(|_| Err(RpcError::internal("The call was aborted")))
            })
            .boxed()
        });
    }

    pub(super) fn map_work(
        &mut self,
        wrap: impl FnOnce(BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome>,
    ) {
        if let Stage::Working(work) = &mut self.stage {
            *work = wrap(std::mem::replace(work, Box::pin(std::future::pending())));
        }
    }

    /// Must not be polled again after it has given its reply.
    pub(crate) fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Emitted> {
        if let Stage::Working(work) = &mut self.stage
            && let Poll::Ready(outcome) = work.poll_unpin(cx)
        {
            self.stage = Stage::Finished(Some(outcome));
        }
        match self.context.as_ref().map_or(Poll::Pending, |context| context.0.outbox.poll_pop(cx)) {
            Poll::Ready(Frame::BecomeTask(created)) => {
                // The call moves to a task, and what is left here only reports that.
                let stage = std::mem::replace(&mut self.stage, Stage::Finished(None));
                let context = self.context.take().expect("the frame came from it");
                let call = Self {
                    core: self.core.clone(),
                    heading: self.heading.clone(),
                    context: Some(context.clone()),
                    stage,
                };
                self.stage =
                    Stage::Working(Box::pin(self.core.clone().adopt(call, context, created)));
                self.poll_next(cx)
            }
            Poll::Ready(frame) => Poll::Ready(Emitted::Frame(frame)),
            Poll::Pending => {
                let Stage::Finished(outcome) = &mut self.stage else { return Poll::Pending };
                let reply = |outcome| {
                    Emitted::Reply(reply(self.heading.clone(), self.context.as_ref(), outcome))
                };
                outcome.take().map(reply).map_or(Poll::Pending, Poll::Ready)
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let (Stage::Working(_), Some(context)) = (&self.stage, &self.context) {
            context.0.cancelled.cancel();
        }
    }
}
