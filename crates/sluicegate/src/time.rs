//! The wall clock, and timeouts.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The time since 1970, for expiry that replicas share.
///
/// It moves with tokio's clock. That changes nothing in production, and lets a test that has paused
/// time also control every expiry.
pub fn unix_time() -> Duration {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (real, tokio) = (std::time::Instant::now(), tokio::time::Instant::now().into_std());
    (wall + tokio.saturating_duration_since(real))
        .saturating_sub(real.saturating_duration_since(tokio))
}

/// [`unix_time`] as records store it.
pub(crate) fn unix_millis() -> i64 {
    unix_time().as_millis().try_into().unwrap_or(i64::MAX)
}

/// [`unix_millis`] at the end of a wait that begins now.
#[cfg(feature = "questions")]
pub(crate) fn unix_millis_after(wait: Duration) -> i64 {
    unix_millis().saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX))
}

/// A timeout that costs nothing when `work` is ready at once: its timer is made only on a wait.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = async { tokio::time::sleep(limit).await } => None,
    }
}
