//! Limits how many calls each caller makes in a minute.
//!
//! A call is judged from this process's own table, so it never waits for the store. Callers who
//! have used a tenth of their limit are added up across replicas in the background.

use crate::caller::CallerKey;
use crate::limits::Limits;
use crate::log::ThrottledLog;
use crate::store::Storage;
use crate::time::unix_time;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sluicegate_wire::{ErrorClass, RpcError, codes};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

const MAX_CALLERS: usize = 200_000;
const SYNC_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct RateLimiter {
    limit: u64,
    storage: Storage,
    window: Mutex<Window>,
    failures: ThrottledLog,
}

/// The calls of one clock minute.
#[derive(Default)]
struct Window {
    /// The minutes since 1970.
    minute: u64,
    callers: HashMap<CallerKey, Count>,
    /// The callers whose counts the store has yet to hear. A task runs while there are any.
    unsynced: Vec<CallerKey>,
    is_syncing: bool,
}

#[derive(Default)]
struct Count {
    /// The calls that the store knows of, from any replica.
    reported: u64,
    unreported: u64,
    is_queued: bool,
}

impl Count {
    fn total(&self) -> u64 {
        self.reported + self.unreported
    }
}

impl Window {
    /// Counts a call, unless the caller has had `limit` already.
    fn count(&mut self, caller: CallerKey, limit: u64, minute: u64) -> Option<&mut Count> {
        if std::mem::replace(&mut self.minute, minute) != minute {
            self.callers.clear();
        }
        if self.callers.len() >= MAX_CALLERS {
            // A flood of new callers must not cost the busy ones their counts.
            self.callers.retain(|_, count| count.total() > limit / 10);
            if self.callers.len() > MAX_CALLERS / 2 {
                self.callers.clear();
            }
        }
        let count = self.callers.entry(caller).or_default();
        if count.total() >= limit {
            return None;
        }
        count.unreported += 1;
        Some(count)
    }
}

impl RateLimiter {
    pub(super) fn new(limit: u64, storage: Storage) -> Arc<Self> {
        Arc::new(Self {
            limit,
            storage,
            window: Mutex::default(),
            failures: ThrottledLog::default(),
        })
    }

    /// Everyone at one address shares an allowance. The default one is sized for a single caller and
    /// could cap a whole server behind a proxy, so it applies to them only once it is lowered.
    pub(super) fn admit(
        self: &Arc<Self>,
        caller: CallerKey,
        is_known_by_address_only: bool,
    ) -> Result<(), RpcError> {
        let limit = self.limit;
        if is_known_by_address_only && limit >= Limits::CALLS_PER_MINUTE {
            return Ok(());
        }
        let now = unix_time().as_secs();
        let mut window = self.window.lock();
        let Some(count) = window.count(caller, limit, now / 60) else {
            let wait = 60 - now % 60;
            let message = format!(
                "You have passed the limit of {limit} calls a minute. Try again in {wait} seconds."
            );
            return Err(
                RpcError::new(codes::TOO_MANY, message).with_class(ErrorClass::RateLimited(wait))
            );
        };
        if count.total() > limit / 10 && !count.is_queued && self.storage.is_shared() {
            count.is_queued = true;
            window.unsynced.push(caller);
            if !std::mem::replace(&mut window.is_syncing, true) {
                tokio::spawn(self.clone().sync());
            }
        }
        Ok(())
    }

    async fn sync(self: Arc<Self>) {
        loop {
            let callers = {
                let mut window = self.window.lock();
                window.is_syncing = !window.unsynced.is_empty();
                std::mem::take(&mut window.unsynced)
            };
            if callers.is_empty() {
                return;
            }
            futures_util::future::join_all(callers.into_iter().map(|caller| self.report(caller)))
                .await;
            tokio::time::sleep(SYNC_PAUSE).await;
        }
    }

    /// While the store is down, each replica keeps the limit by itself.
    async fn report(&self, caller: CallerKey) {
        let (minute, calls) = {
            let mut window = self.window.lock();
            let minute = window.minute;
            let Some(count) = window.callers.get_mut(&caller) else { return };
            let calls = std::mem::take(&mut count.unreported);
            count.reported += calls;
            count.is_queued = false;
            (minute, calls)
        };
        // Salted with the minute, so that the store holds nothing that follows a caller.
        let digest = Sha256::new_with_prefix(caller.as_bytes()).chain_update(minute.to_le_bytes());
        let key = BASE64_URL_SAFE_NO_PAD
            .encode(&digest.chain_update(self.storage.server()).finalize()[..16]);
        match self.storage.store().add(&key, calls, Duration::from_mins(2)).await {
            Ok(total) => {
                let mut window = self.window.lock();
                if window.minute == minute
                    && let Some(count) = window.callers.get_mut(&caller)
                {
                    count.reported = count.reported.max(total);
                }
            }
            Err(error) => self.failures.warn(format_args!("sharing a rate limit: {error:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_starts_again_each_minute() {
        let mut window = Window::default();
        let admitted =
            [7, 7, 7, 8].map(|minute| window.count(CallerKey::ANONYMOUS, 2, minute).is_some());
        assert_eq!(admitted, [true, true, false, true]);
    }
}
