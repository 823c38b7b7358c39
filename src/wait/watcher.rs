//! Waiting for any of several conditions, each with a [`WaitList`] of its own.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::signal::Signal;
use super::wait_list::WaitList;
use crate::base::deadline::Deadline;

/// A waker's place in a list, which it gives up when this is dropped.
pub(crate) struct Watch {
    list: Arc<WaitList>,
    key: usize,
}

impl Watch {
    /// The caller must look at its condition afterwards.
    pub(crate) fn new(list: Arc<WaitList>, waker: Waker) -> Self {
        // Odd, unlike the other keys. Relaxed: only uniqueness matters.
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);
        let key = NEXT_KEY.fetch_add(2, Relaxed);
        list.insert(key, waker);
        Self { list, key }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.list.remove(self.key);
    }
}

/// One wait of the current thread, which ends when any list that it has watched is notified. It may also end for
/// none of them. The thread watches each list before it looks at that list's condition.
pub(crate) struct Watcher<'a> {
    signal: &'a Arc<Signal>,
    watches: RefCell<Vec<Watch>>,
}

impl Watcher<'_> {
    /// Blocks once, unless `look` returns true.
    pub(crate) fn wait_unless(look: impl FnOnce(&Watcher<'_>) -> bool) {
        Signal::with(|signal| {
            let watches = RefCell::default();
            let watcher = Watcher { signal, watches };
            if !look(&watcher) {
                signal.wait(Deadline::NEVER);
            }
        });
    }

    pub(crate) fn waker(&self) -> Waker {
        self.signal.waker()
    }

    pub(crate) fn watch(&self, list: &Arc<WaitList>) {
        let mut watches = self.watches.borrow_mut();
        if !watches.iter().any(|watch| Arc::ptr_eq(&watch.list, list)) {
            watches.push(Watch::new(Arc::clone(list), self.waker()));
        }
    }

    /// For a list that is soon notified or freed. The thread's waker stays in it until then.
    pub(crate) fn watch_until_notified(&self, list: &WaitList) {
        list.insert(self.signal.key(), self.waker());
    }
}
