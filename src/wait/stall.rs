//! Tells when every worker of a pool is blocked in one of millpond's own waits.
//!
//! Such a pool is *stalled*. Its workers may be waiting for another pool's, which are waiting for its jobs, though
//! no job depends on itself. So a thread of any pool that waits for a job of a stalled one runs that job itself.

use std::sync::Arc;

use super::signal::Observer;
use super::wait_list::WaitList;
use crate::base::sync::atomic::AtomicIsize;
use crate::base::sync::atomic::Ordering::{Relaxed, SeqCst};

#[derive(Default)]
pub(crate) struct Stall {
    /// How many of the pool's workers are not blocked.
    unblocked: AtomicIsize,
    /// The threads that wait for this pool's jobs from inside other pools.
    pub(crate) watchers: Arc<WaitList>,
}

impl Stall {
    /// A caller that must not miss a stall is among the `watchers` by now.
    pub(crate) fn is_stalled(&self) -> bool {
        // Relaxed: a watcher has passed the fence in `WaitList`.
        self.unblocked.load(Relaxed) == 0
    }

    /// For a thread that has queued a job which a watcher may have been waiting for, and has fenced since.
    #[inline]
    pub(crate) fn notify(&self) {
        if self.watchers.has_waiters() && self.is_stalled() {
            self.watchers.notify_all();
        }
    }
}

/// A worker counts as blocked before it has been started, and once it has retired.
impl Observer for Stall {
    fn block(&self) {
        // SeqCst: precedes `WaitList::has_waiters`.
        if self.unblocked.fetch_sub(1, SeqCst) == 1 && self.watchers.has_waiters() {
            self.watchers.notify_all();
        }
    }

    fn unblock(&self) {
        // Relaxed: a watcher that misses this only runs its job a moment too soon.
        self.unblocked.fetch_add(1, Relaxed);
    }
}
