//! How a tool turns its call into a task.

use crate::call::Event;
use crate::error::{Error, Result};
use crate::handler::{Context, FromContext, Setup};
use std::sync::Arc;
use tokio::sync::{OnceCell, oneshot};

/// Lets a tool choose when its call becomes a task, such as after it has asked its questions.
///
/// A tool marked [`task`](crate::Item::task) that does not take this becomes one at once.
#[derive(Clone)]
pub struct Task(pub(crate) Context);

/// Is among the locals of a call whose client supports tasks. It is set once the task exists.
#[derive(Clone, Default)]
pub(crate) struct MayBecomeTask(Arc<OnceCell<()>>);

impl Task {
    /// Gives the client a task to poll, and goes on in the background. For a client that does not
    /// support tasks, it does nothing.
    ///
    /// # Errors
    ///
    /// A 503, if the store is down or the caller has too many tasks.
    pub async fn start(&self) -> Result {
        let call = &self.0.0;
        let Some(MayBecomeTask(started)) = call.locals.get() else { return Ok(()) };
        let start = async || {
            let (created, exists) = oneshot::channel();
            call.outbox.push(Event::StartTask(created));
            exists
                .await
                .unwrap_or_else(|_| Err(Error::unavailable("The task could not be created.")))
        };
        started.get_or_try_init(start).await.copied()
    }
}

impl FromContext for Task {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self(context.clone()))
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.controls_task_start = true;
        Ok(())
    }
}
