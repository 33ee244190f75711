//! Counts the records that this replica has stored for each caller, and picks which to evict.

use crate::caller::CallerKey;
use hashlink::{DefaultHashBuilder, LinkedHashMap, LinkedHashSet};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// When it is full, the caller who holds most loses the record that they used longest ago.
pub(crate) struct RecordLedger {
    capacity: usize,
    lifetime: Duration,
    used: usize,
    /// From least to most recently used, which is also the order in which they expire.
    records: LinkedHashMap<Arc<str>, LedgerEntry>,
    accounts: HashMap<CallerKey, Account, DefaultHashBuilder>,
    callers_by_weight: BTreeSet<(usize, CallerKey)>,
}

struct LedgerEntry {
    caller: CallerKey,
    weight: usize,
    expires: Instant,
}

#[derive(Default)]
struct Account {
    weight: usize,
    /// From least to most recently used.
    keys: LinkedHashSet<Arc<str>>,
}

impl RecordLedger {
    /// The most records that fit, however small they are.
    pub(crate) const MAX_RECORDS: usize = 100_000;

    pub(crate) fn new(capacity: usize, lifetime: Duration) -> Self {
        Self {
            capacity,
            lifetime,
            used: 0,
            records: LinkedHashMap::new(),
            accounts: HashMap::default(),
            callers_by_weight: BTreeSet::new(),
        }
    }

    /// What a record of `bytes` counts as, so that one capacity bounds both bytes and records.
    pub(crate) fn weight(capacity: usize, bytes: usize) -> usize {
        bytes + capacity / Self::MAX_RECORDS + 1
    }

    /// Counts a record, or its new size, and returns the keys that must leave the store for it.
    pub(crate) fn add(
        &mut self,
        caller: CallerKey,
        key: Arc<str>,
        bytes: usize,
        now: Instant,
    ) -> Vec<Arc<str>> {
        self.remove(&key);
        while let Some((oldest, _)) = self.records.front().filter(|(_, it)| it.expires <= now) {
            self.remove(&oldest.clone());
        }
        let (weight, mut evicted) = (Self::weight(self.capacity, bytes), Vec::new());
        while self.used + weight > self.capacity
            && let Some(victim) = self.evict()
        {
            evicted.push(victim);
        }
        self.records
            .insert(key.clone(), LedgerEntry { caller, weight, expires: now + self.lifetime });
        self.used += weight;
        self.edit_account(caller, |account| {
            account.weight += weight;
            account.keys.insert(key);
        });
        evicted
    }

    /// Notes that a record was used, which renews it.
    pub(crate) fn touch(&mut self, key: &str, now: Instant) {
        let Some(entry) = self.records.to_back(key) else { return };
        entry.expires = now + self.lifetime;
        if let Some(account) = self.accounts.get_mut(&entry.caller) {
            account.keys.to_back(key);
        }
    }

    pub(crate) fn remove(&mut self, key: &str) {
        let Some(entry) = self.records.remove(key) else { return };
        self.used -= entry.weight;
        self.edit_account(entry.caller, |account| {
            account.weight -= entry.weight;
            account.keys.remove(key);
        });
    }

    /// Gives up the oldest record of the caller who holds most, and returns its key.
    pub(crate) fn evict(&mut self) -> Option<Arc<str>> {
        let (_, heaviest) = self.callers_by_weight.last()?;
        let oldest = self.accounts.get(heaviest)?.keys.front()?.clone();
        self.remove(&oldest);
        Some(oldest)
    }

    fn edit_account(&mut self, caller: CallerKey, edit: impl FnOnce(&mut Account)) {
        let account = self.accounts.entry(caller).or_default();
        self.callers_by_weight.remove(&(account.weight, caller));
        edit(account);
        if account.keys.is_empty() {
            self.accounts.remove(&caller);
        } else {
            self.callers_by_weight.insert((account.weight, caller));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heaviest_caller_loses_their_oldest_and_expired_records_cost_nothing() {
        let [light, heavy] =
            [1, 2].map(|host| CallerKey::of_address(Some([127, 0, 0, host].into())));
        let (mut ledger, now) = (RecordLedger::new(40, Duration::from_secs(9)), Instant::now());
        for (caller, key) in [(light, "light"), (heavy, "a"), (heavy, "b"), (heavy, "c")] {
            assert!(ledger.add(caller, key.into(), 9, now).is_empty());
        }
        ledger.touch("a", now);
        assert_eq!(ledger.add(light, "second".into(), 9, now), ["b".into()]);
        assert!(ledger.add(heavy, "late".into(), 39, now + Duration::from_secs(9)).is_empty());
    }
}
