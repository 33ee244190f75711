//! Keeps cut replies in memory, each for its own caller, within bounds on time and bytes.

use crate::naming::hex;
use sluicegate::{Error, Result};
use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// Counted from a reply's last use.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const MAX_BYTES: usize = 128 << 20;
const MAX_BYTES_PER_CALLER: usize = 48 << 20;
/// What even the smallest reply counts as, which bounds their number.
const MIN_BYTES: usize = 64 << 10;

pub(super) struct Store<Caller, Value> {
    entries: HashMap<String, Entry<Caller, Value>>,
}

struct Entry<Caller, Value> {
    owner: Caller,
    /// Whose share it counts against. Unlike the owner, a caller cannot vary it.
    caller: Caller,
    value: Value,
    bytes: usize,
    used: Instant,
}

impl<Caller: Clone + Eq + Hash, Value: Clone> Store<Caller, Value> {
    pub(super) fn new() -> Self {
        Self { entries: HashMap::new() }
    }

    /// Returns the reply's id. It cannot be guessed, because anonymous callers share one key.
    pub(super) fn insert(
        &mut self,
        owner: Caller,
        caller: Caller,
        value: Value,
        bytes: usize,
        now: Instant,
    ) -> Result<String> {
        let mut id = [0; 12];
        getrandom::fill(&mut id)
            .map_err(|error| Error::new("The reply cannot be kept.").because(error.to_string()))?;
        let bytes = bytes.max(MIN_BYTES);
        self.entries.retain(|_, entry| now < entry.used + KEPT_FOR);
        let mut held = HashMap::from([(caller.clone(), bytes)]);
        for entry in self.entries.values() {
            *held.entry(entry.caller.clone()).or_default() += entry.bytes;
        }
        // A caller over its share loses its own replies. When all are over the total, the heaviest loses.
        while held[&caller] > MAX_BYTES_PER_CALLER || held.values().sum::<usize>() > MAX_BYTES {
            let is_over_share = held[&caller] > MAX_BYTES_PER_CALLER;
            let candidates =
                self.entries.iter().filter(|(_, entry)| !is_over_share || entry.caller == caller);
            let victim = candidates
                .min_by_key(|(_, entry)| (std::cmp::Reverse(held[&entry.caller]), entry.used));
            let Some(entry) =
                victim.map(|(id, _)| id.clone()).and_then(|id| self.entries.remove(&id))
            else {
                break;
            };
            held.entry(entry.caller).and_modify(|held| *held -= entry.bytes);
        }
        self.entries.insert(hex(&id), Entry { owner, caller, value, bytes, used: now });
        Ok(hex(&id))
    }

    pub(super) fn get(&mut self, owner: &Caller, id: &str, now: Instant) -> Option<Value> {
        let entry = self
            .entries
            .get_mut(id)
            .filter(|entry| entry.owner == *owner && now < entry.used + KEPT_FOR)?;
        entry.used = now;
        Some(entry.value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 16 << 20;

    #[test]
    fn a_reply_is_its_callers_until_it_goes_unused() {
        let (mut store, start) = (Store::new(), Instant::now());
        let id = store.insert("ann", "bob", 1, 10, start).unwrap();
        assert_eq!(store.get(&"bob", &id, start), None);
        let later = start + KEPT_FOR / 2;
        assert_eq!(store.get(&"ann", &id, later), Some(1));
        assert_eq!(store.get(&"ann", &id, start + KEPT_FOR), Some(1));
        assert_eq!(store.get(&"ann", &id, start + KEPT_FOR * 2), None);
    }

    #[test]
    fn a_caller_past_its_share_loses_its_own_oldest() {
        let (mut store, start) = (Store::new(), Instant::now());
        let other = store.insert(0, 0, 0, LARGE, start).unwrap();
        let at = |second| start + Duration::from_secs(second);
        let ids: Vec<_> = (1..=4).map(|n| store.insert(1, 1, n, LARGE, at(n)).unwrap()).collect();
        let kept: Vec<_> = ids.iter().filter_map(|id| store.get(&1, id, at(5))).collect();
        assert_eq!(kept, [2, 3, 4]);
        assert_eq!(store.get(&0, &other, at(5)), Some(0));
    }

    #[test]
    fn past_the_total_the_heaviest_caller_loses_first() {
        let (mut store, start) = (Store::new(), Instant::now());
        let light = store.insert(0, 0, (), 10, start).unwrap();
        for n in 0..40 {
            store.insert(n, 1 + n % 10, (), LARGE, start + Duration::from_secs(n)).unwrap();
            assert!(store.entries.values().map(|entry| entry.bytes).sum::<usize>() <= MAX_BYTES);
        }
        assert!(store.get(&0, &light, start + Duration::from_secs(60)).is_some());
    }
}
