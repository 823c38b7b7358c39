//! Lets the futex, `park` and the condition variable return with no wake-up, as the real ones may.

use std::cell::RefCell;

use loom::thread::{self, ThreadId};

std::thread_local! {
    /// While spurious wake-ups are on, the threads that have had theirs. Hidden from loom, which
    /// runs all the threads of a model on one real thread.
    static WOKEN: RefCell<Option<Vec<ThreadId>>> = const { RefCell::new(None) };
}

/// Runs `model` with each thread's first wait ending spuriously, and returns how many did.
pub(crate) fn count_wakes(model: impl FnOnce()) -> usize {
    WOKEN.set(Some(Vec::new()));
    model();
    WOKEN.take().map_or(0, |woken| woken.len())
}

/// Whether the wait that the current thread is about to begin should end at once.
pub(super) fn should_wake() -> bool {
    WOKEN.with_borrow_mut(|woken| {
        let Some(woken) = woken else { return false };
        let thread = thread::current().id();
        let is_first = !woken.contains(&thread);
        woken.extend(is_first.then_some(thread));
        is_first
    })
}
