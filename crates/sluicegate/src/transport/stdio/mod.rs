//! Serving over standard input and output.
//!
//! A reader thread frames messages and polls each handler once, so a quick call costs no hand-off.
//! A call that waits moves to the runtime. If a handler blocks the reader instead, a watchdog
//! starts another reader, so a slow call delays no other.

mod descriptors;
mod output;
mod reader;

pub use descriptors::claim;

use crate::caller::Caller;
use crate::dispatch::ServerState;
use crate::error::Result;
use crate::shutdown::termination_signal;
use crate::time::within;
use reader::StdioTransport;
use std::sync::Arc;
use std::time::Duration;

/// How long stopped calls get to write their errors.
const FINAL_REPLY_TIME: Duration = Duration::from_millis(250);

pub(crate) async fn serve(server: Arc<ServerState>, caller: Caller) -> Result {
    let mut terminated = Box::pin(termination_signal()?);
    let transport = StdioTransport::start(server.clone(), caller, descriptors::take()?)?;
    let end_of_input = async {
        transport.ended.cancelled().await;
        server.drain(server.limits.drain, transport.work.wait()).await;
        within(FINAL_REPLY_TIME, transport.work.wait()).await;
        within(server.limits.drain, transport.output.flushed()).await;
    };
    tokio::select! {
        () = end_of_input => return Ok(()),
        () = &mut terminated => {}
        () = transport.output.broken.cancelled() => {}
    }
    server.drain(Duration::ZERO, async {}).await;
    within(FINAL_REPLY_TIME, transport.settled()).await;
    Ok(())
}
