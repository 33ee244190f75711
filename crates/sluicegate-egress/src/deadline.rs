//! The time and the size that one request may take.

use crate::error::Error;
use std::pin::Pin;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) timeout: Duration,
    /// Whether the timeout is for each wait, and not for the whole request.
    pub(crate) is_stream: bool,
    pub(crate) max_bytes: u64,
}

/// The limits of a request that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    /// `None` if the timeout is too long to ever pass.
    at: Option<Instant>,
    pub(crate) limits: Limits,
}

impl Deadline {
    pub(crate) fn start(limits: Limits) -> Self {
        Self { at: Instant::now().checked_add(limits.timeout), limits }
    }

    /// `work` comes pinned, so that this future does not hold a second copy of it.
    pub(crate) async fn race<T>(
        &self,
        work: Pin<&mut impl Future<Output = Result<T, Error>>>,
    ) -> Result<T, Error> {
        let Some(at) = self.at else { return work.await };
        let limit = self.limits.timeout;
        if self.limits.is_stream {
            return timeout(limit, work).await.unwrap_or(Err(Error::Idle(limit)));
        }
        timeout_at(at, work).await.unwrap_or(Err(Error::Timeout(limit)))
    }
}
