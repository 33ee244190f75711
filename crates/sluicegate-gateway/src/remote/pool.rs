//! The processes or sessions that callers have to themselves, within a limit.

use super::connection::Owner;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A caller who changes their credential gets a new link.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) owner: Owner,
    pub(super) credentials: Vec<String>,
}

/// An entry is in use for as long as anything else holds it.
pub(super) struct Pool<T> {
    entries: HashMap<Key, (Arc<T>, Instant)>,
    limit: usize,
}

impl<T> Pool<T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { entries: HashMap::new(), limit }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The caller's entry, which is started if need be. It is `None` if there is no room for it.
    pub(super) fn get(
        &mut self,
        key: &Key,
        now: Instant,
        start: impl FnOnce() -> Arc<T>,
    ) -> Option<Arc<T>> {
        if let Some((entry, last_used)) = self.entries.get_mut(key) {
            *last_used = now;
            return Some(entry.clone());
        }
        if self.entries.len() >= self.limit {
            let idle = self.idle_entry_of_heaviest(key)?;
            self.entries.remove(&idle);
        }
        let entry = start();
        self.entries.insert(key.clone(), (entry.clone(), now));
        Some(entry)
    }

    /// Removes the caller's entries whose linked token, the first credential, has been replaced.
    pub(super) fn take_outdated(&mut self, current: &Key) -> Vec<(Key, Arc<T>)> {
        if self.entries.contains_key(current) {
            return Vec::new();
        }
        let outdated = self.entries.extract_if(|key, _| {
            key.owner.caller == current.owner.caller
                && key.credentials.first() != current.credentials.first()
        });
        outdated.map(|(key, (entry, _))| (key, entry)).collect()
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.entries.remove(key);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Arc<T>)> {
        self.entries.iter().map(|(key, (entry, _))| (key, entry))
    }

    /// The idle entry to end: the oldest of whoever holds most. So someone who makes up credentials or
    /// sessions pushes out their own entries first.
    fn idle_entry_of_heaviest(&self, newcomer: &Key) -> Option<Key> {
        let mut held = HashMap::from([(newcomer.owner.share, 1_usize)]);
        for key in self.entries.keys() {
            *held.entry(key.owner.share).or_default() += 1;
        }
        let idle = self.entries.iter().filter(|(_, (entry, _))| Arc::strong_count(entry) == 1);
        let first = idle.min_by_key(|(key, (_, last_used))| {
            (std::cmp::Reverse(held[&key.owner.share]), *last_used)
        });
        first.map(|(key, _)| key.clone())
    }

    /// Drops the entries that have not been in use for `idle_time`.
    pub(super) fn expire(
        &mut self,
        now: Instant,
        idle_time: Duration,
        is_needed: impl Fn(&T) -> bool,
    ) {
        self.entries.retain(|_, (entry, last_used)| {
            if Arc::strong_count(entry) > 1 {
                *last_used = now;
            }
            now <= *last_used + idle_time || is_needed(entry)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sluicegate::CallerKey;

    fn key(credential: &str) -> Key {
        let owner =
            Owner { caller: CallerKey::ANONYMOUS, share: CallerKey::ANONYMOUS, session: None };
        Key { owner, credentials: vec![credential.into()] }
    }

    #[test]
    fn only_an_idle_entry_makes_room_or_expires() {
        let (mut pool, start, minute) = (Pool::new(2), Instant::now(), Duration::from_mins(1));
        let busy = pool.get(&key("a"), start, || Arc::new("a"));
        let also_busy = pool.get(&key("b"), start, || Arc::new("b"));
        assert_eq!(pool.get(&key("c"), start, || Arc::new("c")), None);
        drop(also_busy);
        assert_eq!(pool.get(&key("c"), start, || Arc::new("c")), Some("c".into()));
        pool.expire(start + minute * 2, minute, |_| false);
        assert_eq!(pool.len(), 1);
        assert_eq!(pool.get(&key("a"), start, || Arc::new("new")), busy);
    }
}
