//! Counts what became of each job, in a cache line for each thread.

use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Something for [`Stats`](crate::Stats) to count. A job that enters a lane is counted by the lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    /// A worker has started or ended a job, so the count is odd while it is active. One store thus moves a
    /// job from `queued` to `active`, and a reader never finds it in neither.
    Transition,
    /// A job has stopped waiting in any other way: it was dropped, or a thread ran it inside other work.
    Dequeued,
    /// A job has returned or panicked.
    Completed,
    /// A job has panicked. It counts as `Completed` as well.
    Panicked,
    /// A job has been cancelled or discarded.
    Cancelled,
    /// A job has been refused.
    Rejected,
    /// A job has begun to wait outside the lanes and the levels.
    Kept,
    /// A proxy has entered a lane, which has counted it as a job.
    Proxied,
    /// A job has entered a scope's level.
    Nested,
    /// A job has left a scope's level.
    Unnested,
}

#[derive(Default)]
pub(crate) struct Counts([AtomicU64; Event::Unnested as usize + 1]);

impl Counts {
    /// For the only thread that writes these counts, which therefore needs no read-modify-write.
    #[inline]
    pub(crate) fn add(&self, event: Event) {
        let count = &self.0[event as usize];
        // Relaxed: this is the only writer. Release: pairs with the Acquire in `get`.
        count.store(count.load(Relaxed) + 1, Release);
    }

    /// For counts that any thread may write.
    pub(crate) fn add_shared(&self, event: Event) {
        // Release: pairs with the Acquire in `get`.
        self.0[event as usize].fetch_add(1, Release);
    }

    #[inline]
    pub(crate) fn get(&self, event: Event) -> u64 {
        // Acquire: pairs with the Releases above, so a job that is counted out has ended.
        self.0[event as usize].load(Acquire)
    }
}
