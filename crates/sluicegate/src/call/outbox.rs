//! The bounded queue between a handler and whatever carries its events.

use super::event::{Event, Progress};
use crate::budget::{Permit, UNCOUNTED_BYTES};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// What may wait for a reader that has stalled. Past it, the oldest progress and logs give way.
const MAX_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(crate) struct Outbox(Arc<Mutex<Queue>>);

struct Queue {
    events: VecDeque<Event>,
    bytes: usize,
    memory: Permit,
    last_progress: Option<f64>,
    reader: Option<Waker>,
}

impl Outbox {
    /// A long queue is counted against `memory`.
    pub(crate) fn new(memory: Permit) -> Self {
        let events = VecDeque::new();
        Self(Arc::new(Mutex::new(Queue {
            events,
            bytes: 0,
            memory,
            last_progress: None,
            reader: None,
        })))
    }

    /// An empty outbox for the same caller.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.0.lock().memory.sibling())
    }

    pub(crate) fn push(&self, event: Event) {
        self.0.lock().push(event);
    }

    /// Clients require progress to grow, so a report that does not is dropped.
    pub(crate) fn push_progress(&self, progress: Progress) {
        let mut queue = self.0.lock();
        if progress.done.is_finite() && queue.last_progress.is_none_or(|last| progress.done > last)
        {
            queue.last_progress = Some(progress.done);
            queue.push(Event::Progress(progress));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().events.is_empty()
    }

    pub(super) fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Event> {
        let mut queue = self.0.lock();
        let Some(event) = queue.events.pop_front() else {
            queue.memory.shrink_to(0);
            queue.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        queue.bytes -= size(&event);
        Poll::Ready(event)
    }
}

impl Queue {
    fn push(&mut self, event: Event) {
        while self.is_full() {
            let is_advisory = |event: &Event| matches!(event, Event::Progress(_) | Event::Log(_));
            let oldest = self.events.iter().position(is_advisory);
            let Some(dropped) = oldest.and_then(|oldest| self.events.remove(oldest)) else { break };
            self.bytes -= size(&dropped);
        }
        // A notice says only that something changed, so a second copy adds nothing.
        if let Event::Notice(new) = &event
            && self.is_full()
            && self.events.iter().any(|queued| matches!(queued, Event::Notice(old) if old == new))
        {
            return;
        }
        self.bytes += size(&event);
        self.events.push_back(event);
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    fn is_full(&mut self) -> bool {
        let uncovered = self.bytes.saturating_sub(UNCOUNTED_BYTES + self.memory.amount());
        self.bytes > MAX_BYTES || !self.memory.try_grow(uncovered.next_multiple_of(UNCOUNTED_BYTES))
    }
}

fn size(event: &Event) -> usize {
    let own = match event {
        Event::Log(json) | Event::Notice(json) => json.capacity(),
        Event::Progress(progress) => progress.message.as_ref().map_or(0, String::capacity),
        _ => 0,
    };
    size_of::<Event>() + own
}
