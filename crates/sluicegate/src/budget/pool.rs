//! A total that callers share.
//!
//! Anyone may use the first seven eighths, so a lone caller gets what is idle. The last eighth is a
//! reserve, and goes only to callers who hold little. So the heaviest caller is refused first, and
//! no caller can lock the others out.

use crate::caller::CallerKey;
use hashlink::DefaultHashBuilder;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const RESERVE_FRACTION: usize = 8;
/// A caller may hold this fraction of what is left of the reserve.
const SHARE_OF_RESERVE: usize = 16;
/// How long work waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(1);
/// Waiting is rare and short, so waiters poll, and releasing has nobody to wake.
const RECHECK: Duration = Duration::from_millis(10);

pub(crate) struct Pool {
    limit: usize,
    /// The sum of `held`. It changes only under that lock, and is read without it.
    used: AtomicUsize,
    /// The part of `used` that was forced past its caller's share. It takes nothing from the reserve.
    overdraft: AtomicUsize,
    held: Mutex<HashMap<CallerKey, usize, DefaultHashBuilder>>,
}

/// A part of a pool that one caller holds, until it is dropped.
pub(crate) struct Permit {
    pool: Arc<Pool>,
    caller: CallerKey,
    amount: usize,
    overdraft: usize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            overdraft: AtomicUsize::new(0),
            held: Mutex::default(),
        })
    }

    /// A permit that holds nothing yet.
    pub(crate) fn permit(self: &Arc<Self>, caller: CallerKey) -> Permit {
        Permit { pool: self.clone(), caller, amount: 0, overdraft: 0 }
    }

    pub(crate) fn try_acquire(
        self: &Arc<Self>,
        caller: CallerKey,
        amount: usize,
    ) -> Option<Permit> {
        let mut permit = self.permit(caller);
        permit.try_grow(amount).then_some(permit)
    }

    /// Takes `amount` even past the limit, for what exists already and must not be lost.
    pub(crate) fn force(self: &Arc<Self>, caller: CallerKey, amount: usize) -> Permit {
        let mut permit = self.permit(caller);
        if !permit.try_grow(amount) {
            self.overdraft.fetch_add(amount, Relaxed);
            permit.overdraft = amount;
            permit.grow_if(amount, |_, _| true);
        }
        permit
    }

    /// Whether `caller` could take `amount` now. It takes no lock while the reserve is untouched.
    pub(crate) fn has_room(&self, caller: CallerKey, amount: usize) -> bool {
        self.is_open_to_all(amount)
            || self.admits(self.held.lock().get(&caller).copied().unwrap_or(0), amount)
    }

    /// Whether anyone may take `amount`, however much they hold.
    pub(crate) fn is_open_to_all(&self, amount: usize) -> bool {
        self.used.load(Relaxed).saturating_add(amount) <= self.limit - self.limit / RESERVE_FRACTION
    }

    /// Whether even the reserve is gone.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.free() == 0
    }

    fn free(&self) -> usize {
        self.limit
            .saturating_add(self.overdraft.load(Relaxed))
            .saturating_sub(self.used.load(Relaxed))
    }

    /// Completes when nothing is held.
    pub(crate) async fn idle(&self) {
        while self.used.load(Relaxed) > 0 {
            tokio::time::sleep(RECHECK).await;
        }
    }

    fn admits(&self, held: usize, amount: usize) -> bool {
        // Without the cap, an overdraft that outlasts other permits would look like room.
        let free = self.free().min(self.limit.div_ceil(RESERVE_FRACTION));
        self.is_open_to_all(amount)
            || held.saturating_add(amount) <= free.div_ceil(SHARE_OF_RESERVE)
    }
}

impl Permit {
    pub(crate) fn amount(&self) -> usize {
        self.amount
    }

    /// Another permit for the same caller and pool, which holds nothing yet.
    pub(crate) fn sibling(&self) -> Self {
        self.pool.permit(self.caller)
    }

    /// Takes `amount` more if the caller's share allows, and says whether it did.
    pub(crate) fn try_grow(&mut self, amount: usize) -> bool {
        self.grow_if(amount, |pool, held| pool.admits(held, amount))
    }

    /// Like [`try_grow`](Self::try_grow), but waits briefly for room.
    pub(crate) async fn grow(&mut self, amount: usize) -> bool {
        for _ in 0..PATIENCE.div_duration_f32(RECHECK) as u32 {
            if self.try_grow(amount) {
                return true;
            }
            tokio::time::sleep(RECHECK).await;
        }
        false
    }

    /// Takes over what another permit of the same caller and pool holds.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.amount += std::mem::take(&mut other.amount);
        self.overdraft += std::mem::take(&mut other.overdraft);
    }

    /// Gives back all but `amount`.
    pub(crate) fn shrink_to(&mut self, amount: usize) {
        let released = self.amount.saturating_sub(amount);
        if released == 0 {
            return;
        }
        self.amount -= released;
        let mut all = self.pool.held.lock();
        self.pool.used.fetch_sub(released, Relaxed);
        if self.overdraft > 0 {
            let repaid = released.min(self.overdraft);
            self.overdraft -= repaid;
            self.pool.overdraft.fetch_sub(repaid, Relaxed);
        }
        match all.get_mut(&self.caller) {
            Some(held) if *held > released => *held -= released,
            _ => _ = all.remove(&self.caller),
        }
    }

    fn grow_if(&mut self, amount: usize, is_allowed: impl FnOnce(&Pool, usize) -> bool) -> bool {
        if amount == 0 {
            return true;
        }
        let mut all = self.pool.held.lock();
        let held = all.get(&self.caller).copied().unwrap_or(0);
        if !is_allowed(&self.pool, held) {
            return false;
        }
        all.insert(self.caller, held + amount);
        self.pool.used.fetch_add(amount, Relaxed);
        self.amount += amount;
        true
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(number: u8) -> CallerKey {
        CallerKey::of_address(Some([127, 0, 1, number].into()))
    }

    fn take_all(pool: &Arc<Pool>, number: u8) -> Vec<Permit> {
        std::iter::from_fn(|| pool.try_acquire(caller(number), 1)).collect()
    }

    #[test]
    fn a_lone_caller_gets_all_but_the_reserve_and_gives_it_back() {
        let pool = Pool::new(8_192);
        assert_eq!(take_all(&pool, 1).len(), 7_168);
        assert_eq!(take_all(&pool, 2).len(), 7_168);
        assert!(pool.held.lock().is_empty());
    }

    #[test]
    fn fifty_greedy_callers_leave_room_for_another() {
        let pool = Pool::new(8_192);
        let _held: Vec<_> = (1..=50).map(|number| take_all(&pool, number)).collect();
        assert!(!pool.has_room(caller(1), 1));
        assert!(pool.has_room(caller(51), 1));
    }

    #[test]
    fn what_is_forced_past_a_share_locks_out_only_its_caller() {
        let pool = Pool::new(8_192);
        let _held = (take_all(&pool, 1), pool.force(caller(1), 5_000));
        assert!(!pool.has_room(caller(1), 1));
        assert!(pool.has_room(caller(2), 1) && !pool.is_exhausted());
    }

    #[test]
    fn the_limit_holds_however_many_callers_come() {
        let pool = Pool::new(100);
        let held: Vec<_> = (1..=200).flat_map(|number| take_all(&pool, number)).collect();
        assert_eq!(held.len(), 100);
        assert!(pool.is_exhausted());
    }
}
