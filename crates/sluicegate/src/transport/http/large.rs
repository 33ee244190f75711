//! Keeps the parsing of large messages from delaying small ones.
//!
//! Megabytes of dense JSON take a tenth of a second to parse and decode, and many times their size.
//! So only a few are parsed at once, and their thread first hands its other tasks to another.

use std::thread::available_parallelism;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Semaphore, SemaphorePermit};

const LARGE_BYTES: usize = 1 << 20;

pub(super) struct LargeMessages(Semaphore);

/// The right to parse one message. A small one needs no permit.
pub(super) struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl LargeMessages {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))))
    }

    pub(super) async fn turn(&self, bytes: usize) -> Turn<'_> {
        Turn(if bytes < LARGE_BYTES { None } else { Box::pin(self.0.acquire()).await.ok() })
    }
}

impl Turn<'_> {
    pub(super) fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let can_hand_over =
            |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        if self.0.is_some() && Handle::try_current().is_ok_and(can_hand_over) {
            tokio::task::block_in_place(work)
        } else {
            work()
        }
    }
}
