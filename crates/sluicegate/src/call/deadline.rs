//! The clock of a call's time limit, which stands still while the call waits for its client.

use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Deadline(Mutex<Pauses>);

#[derive(Default)]
struct Pauses {
    /// How many pauses are in force. They may overlap.
    open: usize,
    /// When the clock last stopped.
    since: Option<Instant>,
    /// The length of the pauses that are over.
    total: Duration,
}

/// Holds the clock still until it is dropped.
#[must_use]
pub(crate) struct Pause<'a>(&'a Deadline);

impl Deadline {
    pub(crate) fn pause(&self) -> Pause<'_> {
        let mut pauses = self.0.lock();
        pauses.open += 1;
        pauses.since.get_or_insert_with(Instant::now);
        Pause(self)
    }

    /// Stops the clock for good, for a call that has become a task and has a task's limit instead.
    pub(crate) fn lift(&self) {
        std::mem::forget(self.pause());
    }

    /// Completes when the clock has run for `limit`.
    pub(crate) async fn passed(&self, limit: Duration) {
        let start = Instant::now();
        loop {
            let remaining =
                limit.saturating_sub(start.elapsed().saturating_sub(self.time_paused()));
            if remaining.is_zero() {
                return;
            }
            tokio::time::sleep(remaining.max(Duration::from_millis(1))).await;
        }
    }

    fn time_paused(&self) -> Duration {
        let pauses = self.0.lock();
        pauses.total + pauses.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut pauses = self.0.0.lock();
        pauses.open -= 1;
        if pauses.open == 0
            && let Some(since) = pauses.since.take()
        {
            pauses.total += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::sleep;

    #[tokio::test(start_paused = true)]
    async fn overlapping_pauses_count_once() {
        let (deadline, start) = (Deadline::default(), Instant::now());
        let pause = async |from, until| {
            sleep(Duration::from_secs(from)).await;
            let _pause = deadline.pause();
            sleep(Duration::from_secs(until - from)).await;
        };
        tokio::join!(deadline.passed(Duration::from_secs(10)), pause(1, 20), pause(5, 31));
        assert_eq!(start.elapsed(), Duration::from_secs(40));
    }
}
