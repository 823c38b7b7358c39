//! A task's one state word: its flags and its reference count, with a method for each transition.

use crate::runtime::CancelFlag;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Somebody has begun to run or drop the job.
const CLAIMED: usize = 0b0001;
/// The result is stored, and belongs to the handle.
const DONE: usize = 0b0010;
/// The handle has gone, so the result belongs to the claimant.
const DETACHED: usize = 0b0100;
/// Somebody has used the task's wait list, and the claimant must notify it.
const AWAITED: usize = 0b1000;
/// The handle has asked the job to stop.
const CANCELLED: usize = 0b1_0000;
/// The unit in which the other bits count references.
const REF: usize = 0b10_0000;

/// What the claimant must do once it has stored the result.
pub(super) enum AfterFinish {
    /// Its reference is gone, and it must not touch the task again.
    Nothing,
    NotifyAndRelease,
    DisposeAndRelease,
}

/// What a handle must do once it has tried to leave.
pub(super) enum AfterDetach {
    /// Its reference is gone, and it must not touch the task again.
    Nothing,
    /// Its reference was the last.
    Deallocate,
    DisposeAndRelease,
}

#[derive(Clone, Copy)]
pub(super) struct Snapshot(usize);

impl Snapshot {
    fn has(self, flag: usize) -> bool {
        self.0 & flag != 0
    }

    pub(super) fn is_claimed(self) -> bool {
        self.has(CLAIMED)
    }

    pub(super) fn is_done(self) -> bool {
        self.has(DONE)
    }

    fn is_awaited(self) -> bool {
        self.has(AWAITED)
    }

    fn is_last_ref(self) -> bool {
        self.0 < 2 * REF
    }
}

pub(super) struct State(AtomicUsize);

impl State {
    /// With two references: the handle's and the queue's.
    #[inline]
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(2 * REF))
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        // Acquire: pairs with the Release in `update` and `release`.
        Snapshot(self.0.load(Acquire))
    }

    /// Adds a reference, for a caller that has one.
    #[inline]
    pub(super) fn retain(&self) {
        // Relaxed: whatever passes the new reference on publishes it.
        self.0.fetch_add(REF, Relaxed);
    }

    pub(super) fn raise_cancel_flag(&self) {
        // Release: pairs with the Acquire in `CancelFlag::is_raised`.
        self.0.fetch_or(CANCELLED, Release);
    }

    #[inline]
    pub(super) fn cancel_flag(&self) -> CancelFlag<'_> {
        CancelFlag::new(&self.0, CANCELLED)
    }

    /// For the thread that has the task's entry, and is about to run or drop the job.
    #[inline]
    pub(super) fn claim(&self) {
        // Relaxed: the bit only spares a search for the entry.
        self.0.fetch_or(CLAIMED, Relaxed);
    }

    /// For the claimant, once it has stored the result. In the usual case this also gives up its
    /// reference, which cannot be the last while there is a handle.
    #[inline]
    pub(super) fn finish(&self) -> AfterFinish {
        let before = self.update(|state| match state {
            _ if state.has(DETACHED) => None,
            _ if state.is_awaited() => Some(state.0 | DONE),
            _ => Some((state.0 | DONE) - REF),
        });
        match before {
            _ if before.has(DETACHED) => AfterFinish::DisposeAndRelease,
            _ if before.is_awaited() => AfterFinish::NotifyAndRelease,
            _ => AfterFinish::Nothing,
        }
    }

    /// For the handle. Unless the task is done, this also gives up its reference.
    #[inline]
    pub(super) fn detach(&self) -> AfterDetach {
        match self.update(|state| (!state.is_done()).then(|| (state.0 | DETACHED) - REF)) {
            before if before.is_done() => AfterDetach::DisposeAndRelease,
            before if before.is_last_ref() => AfterDetach::Deallocate,
            _ => AfterDetach::Nothing,
        }
    }

    /// For a waiter, before it uses the wait list. Returns false if the task is already done.
    pub(super) fn mark_awaited(&self) -> bool {
        !self
            .update(|state| (!state.is_done()).then_some(state.0 | AWAITED))
            .is_done()
    }

    /// Gives up a reference, and returns whether it was the last.
    #[inline]
    pub(super) fn release(&self) -> bool {
        // Nobody else can add to the last reference, so it needs no read-modify-write. AcqRel: pairs with
        // itself, `load` and `update`, so that every use of the task comes before its deallocation.
        self.load().is_last_ref() || Snapshot(self.0.fetch_sub(REF, AcqRel)).is_last_ref()
    }

    /// Applies `change` unless it returns `None`, and returns the state that it was last given.
    #[inline]
    fn update(&self, change: impl Fn(Snapshot) -> Option<usize>) -> Snapshot {
        // AcqRel: passes the result from `finish` to the handle, and pairs with `release`.
        let updated = self
            .0
            .fetch_update(AcqRel, Acquire, |state| change(Snapshot(state)));
        Snapshot(updated.unwrap_or_else(|state| state))
    }
}
