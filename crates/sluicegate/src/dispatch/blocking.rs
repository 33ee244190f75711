//! Runs a handler that blocks on a thread of its own.

use super::admission::Slot;
use crate::error::{Error, ErrorKind};
use crate::handler::HandlerFuture;
use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock};
use tokio::runtime::{Builder, Handle, Runtime};
use tracing::{Instrument, Span};

/// These threads are apart from the program's runtime, which would wait for them at exit.
static THREADS: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_current_thread().build());

pub(super) fn on_a_thread(work: HandlerFuture, slot: Arc<Slot>) -> HandlerFuture {
    Box::pin(async move {
        let threads = THREADS
            .as_ref()
            .map_err(|error| Error::from(ErrorKind::Unexplained).because(error.to_string()))?;
        let (runtime, span) = (Handle::current(), Span::current());
        // Dropping this future drops the sender, which stops the handler at its next await.
        let (_alive, dropped) = tokio::sync::oneshot::channel::<()>();
        let thread = threads.spawn_blocking(move || {
            let _slot = slot;
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = dropped => Err(Error::new("The call was cancelled.")),
                    result = work.instrument(span) => result,
                }
            })
        });
        thread.await.unwrap_or_else(|failure| resume_unwind(failure.into_panic()))
    })
}
