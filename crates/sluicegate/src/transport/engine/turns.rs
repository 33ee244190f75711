//! Decides when a connection lets the others go first.
//!
//! On a busy server a connection yields before it writes a reply. The server then takes one step for
//! many requests in a row, with that code still in the processor's cache.
//!
//! On a quiet server none yields, not even when hyper wakes itself, as it does in every request.
//! Tokio would rouse a sleeping thread to share the work, which costs more than the request.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicIsize, AtomicU8};
use std::task::{Context, Poll, Wake, Waker};

/// After this many polls in a row a connection yields anyway, so that it starves no other task.
const MAX_POLLS: usize = 3;

/// Counts the connections that have been woken and not yet polled. A race can leave it below zero
/// for a moment.
#[derive(Clone, Default)]
pub(super) struct Turns(Arc<AtomicIsize>);

// The states of a connection. A wake turns the first into the second, and the third into the fourth.
const ASLEEP: u8 = 0;
const QUEUED: u8 = 1;
const POLLING: u8 = 2;
const WOKEN_WHILE_POLLING: u8 = 3;

/// Stands between a connection and its task's waker.
struct ConnectionWaker {
    task: Waker,
    state: AtomicU8,
    turns: Turns,
}

impl Turns {
    fn are_others_queued(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    /// Yields once, if other connections are ready to run.
    pub(super) async fn let_others_go(&self) {
        let mut should_yield = self.are_others_queued();
        poll_fn(|cx| {
            if !std::mem::take(&mut should_yield) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }

    /// Runs the connection that `start` makes. It must stay in one task, whose waker it keeps.
    pub(super) async fn run<F: Future>(self, start: impl FnOnce() -> F) -> F::Output {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let own = Arc::new(ConnectionWaker { task, state: AtomicU8::new(ASLEEP), turns: self });
        let (waker, mut connection) = (Waker::from(own.clone()), pin!(start()));
        poll_fn(|_| {
            for _ in 0..MAX_POLLS {
                if own.state.swap(POLLING, AcqRel) == QUEUED {
                    own.turns.0.fetch_sub(1, Relaxed);
                }
                let polled = connection.as_mut().poll(&mut Context::from_waker(&waker));
                if polled.is_ready() || own.state.swap(ASLEEP, AcqRel) == POLLING {
                    return polled;
                }
                if own.turns.are_others_queued() {
                    break;
                }
            }
            waker.wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

impl Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woken = |state| match state {
            ASLEEP | QUEUED => Some(QUEUED),
            _ => Some(WOKEN_WHILE_POLLING),
        };
        if self.state.fetch_update(AcqRel, Relaxed, woken) == Ok(ASLEEP) {
            self.turns.0.fetch_add(1, Relaxed);
            self.task.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicUsize;

    #[derive(Default)]
    struct WakeCount(AtomicUsize);

    impl Wake for WakeCount {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn a_connection_that_wakes_itself_yields_only_to_others_or_when_it_has_had_its_turn() {
        // How many others are queued, how often it wakes itself, and then its polls and its task's wakes.
        for (others, own_wakes, expected) in [(0, 2, (3, 0)), (0, 3, (3, 1)), (1, 1, (1, 1))] {
            let (turns, task) = (Turns(Arc::new(others.into())), Arc::new(WakeCount::default()));
            let (mut polls, mut kept) = (0, None);
            let connection = poll_fn(|cx| {
                polls += 1;
                if polls <= own_wakes {
                    cx.waker().wake_by_ref();
                }
                kept = Some(cx.waker().clone());
                Poll::<()>::Pending
            });
            let waker = Waker::from(task.clone());
            _ = pin!(turns.clone().run(|| connection)).poll(&mut Context::from_waker(&waker));
            assert_eq!((polls, task.0.load(Relaxed)), expected);

            kept.expect("it was polled").wake();
            assert_eq!((task.0.load(Relaxed), turns.0.load(Relaxed)), (1, others + 1));
        }
    }
}
