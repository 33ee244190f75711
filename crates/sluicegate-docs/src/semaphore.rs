//! A limit that no one caller can use up.

use parking_lot::Mutex;
use sluicegate::{CallerKey, Result};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// `None` stands for the program itself, when it reads outside any call.
pub(crate) type Owner = Option<CallerKey>;

/// A caller waits for its own share first, so its backlog never queues ahead of other callers.
pub(crate) struct FairSemaphore<K = Owner> {
    total: Arc<Semaphore>,
    share: usize,
    shares: Mutex<HashMap<K, Weak<Semaphore>>>,
}

pub(crate) struct Permit {
    _share: OwnedSemaphorePermit,
    _total: OwnedSemaphorePermit,
}

impl<K: Copy + Eq + Hash> FairSemaphore<K> {
    pub(crate) fn new(total: usize, share: usize) -> Self {
        Self { total: Arc::new(Semaphore::new(total)), share, shares: Mutex::default() }
    }

    pub(crate) async fn acquire(&self, owner: &K) -> Result<Permit> {
        let share = self.share_of(owner).acquire_owned().await?;
        Ok(Permit { _share: share, _total: self.total.clone().acquire_owned().await? })
    }

    fn share_of(&self, owner: &K) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(owner).and_then(Weak::upgrade) {
            return share;
        }
        shares.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Semaphore::new(self.share));
        shares.insert(*owner, Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn one_callers_backlog_does_not_delay_another() {
        let semaphore = FairSemaphore::new(2, 1);
        let first = poll(pin!(semaphore.acquire(&'a')));
        let mut backlog = pin!(semaphore.acquire(&'a'));
        assert!(first.is_ready() && poll(backlog.as_mut()).is_pending());
        let other = poll(pin!(semaphore.acquire(&'b')));
        assert!(other.is_ready());
        assert!(poll(pin!(semaphore.acquire(&'c'))).is_pending(), "the total holds too");
        drop(first);
        assert!(poll(backlog).is_ready());
    }
}
