//! The pauses between attempts to start a source.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Backoff {
    last: Duration,
}

impl Backoff {
    /// The pause after a failure. A source that had been working is tried again at once.
    pub(crate) fn after_failure(&mut self, was_working: bool) -> Duration {
        self.last =
            if was_working { Duration::ZERO } else { (self.last * 2).clamp(FIRST, LONGEST) };
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_work_resets_it() {
        let mut backoff = Backoff::default();
        let pauses = [false; 9].map(|worked| backoff.after_failure(worked).as_millis());
        assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000]);
        assert_eq!(backoff.after_failure(true), Duration::ZERO);
        assert_eq!(backoff.after_failure(false), FIRST);
    }
}
