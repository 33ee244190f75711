//! Finds a port for a server, and waits until it listens there.

use crate::Result;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use tokio::process::Child;

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// It blocks, because tokio's timer is too coarse to time a start-up.
pub(crate) fn await_listener(child: &mut Child, port: u16) -> Result {
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        if let Some(status) = child.try_wait()? {
            return Err(format!("it ended before it listened: {status}").into());
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}
