//! Whose frame is under way, where bindings share one memory and a frame takes several calls.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

/// Frames are done one after another, in the order in which they were asked for. Any binding's call works on the first.
#[derive(Debug)]
pub(super) struct Turns<T> {
    waiting: VecDeque<Weak<T>>,
    /// Those whose frames are complete, but who have not been told.
    done: Vec<Weak<T>>,
    next_call: usize,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), done: Vec::new(), next_call: 0 }
    }
}

impl<T> Turns<T> {
    /// Has `record` record the next of some frame's `calls`, and tells whether `caller`'s own frame is complete.
    pub fn advance(&mut self, caller: &Arc<T>, calls: usize, record: impl FnOnce(&T, usize)) -> bool {
        let own = Arc::downgrade(caller);
        if !self.done.iter().chain(&self.waiting).any(|known| known.ptr_eq(&own)) {
            self.waiting.push_back(own.clone());
        }
        while self.waiting.pop_front_if(|first| first.strong_count() == 0).is_some() {
            self.restart();
        }
        if let Some(first) = self.waiting.front().and_then(Weak::upgrade) {
            record(&first, self.next_call);
            self.next_call = (self.next_call + 1) % calls;
            self.done.extend(self.waiting.pop_front_if(|_| self.next_call == 0));
        }
        let is_complete = self.done.iter().any(|known| known.ptr_eq(&own));
        self.done.retain(|known| !known.ptr_eq(&own) && known.strong_count() > 0);
        is_complete
    }

    /// Makes the frame that is under way begin again.
    pub fn restart(&mut self) {
        self.next_call = 0;
    }
}
