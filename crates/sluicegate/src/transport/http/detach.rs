//! Work that runs in its request's task for as long as it can, and otherwise in one of its own.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::runtime::Handle;

/// A future that is spawned if it is dropped unfinished. Most finish in place, and need no task.
pub(super) struct SpawnOnDrop(Option<BoxFuture<'static, ()>>);

impl SpawnOnDrop {
    pub(super) fn new(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)))
    }
}

impl Future for SpawnOnDrop {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // It is taken out, so that work which panics is not spawned.
        let Some(mut work) = self.0.take() else { return Poll::Ready(()) };
        let polled = work.poll_unpin(cx);
        if polled.is_pending() {
            self.0 = Some(work);
        }
        polled
    }
}

impl Drop for SpawnOnDrop {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
