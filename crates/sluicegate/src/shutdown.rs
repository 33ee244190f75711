//! The stages of stopping a server, and the signals that begin them.

use crate::error::{Explain, Result};
use tokio_util::sync::CancellationToken;

/// The two moments of a shutdown.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    /// Fires when shutdown begins, and ends the subscriptions.
    pub(crate) stopping: CancellationToken,
    /// Fires when the time to drain is over, and ends the calls.
    pub(crate) aborting: CancellationToken,
}

/// Starts listening for SIGTERM and Ctrl-C now, and completes at the first.
///
/// From then on SIGHUP no longer kills the process. Log rotators and operators send it to ask for a
/// reload, and never mean to drop the calls in flight.
#[cfg(unix)]
pub(crate) fn termination_signal() -> Result<impl Future<Output = ()> + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).explain("cannot listen for signals");
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    // tokio keeps a handler installed after its listener is dropped.
    drop(listen(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Starts listening for Ctrl-C, Ctrl-Break and the end of the console now, and completes at the first.
#[cfg(windows)]
pub(crate) fn termination_signal() -> Result<impl Future<Output = ()> + Send> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    const FAILURE: &str = "cannot listen for signals";
    let mut interrupt = ctrl_c().explain(FAILURE)?;
    let mut pause = ctrl_break().explain(FAILURE)?;
    let mut close = ctrl_close().explain(FAILURE)?;
    let mut shutdown = ctrl_shutdown().explain(FAILURE)?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = pause.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
