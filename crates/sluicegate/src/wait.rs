//! Waiting for a deadline or a signal.

use crate::error::{Explain, Result};
use std::time::Duration;

/// A timeout that costs nothing when `work` is ready at once: its timer is made only on a wait.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = async { tokio::time::sleep(limit).await } => None,
    }
}

/// Starts listening for SIGTERM and Ctrl-C now, and completes at the first.
#[cfg(unix)]
pub(crate) fn termination() -> Result<impl Future<Output = ()> + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).explain("cannot listen for signals");
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Starts listening for Ctrl-C, Ctrl-Break and the end of the console now, and completes at the first.
#[cfg(windows)]
pub(crate) fn termination() -> Result<impl Future<Output = ()> + Send> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let listen =
        || std::io::Result::Ok((ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?));
    let (mut interrupt, mut pause, mut close, mut shutdown) =
        listen().explain("cannot listen for signals")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = pause.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
