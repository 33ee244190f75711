//! Limits how many calls each caller makes in a minute.
//!
//! A call is judged from this process's own table, so it never waits for the store. Callers who
//! have used a tenth of their limit are added up across replicas in the background.

use crate::limits::Limits;
use crate::log::Throttled;
use crate::store::Store;
use crate::wire::{RpcError, Verdict, codes};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MAX_CALLERS: usize = 200_000;
const SYNC_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Rate {
    limit: u64,
    shared: Option<Arc<dyn Store>>,
    minute: Mutex<Minute>,
    failures: Throttled,
}

#[derive(Default)]
struct Minute {
    number: u64,
    callers: HashMap<[u8; 32], Tally>,
    /// The callers whose counts the store has yet to hear. A task runs while there are any.
    unsynced: Vec<[u8; 32]>,
    is_syncing: bool,
}

#[derive(Default)]
struct Tally {
    known: u64,
    unreported: u64,
    is_queued: bool,
}

impl Rate {
    pub(super) fn new(limit: u64, store: &Arc<dyn Store>) -> Arc<Self> {
        let (minute, failures) = Default::default();
        Arc::new(Self { limit, shared: store.is_shared().then(|| store.clone()), minute, failures })
    }

    /// Callers who cannot be told apart share one allowance. The default one is sized for a single
    /// caller and would cap a whole server, so that happens only once the operator has lowered it.
    pub(super) fn admit(self: &Arc<Self>, caller: Option<[u8; 32]>) -> Result<(), RpcError> {
        let everyone = (self.limit < Limits::CALLS_PER_MINUTE).then_some([0; 32]);
        let Some(caller) = caller.or(everyone) else { return Ok(()) };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut minute = self.minute.lock();
        if minute.number != now / 60 || minute.callers.len() >= MAX_CALLERS {
            // Made-up credentials can fill the table, and must not cost the busy callers their counts.
            let is_same = std::mem::replace(&mut minute.number, now / 60) == now / 60;
            minute
                .callers
                .retain(|_, tally| is_same && tally.known + tally.unreported > self.limit / 10);
            if minute.callers.len() > MAX_CALLERS / 2 {
                minute.callers.clear();
            }
        }
        let tally = minute.callers.entry(caller).or_default();
        if tally.known + tally.unreported >= self.limit {
            let wait = 60 - now % 60;
            let message = format!(
                "You have passed the limit of {} calls a minute. Try again in {wait} seconds.",
                self.limit
            );
            return Err(RpcError::new(codes::TOO_MANY, message).judged(Verdict::TooMany(wait)));
        }
        tally.unreported += 1;
        if self.shared.is_some()
            && tally.known + tally.unreported > self.limit / 10
            && !std::mem::replace(&mut tally.is_queued, true)
        {
            minute.unsynced.push(caller);
            if !std::mem::replace(&mut minute.is_syncing, true) {
                tokio::spawn(self.clone().sync());
            }
        }
        Ok(())
    }

    async fn sync(self: Arc<Self>) {
        loop {
            let callers = {
                let mut minute = self.minute.lock();
                minute.is_syncing = !minute.unsynced.is_empty();
                std::mem::take(&mut minute.unsynced)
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
    async fn report(&self, caller: [u8; 32]) -> Option<()> {
        let (number, calls) = {
            let mut minute = self.minute.lock();
            let (number, tally) = (minute.number, minute.callers.get_mut(&caller)?);
            let calls = std::mem::take(&mut tally.unreported);
            (tally.known, tally.is_queued) = (tally.known + calls, false);
            (number, calls)
        };
        // Salted with the minute, so that the store holds nothing that follows a caller.
        let key = BASE64_URL_SAFE_NO_PAD.encode(
            &Sha256::new_with_prefix(caller).chain_update(number.to_le_bytes()).finalize()[..16],
        );
        let total = self.shared.as_ref()?.add(&key, calls, Duration::from_mins(2)).await;
        let total = total
            .inspect_err(|error| {
                self.failures.warn(format_args!("sharing a rate limit: {error:?}"))
            })
            .ok()?;
        let mut minute = self.minute.lock();
        let tally = (minute.number == number).then(|| minute.callers.get_mut(&caller))??;
        tally.known = tally.known.max(total);
        Some(())
    }
}
