//! Counts a scope's jobs, in memory that is freed as soon as the last of them has ended.
//!
//! Spawners and workers write to separate counts, so that they do not fight over one. While the owner
//! is awake it compares the two. Before it sleeps, it *merges* them, so that the last job learns that
//! it is the last from its one read-modify-write.

use std::ptr::NonNull;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::base::sync::UnsafeCell;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicU64};
use crate::wait::wait_list::WaitList;

/// Keeps `remaining` above 0 until the merge, and marks `entered` after it. No count gets this far.
const BIAS: u64 = 1 << 63;

pub(crate) struct JobCount {
    /// Relaxed throughout: a job is entered by the owner, or by a job whose own end comes later.
    entered: AtomicU64,
    /// Before the merge, `BIAS` less the jobs that have ended. After it, the jobs that have not.
    remaining: CachePadded<AtomicU64>,
    /// Belongs to the owner until the merge, and then to the last job.
    owner: UnsafeCell<Option<Arc<WaitList>>>,
    is_released: AtomicBool,
}

// SAFETY: `owner` has one user at a time.
unsafe impl Sync for JobCount {}

impl JobCount {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            entered: AtomicU64::new(0),
            remaining: CachePadded::new(AtomicU64::new(BIAS)),
            owner: UnsafeCell::new(None),
            is_released: AtomicBool::new(false),
        }
    }

    /// Counts a job that is about to be queued.
    #[inline]
    pub(crate) fn enter(&self) {
        if self.entered.fetch_add(1, Relaxed) >= BIAS {
            // Relaxed: as for `entered`.
            self.remaining.fetch_add(1, Relaxed);
        }
    }

    /// Counts a job out. The count may be freed before this returns.
    ///
    /// # Safety
    ///
    /// The job has been entered, and is counted out once.
    #[inline]
    pub(super) unsafe fn end(this: NonNull<Self>) {
        // SAFETY: the owner waits for this job.
        let remaining: &AtomicU64 = unsafe { &this.as_ref().remaining };
        // AcqRel: pairs with itself, `has_ended` and `merge`, so that whoever comes last sees that
        // every job is done with what it borrowed.
        if remaining.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        // SAFETY: the counts are merged, so the owner waits for `is_released`, and this job is the last.
        let (owner, is_released) = unsafe {
            let this = this.as_ref();
            (
                this.owner.with_mut(|owner| (*owner).take()),
                &this.is_released,
            )
        };
        // Release: pairs with the Acquire in `is_released`.
        is_released.store(true, Release);
        owner.expect("the merge left a wait list").notify_all();
    }

    /// For the owner, before the merge.
    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        // Acquire: pairs with `end`, so the second count includes whatever those jobs spawned.
        BIAS - self.remaining.load(Acquire) == self.entered.load(Relaxed)
    }

    /// Returns whether any job remains. If so, the last one sets `is_released` and notifies `owner`.
    ///
    /// # Safety
    ///
    /// Only the owner calls this, and only once.
    pub(crate) unsafe fn merge(&self, owner: Arc<WaitList>) -> bool {
        // SAFETY: the field is the owner's until the subtraction below.
        self.owner.with_mut(|slot| unsafe { *slot = Some(owner) });
        let excess = BIAS - self.entered.swap(BIAS, Relaxed);
        // AcqRel: pairs with `end`.
        self.remaining.fetch_sub(excess, AcqRel) != excess
    }

    pub(crate) fn is_released(&self) -> bool {
        // Acquire: pairs with the Release in `end`.
        self.is_released.load(Acquire)
    }
}
